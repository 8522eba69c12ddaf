#include "binary/symbols.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

#define CHUNK_BYTES (4096 * sizeof(Elf64_Sym))
#define NAME_BYTES_MAX 128
#define PLACES_MAX 512

/* Where in the string table a wanted name stands. The linker may keep it as the tail of another. */
struct place {
    uint64_t position;
    struct symbol *symbol;
};

struct places {
    struct place items[PLACES_MAX];
    size_t count;
};

static void find_names(const struct binary *binary, const struct binary_section *strings,
                       struct symbol *symbols, size_t count, char *chunk, struct places *places)
{
    size_t *lengths = memory_zeroed(count, sizeof(*lengths));
    size_t size;

    for (size_t i = 0; i < count; i++)
        lengths[i] = strlen(symbols[i].name);
    /* Chunks overlap by the longest name; each string counts in the chunk where it first ends. */
    for (uint64_t base = 0; (size = binary_read_section(binary, strings, base, chunk, CHUNK_BYTES));
         base += CHUNK_BYTES - NAME_BYTES_MAX) {
        for (size_t end = base ? NAME_BYTES_MAX : 0; end < size; end++) {
            end += strnlen(chunk + end, size - end);
            for (size_t i = 0; end < size && i < count && places->count < PLACES_MAX; i++) {
                size_t length = lengths[i];

                if (length <= end && chunk[end - length] == symbols[i].name[0] &&
                    memcmp(chunk + end - length, symbols[i].name, length) == 0)
                    places->items[places->count++] =
                        (struct place){base + end - length, &symbols[i]};
            }
        }
    }
    free(lengths);
    qsort(places->items, places->count, sizeof(places->items[0]), binary_compare_addresses);
}

static void define(struct symbol *symbol, const Elf64_Sym *entry)
{
    bool clashes = symbol->address && symbol->address != entry->st_value;

    symbol->address = clashes ? UINT64_MAX : entry->st_value;
    symbol->size = entry->st_size;
}

static void find_entries(const struct binary *binary, const struct binary_section *table,
                         Elf64_Sym *chunk, const struct places *places)
{
    size_t size;

    for (uint64_t base = 0; (size = binary_read_section(binary, table, base, chunk, CHUNK_BYTES));
         base += CHUNK_BYTES) {
        for (size_t i = 0; i < size / sizeof(*chunk); i++) {
            struct place key = {.position = chunk[i].st_name};
            const struct place *place =
                bsearch(&key, places->items, places->count, sizeof(key), binary_compare_addresses);

            if (place && chunk[i].st_shndx != SHN_UNDEF)
                define(place->symbol, &chunk[i]);
        }
    }
}

void symbols_find(const struct binary *binary, uint32_t table_type, struct symbol *symbols,
                  size_t count)
{
    const struct binary_section *table = binary_symbol_table(binary, table_type);

    for (size_t i = 0; i < count; i++)
        symbols[i].address = symbols[i].size = 0;
    if (!table)
        return;

    struct places *places = memory_zeroed(1, sizeof(*places));
    void *chunk = memory_zeroed(1, CHUNK_BYTES);

    find_names(binary, &binary->sections[table->link], symbols, count, chunk, places);
    if (places->count)
        find_entries(binary, table, chunk, places);
    for (size_t i = 0; i < count; i++) {
        if (symbols[i].address == UINT64_MAX)
            symbols[i].address = 0;
    }
    free(chunk);
    free(places);
}
