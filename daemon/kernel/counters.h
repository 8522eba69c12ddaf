/*
 * Perf counters, opened once per CPU and shared by the processes that ask for the same event.
 * Counter `id` on CPU `cpu` is entry `id * cpu_slots + cpu` of the BPF perf event array. Where an
 * entry is missing or unreadable, BPF records the time as not counted.
 *
 * Every function may be called from any thread.
 */
#pragma once

#include <stdbool.h>

#include "kernel/events.h"

#define COUNTERS_MAX 64 /* on the host */
#define COUNTER_REASON_MAX 200

struct counters;

/* What became of each event of a list, by its index there. */
struct counter_set {
    int id[EVENTS_MAX]; /* -1 if it needs no counter, or is unavailable */
    char unavailable[EVENTS_MAX][COUNTER_REASON_MAX]; /* empty if it counts */
};

/*
 * `cpu_slots` is the highest possible CPU number plus one. Without `has_times`, BPF cannot read
 * enabled and running times, so a counter must either count all the time or fail to read.
 */
struct counters *counters_new(int map_fd, unsigned cpu_slots, bool has_times);
void counters_free(struct counters *counters);

/* Opens or shares a counter for each EVENT_PERF event. It may take milliseconds. */
void counters_acquire(struct counters *counters, const struct event_list *list,
                      struct counter_set *set);
void counters_release(struct counters *counters, struct counter_set *set);

/* Becomes readable when a CPU may have come or gone; -1 if that cannot be watched. */
int counters_hotplug_fd(const struct counters *counters);

/* Empties that descriptor, and reopens the counters of CPUs that have come back. */
void counters_refresh(struct counters *counters);

/* Tries `event` and closes it again. Returns whether it counts, else writes the reason. */
bool counters_probe(const struct event *event, char reason[COUNTER_REASON_MAX]);
