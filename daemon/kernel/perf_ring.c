#include "kernel/perf_ring.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lib/file.h"

/* Build ids stay off: on many kernels, asking for them garbles the records of other profilers. */
int perf_ring_open(struct perf_ring *ring, unsigned cpu, size_t bytes, struct perf_event_attr attr)
{
    size_t mapped_bytes = getpagesize() + MAX(bytes, (size_t)getpagesize());

    attr.size = sizeof(attr);
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.sample_type = PERF_SAMPLE_TIME;
    attr.clockid = CLOCK_MONOTONIC;
    attr.sample_id_all = attr.use_clockid = attr.mmap = attr.mmap2 = attr.watermark = true;

    int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return -errno;

    void *page = mmap(NULL, mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (page == MAP_FAILED) {
        file_close(&fd);
        return -errno;
    }
    *ring = (struct perf_ring){fd, page, mapped_bytes};
    return 0;
}

void perf_ring_close(struct perf_ring *ring)
{
    if (!ring->page)
        return;
    munmap(ring->page, ring->mapped_bytes);
    close(ring->fd);
}

void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *into, size_t bytes)
{
    const char *data = (const char *)ring->page + ring->page->data_offset;
    size_t at = position % ring->page->data_size, first = MIN(bytes, ring->page->data_size - at);

    memcpy(into, data + at, first);
    memcpy((char *)into + first, data, bytes - first);
}
