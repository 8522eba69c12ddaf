#include "kernel/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "kernel/perf_ring.h"
#include "lib/file.h"
#include "lib/memory.h"

#define DATA_BYTES (128 * 1024)

struct watch {
    int epoll_fd;
    size_t count;
    struct perf_ring cpus[];
};

static int watch_cpu(struct watch *watch, unsigned cpu)
{
    struct perf_event_attr attr = {.comm = true, .task = true, .wakeup_watermark = 1};
    struct epoll_event wanted = {.events = EPOLLIN};
    struct perf_ring *ring = &watch->cpus[watch->count];
    int error = perf_ring_open(ring, cpu, DATA_BYTES, attr);

    if (error)
        return error == -ENODEV || error == -EINVAL ? 0 : error; /* offline, or no such CPU */
    watch->count++;
    return epoll_ctl(watch->epoll_fd, EPOLL_CTL_ADD, ring->fd, &wanted) < 0 ? -errno : 0;
}

int watch_open(unsigned cpu_slots, struct watch **result)
{
    struct watch *watch = memory_zeroed(1, sizeof(*watch) + cpu_slots * sizeof(*watch->cpus));
    int error;

    watch->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    error = watch->epoll_fd < 0 ? -errno : 0;
    for (unsigned cpu = 0; !error && cpu < cpu_slots; cpu++)
        error = watch_cpu(watch, cpu);
    if (!error && !watch->count)
        error = -ENODEV;
    if (error)
        watch_close(watch);
    else
        *result = watch;
    return error;
}

void watch_close(struct watch *watch)
{
    if (!watch)
        return;
    for (size_t i = 0; i < watch->count; i++)
        perf_ring_close(&watch->cpus[i]);
    file_close(&watch->epoll_fd);
    free(watch);
}

int watch_fd(const struct watch *watch)
{
    return watch->epoll_fd;
}

/* Returns whether the record is a notice. A process outside perfd's PID namespace has the id 0. */
static bool decode(const struct perf_record *record, const char path[2], struct notice *notice)
{
    *notice = (struct notice){.pid = (pid_t)record->pid};
    if (notice->pid <= 0)
        return false;
    switch (record->header.type) {
    case PERF_RECORD_FORK:
        notice->kind = NOTICE_FORK;
        notice->parent = (pid_t)record->tid;
        return record->pid != record->tid;
    case PERF_RECORD_COMM:
        notice->kind =
            record->header.misc & PERF_RECORD_MISC_COMM_EXEC ? NOTICE_EXEC : NOTICE_RENAME;
        return record->pid == record->tid;
    case PERF_RECORD_MMAP2:
        notice->kind = NOTICE_CODE;
        /* Neither "//anon" nor shared memory, which JIT compilers map all the time. */
        return path[0] == '/' && path[1] != '/' && !(record->flags & MAP_SHARED);
    default:
        return false;
    }
}

static int compare_times(const void *a, const void *b)
{
    const struct notice *left = a, *right = b;

    return (left->time_ns > right->time_ns) - (left->time_ns < right->time_ns);
}

bool watch_read(struct watch *watch, void (*take)(void *context, const struct notice *notice),
                void *context)
{
    struct notice *notices = NULL, notice;
    bool complete = true;
    size_t count = 0, capacity = 0;

    for (size_t i = 0; i < watch->count; i++) {
        const struct perf_ring *ring = &watch->cpus[i];
        struct perf_event_mmap_page *page = ring->page;
        uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;

        /* The record that tells of a loss comes only with the next notice, which may be long. */
        complete &= head - tail < DATA_BYTES - 8192;
        while (tail < head) {
            struct perf_record record;
            char path[2];

            perf_ring_copy(ring, tail, &record, sizeof(record));
            perf_ring_copy(ring, tail + sizeof(record), path, sizeof(path));
            if (!record.header.size)
                break;
            tail += record.header.size;
            if (!decode(&record, path, &notice))
                continue;
            perf_ring_copy(ring, tail - sizeof(notice.time_ns), &notice.time_ns,
                           sizeof(notice.time_ns));
            notices = memory_grow(notices, count, &capacity, sizeof(notice));
            notices[count++] = notice;
        }
        __atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
    }
    if (count)
        qsort(notices, count, sizeof(notice), compare_times);
    for (size_t i = 0; i < count; i++)
        take(context, &notices[i]);
    free(notices);
    return complete;
}
