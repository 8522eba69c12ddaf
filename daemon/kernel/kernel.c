#include "kernel/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "kernel/doctor.h"
#include "kernel/ring.h"
#include "kernel/uprobe_multi.h"
#include "lib/budget.h"
#include "lib/file.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/test_switch.h"
#include "perfd.skel.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define STATES_BYTES (PROCESS_SLOTS * sizeof(struct process_state))
#define SCHEDULER_PROGRAMS 4
#define THREAD_TABLE_FEW 8192
/* A hash map has a bucket for each entry that it could hold. */
#define BUCKET_BYTES 16UL

struct kernel {
    struct perfd_bpf *bpf;
    struct kernel_features has;
    bool has_counter_times;
    bool has_uprobe_multi;
    int cpu_slots;
    struct process_state *states;
    struct ring *doorbell;
    struct counters *counters;
    struct bpf_link *scheduler[SCHEDULER_PROGRAMS];
    struct bpf_link *switched;
    bool strict[PROCESS_SLOTS];
    uint32_t generation;
    bool claimed[PROCESS_SLOTS];
    size_t table_bytes[PROCESS_SLOTS];
};

/* libbpf's warnings are shown only for the last attempt to load, since others may fail. */
static bool show_libbpf;

__attribute__((format(printf, 2, 0))) static int
on_libbpf_message(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return show_libbpf && level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static int require_features(struct kernel_features *has, struct failure *failure)
{
    if (!features_examine(has))
        return failure_set(failure, -ENOENT,
                           "this kernel has no BTF (cannot read %s); use one built with "
                           "CONFIG_DEBUG_INFO_BTF=y, as Debian's are, with /sys mounted",
                           FEATURES_BTF_PATH);
    if (has->missing[0])
        return failure_set(failure, -EOPNOTSUPP,
                           "this kernel is too old: its BPF lacks %s; boot Linux 6.1 or later, or "
                           "a kernel with these backported",
                           has->missing);
    return 0;
}

/* CPU numbers can be sparse, so their count is not enough. */
static int count_cpu_slots(const char *list_path)
{
    char text[1024], *last = text;

    file_read_text(AT_FDCWD, list_path, text, sizeof(text));
    for (char *at = text; *at; at++) {
        if (*at == '-' || *at == ',')
            last = at + 1;
    }
    return *last ? (int)strtol(last, NULL, 10) + 1 : (int)sysconf(_SC_NPROCESSORS_CONF);
}

unsigned kernel_present_cpu_slots(void)
{
    return count_cpu_slots("/sys/devices/system/cpu/present");
}

uint32_t kernel_pid_namespace(void)
{
    struct stat status;

    if (stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == INITIAL_PID_NAMESPACE)
        return 0;
    return status.st_ino;
}

static int load(struct kernel *kernel, int ring_template)
{
    struct perfd_bpf *bpf = SKELETON_OPEN(perfd_bpf);
    struct bpf_program *program;

    if (!bpf)
        return -errno;
    perfd_bpf__destroy(kernel->bpf); /* of an attempt that failed */
    kernel->bpf = bpf;
    bpf->rodata->cpu_slots = kernel->cpu_slots;
    bpf->rodata->pid_namespace = kernel_pid_namespace();
    bpf->rodata->has_counter_times = kernel->has_counter_times;
    bpf->rodata->has_uprobe_multi = kernel->has_uprobe_multi;
    bpf_map__set_max_entries(bpf->maps.counters, COUNTERS_MAX * kernel->cpu_slots);
    bpf_map__set_inner_map_fd(bpf->maps.rings, ring_template);
    bpf_program__set_autoload(bpf->progs.on_switched, kernel->has.sched_exit);
    bpf_object__for_each_program(program, bpf->obj) {
        if (strstr(bpf_program__name(program), "_multi")) {
            bpf_program__set_autoload(program, kernel->has_uprobe_multi);
            bpf_program__set_expected_attach_type(program, UPROBE_MULTI_ATTACH_TYPE);
        }
    }
    return perfd_bpf__load(bpf);
}

static int load_with_fallback(struct kernel *kernel, struct failure *failure)
{
    SCOPED_FD ring = ring_create_map(RING_BYTES_MIN);
    int error = ring < 0 ? ring : -EINVAL;

    kernel->has_uprobe_multi = !test_switch("PERFD_PERF_UPROBES") && uprobe_multi_works();
    if (ring >= 0) {
        /* Some kernels refuse bpf_perf_event_read_value, and only a real load shows it. */
        kernel->has_counter_times = !test_switch("PERFD_OLD_COUNTER_HELPER");
        if (kernel->has_counter_times)
            error = load(kernel, ring);
        if (error && error != -EPERM) {
            kernel->has_counter_times = false;
            show_libbpf = true;
            error = load(kernel, ring);
            show_libbpf = false;
        }
    }
    if (error == -EPERM)
        return failure_set(
            failure, error,
            "not permitted to load BPF programs; run as root, or with CAP_SYS_ADMIN, "
            "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
    if (error)
        return failure_set(failure, error,
                           "the kernel refused the BPF programs (%s); `perfctl doctor` checks "
                           "this host",
                           strerror(-error));
    return 0;
}

static int share_maps(struct kernel *kernel, struct failure *failure)
{
    void *states = mmap(NULL, STATES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_map__fd(kernel->bpf->maps.processes), 0);
    int error = states == MAP_FAILED ? -errno : 0;

    if (!error) {
        kernel->states = states;
        error = ring_open(dup(bpf_map__fd(kernel->bpf->maps.doorbell)), DOORBELL_BYTES,
                          &kernel->doorbell);
    }
    if (error)
        return failure_set(failure, error, "cannot map BPF's memory: %s", strerror(-error));
    kernel->counters = counters_new(bpf_map__fd(kernel->bpf->maps.counters), kernel->cpu_slots,
                                    kernel->has_counter_times);
    return 0;
}

int kernel_open(struct kernel **result, struct failure *failure)
{
    struct kernel *kernel = memory_zeroed(1, sizeof(*kernel));
    int error;

    libbpf_set_print(on_libbpf_message);
    kernel->cpu_slots = count_cpu_slots("/sys/devices/system/cpu/possible");
    error = require_features(&kernel->has, failure) ?: load_with_fallback(kernel, failure) ?: share_maps(kernel, failure);
    if (error) {
        kernel_close(kernel);
        return error;
    }
    if (!kernel->has_counter_times)
        log_info("reading counters with bpf_perf_event_read, which cannot scale multiplexed ones");
    *result = kernel;
    return 0;
}

static void detach_scheduler(struct kernel *kernel)
{
    for (size_t i = 0; i < SCHEDULER_PROGRAMS; i++) {
        bpf_link__destroy(kernel->scheduler[i]);
        kernel->scheduler[i] = NULL;
    }
}

static int attach_scheduler(struct kernel *kernel, struct failure *failure)
{
    struct bpf_program *programs[SCHEDULER_PROGRAMS] = {
        kernel->bpf->progs.on_switch, kernel->bpf->progs.on_exec, kernel->bpf->progs.on_exit,
        kernel->bpf->progs.on_fork};

    for (size_t i = 0; i < SCHEDULER_PROGRAMS; i++) {
        kernel->scheduler[i] = bpf_program__attach(programs[i]);
        if (!kernel->scheduler[i]) {
            failure_set(failure, -errno, "cannot attach to %s: %s",
                        bpf_program__section_name(programs[i]), strerror(errno));
            detach_scheduler(kernel);
            return failure->code;
        }
    }
    return 0;
}

void kernel_close(struct kernel *kernel)
{
    if (!kernel)
        return;
    detach_scheduler(kernel);
    bpf_link__destroy(kernel->switched);
    counters_free(kernel->counters);
    ring_free(kernel->doorbell);
    if (kernel->states)
        munmap(kernel->states, STATES_BYTES);
    perfd_bpf__destroy(kernel->bpf);
    free(kernel);
}

struct counters *kernel_counters(struct kernel *kernel)
{
    return kernel->counters;
}

const struct kernel_features *kernel_features(const struct kernel *kernel)
{
    return &kernel->has;
}

bool kernel_has_counter_times(const struct kernel *kernel)
{
    return kernel->has_counter_times;
}

unsigned kernel_cpu_slots(const struct kernel *kernel)
{
    return kernel->cpu_slots;
}

struct spending kernel_spending(struct kernel *kernel, int slot)
{
    struct spending *by_cpu = memory_zeroed(kernel->cpu_slots, sizeof(*by_cpu)), sum = {0};

    bpf_map_lookup_elem(bpf_map__fd(kernel->bpf->maps.spending), &slot, by_cpu);
    for (int cpu = 0; cpu < kernel->cpu_slots; cpu++) {
        for (size_t i = 0; i < ARRAY_LENGTH(sum.ns); i++)
            sum.ns[i] += by_cpu[cpu].ns[i];
    }
    free(by_cpu);
    return sum;
}

static void zero_spending(struct kernel *kernel, int slot)
{
    struct spending *by_cpu = memory_zeroed(kernel->cpu_slots, sizeof(*by_cpu));

    bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.spending), &slot, by_cpu, BPF_ANY);
    free(by_cpu);
}

