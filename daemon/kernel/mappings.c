#include "kernel/mappings.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "kernel/counters_hotplug.h"
#include "kernel/perf_ring.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/memory.h"

#define RING_BYTES_MIN (16 << 10)
#define RECORD_BYTES_MAX (PATH_MAX + 128)
#define ANONYMOUS "//anon"

struct watched {
    pid_t pid;
    struct mapping_news news;
};

/*
 * An event of one thread would miss the others, so each CPU reports for the whole host. A thread of
 * its own keeps the rings empty, whatever other processes do.
 */
struct mappings {
    pthread_mutex_t lock;
    struct perf_ring *rings; /* closed where the CPU is offline */
    unsigned cpu_slots;
    struct watched *watched; /* by pid */
    size_t watched_count;
    size_t queued_bytes;
    uint64_t drained_ns;
    bool is_blind; /* some CPU does not report */
    int hotplug_fd, stop_fd;
    pthread_t thread;
    bool has_thread;
};

static int open_ring(struct perf_ring *ring, unsigned cpu, size_t bytes)
{
    return perf_ring_open(ring, cpu, bytes,
                          (struct perf_event_attr){.wakeup_watermark = bytes / 8});
}

static int open_rings(struct perf_ring *rings, unsigned cpu_slots)
{
    size_t bytes = MAPPINGS_RING_BYTES;

    for (unsigned cpu = 0; cpu < cpu_slots; cpu++) {
        int error = open_ring(&rings[cpu], cpu, bytes);

        /* Without CAP_IPC_LOCK, rings count against the limit of locked memory. */
        while (error == -EPERM && bytes > RING_BYTES_MIN)
            error = open_ring(&rings[cpu], cpu, bytes /= 2);
        if (error && error != -ENODEV)
            return error;
    }
    return 0;
}

static void free_rings(struct perf_ring *rings, unsigned cpu_slots)
{
    for (unsigned cpu = 0; cpu < cpu_slots; cpu++)
        perf_ring_close(&rings[cpu]);
    free(rings);
}

static int compare_pids(const void *one, const void *other)
{
    return ((const struct watched *)one)->pid - ((const struct watched *)other)->pid;
}

static struct mapping_news *news_of(struct mappings *mappings, pid_t pid)
{
    struct watched *watched = bsearch(&(struct watched){.pid = pid}, mappings->watched,
                                      mappings->watched_count, sizeof(*watched), compare_pids);

    return watched ? &watched->news : NULL;
}

static void widen_gap(struct mapping_news *news, uint64_t from_ns, uint64_t until_ns)
{
    news->gap_from_ns = news->gap_until_ns ? MIN(news->gap_from_ns, from_ns) : from_ns;
    news->gap_until_ns = MAX(news->gap_until_ns, until_ns);
}

static void widen_all_gaps(struct mappings *mappings, uint64_t from_ns)
{
    uint64_t now_ns = clock_now_ns();

    for (size_t i = 0; i < mappings->watched_count; i++)
        widen_gap(&mappings->watched[i].news, from_ns, now_ns);
}

static size_t bytes_of(const char *path)
{
    return sizeof(struct new_mapping) + strlen(path) + 1;
}

static void queue(struct mappings *mappings, const struct perf_record *record, uint64_t time_ns)
{
    struct mapping_news *news = news_of(mappings, (pid_t)record->pid);
    const char *name = (const char *)(record + 1), *path = strcmp(name, ANONYMOUS) ? name : "";
    struct new_mapping *mapping;

    if (!news)
        return;
    if (mappings->queued_bytes + bytes_of(path) > MAPPINGS_QUEUE_BYTES) {
        widen_gap(news, time_ns, time_ns);
        return;
    }
    mappings->queued_bytes += bytes_of(path);
    mapping = memory_zeroed(1, bytes_of(path));
    *mapping = (struct new_mapping){.next = news->list,
                                    .time_ns = time_ns,
                                    .start = record->address,
                                    .end = record->address + record->bytes,
                                    .offset = record->offset,
                                    .device = makedev(record->major, record->minor),
                                    .inode = record->inode};
    memcpy(mapping->path, path, strlen(path) + 1);
    news->list = mapping;
}

static void drain_ring(struct mappings *mappings, const struct perf_ring *ring)
{
    struct perf_event_mmap_page *page = ring->page;
    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;
    uint64_t time_ns = mappings->drained_ns;
    union {
        struct perf_record record;
        char bytes[RECORD_BYTES_MAX];
    } copy;
    struct perf_event_header header;

    for (uint64_t at = tail; at < head; at += header.size) {
        perf_ring_copy(ring, at, &header, sizeof(header));
        /* The kernel drops a record only if the ring is at least this full. */
        if (at - tail + RECORD_BYTES_MAX < page->data_size)
            perf_ring_copy(ring, at + header.size - sizeof(time_ns), &time_ns, sizeof(time_ns));
        if (header.type == PERF_RECORD_MMAP2 && header.size <= sizeof(copy)) {
            uint64_t mapped_ns;

            perf_ring_copy(ring, at, &copy, header.size);
            memcpy(&mapped_ns, copy.bytes + header.size - sizeof(mapped_ns), sizeof(mapped_ns));
            queue(mappings, &copy.record, mapped_ns);
        }
    }
    __atomic_store_n(&page->data_tail, head, __ATOMIC_SEQ_CST);
    /* It tells of a loss only with the next record, which may come long after the samples. */
    if (__atomic_load_n(&page->data_head, __ATOMIC_SEQ_CST) - tail + RECORD_BYTES_MAX >=
        page->data_size)
        widen_all_gaps(mappings, time_ns);
}

