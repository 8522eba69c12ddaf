#include "kernel/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "kernel/pacing.h"
#include "kernel/uprobe_multi.h"
#include "lib/budget.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/jitter.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "sampler.skel.h"

#define FIRST_HARDWARE_PERIOD 10007
#define STALL_NS (100 * NS_PER_MS)
#define SHARED_INTERVAL_NS_MAX (100 * NS_PER_MS)
#define ALLOCATION_TICK_NS 9931000
#define VERIFIER_LOG_BYTES (8 << 20)
#define VERIFIER_TAIL_BYTES 400
/* Beside its key and value: the kernel's header, and a bucket. */
#define HASH_ENTRY_BYTES 64

/*
 * The kernel ends a sleep early to share an interrupt, which pulls a loop of work and sleep into
 * step with a timer. It cannot keep step with several, so these split each CPU's rate of samples.
 */
static const double timer_shares[] = {0.2213, 0.2411, 0.2593, 0.2783};

struct walk {
    struct sampled_process process;
    struct bpf_link *link;
};

struct cpu_event {
    struct bpf_link *link; /* null if the CPU is offline or lacks the event; it owns `fd` */
    int fd;
    uint64_t count;
};

struct sampler {
    struct sampler_bpf *bpf;
    struct cpu_event *events; /* by turn, then by CPU */
    unsigned turns;           /* events on each CPU; a counter has one */
    struct pacing pacing;
    unsigned cpu_slots; /* of those that are present */
    size_t budget_bytes;
    unsigned unsampled_cpus;
    struct mappings *mappings;
    int hooks_fd; /* not owned; -1 unless it samples allocation */

    /* The look at blocked threads can wait for the process's pages, and pacing for other CPUs. */
    struct walk *walks;
    size_t walk_count;
    uint64_t interval_ns;
    int timer_fd;
    int stop_fd;
    pthread_t thread;
    bool has_thread;
};

static size_t map_bytes(const struct kernel *kernel, const struct bpf_map *map)
{
    enum bpf_map_type type = bpf_map__type(map);
    size_t entry_bytes = bpf_map__value_size(map);

    if (type == BPF_MAP_TYPE_PERCPU_ARRAY)
        entry_bytes *= kernel_cpu_slots(kernel);
    else if (type != BPF_MAP_TYPE_ARRAY)
        entry_bytes += bpf_map__key_size(map) + HASH_ENTRY_BYTES;
    return bpf_map__autocreate(map) ? entry_bytes * bpf_map__max_entries(map) : 0;
}

static int prepare_maps(struct kernel *kernel, struct bpf_object *object, size_t *budget_bytes)
{
    struct bpf_map *map;
    size_t own_bytes = 0;
    int error;

    bpf_object__for_each_map(map, object)
    {
        int shared = bpf_map__is_internal(map) ? -1 : kernel_map_fd(kernel, bpf_map__name(map));

        error = shared < 0 ? 0 : bpf_map__reuse_fd(map, shared);
        if (error)
            return error;
        own_bytes += shared < 0 ? map_bytes(kernel, map) : 0;
    }
    error = budget_take(own_bytes, BUDGET_WHOLE);
    *budget_bytes += error ? 0 : own_bytes;
    return error;
}

/* Only the end of the verifier's log says why it refuses. */
int sampler_load_verified(struct kernel *kernel, struct bpf_object_skeleton *skeleton,
                          size_t *budget_bytes)
{
    char *log = memory_zeroed(1, VERIFIER_LOG_BYTES);
    struct bpf_program *program;
    size_t bytes;
    int error;

    bpf_object__for_each_program(program, *skeleton->obj)
        bpf_program__set_log_buf(program, log, VERIFIER_LOG_BYTES);
    error = prepare_maps(kernel, *skeleton->obj, budget_bytes);
    if (!error)
        error = bpf_object__load_skeleton(skeleton);
    bytes = strlen(log);
    if (error && bytes)
        log_error("the verifier ends with: %s",
                  log + (bytes > VERIFIER_TAIL_BYTES ? bytes - VERIFIER_TAIL_BYTES : 0));
    free(log);
    return error;
}

