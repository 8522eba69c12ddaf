#include "stacks/symbols.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/demangle.h"
#include "lib/memory.h"

/* Among aliases, "write" is better known than "__write" or "__GI___libc_write". */
static uint64_t name_preference(const GElf_Sym *symbol, const char *name)
{
    uint64_t plain = 3 - MIN(strspn(name, "_"), 3);
    uint64_t exported = GELF_ST_BIND(symbol->st_info) != STB_LOCAL;

    return plain << 9 | exported << 8 | (255 - MIN(strcspn(name, "@"), 255));
}

const char *symbols_name(const struct symbols *symbols, const struct range *range)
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
                   symbol.st_value + symbol.st_size,
                   name_preference(&symbol, name) << 32 | symbols->count);
        symbols->names[symbols->count++] = name;
    }
}

void symbols_read(struct symbols *symbols, const struct elf_file *file,
                  const struct elf_file *debug)
{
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
}

const char *symbols_find(const struct symbols *symbols, uint64_t address)
{
    const struct range *range = ranges_find(&symbols->sized, address);

    return range ? symbols_name(symbols, range) : NULL;
}

bool symbols_has(const struct symbols *symbols, uint64_t address)
{
    size_t rank = ranges_rank(&symbols->labels, address);

    return symbols_find(symbols, address) ||
           (rank && symbols->labels.items[rank - 1].start == address);
}

const char *symbols_find_label(const struct symbols *symbols, uint64_t address, const char **next)
{
    const struct ranges *labels = &symbols->labels, *sized = &symbols->sized;
    size_t i = ranges_rank(labels, address), j = ranges_rank(sized, address);

    if (!i || (j && sized->items[j - 1].start >= labels->items[i - 1].start))
        return NULL;
    if (j < sized->count && (i == labels->count || sized->items[j].start <= labels->items[i].start))
        *next = symbols_name(symbols, &sized->items[j]);
    else
        *next = i < labels->count ? symbols_name(symbols, &labels->items[i]) : NULL;
    return symbols_name(symbols, &labels->items[i - 1]);
}

char *symbols_readable_name(const char *symbol)
{
    static const char *const marks[] = {"@",      ".cold",       ".part.",     ".isra.",
                                        ".llvm.", ".localalias", ".lto_priv.", ".constprop."};
    char *plain = memory_checked(strndup(symbol, DEMANGLE_BYTES_MAX)), name[DEMANGLE_BYTES_MAX + 1];

    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++) {
        char *mark = strstr(plain, marks[i]);

        /* Rust's older scheme writes "::" as "..", as in "app..cold". */
        if (mark && mark != plain && mark[-1] != '.')
            *mark = '\0';
    }
    if (!demangle_symbol(plain, false, name, sizeof(name)))
        return plain;
    free(plain);
    return memory_copy_text(name);
}
