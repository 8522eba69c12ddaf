/* The markers of perfmark.h, from their USDT notes. */
#include <stdio.h>
#include <string.h>

#include "support/memory.h"
#include "target/findings.h"

#define NOTE_TYPE_USDT 3

#ifdef __aarch64__
#define OPERAND_SPEC "8@x0"
static const unsigned char marker_code[] = {0x1f, 0x20, 0x03, 0xd5};
#else
#define OPERAND_SPEC "8@%rdi"
static const unsigned char marker_code[] = {0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
#endif

static const char *const marker_names[] = {
    [SITE_MARK_START] = "start",
    [SITE_MARK_END] = "end",
    [SITE_MARK_POINT] = "point",
    [SITE_MARK_LABEL] = "label",
};

struct search {
    const struct binary *binary;
    struct findings *findings;
    size_t refused;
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

/* A linker that drops a function but keeps its note writes 0 or -1, plus the marker's offset. */
static bool was_discarded(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->section_count; i++) {
        const struct binary_section *section = &binary->sections[i];

        if ((section->flags & SHF_EXECINSTR) && address - section->address < section->size)
            return false;
    }
    return true;
}

static bool holds_marker(const struct binary *binary, uint64_t address)
{
    unsigned char code[sizeof(marker_code)];

    return binary_read(binary, address, code, sizeof(code)) == sizeof(code) &&
           memcmp(code, marker_code, sizeof(code)) == 0;
}

static void take_note(void *context, const char *description, size_t size)
{
    struct search *search = context;
    struct {
        uint64_t address, base, semaphore;
    } note;

    if (size < sizeof(note))
        return;
    memcpy(&note, description, sizeof(note));

    const char *cursor = description + sizeof(note);
    const char *provider = take_text(&cursor, description + size);
    const char *name = take_text(&cursor, description + size);
    const char *operand = take_text(&cursor, description + size);
    size_t kind = 0;

    if (strcmp(provider, "perfmark") != 0)
        return;

    /* A tool that moves the code after linking moves this section too, but not the notes. */
    const struct binary_section *base = binary_section_named(search->binary, ".stapsdt.base");

    if (base && note.base)
        note.address += base->address - note.base;
    if (was_discarded(search->binary, note.address))
        return;
    while (kind < ARRAY_LENGTH(marker_names) && strcmp(name, marker_names[kind]) != 0)
        kind++;
    if (kind < ARRAY_LENGTH(marker_names) && strcmp(operand, OPERAND_SPEC) == 0 &&
        holds_marker(search->binary, note.address) &&
        findings_add_site(search->findings, search->binary, note.address,
                          (struct site){.kind = kind, .operand = OPERAND_ARG1}))
        search->findings->has_markers = true;
    else
        search->refused++;
}

void markers_find(const struct finder_input *input, struct findings *findings)
{
    struct search search = {input->binary, findings, 0};

    if (binary_notes(input->binary, "stapsdt", NOTE_TYPE_USDT, take_note, &search) < 0)
        snprintf(findings->problem, sizeof(findings->problem),
                 "has damaged or oversized ELF notes, so markers may be missing");
    else if (search.refused)
        snprintf(findings->problem, sizeof(findings->problem),
                 "has %zu marker(s) unlike those of perfmark.h, which are not traced: rebuild it "
                 "with this version's header",
                 search.refused);
}
