#include "stacks/symbols.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "support/memory.h"

/* Among aliases, "write" is better known than "__write" or "__GI___libc_write". */
static uint64_t merit(const GElf_Sym *symbol, const char *name)
{
    uint64_t plain = 3 - MIN(strspn(name, "_"), 3);
    uint64_t exported = GELF_ST_BIND(symbol->st_info) != STB_LOCAL;

    return plain << 9 | exported << 8 | (255 - MIN(strcspn(name, "@"), 255));
}

static const char *name_of(const struct symbols *symbols, const struct range *range)
{
    return symbols->names[(uint32_t)range->value];
}

/* GHC gives some of its code the type of data, so the section decides. */
static bool is_code(Elf *elf, const GElf_Sym *symbol)
{
    int type = GELF_ST_TYPE(symbol->st_info);
    GElf_Shdr header;

    return type != STT_SECTION && type != STT_FILE && type != STT_TLS &&
           symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE &&
           gelf_getshdr(elf_getscn(elf, symbol->st_shndx), &header) &&
           header.sh_flags & SHF_EXECINSTR;
}

static bool is_of_ghc(const char *name)
{
    return strncmp(name, "stg_", 4) == 0 && (strstr(name, "_info") || strstr(name, "stg_gc_"));
}

static void read_table(struct symbols *symbols, const struct elf_file *file, const char *table)
{
    Elf_Data *data = elf_file_data(file, table);
    GElf_Shdr header;
    GElf_Sym symbol;

    if (!data || !elf_file_section(file, table, &header))
        return;

    size_t count = MIN(data->d_size / sizeof(Elf64_Sym), SYMBOLS_MAX - symbols->count);

    symbols->has_symtab |= header.sh_type == SHT_SYMTAB;
    symbols->names = memory_resize(symbols->names, symbols->count + count, sizeof(char *));
    for (size_t i = 0; i < count && gelf_getsym(data, (int)i, &symbol); i++) {
        const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);

        /* On arm64, "$x" and "$d" mark where code and data start. */
        if (!name || !name[0] || name[0] == '$')
            continue;
        symbols->mentions_ghc |= is_of_ghc(name);
        if (!is_code(file->elf, &symbol))
            continue;
        ranges_add(symbol.st_size ? &symbols->sized : &symbols->labels, symbol.st_value,
                   symbol.st_value + symbol.st_size, merit(&symbol, name) << 32 | symbols->count);
        symbols->names[symbols->count++] = name;
    }
}

void symbols_read(struct symbols *symbols, const struct elf_file *file,
                  const struct elf_file *debug)
{
    *symbols = (struct symbols){0};
    read_table(symbols, file, ".dynsym");
    read_table(symbols, file, ".symtab");
    if (debug)
        read_table(symbols, debug, ".symtab");
    ranges_sort(&symbols->sized);
    ranges_sort(&symbols->labels);
}

void symbols_clear(struct symbols *symbols)
{
    ranges_clear(&symbols->sized);
    ranges_clear(&symbols->labels);
    free(symbols->names);
    *symbols = (struct symbols){0};
}

const char *symbols_find(const struct symbols *symbols, uint64_t address)
{
    const struct range *range = ranges_find(&symbols->sized, address);

    return range ? name_of(symbols, range) : NULL;
}

bool symbols_find_label(const struct symbols *symbols, uint64_t address, struct symbol_label *label)
{
    const struct ranges *labels = &symbols->labels, *sized = &symbols->sized;
    size_t i = ranges_rank(labels, address), j = ranges_rank(sized, address);

    if (!i || (j && sized->items[j - 1].start >= labels->items[i - 1].start))
        return false;

    const struct range found = labels->items[i - 1];
    const char *next = NULL;

    if (j < sized->count && (i == labels->count || sized->items[j].start <= labels->items[i].start))
        next = name_of(symbols, &sized->items[j]);
    else if (i < labels->count)
        next = name_of(symbols, &labels->items[i]);
    *label = (struct symbol_label){
        .name = name_of(symbols, &found), .address = found.start, .next = next};
    return true;
}
