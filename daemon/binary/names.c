#include "binary/names.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "lib/rank.h"

#define CHUNK_SYMBOLS 2048
#define ALIASES_SEARCHED 64

static bool is_code(const struct binary *binary, const Elf64_Sym *symbol, const char *text)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);

    return (type == STT_FUNC || type == STT_GNU_IFUNC ||
            (type <= STT_OBJECT && names_is_haskell(text))) &&
           symbol->st_shndx < binary->section_count &&
           (binary->sections[symbol->st_shndx].flags & SHF_EXECINSTR);
}

static bool load_table(struct names *names, const struct binary *binary,
                       const struct binary_section *table, char **strings)
{
    const struct binary_section *texts = &binary->sections[table->link];
    Elf64_Sym chunk[CHUNK_SYMBOLS];
    size_t first = names->count;

    if (table->size > NAMES_TABLE_BYTES_MAX ||
        texts->size > NAMES_TABLE_BYTES_MAX - names->string_bytes)
        return false;
    names->string_bytes += texts->size;
    *strings = memory_zeroed(texts->size + 1, 1);
    binary_read_section(binary, texts, 0, *strings, texts->size);
    /* A full table has versions in its names: read@@GLIBC_2.2.5. */
    for (char *at = *strings; (at = memchr(at, '@', *strings + texts->size - at));)
        *at = '\0';
    names->items =
        memory_resize(names->items, MIN(first + table->size / sizeof(*chunk), NAMES_MAX) + 1,
                      sizeof(*names->items));
    for (uint64_t base = 0; base < table->size; base += sizeof(chunk)) {
        size_t size = binary_read_section(binary, table, base, chunk, sizeof(chunk));

        for (const Elf64_Sym *symbol = chunk; symbol < chunk + size / sizeof(*chunk); symbol++) {
            const char *text = symbol->st_name < texts->size ? *strings + symbol->st_name : "";

            if (text[0] && is_code(binary, symbol, text) &&
                strnlen(text, NAME_BYTES_MAX) < NAME_BYTES_MAX)
                names->items[names->count++] = (struct name){symbol->st_value, symbol->st_size,
                                                             text, ELF64_ST_TYPE(symbol->st_info)};
            if (names->count > NAMES_MAX) {
                names->count = first;
                return false;
            }
        }
    }
    return true;
}

bool names_load(struct names *names, const struct binary *binary, const struct binary *debug)
{
    const struct binary *holder =
        !debug || binary_symbol_table(binary, SHT_SYMTAB) ? binary : debug;
    const struct binary_section *full = binary_symbol_table(holder, SHT_SYMTAB);
    const struct binary_section *exports = binary_symbol_table(binary, SHT_DYNSYM);
    bool fits = true;

    *names = (struct names){.complete = full != NULL};
    if (exports)
        fits = load_table(names, binary, exports, &names->strings[0]);
    if (full)
        fits &= load_table(names, holder, full, &names->strings[1]);
    if (names->count)
        qsort(names->items, names->count, sizeof(*names->items), binary_compare_addresses);
    return fits;
}

void names_clear(struct names *names)
{
    free(names->items);
    free(names->strings[0]);
    free(names->strings[1]);
    *names = (struct names){0};
}

const struct name *names_around(const struct names *names, uint64_t address)
{
    size_t low = rank_of_address(names->items, names->count, sizeof(struct name),
                                 offsetof(struct name, address), address);

    for (size_t back = 1; back <= low && back <= ALIASES_SEARCHED; back++) {
        const struct name *name = &names->items[low - back];

        if (address - name->address < name->size)
            return name;
    }
    return NULL;
}

bool names_is_haskell(const char *text)
{
    const char *suffix = strrchr(text, '_');

    return strncmp(text, "stg_", 4) == 0 || strncmp(text, "Stg", 3) == 0 ||
           (suffix && (strcmp(suffix, "_info") == 0 || strcmp(suffix, "_slow") == 0));
}

bool names_is_cold(const char *text)
{
    const char *suffix = strstr(text, ".cold");

    return suffix && (suffix[5] == '\0' || suffix[5] == '.');
}
