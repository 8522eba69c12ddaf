#include "stacks/ipe.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/ghc_versions.h"
#include "lib/memory.h"

#define STRING_BYTES_MAX 4096
#define CODE_BYTES_MAX 65536
/* An info table lies just before its code: a word of layout, then the closure's type. */
#define INFO_BYTES 16
/* "IPE\0IPE\0", before entries and strings that are in the section .ipe, which can be removed. */
#define MAGIC_WORD 0x4950450049504500

struct table {
    const struct ghc_ipe_layout *layout;
    size_t count;
    const uint8_t *code, *entries; /* in those copies of sections */
    size_t code_stride;
    char *strings;
    size_t string_bytes;
    uint32_t module;
    const char *own_file; /* that of most entries; or NULL */
};

struct ipe {
    const struct elf_file *file;
    uint8_t *data, *apart; /* copies of .data and .ipe; the second may be NULL */
    GElf_Shdr data_header, apart_header, text_header;
    struct table *tables;
    size_t count, string_bytes;
    struct ranges entries; /* to the table's index and, in the low half, the entry's */
    bool has_compressed;
};

static uint64_t word_at(const uint8_t *bytes, size_t index)
{
    uint64_t word;

    memcpy(&word, bytes + 8 * index, sizeof(word));
    return word;
}

static const uint8_t *in_data(const struct ipe *ipe, uint64_t address, uint64_t bytes)
{
    uint64_t at = address - ipe->data_header.sh_addr, size = ipe->data_header.sh_size;

    return at <= size && bytes <= size - at ? ipe->data + at : NULL;
}

/* What follows the magic word at an address in .ipe, or NULL. */
static const uint8_t *after_magic(const struct ipe *ipe, uint64_t address, uint64_t bytes)
{
    uint64_t at = address - ipe->apart_header.sh_addr, size = ipe->apart_header.sh_size;

    if (!ipe->apart || at > size || size - at < 8 || bytes > size - at - 8)
        return NULL;
    return word_at(ipe->apart + at, 0) == MAGIC_WORD ? ipe->apart + at + 8 : NULL;
}

static uint32_t field_of(const struct table *table, size_t entry, int field)
{
    uint32_t value = table->module;

    if (field >= 0)
        memcpy(&value, table->entries + 4 * (entry * table->layout->fields + field), 4);
    return value;
}

/* NULL unless a string starts just there. */
static const char *string_of(const struct table *table, size_t entry, int field)
{
    uint32_t at = field_of(table, entry, field);

    return at < table->string_bytes && (!at || !table->strings[at - 1]) ? table->strings + at
                                                                        : NULL;
}

static uint64_t code_of(const struct table *table, size_t entry)
{
    return word_at(table->code, entry * table->code_stride);
}

static bool is_proven(const struct table *table)
{
    const struct ghc_ipe_layout *layout = table->layout;

    for (size_t i = 0; i < table->count; i++) {
        const char *name = string_of(table, i, layout->table);
        const char *module = string_of(table, i, layout->module);

        if (!name || !strstr(name, "_info") || !module || !isupper((unsigned char)module[0]) ||
            !string_of(table, i, layout->label) || !string_of(table, i, layout->file) ||
            !string_of(table, i, layout->span))
            return false;
    }
    return true;
}

/* Boyer and Moore's vote. */
static const char *commonest_file(const struct table *table)
{
    const char *leader = NULL;

    for (size_t i = 0, lead = 0; i < table->count; i++) {
        const char *file = string_of(table, i, table->layout->file);

        if (!file[0])
            continue;
        if (!lead)
            leader = file;
        lead += file == leader ? 1 : -1;
    }
    return leader;
}

/* A module is in the file of its name, but for Main, which can be in any. */
static bool is_own_file(const struct table *table, const char *module, const char *file)
{
    const char *dot = strrchr(module, '.');
    const char *last = dot ? dot + 1 : module, *base = basename(file);

    return (strncmp(base, last, strlen(last)) == 0 && base[strlen(last)] == '.') ||
           (strcmp(module, "Main") == 0 && file == table->own_file);
}

static bool is_text(const struct ipe *ipe, uint64_t address)
{
    return address - ipe->text_header.sh_addr < ipe->text_header.sh_size;
}

