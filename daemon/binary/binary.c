#include "binary/binary.h"

#include <errno.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/memory.h"

#define DYNAMIC_ENTRIES_MAX 4096

static size_t read_at(int fd, uint64_t offset, void *buffer, size_t size)
{
    ssize_t length = pread(fd, buffer, size, (off_t)offset);

    return length < 0 ? 0 : length;
}

static bool fits(const struct binary *binary, uint64_t offset, uint64_t size)
{
    return offset <= binary->size && size <= binary->size - offset;
}

/* A table too long to read is taken to ask for them. */
static bool asks_for_text_relocations(int fd, const GElf_Phdr *dynamic)
{
    Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
    size_t bytes = read_at(fd, dynamic->p_offset, entries, MIN(dynamic->p_filesz, sizeof(entries)));

    for (const Elf64_Dyn *entry = entries; entry < entries + bytes / sizeof(*entry); entry++) {
        if (entry->d_tag == DT_NULL)
            return false;
        if (entry->d_tag == DT_TEXTREL ||
            (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_TEXTREL)))
            return true;
    }
    return bytes == sizeof(entries);
}

static int load_segments(struct binary *binary, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;

        if (!gelf_getphdr(binary->elf, (int)i, &header))
            return -EBADMSG;
        if (header.p_type == PT_INTERP)
            binary->has_interpreter = true;
        if (header.p_type == PT_DYNAMIC)
            binary->has_text_relocations = asks_for_text_relocations(binary->fd, &header);
        if (header.p_type == PT_GNU_EH_FRAME)
            binary->unwind_table = header.p_vaddr;
        if (header.p_type != PT_LOAD)
            continue;
        if (binary->segment_count == BINARY_SEGMENTS_MAX || header.p_filesz > header.p_memsz ||
            header.p_vaddr > INT64_MAX / 2 || header.p_memsz > INT64_MAX / 2 ||
            header.p_offset > INT64_MAX / 2)
            return -EBADMSG;
        binary->segments[binary->segment_count++] = (struct binary_segment){
            .address = header.p_vaddr,
            .offset = header.p_offset,
            .size = header.p_filesz,
            .memory_size = header.p_memsz,
            .executable = header.p_flags & PF_X,
            .writable = header.p_flags & PF_W,
        };
    }
    return 0;
}

static int load_sections(struct binary *binary, size_t count)
{
    GElf_Shdr header, names;
    size_t names_index;

    if (count == 0)
        return 0;
    if (elf_getshdrstrndx(binary->elf, &names_index) < 0 ||
        !gelf_getshdr(elf_getscn(binary->elf, names_index), &names))
        return -EBADMSG;
    binary->sections = memory_zeroed(count, sizeof(*binary->sections));
    binary->section_count = count;
    for (size_t i = 1; i < count; i++) {
        struct binary_section *section = &binary->sections[i];

        if (!gelf_getshdr(elf_getscn(binary->elf, i), &header) ||
            (header.sh_type != SHT_NOBITS && !fits(binary, header.sh_offset, header.sh_size)))
            return -EBADMSG;
        *section = (struct binary_section){
            .type = header.sh_type,
            .link = header.sh_link,
            .flags = header.sh_flags,
            .address = header.sh_addr,
            .offset = header.sh_offset,
            .size = header.sh_size,
        };
        read_at(binary->fd, names.sh_offset + header.sh_name, section->name,
                sizeof(section->name) - 1);
    }
    return 0;
}

static void keep_build_id(void *context, const char *description, size_t size)
{
    debug_file_spell_id(context, description, size);
}

__attribute__((constructor)) static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

int binary_open(struct binary *binary, int fd)
{
    struct stat status;
    Elf64_Ehdr header;

    *binary = (struct binary){.fd = fd};
    if (fstat(fd, &status) < 0)
        return -errno;
    binary->size = status.st_size;

    size_t length = read_at(fd, 0, &header, sizeof(header));

    if (length < SELFMAG || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return -ENOEXEC;
    if (length < sizeof(header))
        return -EBADMSG;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        header.e_machine != PROCESSOR.machine)
        return -EOPNOTSUPP;
    /* Checked first, as libelf allocates by these counts. With e_shnum 0 the count is larger. */
    if (header.e_shnum > BINARY_SECTIONS_MAX || (header.e_shnum == 0 && header.e_shoff) ||
        header.e_phnum == PN_XNUM)
        return -EBADMSG;
    binary->fixed_address = header.e_type == ET_EXEC;
    binary->elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!binary->elf || load_segments(binary, header.e_phnum) < 0 ||
        load_sections(binary, header.e_shnum) < 0)
        return -EBADMSG;
    binary_notes(binary, "GNU", NT_GNU_BUILD_ID, keep_build_id, binary->build_id);
    return 0;
}

