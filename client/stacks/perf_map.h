/* /tmp/perf-PID.map, in which a JIT compiler names its code: lines of "START SIZE name". */
#pragma once

#include "stacks/process.h"
#include "stacks/texts.h"

#define PERF_MAP_BYTES_MAX (256 << 20)
#define PERF_MAP_LINES_MAX (1 << 21)
#define PERF_MAP_LINE_BYTES_MAX 4096

enum perf_map_state {
    PERF_MAP_ABSENT,
    PERF_MAP_READ,
    PERF_MAP_UNREADABLE,
    PERF_MAP_FOREIGN, /* another user's */
    PERF_MAP_TOO_LARGE,
};

struct perf_map {
    enum perf_map_state state;
    void *tree; /* of pieces that do not overlap */
    ino_t inode;
    struct timespec modified;
    off_t offset;
    size_t lines;
    char tail[64]; /* what came before `offset`, to tell an added line from a new file */
    size_t tail_bytes;
};

/* Reads the lines that are new. Names go into `texts`. */
void perf_map_refresh(struct perf_map *map, const struct process *process, struct texts *texts);

/* The name of the last line that covers the address; or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);

void perf_map_clear(struct perf_map *map);