static void add_table(struct ipe *ipe, struct table table, uint64_t strings)
{
    const struct range *segment = ranges_find(&ipe->file->segments, strings);

    if (!segment || table.count > IPE_ENTRIES_MAX - ipe->entries.count)
        return;
    table.string_bytes = MIN(table.string_bytes, segment->end - strings);
    if (table.string_bytes > IPE_BYTES_MAX - ipe->string_bytes)
        return;
    ipe->string_bytes += table.string_bytes;
    table.strings = memory_zeroed(table.string_bytes + 1, 1);
    if (!elf_file_read(ipe->file, strings, table.strings, table.string_bytes) ||
        !is_proven(&table)) {
        free(table.strings);
        return;
    }
    for (size_t i = 0; i < table.count; i++)
        if (is_text(ipe, code_of(&table, i)))
            ranges_add(&ipe->entries, code_of(&table, i), 0, (uint64_t)ipe->count << 32 | i);
    table.own_file = commonest_file(&table);
    ipe->tables = memory_resize(ipe->tables, ipe->count + 1, sizeof(table));
    ipe->tables[ipe->count++] = table;
}

/* Next, strings, count; then entries that start with the address of their code, and end with 0. */
static void try_inline_table(struct ipe *ipe, uint64_t address, const uint8_t *head,
                             const struct ghc_ipe_layout *layout)
{
    struct table table = {
        .layout = layout, .count = word_at(head, 2), .code_stride = layout->fields / 2};
    uint64_t last = 0;

    table.code = table.entries = in_data(ipe, address + 24, table.count * 4 * layout->fields);
    if (!table.code)
        return;
    for (size_t i = 0; i < table.count; i++) {
        if (!is_text(ipe, code_of(&table, i)) || field_of(&table, i, (int)layout->fields - 1))
            return;
        for (int field = layout->table; field <= layout->span; field++)
            last = MAX(last, field_of(&table, i, field));
    }
    table.string_bytes = last + STRING_BYTES_MAX;
    add_table(ipe, table, word_at(head, 1));
}

/*
 * Next, compressed, count, addresses of code, entries and their size, strings and their size; and
 * where the entries have no module, the unit and the module. Versions with magic words may have an
 * id after `next`. It is 0 in the file too, so their head is found one word late.
 */
static void try_split_table(struct ipe *ipe, uint64_t address, const uint8_t *head,
                            const struct ghc_ipe_layout *layout)
{
    struct table table = {.layout = layout, .count = word_at(head, 2), .code_stride = 1};
    uint64_t entry_bytes = word_at(head, 5);

    table.code = in_data(ipe, word_at(head, 3), table.count * 8);
    if (entry_bytes != table.count * 4 * table.layout->fields || !table.code ||
        !is_text(ipe, code_of(&table, 0)))
        return;
    if (word_at(head, 1)) {
        ipe->has_compressed = true;
        return;
    }
    if (in_data(ipe, address, 72))
        table.module = word_at(head, 8) >> 32;
    table.string_bytes = word_at(head, 7);
    if ((table.entries = in_data(ipe, word_at(head, 4), entry_bytes)))
        add_table(ipe, table, word_at(head, 6));
    else if ((table.entries = after_magic(ipe, word_at(head, 4), entry_bytes)) &&
             after_magic(ipe, word_at(head, 6), table.string_bytes))
        add_table(ipe, table, word_at(head, 6) + 8);
}

/* A file does not say which version wrote it, so each is tried until one proves right. */
static void try_table(struct ipe *ipe, uint64_t address, const uint8_t *head)
{
    bool is_inline = word_at(head, 1) > 1;

    for (size_t i = 0, before = ipe->count; i < ghc_version_count && ipe->count == before; i++) {
        const struct ghc_ipe_layout *layout = &ghc_versions[i].ipe;

        if (layout->fields && layout->is_inline == is_inline)
            (is_inline ? try_inline_table : try_split_table)(ipe, address, head, layout);
    }
}

struct ipe *ipe_open(const struct elf_file *file)
{
    struct ipe *ipe = memory_zeroed(1, sizeof(*ipe));
    const uint8_t *head;

