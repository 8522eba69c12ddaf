/* The files from which a process runs code. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define MAPS_MAX 8192 /* executable mappings of files, per process */

struct mapping {
    uint64_t start, end, offset;
    char *path; /* for messages and for finding debug files; it may name another file by now */
    uint64_t inode;
    bool writable;
};

struct maps {
    struct mapping *items;
    size_t count;
};

/* `tid` is a live thread of `pid`. Fails with -E2BIG past the limit. Clear `maps` in any case. */
int maps_read(pid_t pid, pid_t tid, struct maps *maps);
void maps_clear(struct maps *maps);

/* An O_PATH descriptor of the very file that is mapped. -ENOENT: the mapping or thread has gone. */
int maps_locate(pid_t tid, const struct mapping *mapping);

/* Opens for reading what an O_PATH descriptor refers to, which must be a regular file. */
int maps_open(int path_fd);