bool kernel_has_run_delay(const struct kernel *kernel)
{
    return kernel->has.run_delay;
}

int kernel_claim_slot(struct kernel *kernel, pid_t pid, bool slices, struct failure *failure)
{
    uint32_t slot = CALIBRATION_SLOT + 1;
    int error;

    while (slot < PROCESS_SLOTS && kernel->claimed[slot])
        slot++;
    if (slot == PROCESS_SLOTS)
        return failure_set(failure, -E2BIG, "perfd already traces %d processes, which is its limit",
                           PROCESS_SLOTS - 1);
    if (!kernel->scheduler[0] && attach_scheduler(kernel, failure))
        return failure->code;
    kernel->claimed[slot] = true;
    zero_spending(kernel, slot);
    kernel->states[slot] = (struct process_state){.pid = pid};
    error = bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.slots_by_pid), &pid, &slot, BPF_ANY);
    if (error) {
        kernel_release_slot(kernel, slot);
        return failure_set(failure, error, "cannot register process %d: %s", pid, strerror(-error));
    }
    kernel->states[slot].flags = slices ? PROCESS_SLICES : 0;
    kernel->bpf->bss->slice_processes += slices;
    return slot;
}

void kernel_watch_every_switch(struct kernel *kernel, int slot)
{
    kernel->strict[slot] = true;
    /* Should this fail, what is missed is flagged, as on kernels without the tracepoint. */
    if (!kernel->switched && kernel->has.sched_exit)
        kernel->switched = bpf_program__attach(kernel->bpf->progs.on_switched);
}

