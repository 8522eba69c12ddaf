/* The native methods of io.perfd.perfmark.Native, which describes them. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

#include "io_perfd_perfmark_Native.h"

#define TEXT_MAX 4096 /* perfd reads no more */

/* From libperfmark.so. */
void perfmark_start(const char *tag);
void perfmark_end(const char *tag);
void perfmark_point(const char *tag);
void perfmark_label(const char *thread_label);

static void (*const markers[])(const char *) = {
    [io_perfd_perfmark_Native_START] = perfmark_start,
    [io_perfd_perfmark_Native_END] = perfmark_end,
    [io_perfd_perfmark_Native_POINT] = perfmark_point,
    [io_perfd_perfmark_Native_LABEL] = perfmark_label,
};

/* The check is made here because a virtual thread cannot change carriers within a native call. */
static jlong mark(jint marker, jlong thread, jlong stint, const char *text)
{
    static atomic_long stints;
    static _Thread_local struct {
        jlong thread, stint;
    } last;

    if (!last.stint || last.thread != thread) {
        last.thread = thread;
        last.stint = ++stints;
    }
    if (stint == io_perfd_perfmark_Native_ANY_STINT || stint == last.stint)
        markers[marker](text);
    return last.stint;
}

static void copy_text(JNIEnv *env, jbyteArray text, jsize length, char *into)
{
    (*env)->GetByteArrayRegion(env, text, 0, length, (jbyte *)into);
    into[length] = '\0';
}

JNIEXPORT jlong JNICALL Java_io_perfd_perfmark_Native_mark(JNIEnv *env, jclass class, jint marker,
                                                           jlong thread, jlong stint, jlong address)
{
    (void)env, (void)class;
    return mark(marker, thread, stint, (const char *)(intptr_t)address);
}

JNIEXPORT jlong JNICALL Java_io_perfd_perfmark_Native_markBytes(JNIEnv *env, jclass class,
                                                                jint marker, jlong thread,
                                                                jlong stint, jbyteArray text)
{
    jsize length = (*env)->GetArrayLength(env, text);
    char copy[TEXT_MAX + 1];

    (void)class;
    copy_text(env, text, length < TEXT_MAX ? length : TEXT_MAX, copy);
    return mark(marker, thread, stint, copy);
}

JNIEXPORT jlong JNICALL Java_io_perfd_perfmark_Native_keep(JNIEnv *env, jclass class,
                                                           jbyteArray text)
{
    jsize length = (*env)->GetArrayLength(env, text);
    char *copy = malloc((size_t)length + 1);

    (void)class;
    if (copy)
        copy_text(env, text, length, copy);
    return (jlong)(intptr_t)copy;
}
