#include "runtime/ghc/x86_64/references.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "runtime/ghc/sweep.h"

#define NAME_BYTES_COMPARED 64

struct search {
    const struct binary *binary;
    const struct binary_section *exports; /* or null */
    struct referent *referents;
    size_t count;
    bool fixed_address;
    /* Two sieves, on different bits of an address, spare nearly every look-up. */
    bool low_bits[1 << 16], high_bits[1 << 16];
};

static bool passes_sieves(const struct search *search, uint64_t address)
{
    return search->low_bits[(uint16_t)address] && search->high_bits[(uint16_t)(address >> 12)];
}

static int compare_referents(const void *left, const void *right)
{
    const struct referent *a = left, *b = right;

    return (a->address > b->address) - (a->address < b->address);
}

struct referent *references_to(struct referent *referents, size_t count, uint64_t address)
{
    struct referent key = {.address = address};

    return bsearch(&key, referents, count, sizeof(key), compare_referents);
}

static void add_transfer(struct referent *referent, uint64_t address)
{
    if (referent->transfer_count == REFERENCES_TRANSFERS_MAX) {
        referent->escapes = true;
        return;
    }
    referent->transfers =
        memory_resize(referent->transfers, referent->transfer_count + 1, sizeof(address));
    referent->transfers[referent->transfer_count++] = address;
}

/* `field` could be a distance to `target`. The bytes before it tell of which instruction. */
static void note_distance(struct search *search, uint64_t target, const uint8_t *field,
                          uint64_t field_address)
{
    struct referent *referent = references_to(search->referents, search->count, target);

    if (!referent)
        return;
    if (field[-1] == 0xe8 || field[-1] == 0xe9) /* call, jmp */
        add_transfer(referent, field_address - 1);
    else if (field[-2] == 0x0f && (field[-1] & 0xf0) == 0x80) /* jcc */
        add_transfer(referent, field_address - 2);
    else if (field[-2] == 0x8d && (field[-1] & 0xc7) == 0x05) /* lea from rip */
        referent->escapes = true;
}

static void note_pointer(struct search *search, uint64_t target)
{
    struct referent *referent = references_to(search->referents, search->count, target);

    if (referent)
        referent->escapes = true;
}

/* A row of the linker's table is the address of a name, and then that of its code. */
static bool is_row(const struct search *search, const uint8_t *field, const char *name)
{
    char found[NAME_BYTES_COMPARED];
    size_t size = strnlen(name, sizeof(found));
    uint64_t text;

    memcpy(&text, field - sizeof(text), sizeof(text));
    return binary_read(search->binary, text, found, size) == size && memcmp(found, name, size) == 0;
}

static void note_word(struct search *search, uint64_t target, const uint8_t *field,
                      uint64_t field_address)
{
    struct referent *referent = references_to(search->referents, search->count, target);
    const struct binary_section *exports = search->exports;
    bool has_name = referent && referent->name && search->fixed_address;

    if (has_name && exports && field_address - exports->address < exports->size)
        referent->is_exported = true;
    else if (has_name && is_row(search, field, referent->name))
        referent->is_listed = true;
    else if (referent)
        referent->escapes = true;
}

static void search_code(void *context, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct search *search = context;

    for (size_t i = 0; i < size; i++) {
        int32_t field;

        memcpy(&field, bytes + i, sizeof(field));

        uint64_t target = address + i + sizeof(field) + field;

        if (passes_sieves(search, target))
            note_distance(search, target, bytes + i, address + i);
        if (passes_sieves(search, field) && search->fixed_address)
            note_pointer(search, (uint32_t)field);
    }
}

/* Pointers, the addends of relocations and the values of symbols are all aligned words. */
static void search_data(void *context, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct search *search = context;
    uint64_t word;

    for (size_t i = -address % sizeof(word); i < size; i += sizeof(word)) {
        memcpy(&word, bytes + i, sizeof(word));
        if (passes_sieves(search, word))
            note_word(search, word, bytes + i, address + i);
    }
}

bool references_find(const struct binary *binary, struct referent *referents, size_t count)
{
    if (count == 0)
        return true;

    struct search *search = memory_zeroed(1, sizeof(*search));

    qsort(referents, count, sizeof(*referents), compare_referents);
    search->binary = binary;
    search->exports = binary_section_named(binary, ".dynsym");
    search->referents = referents;
    search->count = count;
    search->fixed_address = binary->fixed_address;
    for (size_t i = 0; i < count; i++) {
        search->low_bits[(uint16_t)referents[i].address] = true;
        search->high_bits[(uint16_t)(referents[i].address >> 12)] = true;
    }

    bool complete = sweep(binary, SWEEP_CODE, search_code, search) &&
                    sweep(binary, SWEEP_DATA, search_data, search);

    free(search);
    return complete;
}

void references_clear(struct referent *referents, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(referents[i].transfers);
}
