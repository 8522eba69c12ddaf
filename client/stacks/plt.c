#include "stacks/plt.h"

#include <string.h>

#include "lib/memory.h"

#define STUB_BYTES 16

static const char *symbol_of_slot(const struct elf_file *file, const char *table, uint64_t slot)
{
    Elf_Data *relocations = elf_file_data(file, table), *symbols = elf_file_data(file, ".dynsym");
    GElf_Rela relocation;
    GElf_Shdr header;
    GElf_Sym symbol;

    if (!relocations || !symbols || !elf_file_section(file, ".dynsym", &header))
        return NULL;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
        if (relocation.r_offset == slot && GELF_R_SYM(relocation.r_info) &&
            gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
            return elf_strptr(file->elf, header.sh_link, symbol.st_name);
    return NULL;
}

#ifdef __aarch64__

/* adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; br x17 */
static uint64_t read_stub(const uint8_t *code, uint64_t start, uint64_t address, int *pushed_bytes)
{
    uint32_t words[2];

    (void)address;
    memcpy(words, code, sizeof(words));
    if ((words[0] & 0x9f00001f) != 0x90000010 || (words[1] & 0xffc003ff) != 0xf9400211)
        return 0;

    uint64_t pages = (words[0] >> 5 & 0x7ffff) << 2 | (words[0] >> 29 & 3);

    *pushed_bytes = 0;
    return (start & ~0xfffULL) + (((pages ^ 0x100000) - 0x100000) << 12) +
           (words[1] >> 10 & 0xfff) * 8;
}

#else

/* [endbr64] [bnd] jmp *slot(%rip); where binding is lazy, then push $index; jmp */
static uint64_t read_stub(const uint8_t *code, uint64_t start, uint64_t address, int *pushed_bytes)
{
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    int32_t distance;

    at += code[at] == 0xf2;
    if (code[at] != 0xff || code[at + 1] != 0x25)
        return 0;
    memcpy(&distance, code + at + 2, sizeof(distance));
    *pushed_bytes = address - start > at + 6 ? 8 : 0;
    return start + at + 6 + distance;
}

#endif

bool plt_find(const struct elf_file *file, uint64_t address, struct plt_stub *stub)
{
    static const char *const tables[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    GElf_Shdr header;

    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
        if (!elf_file_section(file, tables[i], &header) ||
            address - header.sh_addr >= header.sh_size)
            continue;

        size_t bytes = header.sh_entsize == 8 ? 8 : STUB_BYTES;
        uint64_t start = address - (address - header.sh_addr) % bytes, slot = 0;
        uint8_t code[STUB_BYTES] = {0};

        *stub = (struct plt_stub){.pushed_bytes = -1};
        if (elf_file_read(file, start, code, bytes))
            slot = read_stub(code, start, address, &stub->pushed_bytes);
        if (slot && !(stub->target = symbol_of_slot(file, ".rela.plt", slot)))
            stub->target = symbol_of_slot(file, ".rela.dyn", slot);
        return true;
    }
    return false;
}