void binary_close(struct binary *binary)
{
    elf_end(binary->elf);
    free(binary->sections);
    *binary = (struct binary){.fd = -1};
}

int binary_compare_addresses(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

const struct binary_segment *binary_segment_at(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->segment_count; i++) {
        if (address - binary->segments[i].address < binary->segments[i].memory_size)
            return &binary->segments[i];
    }
    return NULL;
}

const struct binary_section *binary_section_named(const struct binary *binary, const char *name)
{
    for (size_t i = 0; i < binary->section_count; i++) {
        if (strcmp(binary->sections[i].name, name) == 0)
            return &binary->sections[i];
    }
    return NULL;
}

const struct binary_section *binary_code_section_at(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->section_count; i++) {
        const struct binary_section *section = &binary->sections[i];

        if ((section->flags & SHF_EXECINSTR) && address - section->address < section->size)
            return section;
    }
    return NULL;
}

const struct binary_section *binary_symbol_table(const struct binary *binary, uint32_t type)
{
    for (size_t i = 0; i < binary->section_count; i++) {
        if (binary->sections[i].type == type && binary->sections[i].link < binary->section_count)
            return &binary->sections[i];
    }
    return NULL;
}

bool binary_code_offset(const struct binary *binary, uint64_t address, uint64_t *offset)
{
    const struct binary_segment *segment = binary_segment_at(binary, address);

    if (!segment || !segment->executable || address - segment->address >= segment->size)
        return false;
    *offset = segment->offset + (address - segment->address);
    return *offset < binary->size;
}

size_t binary_read(const struct binary *binary, uint64_t address, void *buffer, size_t size)
{
    const struct binary_segment *segment = binary_segment_at(binary, address);

    if (!segment || address - segment->address >= segment->size)
        return 0;

    uint64_t position = address - segment->address;

    return read_at(binary->fd, segment->offset + position, buffer,
                   MIN(size, segment->size - position));
}

bool binary_holds(const struct binary *binary, uint64_t address, const struct code_bytes *code)
{
    uint8_t bytes[PROCESSOR_CODE_BYTES_MAX];

    return binary_read(binary, address, bytes, code->size) == code->size &&
           memcmp(bytes, code->bytes, code->size) == 0;
}

size_t binary_read_section(const struct binary *binary, const struct binary_section *section,
                           uint64_t position, void *buffer, size_t size)
{
    if (section->type == SHT_NOBITS || position >= section->size)
        return 0;
    return read_at(binary->fd, section->offset + position, buffer,
                   MIN(size, section->size - position));
}

int binary_notes(const struct binary *binary, const char *owner, uint32_t type,
                 binary_note_found *found, void *context)
{
    uint64_t budget = BINARY_NOTES_BYTES_MAX;
    int result = 0;

    for (size_t i = 0; i < binary->section_count; i++) {
        const struct binary_section *section = &binary->sections[i];
        size_t position = 0, next, name, description;
        GElf_Nhdr note;

        if (section->type != SHT_NOTE || section->size == 0)
            continue;

        Elf_Data *data =
            section->size <= budget ? elf_getdata(elf_getscn(binary->elf, i), NULL) : NULL;

        if (!data || !data->d_buf) {
            result = -EBADMSG;
            continue;
        }
        budget -= section->size;
        for (; (next = gelf_getnote(data, position, &note, &name, &description)); position = next) {
            const char *bytes = data->d_buf;

            if (note.n_type == type && note.n_namesz == strlen(owner) + 1 &&
                memcmp(bytes + name, owner, note.n_namesz) == 0)
                found(context, bytes + description, note.n_descsz);
        }
        if (position < data->d_size && strstr(section->name, owner))
            result = -EBADMSG;
    }
    return result;
}

void binary_read_debug_link(const struct binary *binary, struct debug_link *link)
{
    const struct binary_section *section = binary_section_named(binary, ".gnu_debuglink");
    char bytes[sizeof(link->name) + sizeof(link->crc)];

    *link = (struct debug_link){0};
    memcpy(link->build_id, binary->build_id, sizeof(link->build_id));
    if (section)
        debug_file_parse_link(link, bytes,
                              binary_read_section(binary, section, 0, bytes, sizeof(bytes)));
}

bool binary_is_debug_file(int fd, const struct debug_link *link)
{
    struct binary debug;
    bool matches = binary_open(&debug, fd) == 0 && debug_file_matches(fd, debug.build_id, link);

    binary_close(&debug);
    return matches;
}
