#include "stacks/sections.h"

#include <stdlib.h>

#include "lib/ghc_versions.h"
#include "stacks/machine.h"

#define CLOSURE_THUNK_STATIC 21
#define POINTERS_MAX 1024
#define ARGUMENT_KINDS 29
#define ARITY_MAX 255
/* .eh_frame_hdr as linkers write it: a version, three encodings, a pointer, a count, and pairs. */
#define FUNCTIONS_MAGIC 0x3b031b01
#define FUNCTIONS_HEAD_BYTES 12

static struct section read_section(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    uint8_t *bytes = elf_file_load(file, name, SECTIONS_BYTES_MAX, &header);

    return bytes ? (struct section){header.sh_addr, header.sh_size, bytes} : (struct section){0};
}

void sections_read(struct sections *sections, const struct elf_file *file)
{
    *sections = (struct sections){read_section(file, ".text"), read_section(file, ".data"),
                                  read_section(file, ".rodata"),
                                  read_section(file, ".eh_frame_hdr"), read_section(file, ".got")};
}

void sections_clear(struct sections *sections)
{
    free(sections->text.bytes);
    free(sections->data.bytes);
    free(sections->rodata.bytes);
    free(sections->functions.bytes);
    free(sections->slots.bytes);
}

/* Back from the code lie the type, the layout, and for a function its arguments' kind and count. */
enum table_kind sections_table(const struct sections *sections, uint64_t code)
{
    const struct section *text = &sections->text;
    uint64_t type = section_int(text, code - 8);

    if (code % MACHINE_GHC_CODE_ALIGNMENT || !type || type > GHC_RET_BIG ||
        !section_holds(text, code - 16, 17))
        return TABLE_NONE;
    if (type >= GHC_RET_SMALL)
        return TABLE_INNER;
    if (code % 8 || type > CLOSURE_THUNK_STATIC ||
        section_word(text, code - 16) & 0xffff0000ffff0000)
        return TABLE_NONE;
    if (type < GHC_FUN)
        return TABLE_CONSTRUCTOR;
    if (type <= GHC_FUN_STATIC && ((uint64_t)section_int(text, code - 24) >= ARGUMENT_KINDS ||
                                   (uint64_t)section_int(text, code - 20) - 1 >= ARITY_MAX))
        return TABLE_NONE;
    return type == GHC_FUN_STATIC || type == CLOSURE_THUNK_STATIC ? TABLE_STATIC : TABLE_INNER;
}

uint64_t sections_pointers(const struct sections *sections, uint64_t code)
{
    uint64_t count = section_int(&sections->text, code - 16);

    return count <= POINTERS_MAX ? count : 0;
}

const char *sections_string(const struct sections *sections, uint64_t address)
{
    const struct section *rodata = &sections->rodata;

    for (size_t i = 0; i < SECTIONS_NAME_BYTES_MAX && section_holds(rodata, address, i + 1); i++) {
        const uint8_t *string = rodata->bytes + (address - rodata->start);

        if (string[i] <= ' ')
            return i && !string[i] ? (const char *)string : NULL;
    }
    return NULL;
}

const char *sections_constructor(const struct sections *sections, uint64_t code)
{
    if (sections_table(sections, code) != TABLE_CONSTRUCTOR)
        return NULL;

    /* With -prof, the type's name and the bare constructor's lie between. */
    const char *name = sections_string(sections, code + section_int(&sections->text, code - 24));
    const char *profiled =
        sections_string(sections, code + section_int(&sections->text, code - 40));
    size_t unit_bytes = name && profiled ? strlen(profiled) - strlen(name) : 0;

    if (unit_bytes && unit_bytes < SECTIONS_NAME_BYTES_MAX && profiled[unit_bytes - 1] == '.' &&
        strcmp(profiled + unit_bytes, name) == 0)
        return profiled;
    return name;
}

static uint64_t function_at(const struct section *table, size_t index)
{
    return table->start + section_int(table, table->start + FUNCTIONS_HEAD_BYTES + 8 * index);
}

uint64_t sections_function(const struct sections *sections, uint64_t address, uint64_t *next)
{
    const struct section *table = &sections->functions;
    size_t count = (uint32_t)section_int(table, table->start + 8), low = 0;

    if (section_int(table, table->start) != FUNCTIONS_MAGIC ||
        !section_holds(table, table->start, FUNCTIONS_HEAD_BYTES + 8 * count))
        count = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;

        if (function_at(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    *next = low < count ? function_at(table, low) : 0;
    return low ? function_at(table, low - 1) : 0;
}
