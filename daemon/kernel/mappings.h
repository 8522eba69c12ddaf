/*
 * The kernel's record of the code that processes map, by which perfctl knows what lay at an address
 * when a sample was taken. Both ends are slow, and belong on a worker thread.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define MAPPINGS_QUEUE_BYTES (4 << 20)  /* of all the processes; what does not fit is a gap */
#define MAPPINGS_RING_BYTES (128 << 10) /* for each CPU that is online */

struct sampled_process {
    int slot;
    pid_t pid;
};

struct new_mapping {
    struct new_mapping *next;
    uint64_t time_ns;
    uint64_t start, end, offset;
    uint64_t device, inode;
    char path[]; /* empty, or in brackets, where there is no file */
};

/* What one process has mapped since it was last asked. */
struct mapping_news {
    struct new_mapping *list; /* in no order; the caller frees each */
    uint64_t until_ns;
    uint64_t gap_from_ns, gap_until_ns; /* some may be missing from this time; or both 0 */
};

struct mappings;

/* Returns 0 or a negative errno. */
int mappings_open(const struct sampled_process *processes, size_t count, unsigned cpu_slots,
                  struct mappings **result);
void mappings_close(struct mappings *mappings);

/* This is quick. A pid that is not watched has no news. */
struct mapping_news mappings_take(struct mappings *mappings, pid_t pid);