/* Needs the lock. */
static void drain(struct mappings *mappings)
{
    uint64_t now_ns = clock_now_ns();

    for (unsigned cpu = 0; cpu < mappings->cpu_slots; cpu++) {
        if (mappings->rings[cpu].page)
            drain_ring(mappings, &mappings->rings[cpu]);
    }
    if (mappings->is_blind)
        widen_all_gaps(mappings, mappings->drained_ns);
    mappings->drained_ns = now_ns;
}

/* A CPU that comes online has no event, or one that died when it left. */
static void reopen_rings(struct mappings *mappings)
{
    struct perf_ring *old = mappings->rings,
                     *new = memory_zeroed(mappings->cpu_slots, sizeof(*new));
    int error;

    counters_hotplug_drain(mappings->hotplug_fd);
    pthread_mutex_lock(&mappings->lock);
    mappings->is_blind = true;
    pthread_mutex_unlock(&mappings->lock);
    error = open_rings(new, mappings->cpu_slots);
    if (error)
        log_error("cannot follow the code that profiled processes map: %s", strerror(-error));
    pthread_mutex_lock(&mappings->lock);
    drain(mappings);
    mappings->rings = new;
    mappings->is_blind = error;
    pthread_mutex_unlock(&mappings->lock);
    free_rings(old, mappings->cpu_slots);
}

static void *keep_draining(void *context)
{
    struct mappings *mappings = context;
    unsigned count = mappings->cpu_slots;
    struct pollfd *events = memory_zeroed(count + 2, sizeof(*events));
    struct pollfd *stop = &events[count], *hotplug = stop + 1;

    *stop = (struct pollfd){.fd = mappings->stop_fd, .events = POLLIN};
    *hotplug = (struct pollfd){.fd = mappings->hotplug_fd, .events = POLLIN};
    while (!stop->revents) {
        for (unsigned cpu = 0; cpu < count; cpu++) {
            const struct perf_ring *ring = &mappings->rings[cpu];

            events[cpu] = (struct pollfd){.fd = ring->page ? ring->fd : -1, .events = POLLIN};
        }
        if (poll(events, count + 2, -1) < 0)
            continue;
        if (hotplug->revents)
            reopen_rings(mappings);
        pthread_mutex_lock(&mappings->lock);
        drain(mappings);
        pthread_mutex_unlock(&mappings->lock);
    }
    free(events);
    return NULL;
}

int mappings_open(const struct sampled_process *processes, size_t count, unsigned cpu_slots,
                  struct mappings **result)
{
    struct mappings *mappings = memory_zeroed(1, sizeof(*mappings));
    int error;

    pthread_mutex_init(&mappings->lock, NULL);
    mappings->cpu_slots = cpu_slots;
    mappings->rings = memory_zeroed(cpu_slots, sizeof(*mappings->rings));
    mappings->watched = memory_zeroed(count, sizeof(*mappings->watched));
    mappings->watched_count = count;
    for (size_t i = 0; i < count; i++)
        mappings->watched[i].pid = processes[i].pid;
    qsort(mappings->watched, count, sizeof(*mappings->watched), compare_pids);
    mappings->drained_ns = clock_now_ns();
    mappings->hotplug_fd = counters_hotplug_open();
    mappings->stop_fd = eventfd(0, EFD_CLOEXEC);
    error = mappings->stop_fd < 0 ? -errno : open_rings(mappings->rings, cpu_slots);
    if (!error)
        error = -pthread_create(&mappings->thread, NULL, keep_draining, mappings);
    mappings->has_thread = !error;
    if (error)
        mappings_close(mappings);
    else
        *result = mappings;
    return error;
}

void mappings_close(struct mappings *mappings)
{
    if (mappings->has_thread) {
        eventfd_write(mappings->stop_fd, 1);
        pthread_join(mappings->thread, NULL);
    }
    file_close(&mappings->stop_fd);
    file_close(&mappings->hotplug_fd);
    free_rings(mappings->rings, mappings->cpu_slots);
    for (size_t i = 0; i < mappings->watched_count; i++) {
        for (struct new_mapping *item = mappings->watched[i].news.list, *next; item; item = next) {
            next = item->next;
            free(item);
        }
    }
    pthread_mutex_destroy(&mappings->lock);
    free(mappings->watched);
    free(mappings);
}

struct mapping_news mappings_take(struct mappings *mappings, pid_t pid)
{
    struct mapping_news taken = {0}, *news = news_of(mappings, pid);

    pthread_mutex_lock(&mappings->lock);
    drain(mappings);
    if (news) {
        taken = *news;
        *news = (struct mapping_news){0};
    }
    taken.until_ns = mappings->drained_ns;
    for (const struct new_mapping *mapping = taken.list; mapping; mapping = mapping->next)
        mappings->queued_bytes -= bytes_of(mapping->path);
    pthread_mutex_unlock(&mappings->lock);
    return taken;
}