static int load(struct sampler *sampler, struct kernel *kernel, const struct sampler_plan *plan,
                bool reads_counter)
{
    struct sampler_bpf *bpf = sampler->bpf = SKELETON_OPEN(sampler_bpf);
    bool multi = kernel_program_fd(kernel, RUNTIME_native, true) >= 0;

    if (!bpf)
        return -errno;
    bpf->rodata->cpu_slots = kernel_cpu_slots(kernel);
    bpf->rodata->last_scratch = sampler->cpu_slots;
    bpf->rodata->pid_namespace = kernel_pid_namespace();
    bpf->rodata->counts_time = plan->event.in_nanoseconds;
    bpf->rodata->reads_counter = reads_counter;
    bpf->rodata->sampler_id = plan->id;
    bpf_map__set_max_entries(bpf->maps.scratches, (1 + plan->allocation) * sampler->cpu_slots + 1);
    bpf->rodata->allocation_interval_ns = plan->interval_ns;
    bpf_program__set_autoload(bpf->progs.on_sample, !plan->allocation);
    bpf_program__set_autoload(bpf->progs.on_allocation_tick, plan->allocation);
    bpf_program__set_autoload(bpf->progs.on_allocation, plan->allocation);
    if (multi)
        bpf_program__set_expected_attach_type(bpf->progs.on_allocation, UPROBE_MULTI_ATTACH_TYPE);
    bpf_map__set_autocreate(bpf->maps.capabilities, plan->allocation);
    bpf_map__set_autocreate(bpf->maps.held_tables, plan->allocation);
    if (plan->allocation)
        sampler->hooks_fd = kernel_map_fd(kernel, multi ? "delays_multi" : "delays_perf");
    bpf_program__set_autoload(bpf->progs.on_thread, plan->blocked_threads);
    bpf_map__set_autocreate(bpf->maps.blocked_seen, plan->blocked_threads);
    return sampler_load_verified(kernel, bpf->skeleton, &sampler->budget_bytes);
}

static void unload(struct sampler *sampler)
{
    sampler_bpf__destroy(sampler->bpf);
    budget_return(sampler->budget_bytes);
    sampler->budget_bytes = 0;
}

