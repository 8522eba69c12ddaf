#include "stacks/elf_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/memory.h"

#ifdef __aarch64__
#define OWN_MACHINE EM_AARCH64
#else
#define OWN_MACHINE EM_X86_64
#endif

static const char *section_name(const struct elf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
    const char *name = NULL;
    size_t names;

    if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
        elf_getshdrstrndx(file->elf, &names) == 0)
        name = elf_strptr(file->elf, names, header->sh_name);
    return name ? name : "";
}

/* libelf allocates for every section at once, and a sparse file can claim any number. */
static bool is_acceptable(int fd)
{
    Elf64_Ehdr header;
    Elf64_Shdr first;

    if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_machine != OWN_MACHINE ||
        header.e_phnum == PN_XNUM)
        return false;
    return header.e_shnum || !header.e_shoff ||
           pread(fd, &first, sizeof(first), (off_t)header.e_shoff) != sizeof(first) ||
           first.sh_size <= ELF_FILE_SECTIONS_MAX;
}

static uint64_t section_bytes(const struct elf_file *file, const GElf_Shdr *header)
{
    Elf64_Chdr compressed;

    if (header->sh_flags & SHF_COMPRESSED && pread(file->fd, &compressed, sizeof(compressed),
                                                   (off_t)header->sh_offset) == sizeof(compressed))
        return MAX(compressed.ch_size, header->sh_size);
    return header->sh_size;
}

static bool has_modest_tables(const struct elf_file *file)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_PROGBITS &&
            header.sh_type != SHT_NOBITS && section_bytes(file, &header) > ELF_FILE_TABLE_BYTES_MAX)
            return false;
    return true;
}

struct elf_file *elf_file_open(int fd)
{
    struct elf_file *file = memory_zeroed(1, sizeof(*file));
    GElf_Phdr segment;

    file->fd = fd;
    elf_version(EV_CURRENT);
    if (!is_acceptable(fd) || !(file->elf = elf_begin(fd, ELF_C_READ, NULL)) ||
        !has_modest_tables(file)) {
        elf_file_close(file);
        return NULL;
    }
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            ranges_add(&file->segments, segment.p_vaddr, segment.p_vaddr + segment.p_filesz,
                       segment.p_offset);
    ranges_sort(&file->segments);
    return file;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    close(file->fd);
    ranges_clear(&file->segments);
    free(file);
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (strcmp(section_name(file, section, header), name) == 0)
            return section;
    return NULL;
}

Elf_Data *elf_file_data(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, name, &header);
    Elf_Data *data =
        section && header.sh_size <= ELF_FILE_TABLE_BYTES_MAX ? elf_getdata(section, NULL) : NULL;

    return data && data->d_buf ? data : NULL;
}

uint64_t elf_file_dwarf_bytes(const struct elf_file *file)
{
    uint64_t total = 0;
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *name = section_name(file, section, &header);

        if (strstr(name, "debug_"))
            total += MIN(section_bytes(file, &header), ELF_FILE_DWARF_BYTES_MAX + 1);
    }
    return total;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, void *into, size_t bytes)
{
    const struct range *segment = ranges_find(&file->segments, address);

    return segment && bytes <= segment->end - address &&
           pread(file->fd, into, bytes, (off_t)(segment->value + (address - segment->start))) ==
               (ssize_t)bytes;
}

/* In a library or a PIE, the loader fills in the pointers. */
static void relocate(const struct elf_file *file, const GElf_Shdr *header, uint8_t *bytes)
{
    Elf_Data *relocations = elf_file_data(file, ".rela.dyn");
    Elf_Data *symbols = elf_file_data(file, ".dynsym");
    GElf_Rela entry;
    GElf_Sym symbol;

    for (int i = 0; relocations && gelf_getrela(relocations, i, &entry); i++) {
        uint64_t at = entry.r_offset - header->sh_addr, value = entry.r_addend;

        if (at > header->sh_size || sizeof(value) > header->sh_size - at)
            continue;
        if (GELF_R_SYM(entry.r_info) && symbols &&
            gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
            value += symbol.st_value;
        memcpy(bytes + at, &value, sizeof(value));
    }
}

uint8_t *elf_file_load(const struct elf_file *file, const char *name, uint64_t bytes_max,
                       GElf_Shdr *header)
{
    /* The size is only the file's claim, so a refusal must not end perfctl. */
    uint8_t *bytes = elf_file_section(file, name, header) && header->sh_size <= bytes_max
                         ? malloc(header->sh_size + 1)
                         : NULL;

    if (!bytes || !elf_file_read(file, header->sh_addr, bytes, header->sh_size)) {
        free(bytes);
        return NULL;
    }
    if (header->sh_flags & SHF_WRITE)
        relocate(file, header, bytes);
    return bytes;
}

bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t bytes,
                           uint64_t *address)
{
    GElf_Phdr segment;

    /* Segments can share a page of the file, so the flag tells which one is meant. */
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            segment.p_offset < offset + bytes && offset < segment.p_offset + segment.p_filesz) {
            *address = segment.p_vaddr + offset - segment.p_offset;
            return true;
        }
    }
    return false;
}
