#include "stacks/debug_info.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "lib/debug_file.h"
#include "lib/file.h"
#include "lib/memory.h"

static bool has_symtab(const struct elf_file *file)
{
    GElf_Shdr header;

    return elf_file_section(file, ".symtab", &header);
}

static void read_build_id(const struct elf_file *file, char hex[BUILD_ID_SIZE])
{
    const void *id = NULL;
    ssize_t bytes = dwelf_elf_gnu_build_id(file->elf, &id);

    debug_file_spell_id(hex, id, bytes > 0 ? bytes : 0);
}

/* A link can name the program itself or a copy of it, which has the right build id too. */
static bool adds_to(const struct elf_file *file, const struct elf_file *program)
{
    return !program || (has_symtab(file) && !has_symtab(program)) ||
           elf_file_dwarf_bytes(file) > elf_file_dwarf_bytes(program);
}

static struct elf_file *search(const struct process *process, const char *path,
                               const struct debug_link *link, const struct elf_file *program)
{
    char build_id[BUILD_ID_SIZE];

    for (size_t place = 0; place < DEBUG_FILE_PLACES; place++) {
        int fd = debug_file_open(process->root_fd, path, link, place);
        struct elf_file *file = fd < 0 ? NULL : elf_file_open(fd);

        if (!file)
            continue;
        read_build_id(file, build_id);
        if (adds_to(file, program) && debug_file_matches(fd, build_id, link))
            return file;
        elf_file_close(file);
    }
    return NULL;
}

static struct debug_link link_of(const struct elf_file *file)
{
    const Elf_Data *section = elf_file_data(file, ".gnu_debuglink");
    struct debug_link link = {0};

    read_build_id(file, link.build_id);
    if (section)
        debug_file_parse_link(&link, section->d_buf, section->d_size);
    return link;
}

struct elf_file *debug_info_find_file(const struct process *process, const struct elf_file *file,
                                      const char *path)
{
    struct debug_link link = link_of(file);

    return search(process, path, &link, file);
}

struct elf_file *debug_info_open_given(const char *path, struct failure *failure)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    struct elf_file *file = NULL;

    fd = file_reopen_and_close(fd < 0 ? -errno : fd);
    if (fd < 0)
        failure_set(failure, fd, "cannot read the debug file %s: %s", path,
                    fd == -ENODEV ? "it is not a regular file" : strerror(-fd));
    else if (!(file = elf_file_open(fd)))
        failure_set(failure, -ENOEXEC, "the debug file %s is not an ELF file for this machine",
                    path);
    else if (!has_symtab(file) && !elf_file_dwarf_bytes(file))
        failure_set(failure, -ENODATA, "the debug file %s is stripped; give a copy that is not",
                    path);
    else
        return file;
    elf_file_close(file);
    return NULL;
}

static bool has_same_section(const struct elf_file *one, const struct elf_file *other,
                             const char *name)
{
    GElf_Shdr a, b;
    char chunks[2][16384];

    if (!elf_file_section(one, name, &a) || !elf_file_section(other, name, &b) ||
        a.sh_addr != b.sh_addr || a.sh_size != b.sh_size || a.sh_size > ELF_FILE_TABLE_BYTES_MAX)
        return false;
    for (uint64_t at = 0, bytes; at < a.sh_size; at += bytes) {
        bytes = MIN(a.sh_size - at, sizeof(chunks[0]));
        if (!elf_file_read(one, a.sh_addr + at, chunks[0], bytes) ||
            !elf_file_read(other, a.sh_addr + at, chunks[1], bytes) ||
            memcmp(chunks[0], chunks[1], bytes) != 0)
            return false;
    }
    return true;
}

/* Some toolchains of GHC link without a build id. Then the contents have to prove it. */
bool debug_info_belongs_to(const struct elf_file *given, const struct elf_file *file)
{
    struct debug_link link = link_of(file), own = link_of(given);
    GElf_Shdr header;

    if (link.build_id[0] || own.build_id[0])
        return strcmp(link.build_id, own.build_id) == 0;
    return (has_same_section(given, file, ".text") && has_same_section(given, file, ".data") &&
            (!elf_file_section(file, ".rodata", &header) ||
             has_same_section(given, file, ".rodata"))) ||
           (link.name[0] && debug_file_matches(given->fd, "", &link));
}

int debug_info_explain_mismatch(const struct elf_file *given, const char *path,
                                const struct elf_file *program, struct failure *failure)
{
    struct debug_link own = link_of(given),
                      wanted = program ? link_of(program) : (struct debug_link){0};

    if (!program)
        return failure_set(failure, -EINVAL,
                           "cannot check the debug file %s: the program's own file cannot be read",
                           path);
    if (!own.build_id[0] && !wanted.build_id[0])
        return failure_set(failure, -EINVAL,
                           "the debug file %s does not hold the program's code, and neither has a "
                           "build id; give the very file that was stripped, or link with "
                           "--build-id (for GHC, -optl-Wl,--build-id)",
                           path);
    return failure_set(failure, -EINVAL,
                       "the debug file %s is of another build: its build id is %s, and the "
                       "program's is %s",
                       path, own.build_id[0] ? own.build_id : "missing",
                       wanted.build_id[0] ? wanted.build_id : "missing");
}

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

struct part {
    GElf_Shdr source;
    bool is_zstd;
    uint64_t bytes; /* in the copy; 0 if it is left out */
};

static bool read_whole(int fd, char *into, uint64_t bytes, uint64_t offset)
{
    for (ssize_t got; bytes; into += got, offset += got, bytes -= got)
        if ((got = pread(fd, into, bytes, (off_t)offset)) <= 0)
            return false;
    return true;
}

