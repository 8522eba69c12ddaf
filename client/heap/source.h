/* All that the walk needs of a process, so that a test can stand in for one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/failure.h"

#define HEAP_PAGE 4096UL
#define HEAP_PATIENCE_S 10

enum heap_page_state {
    HEAP_PAGE_ABSENT,
    HEAP_PAGE_RESIDENT,
    HEAP_PAGE_SWAPPED,
};

struct heap_extent {
    uint64_t used_end; /* the runtime has never used its heap beyond this */
    uint64_t rss_bytes;
};

struct heap_source {
    /* Returns 0, -EFAULT, -ENODATA if a page is swapped out, or -ESRCH. */
    int (*read_pages)(void *context, uint64_t address, size_t count, void *into);
    bool (*is_eventfd)(void *context, uint32_t descriptor);
    /* Lets the program go on for a moment. False once there have been enough tries. */
    bool (*wait)(void *context);
    void *context;
    uint64_t start, end; /* the addresses that the runtime has reserved for its heap */
    /* Reads the mappings afresh, and allows `wait` its tries again. Returns 0 or -ESRCH. */
    int (*survey)(void *context, struct heap_extent *extent);
    bool (*is_code)(void *context, uint64_t address); /* as of the last survey */
    /* Of one megablock's pages, without touching them. Returns 0 or -ESRCH. */
    int (*page_states)(void *context, uint64_t address, enum heap_page_state *states);
};

/* Fails as heap_threads_of_process does. Close it only if it opened. */
int heap_source_open(pid_t pid, struct heap_source *source, struct failure *failure);
void heap_source_close(struct heap_source *source);

/* Says that what was read is no heap, and returns `error`. */
int heap_source_blame_memory(struct failure *failure, int error);
