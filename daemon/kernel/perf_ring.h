/* One CPU's ring of the kernel's records about all processes. Each record ends with its time. */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

/* All zeroes is a closed one. */
struct perf_ring {
    int fd;
    struct perf_event_mmap_page *page; /* then the data */
    size_t mapped_bytes;
};

/* PERF_RECORD_MMAP2, up to its path. Records of forks and names start with the same two ids. */
struct perf_record {
    struct perf_event_header header;
    uint32_t pid, tid; /* in a fork, `tid` is the parent's pid */
    uint64_t address, bytes, offset;
    uint32_t major, minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
};

/*
 * It reports new mappings of code. `attr` adds other kinds of record, and sets `wakeup_watermark`.
 * Returns 0 or a negative errno, which is -ENODEV if the CPU is offline.
 */
int perf_ring_open(struct perf_ring *ring, unsigned cpu, size_t bytes, struct perf_event_attr attr);
void perf_ring_close(struct perf_ring *ring);

/* Copies from a position between the page's `data_tail` and `data_head`. */
void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *into, size_t bytes);
