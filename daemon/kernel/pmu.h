/* The CPUs' performance monitoring units, and how to ask each of them for an event. */
#pragma once

#include <errno.h>
#include <linux/perf_event.h>

#include "kernel/events.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"
#define PMUS_MAX 8
#define PMU_CPUS_MAX 8192

struct pmu {
    char name[32];
    uint32_t type;
    uint8_t cpus[PMU_CPUS_MAX / 8]; /* a bit for each CPU that it serves */
};

/* One PMU per core type: none in most virtual machines, several on a hybrid CPU. */
struct pmus {
    size_t count;
    struct pmu list[PMUS_MAX];
};

/* The layout of a read(2) from a descriptor that pmu_open gave. */
struct pmu_reading {
    uint64_t value, enabled_ns, running_ns;
};

struct pmu_request {
    const struct event *event;
    unsigned cpu;
    bool own_thread; /* follow the calling thread, on cores of that CPU's type */
    bool pinned;
    int group_fd;           /* -1 for none */
    uint64_t sample_period; /* 0 to count; an event that samples starts disabled */
};

/* Reads the core PMUs, sorted by type. A hybrid CPU's PMUs list only the CPUs that are online. */
void pmu_scan(const char *directory, struct pmus *pmus);

/* False for a CPU that is offline on a hybrid machine. */
bool pmu_serves(const struct pmus *pmus, unsigned cpu);

/* Fills in what to ask of `cpu`. Returns -ENOENT if the event is not for its core type. */
int pmu_describe(const struct pmus *pmus, const struct event *event, unsigned cpu,
                 struct perf_event_attr *attr);

/* Returns a descriptor, or a negative errno: -ENODEV for a CPU that is offline. */
int pmu_open(const struct pmus *pmus, const struct pmu_request *request);

/* Whether that error says only that this CPU is offline, or of a type that lacks the event. */
static inline bool pmu_error_concerns_one_cpu(int error)
{
    return error == -ENODEV || error == -ENOENT || error == -EINVAL || error == -EOPNOTSUPP;
}

/* Returns -EBUSY for a pinned counter that found no room. */
int pmu_read(int fd, struct pmu_reading *reading);
