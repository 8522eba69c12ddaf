#include "heap/version.h"

#include <stdio.h>
#include <string.h>

#include "heap/closures.h"
#include "heap/runtime.h"

#define VERSION_BYTES 32
#define DISTANCE_MAX (256 * 1024UL)
#define ATTEMPTS 500

/* The runtime's texts lie around the name of the closure that ends its lists. 0 in a collection. */
static uint64_t find_texts(struct heap_reader *reader, const struct heap_runtime *runtime)
{
    heap_forget(reader);
    for (size_t i = 0; i < runtime->generation_count; i++) {
        uint64_t end = heap_word(reader, heap_generation_tail(runtime, i) +
                                             offsetof(struct ghc_generation_tail, old_threads));

        /* The way is not known. With -prof, this is the name of its type, which is as near. */
        if (heap_is_list_end(reader, end))
            return heap_constructor_text(reader, &(struct ghc_way){.header = GHC_PLAIN_HEADER},
                                         heap_word(reader, end));
    }
    return 0;
}

/* The version comes just before the message that prints it, unless the linker has merged it. */
static bool read_version(struct heap_reader *reader, uint64_t texts, char version[VERSION_BYTES])
{
    static const char message[] = "    (GHC version %s for";
    char page[HEAP_PAGE + sizeof(message)], before[VERSION_BYTES];

    for (uint64_t at = texts - DISTANCE_MAX; at != texts + DISTANCE_MAX; at += HEAP_PAGE) {
        const char *found = heap_read(reader, at, page, sizeof(page))
                                ? memmem(page, sizeof(page), message, strlen(message))
                                : NULL;
        size_t start = sizeof(before) - 1;

        if (!found ||
            !heap_read(reader, at + (found - page) - sizeof(before), before, sizeof(before)) ||
            before[start])
            continue;
        while (start && !before[start])
            start--;
        while (start && before[start - 1])
            start--;
        snprintf(version, VERSION_BYTES, "%s", before + start);
        return strchr(version, '.') && !version[strspn(version, "0123456789.")];
    }
    return false;
}

bool heap_version_note(pid_t pid, char note[HEAP_VERSION_NOTE_MAX])
{
    char version[VERSION_BYTES];
    const char *doubt = NULL;
    struct heap_runtime runtime;
    struct heap_source source;
    struct heap_reader reader;
    struct failure failure;
    uint64_t texts = 0;

    if (heap_source_open(pid, &source, &failure))
        return false;
    heap_reader_init(&reader, &source);
    if (heap_runtime_find(&reader, &runtime)) {
        for (int i = 0; i < ATTEMPTS && !(texts = find_texts(&reader, &runtime)); i++)
            source.wait(source.context);
    }
    if (texts && read_version(&reader, texts, version) && (doubt = ghc_version_doubt(version)))
        snprintf(note, HEAP_VERSION_NOTE_MAX, "GHC %s %s", version, doubt);
    heap_reader_clear(&reader);
    heap_source_close(&source);
    return doubt;
}
