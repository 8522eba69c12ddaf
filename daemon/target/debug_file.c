#include "target/debug_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#include "target/maps.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"
#define PLACES_PER_ROOT (DEBUG_FILE_PLACES / 2)

void debug_file_read_link(const struct binary *binary, struct debug_link *link)
{
    const struct binary_section *section = binary_section_named(binary, ".gnu_debuglink");
    char name[sizeof(link->name)] = {0};

    *link = (struct debug_link){0};
    memcpy(link->build_id, binary->build_id, sizeof(link->build_id));
    if (!section)
        return;
    binary_read_section(binary, section, 0, name, sizeof(name) - 1);
    if (!strchr(name, '/') &&
        binary_read_section(binary, section, roundup(strlen(name) + 1, 4), &link->crc,
                            sizeof(link->crc)) == sizeof(link->crc))
        snprintf(link->name, sizeof(link->name), "%s", name);
}

static bool name_place(char *name, size_t size, const char *path, const struct debug_link *link,
                       size_t place)
{
    int directory_length = (int)(strrchr(path, '/') - path);

    if (!(place == 0 ? link->build_id[0] : link->name[0]))
        return false;
    if (place == 0)
        return (size_t)snprintf(name, size, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug",
                                link->build_id, link->build_id + 2) < size;
    return (size_t)snprintf(name, size, "%s%.*s/%s%s", place == 3 ? DEBUG_DIRECTORY : "",
                            directory_length, path, place == 2 ? ".debug/" : "", link->name) < size;
}

/* Symbolic links stay inside the root, as they would for the process. */
static int locate_under(const char *root, const char *name)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (root_fd < 0)
        return -errno;

    int fd = (int)syscall(SYS_openat2, root_fd, name, &how, sizeof(how));
    int result = fd < 0 ? -errno : fd;

    close(root_fd);
    return result;
}

int debug_file_open(pid_t tid, const char *path, const struct debug_link *link, size_t place)
{
    char root[32] = "/", name[PATH_MAX];
    struct stat status;

    if (!name_place(name, sizeof(name), path, link, place % PLACES_PER_ROOT))
        return -ENOENT;
    if (place < PLACES_PER_ROOT)
        snprintf(root, sizeof(root), "/proc/%d/root", tid);

    int path_fd = locate_under(root, name);

    if (path_fd < 0)
        return path_fd;

    int fd = fstat(path_fd, &status) == 0 && S_ISREG(status.st_mode) ? maps_open(path_fd) : -ENOENT;

    close(path_fd);
    return fd;
}

static bool has_crc(int fd, uint32_t expected)
{
    uLong crc = crc32(0, NULL, 0);
    Bytef chunk[32768];
    ssize_t length;

    for (uint64_t done = 0; (length = pread(fd, chunk, sizeof(chunk), (off_t)done)) > 0;
         done += length) {
        if (done > DEBUG_FILE_CRC_BYTES_MAX)
            return false;
        crc = crc32(crc, chunk, length);
    }
    return length == 0 && crc == expected;
}

bool debug_file_matches(int fd, const struct debug_link *link)
{
    struct binary debug;
    bool matches =
        binary_open(&debug, fd) == 0 &&
        (link->build_id[0] ? strcmp(debug.build_id, link->build_id) == 0 : has_crc(fd, link->crc));

    binary_close(&debug);
    return matches;
}