int kernel_prepare_tick(struct kernel *kernel, uint64_t period_ns)
{
    kernel->bpf->bss->sample_period_ns = period_ns;
    return bpf_program__fd(kernel->bpf->progs.on_tick);
}

void kernel_stop_slot(struct kernel *kernel, int slot)
{
    struct process_state *state = &kernel->states[slot];

    __atomic_store_n(&state->epoch, 0, __ATOMIC_RELEASE);
    bpf_map_delete_elem(bpf_map__fd(kernel->bpf->maps.slots_by_pid), &state->pid);
    kernel->bpf->bss->slice_processes -= !!(state->flags & PROCESS_SLICES);
    state->flags = 0;
}

void kernel_release_slot(struct kernel *kernel, int slot)
{
    kernel->claimed[slot] = false;
    budget_return(kernel->table_bytes[slot]);
    kernel->table_bytes[slot] = 0;
    kernel->strict[slot] = false;
    if (!memchr(kernel->strict, true, sizeof(kernel->strict))) {
        bpf_link__destroy(kernel->switched);
        kernel->switched = NULL;
    }
    if (!memchr(kernel->claimed, true, sizeof(kernel->claimed)))
        detach_scheduler(kernel);
}

int kernel_doorbell_fd(const struct kernel *kernel)
{
    return ring_fd(kernel->doorbell);
}

void kernel_answer_doorbell(struct kernel *kernel, void (*rung)(void *context, int slot),
                            void *context)
{
    uint64_t end = ring_end(kernel->doorbell);
    const uint32_t *slot;
    size_t bytes;

    while ((slot = ring_next(kernel->doorbell, end, &bytes))) {
        if (*slot < PROCESS_SLOTS && kernel->claimed[*slot])
            rung(context, *slot);
    }
}

struct process_state *kernel_state(struct kernel *kernel, int slot)
{
    return &kernel->states[slot];
}

uint32_t kernel_next_generation(struct kernel *kernel)
{
    return __atomic_add_fetch(&kernel->generation, 1, __ATOMIC_RELAXED);
}

int kernel_set_map(struct kernel *kernel, int slot, const char *array, int fd)
{
    return bpf_map_update_elem(kernel_map_fd(kernel, array), &slot, &fd, BPF_ANY);
}

void kernel_clear_maps(struct kernel *kernel, int slot)
{
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(kernel->bpf->obj, map));) {
        if (bpf_map__type(map) == BPF_MAP_TYPE_ARRAY_OF_MAPS)
            bpf_map_delete_elem(bpf_map__fd(map), &slot);
    }
}

int kernel_add_thread_table(struct kernel *kernel, int slot, const char *array, size_t entry_bytes,
                            unsigned *threads_max)
{
    /* Entries take memory only while they exist. */
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
    unsigned threads = THREAD_TABLE_MAX;
    int fd, error = budget_take(threads * BUCKET_BYTES, BUDGET_THREE_QUARTERS);

    if (error) {
        threads = THREAD_TABLE_FEW;
        error = budget_take(threads * BUCKET_BYTES, BUDGET_WHOLE);
    }
    if (error)
        return error;
    fd = bpf_map_create(BPF_MAP_TYPE_HASH, "perfd_table", sizeof(uint64_t), entry_bytes, threads,
                        &options);
    error = fd < 0 ? fd : kernel_set_map(kernel, slot, array, fd);
    if (error) {
        file_close(&fd);
        budget_return(threads * BUCKET_BYTES);
        return error;
    }
    budget_return(kernel->table_bytes[slot]);
    kernel->table_bytes[slot] = threads * BUCKET_BYTES;
    *threads_max = threads;
    return fd;
}

int kernel_map_fd(const struct kernel *kernel, const char *name)
{
    return bpf_object__find_map_fd_by_name(kernel->bpf->obj, name);
}

int kernel_program_fd(const struct kernel *kernel, unsigned runtime, bool multi)
{
#define NAME(name) #name,
    static const char *const runtimes[] = {RUNTIMES(NAME)};
    const struct bpf_program *program;
    char name[32];

    snprintf(name, sizeof(name), "%s_%s", runtimes[runtime], multi ? "multi" : "perf");
    program = bpf_object__find_program_by_name(kernel->bpf->obj, name);
    return program && bpf_program__autoload(program) ? bpf_program__fd(program) : -1;
}
