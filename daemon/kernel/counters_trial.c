#include "kernel/counters_trial.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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
    int fd = pmu_open(pmus, &request);

    if (fd < 0)
        return MOTION_UNKNOWN;
    for (unsigned round = 0; round < ROUNDS_MAX && reading.value == 0; round++) {
        exercise(round);
        if (pmu_read(fd, &reading) < 0)
            break;
    }
    close(fd);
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

bool counters_trial_passes(const struct pmus *pmus, const struct event *event,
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

void counters_trial_explain(const struct pmus *pmus, const struct event *event, int error,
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
        counters_trial_explain(&pmus, event, fd, reason);
        return false;
    }
    close(fd);
    return counters_trial_passes(&pmus, event, reason);
}
