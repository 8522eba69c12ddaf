#include "kernel/watch.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/memory.h"

#define DATA_BYTES (128 * 1024)

struct cpu_watch {
    int fd;
    struct perf_event_mmap_page *page; /* then the data */
};

struct watch {
    int epoll_fd;
    size_t page_bytes;
    size_t count;
    struct cpu_watch cpus[];
};

/* The start of the three kinds of record that are asked for. */
struct notice {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t other;      /* the parent in a fork, else the thread */
    uint64_t mapping[3]; /* address, length and offset */
    char path[2];
};

static int watch_cpu(struct watch *watch, unsigned cpu)
{
    struct perf_event_attr attributes = {.size = sizeof(attributes),
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .mmap = 1,
                                         .comm = 1,
                                         .task = 1,
                                         .watermark = 1,
                                         .wakeup_watermark = 1};
    struct epoll_event wanted = {.events = EPOLLIN};
    int fd = syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC), error;
    void *page;

    if (fd < 0)
        return errno == ENODEV || errno == EINVAL ? 0 : -errno; /* offline, or no such CPU */
    page = mmap(NULL, watch->page_bytes + DATA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        error = -errno;
        close(fd);
        return error;
    }
    watch->cpus[watch->count++] = (struct cpu_watch){fd, page};
    return epoll_ctl(watch->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0 ? -errno : 0;
}

int watch_open(unsigned cpu_slots, struct watch **result)
{
    struct watch *watch = memory_zeroed(1, sizeof(*watch) + cpu_slots * sizeof(*watch->cpus));
    int error;

    watch->page_bytes = sysconf(_SC_PAGESIZE);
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
    for (size_t i = 0; i < watch->count; i++) {
        munmap(watch->cpus[i].page, watch->page_bytes + DATA_BYTES);
        close(watch->cpus[i].fd);
    }
    if (watch->epoll_fd >= 0)
        close(watch->epoll_fd);
    free(watch);
}

int watch_fd(const struct watch *watch)
{
    return watch->epoll_fd;
}

static bool matters(const struct notice *notice)
{
    switch (notice->header.type) {
    case PERF_RECORD_FORK:
        return notice->pid != notice->other;
    case PERF_RECORD_COMM:
        return notice->pid == notice->other;
    case PERF_RECORD_MMAP:
        /* Not "//anon", which a JIT maps all the time. */
        return notice->path[0] == '/' && notice->path[1] != '/';
    default:
        return false;
    }
}

bool watch_read(struct watch *watch, void (*changed)(void *context, pid_t pid), void *context)
{
    bool complete = true;

    for (size_t i = 0; i < watch->count; i++) {
        struct perf_event_mmap_page *page = watch->cpus[i].page;
        const char *data = (const char *)page + watch->page_bytes;
        uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE), tail = page->data_tail;

        /* The record that tells of a loss comes only with the next notice, which may be long. */
        complete &= head - tail < DATA_BYTES - 8192;
        while (tail < head) {
            struct notice notice;

            for (size_t byte = 0; byte < sizeof(notice); byte++)
                ((char *)&notice)[byte] = data[(tail + byte) % DATA_BYTES];
            if (!notice.header.size)
                break;
            /* A process outside perfd's PID namespace has the id 0. */
            if (matters(&notice) && (pid_t)notice.pid > 0)
                changed(context, (pid_t)notice.pid);
            tail += notice.header.size;
        }
        __atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
    }
    return complete;
}
