/* Event names, as perf spells them, and what each asks of the kernel. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/failure.h"

#define EVENTS_DEFAULT "page-faults,context-switches,cycles,instructions"
#define EVENTS_MAX 12 /* per process */
#define EVENT_NAME_MAX 96

enum event_source {
    EVENT_PERF, /* a perf counter on each CPU */
    /* The kernel keeps these per thread anyway, so they need no counter. */
    EVENT_TASK_FAULTS,   /* page-faults */
    EVENT_TASK_SWITCHES, /* context-switches */
    EVENT_TASK_CLOCK,    /* task-clock */
};

/* One thing that a perf counter, or the kernel itself, can count. */
struct event {
    char name[EVENT_NAME_MAX]; /* as `perf list` has it, with ":u" or ":k" if restricted */
    enum event_source source;
    bool in_nanoseconds;
    uint32_t type; /* these are perf_event_attr's */
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel;
    bool cpu_specific; /* the code means something only to the PMU that `type` names */
};

struct event_list {
    size_t count;
    struct event events[EVENTS_MAX];
};

/* Parses a comma-separated list, dropping repeats. Fails with -EINVAL and the nearest name. */
int events_parse(const char *text, struct event_list *list, struct failure *failure);

/* Whether the two count the same thing, whatever their names. */
bool events_equal(const struct event *one, const struct event *other);

bool events_counts_migrations(const struct event *event);

/* Whether one is divided by the other for IPC or a miss rate, so that they should count as one. */
bool events_make_ratio(const struct event *one, const struct event *other);

/* The names that `perfctl events` lists, by index; null past the last. */
const char *events_known_name(size_t index);
