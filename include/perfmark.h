/* SPDX-License-Identifier: MIT */
/*
 * Markers for perfctl, for C and C++. Nothing needs linking.
 *
 *     perfmark_start("parse");  ...  perfmark_end("parse");    a window on this thread
 *     perfmark_point("cache miss");                            counted
 *     perfmark_label("worker");                                names this thread in reports
 *
 *     job.handle = perfmark_job_offer();                       in a window, then on a pool's thread
 *     perfmark_job_begin(job.handle);  ...  perfmark_job_end();    work for that window
 *
 * A marker is a USDT probe of the provider "perfmark" whose one argument is the text, so it
 * survives strip and inlining, and bpftrace and perf list it too. Untraced, it is a load and a
 * no-op. The text is read during the call and need not outlive it. A null text is ignored.
 *
 * With PERFMARK_DISABLE defined, and on targets that perfd cannot trace, markers are empty.
 */
#ifndef PERFMARK_H
#define PERFMARK_H

#include <stdint.h>

#ifndef PERFMARK_LINKAGE
#if defined(__GNUC__)
#define PERFMARK_LINKAGE static __inline__ __attribute__((always_inline, unused))
#else
#define PERFMARK_LINKAGE static inline
#endif
#endif

#if !defined(PERFMARK_DISABLE) && defined(__GNUC__) && defined(__linux__) && defined(__LP64__) &&  \
    (defined(__x86_64__) || defined(__aarch64__))

#ifdef __cplusplus
#define PERFMARK_ADDRESS_(text) reinterpret_cast<unsigned long>(text)
#else
#define PERFMARK_ADDRESS_(text) ((unsigned long)(text))
#endif

/* The text is always in the first argument register: perfd refuses a note that says otherwise. */
#ifdef __x86_64__
#define PERFMARK_REGISTER_ "rdi"
#define PERFMARK_ARGUMENT_ "8@%%rdi"
/* A 1-byte nop, which every kernel emulates, then a 10-byte one, which new kernels patch. */
#define PERFMARK_NOP_ ".byte 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
#else
#define PERFMARK_REGISTER_ "x0"
#define PERFMARK_ARGUMENT_ "8@x0"
#define PERFMARK_NOP_ "nop"
#endif

/*
 * BPF cannot fault a page in, so the text is touched first. Only a text that starts in the last
 * 256 bytes of a page is followed into the next one.
 */
static __inline__ __attribute__((always_inline, unused)) void perfmark_touch_(const char *text)
{
    const volatile char *byte = text;
    char seen = *byte;

    if (__builtin_expect((PERFMARK_ADDRESS_(text) & 4095) >= 4096 - 256, 0)) {
        while (seen && (PERFMARK_ADDRESS_(byte) & 4095))
            seen = *++byte;
    }
}

/* The note's "?" flag joins the enclosing section group, so it goes when C++ drops a duplicate. */
#define PERFMARK_SITE_(provider, name, type, argument)                                             \
    do {                                                                                           \
        register type perfmark_argument_ __asm__(PERFMARK_REGISTER_) = (argument);                 \
        __asm__ __volatile__(                                                                      \
            "771: " PERFMARK_NOP_ "\n"                                                             \
            ".pushsection .note.stapsdt, \"?\", \"note\"\n"                                        \
            ".balign 4\n"                                                                          \
            ".4byte 8, 773f - 772f, 3\n"                                                           \
            ".asciz \"stapsdt\"\n"                                                                 \
            "772: .8byte 771b, _.stapsdt.base, 0\n"                                                \
            ".asciz \"" provider "\", \"" name "\", \"" PERFMARK_ARGUMENT_ "\"\n"                  \
            "773: .balign 4\n"                                                                     \
            ".popsection\n"                                                                        \
            ".ifndef _.stapsdt.base\n"                                                             \
            ".pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n"            \
            ".weak _.stapsdt.base\n"                                                               \
            ".hidden _.stapsdt.base\n"                                                             \
            "_.stapsdt.base: .byte 0\n"                                                            \
            ".size _.stapsdt.base, 1\n"                                                            \
            ".popsection\n"                                                                        \
            ".endif\n"                                                                             \
            :                                                                                      \
            : "r"(perfmark_argument_)                                                              \
            : "memory");                                                                           \
    } while (0)

#define PERFMARK_PROBE_(name, text)                                                                \
    do {                                                                                           \
        if (text) {                                                                                \
            perfmark_touch_(text);                                                                 \
            PERFMARK_SITE_("perfmark", name, const char *, text);                                  \
        }                                                                                          \
    } while (0)

/* Jobs have a provider of their own, which a perfd that does not know them passes over. */
#define PERFMARK_JOB_(name, handle) PERFMARK_SITE_("perfmark_job", name, uint64_t, handle)

/* Each file has its own counter, so each counts from a scrambling of that counter's address. */
static __inline__ __attribute__((always_inline, unused)) uint64_t perfmark_new_handle_(void)
{
    static uint64_t count;

    return PERFMARK_ADDRESS_(&count) * 0x9e3779b97f4a7c15UL +
           __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
}

#else
#define PERFMARK_PROBE_(name, text) ((void)(text))
#define PERFMARK_JOB_(name, handle) ((void)(handle))
#define perfmark_new_handle_() 0
#endif

PERFMARK_LINKAGE void perfmark_start(const char *tag)
{
    PERFMARK_PROBE_("start", tag);
}

PERFMARK_LINKAGE void perfmark_end(const char *tag)
{
    PERFMARK_PROBE_("end", tag);
}

PERFMARK_LINKAGE void perfmark_point(const char *tag)
{
    PERFMARK_PROBE_("point", tag);
}

PERFMARK_LINKAGE void perfmark_label(const char *thread_label)
{
    PERFMARK_PROBE_("label", thread_label);
}

/* A handle for the windows that this thread has open or works for. It needs no freeing. */
PERFMARK_LINKAGE uint64_t perfmark_job_offer(void)
{
    uint64_t handle = perfmark_new_handle_();

    PERFMARK_JOB_("offer", handle);
    return handle;
}

/* Until perfmark_job_end, this thread works for the handle's windows. 0 stands for none. */
PERFMARK_LINKAGE void perfmark_job_begin(uint64_t handle)
{
    PERFMARK_JOB_("begin", handle);
}

PERFMARK_LINKAGE void perfmark_job_end(void)
{
    PERFMARK_JOB_("end", 0);
}

#ifdef __cplusplus
/* A job that ends with its scope. */
class perfmark_job
{
  public:
    explicit perfmark_job(uint64_t handle)
    {
        perfmark_job_begin(handle);
    }
    ~perfmark_job()
    {
        perfmark_job_end();
    }

  private:
    perfmark_job(const perfmark_job &);
    perfmark_job &operator=(const perfmark_job &);
};
#endif

#endif