/* Past this rate the kernel drops samples without a word. */
int sampler_check_rate(uint64_t interval_ns, const char *alternative, struct failure *failure)
{
    char text[32];
    uint64_t rate;

    file_read_text(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", text, sizeof(text));
    rate = strtoull(text, NULL, 10);
    if (rate && NS_PER_S / interval_ns > rate)
        return failure_set(failure, -E2BIG,
                           "kernel.perf_event_max_sample_rate allows %d samples a second; raise "
                           "it%s",
                           (int)rate, alternative);
    return 0;
}

int sampler_attach_event(const struct bpf_program *program, const struct pmus *pmus,
                         const struct pmu_request *request, struct bpf_link **link)
{
    int fd = pmu_open(pmus, request);

    /* The link enables the event. */
    if (fd < 0 || (*link = bpf_program__attach_perf_event(program, fd)))
        return fd;
    file_close(&fd);
    return -errno;
}

static int open_event(struct sampler *sampler, const struct sampler_plan *plan,
                      const struct pmus *pmus, unsigned turn, unsigned cpu)
{
    struct cpu_event *event = &sampler->events[turn * sampler->cpu_slots + cpu];
    struct pmu_request request = {
        .event = &plan->event, .cpu = cpu, .group_fd = -1, .sample_period = sampler->pacing.period};

    if (sampler->turns > 1)
        request.sample_period = (uint64_t)((double)request.sample_period / timer_shares[turn]);
    event->fd = sampler_attach_event(plan->allocation ? sampler->bpf->progs.on_allocation_tick
                                                      : sampler->bpf->progs.on_sample,
                                     pmus, &request, &event->link);
    return event->link ? 0 : event->fd;
}

static int open_on_each_cpu(struct sampler *sampler, const struct sampler_plan *plan,
                            const struct pmus *pmus, unsigned turn, struct failure *failure)
{
    int refusal = -ENODEV;
    bool any = false;

    sampler->unsampled_cpus = 0;
    for (unsigned cpu = 0; cpu < sampler->cpu_slots; cpu++) {
        int error = open_event(sampler, plan, pmus, turn, cpu);

        if (error && !pmu_error_concerns_one_cpu(error))
            return failure_set(failure, -EIO, "cannot sample on %s on CPU %u: %s", plan->event.name,
                               cpu, strerror(-error));
        any |= !error;
        if (error && error != -ENODEV && pmu_serves(pmus, cpu)) {
            sampler->unsampled_cpus++;
            refusal = error;
        }
    }
    if (!any)
        return failure_set(failure, -EIO, "cannot sample on %s on any CPU: %s", plan->event.name,
                           strerror(-refusal));
    return 0;
}

static int open_events(struct sampler *sampler, const struct sampler_plan *plan,
                       struct failure *failure)
{
    char reason[COUNTER_REASON_MAX];
    struct pmus pmus;

    if (!counters_probe(&plan->event, reason))
        return failure_set(failure, -EIO, "cannot sample on %s: %s", plan->event.name, reason);
    pmu_scan(PMU_DIRECTORY, &pmus);
    sampler->pacing.period = plan->allocation                         ? ALLOCATION_TICK_NS
                             : plan->event.in_nanoseconds             ? plan->interval_ns
                             : plan->event.type == PERF_TYPE_SOFTWARE ? 1
                                                                      : FIRST_HARDWARE_PERIOD;
    sampler->pacing.peak = (double)sampler->pacing.period;
    for (unsigned turn = 0; turn < sampler->turns; turn++) {
        /* Started an interval apart, they give the full rate from when the last one starts. */
        if (turn)
            usleep(plan->interval_ns / 1000);
        if (open_on_each_cpu(sampler, plan, &pmus, turn, failure))
            return failure->code;
    }
    return 0;
}

static void walk_threads(struct sampler *sampler, const struct walk *walk)
{
    char unused[8];
    int fd;

    if (!__atomic_load_n(&sampler->bpf->bss->sampled_pids[walk->process.slot], __ATOMIC_RELAXED))
        return;
    fd = bpf_iter_create(bpf_link__fd(walk->link));
    if (fd < 0)
        return;
    while (read(fd, unused, sizeof(unused)) < 0 && errno == EAGAIN)
        continue;
    close(fd);
}

/* Returns false once the sampler is to stop. */
static bool sleep_until(struct sampler *sampler, uint64_t due_ns)
{
    struct itimerspec timer = {.it_value = {due_ns / NS_PER_S, due_ns % NS_PER_S}};
    struct pollfd events[] = {{.fd = sampler->stop_fd, .events = POLLIN},
                              {.fd = sampler->timer_fd, .events = POLLIN}};

    timerfd_settime(sampler->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
    while (poll(events, ARRAY_LENGTH(events), -1) < 0)
        continue;
    return !events[0].revents;
}

/*
 * A look takes a CPU from the program. At a fixed phase it would do so at all of that CPU's samples
 * or at none, so each interval has its look at a random time.
 */
static void *walk_at_ticks(void *context)
{
    struct sampler *sampler = context;
    uint64_t from_ns = clock_now_ns();
    uint64_t due_ns = from_ns + jitter_ns(sampler->interval_ns);

    while (sleep_until(sampler, due_ns)) {
        uint64_t ticks = 0;

        for (uint64_t now_ns = clock_now_ns(); due_ns <= now_ns; ticks++) {
            from_ns += sampler->interval_ns;
            due_ns = from_ns + jitter_ns(sampler->interval_ns);
        }
        sampler->bpf->bss->ticks = ticks;
        sampler->bpf->bss->stalled = ticks > 2 && ticks * sampler->interval_ns > STALL_NS;
        for (size_t i = 0; i < sampler->walk_count; i++)
            walk_threads(sampler, &sampler->walks[i]);
    }
    return NULL;
}

static uint64_t busiest_gain(struct sampler *sampler)
{
    uint64_t most = 0;

    for (unsigned cpu = 0; cpu < sampler->cpu_slots; cpu++) {
        struct cpu_event *event = &sampler->events[cpu];
        struct pmu_reading reading;

        if (!event->link || pmu_read(event->fd, &reading) < 0)
            continue;
        if (reading.value - event->count > most)
            most = reading.value - event->count;
        event->count = reading.value;
    }
    return most;
}

static void *pace_counter(void *context)
{
    struct sampler *sampler = context;
    uint64_t last_ns = clock_now_ns();

    while (sleep_until(sampler, last_ns + PACING_REVIEW_NS)) {
        uint64_t before = sampler->pacing.period, now_ns = clock_now_ns();

        pacing_review(&sampler->pacing, busiest_gain(sampler), now_ns - last_ns,
                      sampler->interval_ns);
        last_ns = now_ns;
        for (unsigned cpu = 0; cpu < sampler->cpu_slots; cpu++) {
            if (sampler->events[cpu].link && sampler->pacing.period != before)
                ioctl(sampler->events[cpu].fd, PERF_EVENT_IOC_PERIOD, &sampler->pacing.period);
        }
    }
    return NULL;
}

static int start_thread(struct sampler *sampler, void *(*run)(void *context))
{
    int error;

    sampler->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    sampler->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (sampler->timer_fd < 0 || sampler->stop_fd < 0)
        return -errno;
    error = pthread_create(&sampler->thread, NULL, run, sampler);
    sampler->has_thread = !error;
    return -error;
}

static int start_walks(struct sampler *sampler, const struct sampler_plan *plan)
{
    sampler->walks = memory_zeroed(plan->process_count, sizeof(*sampler->walks));
    for (size_t i = 0; i < plan->process_count; i++) {
        struct bpf_iter_attach_opts options;
        union bpf_iter_link_info info;
        struct bpf_link *link;

        /* Every other byte must be zero, padding too, which no initializer promises. */
        memset(&options, 0, sizeof(options));
        memset(&info, 0, sizeof(info));
        options.sz = sizeof(options);
        options.link_info = &info;
        options.link_info_len = sizeof(info);
        info.task.pid = plan->processes[i].pid;
        link = bpf_program__attach_iter(sampler->bpf->progs.on_thread, &options);
        if (!link)
            return -errno;
        sampler->walks[sampler->walk_count++] = (struct walk){plan->processes[i], link};
    }
    return start_thread(sampler, walk_at_ticks);
}

void sampler_unhook(int table_fd, uint32_t place, int program_fd)
{
    struct bpf_prog_info own = {0};
    uint32_t bytes = sizeof(own), hooked;

    if (bpf_obj_get_info_by_fd(program_fd, &own, &bytes) == 0 &&
        bpf_map_lookup_elem(table_fd, &place, &hooked) == 0 && hooked == own.id)
        bpf_map_delete_elem(table_fd, &place);
}

static int hook_allocations(struct sampler *sampler, const struct sampler_plan *plan)
{
    int program = bpf_program__fd(sampler->bpf->progs.on_allocation), error = 0;

    for (size_t i = 0; !error && i < plan->process_count; i++)
        error = bpf_map_update_elem(sampler->hooks_fd,
                                    &(uint32_t){ALLOCATION_HOOK(plan->processes[i].slot)}, &program,
                                    BPF_ANY);
    for (size_t i = 0; error && i < plan->process_count; i++)
        sampler_leave(sampler, plan->processes[i].slot);
    return error;
}

static int start(struct sampler *sampler, struct kernel *kernel, const struct sampler_plan *plan,
                 struct failure *failure)
{
    size_t notice_bytes = (size_t)sampler->cpu_slots * MAPPINGS_RING_BYTES;
    int error = load(sampler, kernel, plan, !plan->event.in_nanoseconds);

    /* Some kernels refuse the helpers that read a counter with its times. */
    if (error && !plan->event.in_nanoseconds) {
        unload(sampler);
        error = load(sampler, kernel, plan, false);
    }
    if (!error)
        error = budget_take(notice_bytes, BUDGET_WHOLE);
    sampler->budget_bytes += error ? 0 : notice_bytes;
    if (error == -EDQUOT)
        return budget_refuse(failure, "a profile");
    if (error)
        return failure_set(failure, -EIO, "the kernel refused the BPF programs that sample: %s",
                           strerror(-error));
    if (open_events(sampler, plan, failure))
        return failure->code;
    error =
        mappings_open(plan->processes, plan->process_count, sampler->cpu_slots, &sampler->mappings);
    if (error)
        return failure_set(failure, -EIO, "cannot follow the code that processes map: %s",
                           strerror(-error));
    error = plan->blocked_threads ? start_walks(sampler, plan) : 0;
    if (error)
        return failure_set(failure, -EIO, "cannot look at blocked threads: %s", strerror(-error));
    error = plan->event.in_nanoseconds ? 0 : start_thread(sampler, pace_counter);
    if (error)
        return failure_set(failure, -EIO, "cannot pace the counter: %s", strerror(-error));
    error = plan->allocation ? hook_allocations(sampler, plan) : 0;
    if (error)
        return failure_set(failure, -EIO, "cannot connect to the probes: %s", strerror(-error));
    for (size_t i = 0; i < plan->process_count; i++)
        __atomic_store_n(&sampler->bpf->bss->sampled_pids[plan->processes[i].slot],
                         plan->processes[i].pid, __ATOMIC_RELAXED);
    return 0;
}

int sampler_open(struct kernel *kernel, const struct sampler_plan *plan, struct sampler **result,
                 struct failure *failure)
{
    struct sampler *sampler;

    if (sampler_check_rate(plan->interval_ns, ", or choose a longer interval", failure))
        return failure->code;
    sampler = memory_zeroed(1, sizeof(*sampler));
    sampler->cpu_slots = kernel_present_cpu_slots();
    sampler->turns = plan->event.in_nanoseconds && !plan->allocation &&
                             plan->interval_ns <= SHARED_INTERVAL_NS_MAX
                         ? ARRAY_LENGTH(timer_shares)
                         : 1;
    sampler->events = memory_zeroed(sampler->turns * sampler->cpu_slots, sizeof(*sampler->events));
    sampler->interval_ns = plan->interval_ns;
    sampler->timer_fd = sampler->stop_fd = sampler->hooks_fd = -1;
    if (start(sampler, kernel, plan, failure)) {
        sampler_close(sampler);
        return failure->code;
    }
    *result = sampler;
    return 0;
}

void sampler_close(struct sampler *sampler)
{
    if (sampler->has_thread) {
        eventfd_write(sampler->stop_fd, 1);
        pthread_join(sampler->thread, NULL);
    }
    file_close(&sampler->timer_fd);
    file_close(&sampler->stop_fd);
    for (size_t i = 0; i < sampler->walk_count; i++)
        bpf_link__destroy(sampler->walks[i].link);
    for (unsigned i = 0; i < sampler->turns * sampler->cpu_slots; i++)
        bpf_link__destroy(sampler->events[i].link);
    if (sampler->mappings)
        mappings_close(sampler->mappings);
    unload(sampler);
    free(sampler->walks);
    free(sampler->events);
    free(sampler);
}

void sampler_leave(struct sampler *sampler, int slot)
{
    __atomic_store_n(&sampler->bpf->bss->sampled_pids[slot], 0, __ATOMIC_RELAXED);
    if (sampler->hooks_fd >= 0)
        sampler_unhook(sampler->hooks_fd, ALLOCATION_HOOK(slot),
                       bpf_program__fd(sampler->bpf->progs.on_allocation));
}

struct allocation_totals sampler_allocated(const struct sampler *sampler, int slot)
{
    return sampler->bpf->bss->allocated[slot];
}

unsigned sampler_unsampled_cpus(const struct sampler *sampler)
{
    return sampler->unsampled_cpus;
}

struct mapping_news sampler_take_mappings(struct sampler *sampler, pid_t pid)
{
    return mappings_take(sampler->mappings, pid);
}

uint64_t sampler_lost(const struct sampler *sampler, int slot)
{
    return __atomic_load_n(&sampler->bpf->bss->lost_samples[slot], __ATOMIC_RELAXED);
}
