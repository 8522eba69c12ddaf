#include "lib/debug_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/file.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

void debug_file_spell_id(char hex[BUILD_ID_SIZE], const void *id, size_t bytes)
{
    hex[0] = '\0';
    for (size_t i = 0; i < bytes && 2 * bytes < BUILD_ID_SIZE; i++)
        snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
}

void debug_file_parse_link(struct debug_link *link, const char *section, size_t bytes)
{
    size_t length = strnlen(section, bytes), crc_at = roundup(length + 1, sizeof(link->crc));

    if (length > NAME_MAX || crc_at + sizeof(link->crc) > bytes || memchr(section, '/', length))
        return;
    memcpy(link->name, section, length + 1);
    memcpy(&link->crc, section + crc_at, sizeof(link->crc));
}

static bool name_place(char name[PATH_MAX], const char *path, const struct debug_link *link,
                       size_t place)
{
    const char *slash = strrchr(path, '/');

    if (place == 0)
        return link->build_id[0] &&
               snprintf(name, PATH_MAX, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", link->build_id,
                        link->build_id + 2) < PATH_MAX;
    return link->name[0] && slash &&
           snprintf(name, PATH_MAX, "%s%.*s/%s%s", place == 3 ? DEBUG_DIRECTORY : "",
                    (int)(slash - path), path, place == 2 ? ".debug/" : "", link->name) < PATH_MAX;
}

int debug_file_open(int root_fd, const char *path, const struct debug_link *link, size_t place)
{
    char name[PATH_MAX];

    if (!name_place(name, path, link, place / 2))
        return -ENOENT;
    return file_open_under(place % 2 ? AT_FDCWD : root_fd, name, true);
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

bool debug_file_matches(int fd, const char *build_id, const struct debug_link *link)
{
    return link->build_id[0] ? strcmp(build_id, link->build_id) == 0 : has_crc(fd, link->crc);
}
