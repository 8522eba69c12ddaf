/* What a process has mapped, from /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define MAPS_MAX 8192 /* executable mappings of files, per process */

struct mapping {
    uint64_t start, end, offset;
    /* Empty, or in brackets, where there is no file. It may name another file by now. */
    char *path;
    dev_t device;
    uint64_t inode;
    bool writable, executable, shared;
};

struct maps {
    struct mapping *items;
    size_t count;
};

/* Reads one line, which it changes and `path` points into. */
bool maps_parse(char *line, struct mapping *mapping);

/*
 * The private mappings of files from which it runs code. `tid` is a live thread of `pid`. Fails
 * with -E2BIG past the limit. Clear `maps` in any case.
 */
int maps_read(pid_t pid, pid_t tid, struct maps *maps);

/* The same, but gives every private mapping of the file that `like` maps, code or not. */
int maps_read_file(pid_t pid, pid_t tid, const struct mapping *like, struct maps *maps);

void maps_clear(struct maps *maps);

/* An O_PATH descriptor of the very file that is mapped. -ENOENT: the mapping or thread has gone. */
int maps_locate(pid_t tid, const struct mapping *mapping);
