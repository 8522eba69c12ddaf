#include "kernel/counters.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "kernel/counters_hotplug.h"
#include "kernel/pmu.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/memory.h"

#define ROUNDS_MAX 32
#define EXERCISE_BYTES (16 * 4096)
#define CACHE_LINE_BYTES 64

enum motion {
    MOTION_UNKNOWN,
    MOTION_ADVANCES,
    MOTION_NONE
};

static void evict(const volatile uint8_t *byte)
{
#if defined(__x86_64__)
    __asm__ volatile("clflush %0; mfence" : : "m"(*byte) : "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dc civac, %0; dsb ish" : : "r"(byte) : "memory");
#else
    (void)byte;
#endif
}

/* Causes cache misses, stalls and branches that cannot be foreseen, in user and kernel mode. */
static void exercise(uint32_t seed)
{
    volatile uint8_t *block =
        mmap(NULL, EXERCISE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (block == MAP_FAILED)
        return;
    for (size_t at = 0; at < EXERCISE_BYTES; at += CACHE_LINE_BYTES) {
        seed = seed * 1664525 + 1013904223;
        block[at] = seed;
        evict(&block[at]);
        if (seed >> 31)
            block[at]++;
        else if (seed >> 27 == 0)
            syscall(SYS_getcpu, &block[at], NULL, NULL); /* the kernel takes this miss */
    }
    munmap((void *)block, EXERCISE_BYTES);
}

static enum motion watch(const struct pmus *pmus, const struct event *event)
{
    struct pmu_request request = {
        .event = event, .cpu = sched_getcpu(), .own_thread = true, .pinned = true, .group_fd = -1};
    struct pmu_reading reading = {0};
    SCOPED_FD fd = pmu_open(pmus, &request);

    if (fd < 0)
        return MOTION_UNKNOWN;
    for (unsigned round = 0; round < ROUNDS_MAX && reading.value == 0; round++) {
        exercise(round);
        if (pmu_read(fd, &reading) < 0)
            break;
    }
    if (reading.value > 0)
        return MOTION_ADVANCES;
    return reading.running_ns > reading.enabled_ns / 2 ? MOTION_NONE : MOTION_UNKNOWN;
}

/* Whether `exercise` is sure to cause the event. For the others, zero may be the truth. */
static bool must_advance(const struct event *event)
{
    /* Above the cache's number, a read access is all zeros. */
    if (event->type == PERF_TYPE_HW_CACHE)
        return event->config == PERF_COUNT_HW_CACHE_L1D || event->config == PERF_COUNT_HW_CACHE_BPU;
    return event->type == PERF_TYPE_HARDWARE;
}

static bool stands_still(const struct pmus *pmus, const struct event *event)
{
    const struct event cycles = {.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES};
    const struct event instructions = {.type = PERF_TYPE_HARDWARE,
                                       .config = PERF_COUNT_HW_INSTRUCTIONS};

    if (must_advance(event))
        return watch(pmus, event) == MOTION_NONE;
    return watch(pmus, &instructions) == MOTION_NONE && watch(pmus, &cycles) == MOTION_NONE;
}

static const char *software_objection(const struct event *event)
{
    switch (event->config) {
    case PERF_COUNT_SW_DUMMY:
        return "this event is a placeholder that never counts";
    case PERF_COUNT_SW_CPU_CLOCK:
    case PERF_COUNT_SW_TASK_CLOCK:
        if (event->exclude_user || event->exclude_kernel)
            return "the kernel's clocks do not tell user from kernel mode; drop the :u or :k";
        return NULL;
    case PERF_COUNT_SW_CONTEXT_SWITCHES:
    case PERF_COUNT_SW_CPU_MIGRATIONS:
        return event->exclude_kernel ? "this happens only in kernel mode; drop the :u" : NULL;
    default:
        return NULL;
    }
}

/*
 * Returns false, with the reason, for an event that could only give a misleading figure. Whether
 * it opens on each CPU is left to the caller.
 */
static bool passes_trial(const struct pmus *pmus, const struct event *event,
                         char reason[COUNTER_REASON_MAX])
{
    const char *objection = NULL;

    if (event->type == PERF_TYPE_SOFTWARE)
        objection = software_objection(event);
    else if (stands_still(pmus, event))
        objection = "the counter opens but stands still; the CPU or its hypervisor does not "
                    "implement it";
    snprintf(reason, COUNTER_REASON_MAX, "%s", objection ? objection : "");
    return !objection;
}

static const char *known_cause(const struct pmus *pmus, const struct event *event, int error)
{
    if (event->type != PERF_TYPE_SOFTWARE && pmus->count == 0)
        return "this machine has no hardware counters";
    switch (-error) {
    case ENOENT:
    case ENODEV:
    case EINVAL:
    case EOPNOTSUPP:
        return "this CPU does not count this event";
    case EACCES:
    case EPERM:
        return "not permitted to open counters; run perfd as root or with CAP_SYS_ADMIN";
    case EBUSY:
    case ENOSPC:
        return "no hardware counter is free; ask for fewer events, or end other profilers";
    case EMFILE:
    case ENFILE:
        return "perfd is out of file descriptors; raise its limit of open files";
    default:
        return NULL;
    }
}

/* Words an error of pmu_open or pmu_read. */
static void explain_error(const struct pmus *pmus, const struct event *event, int error,
                          char reason[COUNTER_REASON_MAX])
{
    const char *cause = known_cause(pmus, event, error);

    if (cause)
        snprintf(reason, COUNTER_REASON_MAX, "%s", cause);
    else
        snprintf(reason, COUNTER_REASON_MAX, "cannot open the counter: %s", strerror(-error));
}

bool counters_probe(const struct event *event, char reason[COUNTER_REASON_MAX])
{
    struct pmu_request request = {.event = event, .group_fd = -1};
    long cpu_count = sysconf(_SC_NPROCESSORS_CONF);
    struct pmus pmus;
    int fd;

    reason[0] = '\0';
    if (event->source != EVENT_PERF)
        return true;
    pmu_scan(PMU_DIRECTORY, &pmus);
    /* The CPU that this runs on is online, but another core type may have what it lacks. */
    request.cpu = sched_getcpu();
    fd = pmu_open(&pmus, &request);
    for (request.cpu = 0; fd < 0 && pmus.count > 1 && request.cpu < cpu_count; request.cpu++)
        fd = pmu_open(&pmus, &request);
    if (fd < 0) {
        explain_error(&pmus, event, fd, reason);
        return false;
    }
    close(fd);
    return passes_trial(&pmus, event, reason);
}

struct counter {
    unsigned users; /* processes, and the other member of its group; 0 for a free entry */
    struct event event;
    int leader; /* the counter whose group it joined, or -1 */
    int *fds;   /* by CPU; -1 where it is not open */
};

struct counters {
    pthread_mutex_t lock;
    int map_fd;
    int hotplug_fd;
    unsigned cpu_slots;
    bool has_times;
    struct pmus pmus;
    struct counter table[COUNTERS_MAX];
};

struct counters *counters_new(int map_fd, unsigned cpu_slots, bool has_times)
{
    struct counters *counters = memory_zeroed(1, sizeof(*counters));

    pthread_mutex_init(&counters->lock, NULL);
    counters->map_fd = map_fd;
    counters->hotplug_fd = counters_hotplug_open();
    counters->cpu_slots = cpu_slots;
    counters->has_times = has_times;
    return counters;
}

static void close_on_cpu(struct counters *counters, int id, unsigned cpu)
{
    int *fd = &counters->table[id].fds[cpu];
    uint32_t key = id * counters->cpu_slots + cpu;

    if (*fd < 0)
        return;
    bpf_map_delete_elem(counters->map_fd, &key);
    close(*fd);
    *fd = -1;
}

static int open_on_cpu(struct counters *counters, int id, unsigned cpu)
{
    struct counter *counter = &counters->table[id];
    struct pmu_request request = {
        .event = &counter->event,
        .cpu = cpu,
        .pinned = !counters->has_times,
        .group_fd = counter->leader < 0 ? -1 : counters->table[counter->leader].fds[cpu],
    };
    uint32_t key = id * counters->cpu_slots + cpu;
    struct pmu_reading reading;
    int fd = pmu_open(&counters->pmus, &request);
    int result;

    /* A PMU too small for the pair can still count them in turns. */
    if (fd < 0 && request.group_fd >= 0) {
        request.group_fd = -1;
        fd = pmu_open(&counters->pmus, &request);
    }
    if (fd < 0)
        return fd;
    result = pmu_read(fd, &reading);
    if (result == 0 && bpf_map_update_elem(counters->map_fd, &key, &fd, BPF_ANY) < 0)
        result = -errno;
    if (result < 0) {
        close(fd);
        return result;
    }
    counter->fds[cpu] = fd;
    return 0;
}

static int open_everywhere(struct counters *counters, int id)
{
    int outcome = -ENODEV;

    for (unsigned cpu = 0; cpu < counters->cpu_slots; cpu++) {
        int result = open_on_cpu(counters, id, cpu);

        if (result < 0 && !pmu_error_concerns_one_cpu(result))
            return result;
        if (outcome < 0)
            outcome = result;
    }
    return outcome;
}

static void drop_user(struct counters *counters, int id)
{
    while (id >= 0 && --counters->table[id].users == 0) {
        for (unsigned cpu = 0; cpu < counters->cpu_slots; cpu++)
            close_on_cpu(counters, id, cpu);
        free(counters->table[id].fds);
        id = counters->table[id].leader;
    }
}

static int find(const struct counters *counters, const struct event *event,
                bool (*matches)(const struct event *, const struct event *))
{
    for (int id = 0; id < COUNTERS_MAX; id++) {
        if (counters->table[id].users > 0 && matches(&counters->table[id].event, event))
            return id;
    }
    return -1;
}

/*
 * The second event of a ratio joins the first, whoever asked for that, so that a later process
 * that wants both finds them grouped. Pinned counters stay apart: they all count all the time, and
 * only a group's leader fails to read once the group has lost its place.
 */
static void claim(struct counters *counters, int id, const struct event *event)
{
    struct counter *counter = &counters->table[id];

    counter->leader = counters->has_times ? find(counters, event, events_make_ratio) : -1;
    if (counter->leader >= 0)
        counters->table[counter->leader].users++;
    counter->users = 1;
    counter->event = *event;
    counter->fds = memory_zeroed(counters->cpu_slots, sizeof(*counter->fds));
    for (unsigned cpu = 0; cpu < counters->cpu_slots; cpu++)
        counter->fds[cpu] = -1;
}

static int acquire_one(struct counters *counters, const struct event *event,
                       char reason[COUNTER_REASON_MAX])
{
    int id = find(counters, event, events_equal);
    int result;

    if (id >= 0) {
        counters->table[id].users++;
        return id;
    }
    if (!passes_trial(&counters->pmus, event, reason))
        return -1;
    for (id = 0; id < COUNTERS_MAX && counters->table[id].users > 0;)
        id++;
    if (id == COUNTERS_MAX) {
        snprintf(reason, COUNTER_REASON_MAX,
                 "perfd already counts %d different events, its limit; detach other processes",
                 COUNTERS_MAX);
        return -1;
    }
    claim(counters, id, event);
    result = open_everywhere(counters, id);
    if (result < 0) {
        explain_error(&counters->pmus, event, result, reason);
        drop_user(counters, id);
        return -1;
    }
    return id;
}

/* The kernel stops a CPU's counters for good when it goes offline, and their clocks with them. */
static bool is_alive(int fd)
{
    struct pmu_reading first, next;

    if (pmu_read(fd, &first) < 0)
        return false;
    /* A coarse clock may need more than one read to move. */
    for (int i = 0; i < 16 && pmu_read(fd, &next) == 0; i++) {
        if (next.enabled_ns != first.enabled_ns)
            return true;
    }
    return false;
}

static void revive(struct counters *counters, int id)
{
    struct counter *counter = &counters->table[id];

    for (unsigned cpu = 0; cpu < counters->cpu_slots; cpu++) {
        int result;

        if (counter->fds[cpu] >= 0 && is_alive(counter->fds[cpu]))
            continue;
        close_on_cpu(counters, id, cpu);
        result = open_on_cpu(counters, id, cpu);
        if (result < 0 && !pmu_error_concerns_one_cpu(result)) {
            char reason[COUNTER_REASON_MAX];

            explain_error(&counters->pmus, &counter->event, result, reason);
            log_error("%s does not count on CPU %u: %s", counter->event.name, cpu, reason);
        }
    }
}

static void revive_all(struct counters *counters)
{
    pmu_scan(PMU_DIRECTORY, &counters->pmus);
    for (int id = 0; id < COUNTERS_MAX; id++) {
        if (counters->table[id].users > 0 && counters->table[id].leader < 0)
            revive(counters, id);
    }
    for (int id = 0; id < COUNTERS_MAX; id++) {
        if (counters->table[id].users > 0 && counters->table[id].leader >= 0)
            revive(counters, id);
    }
}

void counters_acquire(struct counters *counters, const struct event_list *list,
                      struct counter_set *set)
{
    pthread_mutex_lock(&counters->lock);
    /* A suspend takes CPUs offline and back without announcing it. */
    revive_all(counters);
    for (size_t i = 0; i < EVENTS_MAX; i++) {
        set->id[i] = -1;
        set->unavailable[i][0] = '\0';
        if (i < list->count && list->events[i].source == EVENT_PERF)
            set->id[i] = acquire_one(counters, &list->events[i], set->unavailable[i]);
    }
    pthread_mutex_unlock(&counters->lock);
}

void counters_release(struct counters *counters, struct counter_set *set)
{
    pthread_mutex_lock(&counters->lock);
    for (size_t i = 0; i < EVENTS_MAX; i++) {
        drop_user(counters, set->id[i]);
        set->id[i] = -1;
    }
    pthread_mutex_unlock(&counters->lock);
}

int counters_hotplug_fd(const struct counters *counters)
{
    return counters->hotplug_fd;
}

void counters_refresh(struct counters *counters)
{
    pthread_mutex_lock(&counters->lock);
    counters_hotplug_drain(counters->hotplug_fd);
    revive_all(counters);
    pthread_mutex_unlock(&counters->lock);
}

void counters_free(struct counters *counters)
{
    if (!counters)
        return;
    for (int id = 0; id < COUNTERS_MAX; id++) {
        if (counters->table[id].users > 0) {
            counters->table[id].users = 1;
            counters->table[id].leader = -1;
            drop_user(counters, id);
        }
    }
    file_close(&counters->hotplug_fd);
    pthread_mutex_destroy(&counters->lock);
    free(counters);
}