static struct part plan_part(const struct elf_file *file, size_t index, size_t names)
{
    struct part part = {0};
    Elf64_Chdr compressed;
    const char *name;

    if (!gelf_getshdr(elf_getscn(file->elf, index), &part.source) ||
        part.source.sh_type == SHT_NOBITS ||
        !(name = elf_strptr(file->elf, names, part.source.sh_name)) ||
        (index != names && !strstr(name, "debug")))
        return part;
    part.is_zstd =
        part.source.sh_flags & SHF_COMPRESSED && part.source.sh_size > sizeof(compressed) &&
        part.source.sh_size <= ELF_FILE_DWARF_BYTES_MAX &&
        read_whole(file->fd, (char *)&compressed, sizeof(compressed), part.source.sh_offset) &&
        compressed.ch_type == ELFCOMPRESS_ZSTD;
    part.bytes =
        MIN(part.is_zstd ? compressed.ch_size : part.source.sh_size, ELF_FILE_DWARF_BYTES_MAX + 1);
    return part;
}

static bool copy_part(int fd, const struct part *part, char *into)
{
    if (!part->is_zstd)
        return read_whole(fd, into, part->bytes, part->source.sh_offset);

    size_t bytes = part->source.sh_size - sizeof(Elf64_Chdr);
    char *packed = malloc(bytes);
    bool done = packed &&
                read_whole(fd, packed, bytes, part->source.sh_offset + sizeof(Elf64_Chdr)) &&
                ZSTD_decompress(into, part->bytes, packed, bytes) == part->bytes;

    free(packed);
    return done;
}

/* The file's header, then those of its sections, then their contents. */
static bool fill(const struct elf_file *file, const struct part *parts, size_t count, char *copy)
{
    Elf64_Ehdr *header = (Elf64_Ehdr *)copy;
    Elf64_Shdr *sections = (Elf64_Shdr *)(header + 1);
    uint64_t at = sizeof(*header) + count * sizeof(*sections);

    if (!gelf_getehdr(file->elf, header))
        return false;
    header->e_phoff = header->e_phnum = 0;
    header->e_shoff = sizeof(*header);
    sections[0] = parts[0].source;
    for (size_t i = 1; i < count; i++) {
        sections[i] = parts[i].source;
        sections[i].sh_offset = at;
        sections[i].sh_size = parts[i].bytes;
        if (!parts[i].bytes)
            sections[i].sh_type = SHT_NOBITS;
        if (parts[i].is_zstd)
            sections[i].sh_flags &= ~(uint64_t)SHF_COMPRESSED;
        if (!copy_part(file->fd, &parts[i], copy + at))
            return false;
        at += roundup(parts[i].bytes, sizeof(uint64_t));
    }
    return true;
}

static void inflate_release(struct inflated *inflated)
{
    elf_end(inflated->elf);
    free(inflated->bytes);
    *inflated = (struct inflated){0};
}

/* For sections that are compressed with zstd, which libelf reads only from 0.189 on. Gives no `elf`
 * if no section needs this, or if one is damaged. */
static struct inflated inflate_debug_sections(const struct elf_file *file)
{
    struct inflated inflated = {0};
    size_t count, names;
    bool any = false;

    if (elf_getshdrnum(file->elf, &count) || !count || elf_getshdrstrndx(file->elf, &names))
        return inflated;

    struct part *parts = memory_zeroed(count, sizeof(*parts));
    uint64_t bytes = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Shdr);

    for (size_t i = 0; i < count; i++) {
        parts[i] = plan_part(file, i, names);
        bytes += roundup(parts[i].bytes, sizeof(uint64_t));
        any |= parts[i].is_zstd;
    }
    /* The size is only the file's claim, so a refusal must not end perfctl. */
    if (any && bytes <= ELF_FILE_DWARF_BYTES_MAX && (inflated.bytes = calloc(1, bytes)) &&
        fill(file, parts, count, inflated.bytes))
        inflated.elf = elf_memory(inflated.bytes, bytes);
    free(parts);
    if (!inflated.elf)
        inflate_release(&inflated);
    return inflated;
}

static Dwarf *begin(const struct elf_file *file, struct inflated *inflated)
{
    uint64_t bytes = file ? elf_file_dwarf_bytes(file) : 0;

    if (!bytes || bytes > ELF_FILE_DWARF_BYTES_MAX)
        return NULL;
    *inflated = inflate_debug_sections(file);
    return dwarf_begin_elf(inflated->elf ? inflated->elf : file->elf, DWARF_C_READ, NULL);
}

struct debug_info debug_info_read(const struct process *process, const struct elf_file *file)
{
    struct debug_info info = {0};
    struct debug_link link = {0};
    const char *path;
    const void *id;

    info.dwarf = begin(file, &info.inflated);

    ssize_t id_bytes = info.dwarf ? dwelf_dwarf_gnu_debugaltlink(info.dwarf, &path, &id) : 0;

    if (id_bytes <= 0)
        return info;
    debug_file_spell_id(link.build_id, id, id_bytes);
    if (link.build_id[0] && path[0] == '/')
        snprintf(link.name, sizeof(link.name), "%s", strrchr(path, '/') + 1);
    info.shared_file = search(process, path, &link, NULL);
    info.shared = begin(info.shared_file, &info.shared_inflated);
    /* Left to itself, libdw would open whatever path the file names, a FIFO for one. */
    if (info.shared && dwelf_dwarf_gnu_debugaltlink(info.shared, &path, &id) <= 0)
        dwarf_setalt(info.dwarf, info.shared);
    else
        debug_info_release(&info);
    return info;
}

void debug_info_release(struct debug_info *info)
{
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    inflate_release(&info->inflated);
    inflate_release(&info->shared_inflated);
    elf_file_close(info->shared_file);
    *info = (struct debug_info){0};
}
