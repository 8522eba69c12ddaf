#include "binary/usdt.h"

#include <errno.h>
#include <string.h>

#define NOTE_TYPE_USDT 3

struct search {
    const struct binary *binary;
    usdt_visit *visit;
    void *context;
    /* A tool that moves the code after linking moves this section too, but not the notes. */
    const struct binary_section *base;
    size_t count;
};

/* Takes the next string of a note, or gives an empty one if none ends before `end`. */
static const char *take_text(const char **cursor, const char *end)
{
    const char *text = *cursor;
    const char *terminator = memchr(text, '\0', end - text);

    if (!terminator)
        return "";
    *cursor = terminator + 1;
    return text;
}

static void take_note(void *context, const char *description, size_t size)
{
    struct search *search = context;
    struct {
        uint64_t address, base, semaphore;
    } note;

    if (++search->count > USDT_NOTES_MAX || size < sizeof(note))
        return;
    memcpy(&note, description, sizeof(note));

    uint64_t shift = search->base && note.base ? search->base->address - note.base : 0;
    const char *cursor = description + sizeof(note);
    struct usdt_probe probe = {.address = note.address + shift,
                               .semaphore = note.semaphore ? note.semaphore + shift : 0};

    probe.provider = take_text(&cursor, description + size);
    probe.name = take_text(&cursor, description + size);
    probe.operands = take_text(&cursor, description + size);
    /* A linker that drops a function but keeps its note writes 0 or -1, plus the marker's offset.
     */
    if (binary_code_section_at(search->binary, probe.address))
        search->visit(search->context, &probe);
}

int usdt_probes(const struct binary *binary, usdt_visit *visit, void *context)
{
    struct search search = {binary, visit, context, binary_section_named(binary, ".stapsdt.base"),
                            0};
    int result = binary_notes(binary, "stapsdt", NOTE_TYPE_USDT, take_note, &search);

    return search.count > USDT_NOTES_MAX ? -E2BIG : result;
}
