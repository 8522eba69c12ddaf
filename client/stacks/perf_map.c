#include "stacks/perf_map.h"

#include <ctype.h>
#include <errno.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/memory.h"

struct piece {
    uint64_t start, end;
    const char *name;
};

/* Pieces that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;

    return a->end <= b->start ? -1 : b->end <= a->start;
}

static void insert(struct perf_map *map, struct piece piece)
{
    struct piece *copy = memory_allocate(sizeof(*copy));

    *copy = piece;
    memory_checked(tsearch(copy, &map->tree, compare));
}

static void cover(struct perf_map *map, struct piece piece)
{
    for (struct piece **found; (found = tfind(&piece, &map->tree, compare));) {
        struct piece *old = *found;

        tdelete(old, &map->tree, compare);
        if (old->start < piece.start)
            insert(map, (struct piece){old->start, piece.start, old->name});
        if (old->end > piece.end)
            insert(map, (struct piece){piece.end, old->end, old->name});
        free(old);
    }
    insert(map, piece);
}

static bool read_number(char **text, uint64_t *number)
{
    if (!isxdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, text, 16);

    size_t blanks = strspn(*text, " \t");

    *text += blanks;
    return blanks > 0;
}

/* The JVM writes "TYPE package.Class.method(TYPE, TYPE)". Its methods read as those of C++ do. */
static const char *without_signature(char *name)
{
    char *blank = strchr(name, ' '), *parameters = strchr(name, '(');

    if (!blank || !parameters || parameters < blank || name[strlen(name) - 1] != ')' ||
        strcspn(blank + 1, " /:") < (size_t)(parameters - blank) ||
        !memchr(blank, '.', parameters - blank))
        return name;
    *parameters = '\0';
    return blank + 1;
}

static void read_line(struct perf_map *map, char *line, struct texts *texts)
{
    uint64_t start, size;

    line[strcspn(line, "\r")] = '\0';
    if (read_number(&line, &start) && read_number(&line, &size) && start + size > start && *line)
        cover(map, (struct piece){start, start + size, texts_keep(texts, without_signature(line))});
}

/* A last line without its newline is still being written, and waits for the next call. */
static void read_lines(struct perf_map *map, int fd, struct texts *texts)
{
    char chunk[16 * PERF_MAP_LINE_BYTES_MAX];
    bool skipping = false;

    for (off_t at = map->offset;;) {
        ssize_t length = pread(fd, chunk, sizeof(chunk), at);
        char *line = chunk, *end;

        if (length <= 0)
            return;
        for (; (end = memchr(line, '\n', chunk + length - line)); line = end + 1) {
            if (++map->lines > PERF_MAP_LINES_MAX)
                break;
            line[MIN(end - line, PERF_MAP_LINE_BYTES_MAX)] = '\0';
            if (!skipping)
                read_line(map, line, texts);
            skipping = false;
            map->offset = at + (end + 1 - chunk);
        }
        if (map->lines > PERF_MAP_LINES_MAX || at + length > PERF_MAP_BYTES_MAX) {
            /* What is left unread may replace any line that was read. */
            perf_map_clear(map);
            map->state = PERF_MAP_TOO_LARGE;
            return;
        }
        if ((size_t)length < sizeof(chunk))
            return;
        skipping = line == chunk;
        at += skipping ? length : line - chunk;
    }
}

static size_t read_tail(const struct perf_map *map, int fd, char *tail)
{
    off_t bytes = MIN(map->offset, (off_t)sizeof(map->tail));

    return pread(fd, tail, bytes, map->offset - bytes) == bytes ? bytes : 0;
}

static void read_file(struct perf_map *map, int fd, const struct stat *status, struct texts *texts)
{
    char tail[sizeof(map->tail)];
    bool is_rewritten = status->st_size == map->offset &&
                        memcmp(&status->st_mtim, &map->modified, sizeof(map->modified)) != 0;

    if (is_rewritten || status->st_ino != map->inode ||
        read_tail(map, fd, tail) != map->tail_bytes ||
        memcmp(tail, map->tail, map->tail_bytes) != 0)
        perf_map_clear(map);
    map->state = PERF_MAP_READ;
    map->inode = status->st_ino;
    map->modified = status->st_mtim;
    read_lines(map, fd, texts);
    map->tail_bytes = read_tail(map, fd, map->tail);
}

void perf_map_refresh(struct perf_map *map, const struct process *process, struct texts *texts)
{
    struct stat status;
    char path[32];

    if (map->state == PERF_MAP_TOO_LARGE)
        return;
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", process->inner_pid);

    /* Anyone can put a link into /tmp, and so choose a file of root's. */
    int fd = file_open_under(process->root_fd, path, false);

    if (fd < 0) {
        if (fd != -ENOENT && map->state != PERF_MAP_READ)
            map->state = PERF_MAP_UNREADABLE;
        return;
    }
    if (fstat(fd, &status) == 0 && (status.st_uid == 0 || status.st_uid == process->user))
        read_file(map, fd, &status, texts);
    else if (map->state != PERF_MAP_READ)
        map->state = PERF_MAP_FOREIGN;
    close(fd);
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
    struct piece wanted = {.start = address, .end = address + 1};
    struct piece **found = tfind(&wanted, &map->tree, compare);

    return found ? (*found)->name : NULL;
}

void perf_map_clear(struct perf_map *map)
{
    tdestroy(map->tree, free);
    *map = (struct perf_map){0};
}