    ipe->file = file;
    if (!elf_file_section(file, ".text", &ipe->text_header) ||
        !(ipe->data = elf_file_load(file, ".data", IPE_BYTES_MAX, &ipe->data_header)))
        return ipe;
    ipe->apart = elf_file_load(file, ".ipe", IPE_BYTES_MAX, &ipe->apart_header);
    /* GHC does not align every head. */
    for (uint64_t at = ipe->data_header.sh_addr; (head = in_data(ipe, at, 64)); at++) {
        if (!word_at(head, 0) && word_at(head, 2) - 1 < IPE_ENTRIES_MAX)
            try_table(ipe, at, head);
    }
    ranges_sort(&ipe->entries);
    if (!ipe->count) {
        free(ipe->data);
        free(ipe->apart);
        ipe->data = ipe->apart = NULL;
    }
    return ipe;
}

void ipe_close(struct ipe *ipe)
{
    if (!ipe)
        return;
    for (size_t i = 0; i < ipe->count; i++)
        free(ipe->tables[i].strings);
    ranges_clear(&ipe->entries);
    free(ipe->tables);
    free(ipe->data);
    free(ipe->apart);
    free(ipe);
}

bool ipe_has_tables(const struct ipe *ipe)
{
    return ipe->count > 0;
}

bool ipe_has_compressed(const struct ipe *ipe)
{
    return ipe->has_compressed;
}

/* A function with unusual arguments has a second entry, which comes before its info table. */
static bool is_slow_entry(const struct ipe *ipe, uint64_t address, uint64_t function)
{
    int32_t info[10]; /* that entry's offset, ..., the kind of arguments, ..., the type */

    return elf_file_read(ipe->file, function - sizeof(info), info, sizeof(info)) &&
           info[8] >= GHC_FUN && info[8] <= GHC_FUN_STATIC && (uint32_t)info[4] <= 1 &&
           address >= function + info[0];
}

/* GHC can be told to leave entries out. Only a return frame's table lies inside a function; what
 * merely looks like another table costs a name, no more. */
static bool may_start_function(const struct ipe *ipe, uint64_t start, uint64_t end)
{
    uint8_t code[CODE_BYTES_MAX];

    if (end - start > sizeof(code) || !elf_file_read(ipe->file, start, code, end - start))
        return true;
    for (size_t i = 0; 8 * i + INFO_BYTES <= end - start; i++) {
        uint32_t type = word_at(code, i + 1);

        if (type && type <= GHC_LAST_CLOSURE && type != GHC_RET_SMALL && type != GHC_RET_BIG &&
            !(word_at(code, i) & 0xffff0000ffff0000))
            return true;
    }
    return false;
}

static struct ipe_place place_of(const struct ipe *ipe, const struct range *range)
{
    const struct table *table = &ipe->tables[range->value >> 32];
    size_t entry = (uint32_t)range->value;
    const char *span = string_of(table, entry, table->layout->span);
    struct ipe_place place = {.module = string_of(table, entry, table->layout->module),
                              .binding = string_of(table, entry, table->layout->label),
                              .table = string_of(table, entry, table->layout->table),
                              .file = string_of(table, entry, table->layout->file),
                              .line = strtoul(span + (span[0] == '('), NULL, 10)};

    place.is_imported = !is_own_file(table, place.module, place.file);
    return place;
}

bool ipe_find(const struct ipe *ipe, uint64_t address, struct ipe_place *place)
{
    size_t rank = ranges_rank(&ipe->entries, address);

    if (!rank)
        return false;

    const struct range *found = &ipe->entries.items[rank - 1], *next = found + 1;

    /* An entry has no size, so only the next one of its module shows where its code ends. */
    if (found->start != address &&
        (rank == ipe->entries.count || next->value >> 32 != found->value >> 32 ||
         is_slow_entry(ipe, address, next->start) ||
         may_start_function(ipe, found->start, address)))
        return false;

    *place = place_of(ipe, found);

    /* A return frame without a binding takes that of the code before it in the same function. */
    const struct range *earlier = found;

    while (!place->binding[0] && strncmp(place->table, "block_", 6) == 0 &&
           earlier > ipe->entries.items && earlier[-1].value >> 32 == found->value >> 32 &&
           !may_start_function(ipe, earlier[-1].start, earlier->start)) {
        *place = place_of(ipe, --earlier);
        place->line = 0;
    }
    return true;
}
