#include "target/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/memory.h"

/* A line reads "start-end r-xp offset device inode   path". */
static bool parse_line(char *line, struct mapping *mapping)
{
    char *field;

    mapping->start = strtoull(line, &field, 16);
    if (*field != '-')
        return false;
    mapping->end = strtoull(field + 1, &field, 16);
    /* The kernel puts no probe into a shared mapping. */
    if (strnlen(field, 6) < 6 || field[3] != 'x' || field[4] != 'p')
        return false;
    mapping->writable = field[2] == 'w';
    mapping->offset = strtoull(field + 6, &field, 16);
    mapping->inode = strtoull(strchrnul(field + (*field == ' '), ' '), &field, 10);

    char *path = strchr(field, '/');

    /* Anonymous memory can have a name in brackets. */
    if (!path || memchr(field, '[', path - field))
        return false;
    path[strcspn(path, "\n")] = '\0';
    mapping->path = path;
    return true;
}

int maps_read(pid_t pid, pid_t tid, struct maps *maps)
{
    char path[64], *line = NULL;
    size_t line_size = 0;
    int result = 0;

    *maps = (struct maps){0};
    snprintf(path, sizeof(path), "/proc/%d/task/%d/maps", pid, tid);

    FILE *file = fopen(path, "re");

    if (!file)
        return -errno;
    while (getline(&line, &line_size, file) > 0) {
        struct mapping mapping;

        if (!parse_line(line, &mapping))
            continue;
        if (maps->count == MAPS_MAX) {
            result = -E2BIG;
            break;
        }
        mapping.path = memory_copy_text(mapping.path);
        maps->items = memory_resize(maps->items, maps->count + 1, sizeof(mapping));
        maps->items[maps->count++] = mapping;
    }
    if (ferror(file))
        result = -ESRCH;
    free(line);
    fclose(file);
    return result;
}

void maps_clear(struct maps *maps)
{
    for (size_t i = 0; i < maps->count; i++)
        free(maps->items[i].path);
    free(maps->items);
    *maps = (struct maps){0};
}

int maps_locate(pid_t tid, const struct mapping *mapping)
{
    char path[96];

    /* There is no map_files below task/, and the leader's is empty once it has ended. */
    snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
             mapping->end);

    int fd = open(path, O_PATH | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

int maps_open(int path_fd)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);

    /* O_NONBLOCK: do not wait for the holder of a lease. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd < 0 ? -errno : fd;
}
