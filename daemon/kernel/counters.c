#include "kernel/counters.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernel/counters_hotplug.h"
#include "kernel/counters_trial.h"
#include "kernel/pmu.h"
#include "support/log.h"
#include "support/memory.h"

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

/* Whether the error says only that this CPU is offline, or of a type that lacks the event. */
static bool concerns_one_cpu(int error)
{
    return error == -ENODEV || error == -ENOENT || error == -EINVAL || error == -EOPNOTSUPP;
}

static int open_everywhere(struct counters *counters, int id)
{
    int outcome = -ENODEV;

    for (unsigned cpu = 0; cpu < counters->cpu_slots; cpu++) {
        int result = open_on_cpu(counters, id, cpu);

        if (result < 0 && !concerns_one_cpu(result))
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
    if (!counters_trial_passes(&counters->pmus, event, reason))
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
        counters_trial_explain(&counters->pmus, event, result, reason);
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
        if (result < 0 && !concerns_one_cpu(result)) {
            char reason[COUNTER_REASON_MAX];

            counters_trial_explain(&counters->pmus, &counter->event, result, reason);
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
    if (counters->hotplug_fd >= 0)
        close(counters->hotplug_fd);
    pthread_mutex_destroy(&counters->lock);
    free(counters);
}
