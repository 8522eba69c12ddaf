#include "stacks/debug_file.h"

#include <elfutils/libdwelf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define BUILD_ID_BYTES_MAX 64

struct wanted {
    const struct process *process;
    const uint8_t *id;
    ssize_t id_bytes; /* not positive if the checksum must do */
    GElf_Word crc;
    /* What the program has by itself. */
    bool has_symtab;
    uint64_t dwarf_bytes;
};

static bool has_crc(int fd, uint32_t expected)
{
    uLong crc = crc32(0, NULL, 0);
    Bytef chunk[32768];
    ssize_t length;

    for (uint64_t done = 0; (length = pread(fd, chunk, sizeof(chunk), (off_t)done)) > 0;
         done += length) {
        if (done > ELF_FILE_DWARF_BYTES_MAX)
            return false;
        crc = crc32(crc, chunk, length);
    }
    return length == 0 && crc == expected;
}

static bool has_symtab(const struct elf_file *file)
{
    GElf_Shdr header;

    return elf_file_section(file, ".symtab", &header);
}

static bool matches(const struct elf_file *file, const struct wanted *wanted)
{
    const void *id;

    /* A link can name the program itself or a copy of it, which has the right build id too. */
    if ((wanted->has_symtab || !has_symtab(file)) &&
        elf_file_dwarf_bytes(file) <= wanted->dwarf_bytes)
        return false;
    if (wanted->id_bytes <= 0)
        return has_crc(file->fd, wanted->crc);
    return dwelf_elf_gnu_build_id(file->elf, &id) == wanted->id_bytes &&
           memcmp(id, wanted->id, wanted->id_bytes) == 0;
}

static struct elf_file *keep_if_wanted(int fd, const struct wanted *wanted)
{
    struct elf_file *file = fd < 0 ? NULL : elf_file_open(fd);

    if (file && matches(file, wanted))
        return file;
    elf_file_close(file);
    return NULL;
}

static struct elf_file *try_path(const char *path, const struct wanted *wanted)
{
    struct elf_file *file =
        keep_if_wanted(process_open_inside(wanted->process, path, true), wanted);

    return file ? file : keep_if_wanted(process_open_outside(path), wanted);
}

static struct elf_file *try_build_id(const struct wanted *wanted)
{
    char hex[2 * BUILD_ID_BYTES_MAX + 1], path[PATH_MAX];

    if (wanted->id_bytes < 2 || wanted->id_bytes > BUILD_ID_BYTES_MAX)
        return NULL;
    for (ssize_t i = 0; i < wanted->id_bytes; i++)
        snprintf(hex + 2 * i, 3, "%02x", wanted->id[i]);
    snprintf(path, sizeof(path), DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex, hex + 2);
    return try_path(path, wanted);
}

struct elf_file *debug_file_find(const struct process *process, const struct elf_file *file,
                                 const char *path)
{
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_DIRECTORY, ""}};
    struct wanted wanted = {.process = process,
                            .has_symtab = has_symtab(file),
                            .dwarf_bytes = elf_file_dwarf_bytes(file)};
    const char *slash = strrchr(path, '/');
    char candidate[PATH_MAX];

    wanted.id_bytes = dwelf_elf_gnu_build_id(file->elf, (const void **)&wanted.id);

    struct elf_file *found = try_build_id(&wanted);
    const char *link = elf_file_data(file, ".gnu_debuglink")
                           ? dwelf_elf_gnu_debuglink(file->elf, &wanted.crc)
                           : NULL;

    if (!slash || !link || strchr(link, '/'))
        return found;
    for (size_t i = 0; !found && i < sizeof(places) / sizeof(*places); i++)
        if ((size_t)snprintf(candidate, sizeof(candidate), "%s%.*s/%s%s", places[i][0],
                             (int)(slash - path), path, places[i][1], link) < sizeof(candidate))
            found = try_path(candidate, &wanted);
    return found;
}

static Dwarf *begin(const struct elf_file *file)
{
    uint64_t bytes = file ? elf_file_dwarf_bytes(file) : 0;

    return bytes && bytes <= ELF_FILE_DWARF_BYTES_MAX
               ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL)
               : NULL;
}

struct debug_info debug_file_read(const struct process *process, const struct elf_file *file)
{
    struct debug_info info = {.dwarf = begin(file)};
    struct wanted wanted = {.process = process};
    const char *path;
    const void *id;

    if (info.dwarf)
        wanted.id_bytes =
            dwelf_dwarf_gnu_debugaltlink(info.dwarf, &path, (const void **)&wanted.id);
    if (wanted.id_bytes <= 0)
        return info;
    info.shared_file = try_build_id(&wanted);
    if (!info.shared_file && path[0] == '/')
        info.shared_file = try_path(path, &wanted);
    info.shared = begin(info.shared_file);
    /* Left to itself, libdw would open whatever path the file names, a FIFO for one. */
    if (info.shared && dwelf_dwarf_gnu_debugaltlink(info.shared, &path, &id) <= 0)
        dwarf_setalt(info.dwarf, info.shared);
    else
        debug_file_release(&info);
    return info;
}

void debug_file_release(struct debug_info *info)
{
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    elf_file_close(info->shared_file);
    *info = (struct debug_info){0};
}
