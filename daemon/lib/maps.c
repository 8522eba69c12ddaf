#include "lib/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "lib/memory.h"

/* A line reads "start-end r-xp offset major:minor inode   path". */
bool maps_parse(char *line, struct mapping *mapping)
{
    char *field;

    mapping->start = strtoull(line, &field, 16);
    if (*field != '-')
        return false;
    mapping->end = strtoull(field + 1, &field, 16);
    if (strnlen(field, 6) < 6)
        return false;
    mapping->writable = field[2] == 'w';
    mapping->executable = field[3] == 'x';
    mapping->shared = field[4] != 'p';
    mapping->offset = strtoull(field + 6, &field, 16);

    unsigned major = strtoul(field, &field, 16);

    if (*field != ':')
        return false;
    mapping->device = makedev(major, strtoul(field + 1, &field, 16));
    mapping->inode = strtoull(field, &field, 10);
    mapping->path = field + strspn(field, " ");
    mapping->path[strcspn(mapping->path, "\n")] = '\0';
    return true;
}

static bool is_wanted(const struct mapping *mapping, const struct mapping *like)
{
    /* The kernel puts no probe into a shared mapping. */
    if (mapping->shared || mapping->path[0] != '/')
        return false;
    if (!like)
        return mapping->executable;
    return mapping->inode == like->inode && strcmp(mapping->path, like->path) == 0;
}

int maps_read(pid_t pid, pid_t tid, struct maps *maps)
{
    return maps_read_file(pid, tid, NULL, maps);
}

int maps_read_file(pid_t pid, pid_t tid, const struct mapping *like, struct maps *maps)
{
    char path[64], *line = NULL;
    size_t line_size = 0;
    int result = 0;

    *maps = (struct maps){0};
    if (tid < 0)
        return -ENOENT;
    snprintf(path, sizeof(path), "/proc/%d/task/%d/maps", pid, tid);

    FILE *file = fopen(path, "re");

    if (!file)
        return -errno;
    while (getline(&line, &line_size, file) > 0) {
        struct mapping mapping;

        if (!maps_parse(line, &mapping) || !is_wanted(&mapping, like))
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

    if (tid < 0)
        return -ENOENT;
    /* There is no map_files below task/, and the leader's is empty once it has ended. */
    snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
             mapping->end);

    int fd = open(path, O_PATH | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}
