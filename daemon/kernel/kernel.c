#include "kernel/kernel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include "kernel/ghc_map.h"
#include "kernel/ring.h"
#include "kernel/uprobe_multi.h"
#include "perfd.skel.h"
#include "support/log.h"
#include "support/memory.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define STATES_BYTES (PROCESS_SLOTS * sizeof(struct process_state))
#define SCHEDULER_PROGRAMS 3

struct features {
    bool counter_times;
    bool uprobe_multi;
    bool sched_exit;
    bool run_delay;
};

struct kernel {
    struct perfd_bpf *bpf;
    struct features has;
    int cpu_slots;
    struct process_state *states;
    struct ring *doorbell;
    struct counters *counters;
    struct bpf_link *scheduler[SCHEDULER_PROGRAMS];
    struct bpf_link *switched;
    bool strict[PROCESS_SLOTS];
    unsigned strict_count;
    uint32_t generation;
    bool claimed[PROCESS_SLOTS];
    unsigned claimed_count;
};

/* libbpf's warnings are shown only for the last attempt to load, since others may fail. */
static bool show_libbpf;

__attribute__((format(printf, 2, 0))) static int
on_libbpf_message(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return show_libbpf && level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static int examine_btf(struct features *has, struct failure *failure)
{
    struct btf *btf = access("/sys/kernel/btf/vmlinux", R_OK) == 0 ? btf__load_vmlinux_btf() : NULL;
    int info;

    if (!btf)
        return failure_set(
            failure, -ENOENT,
            "this kernel has no BTF (cannot read /sys/kernel/btf/vmlinux); use one "
            "built with CONFIG_DEBUG_INFO_BTF=y, as Debian's are, with /sys mounted");
    has->sched_exit = btf__find_by_name_kind(btf, "btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF) > 0;
    info = btf__find_by_name_kind(btf, "sched_info", BTF_KIND_STRUCT);
    has->run_delay = info > 0 && btf_vlen(btf__type_by_id(btf, info)) > 0;
    btf__free(btf);
    return 0;
}

/* CPU numbers can be sparse, so their count is not enough. */
static int count_cpu_slots(void)
{
    FILE *file = fopen("/sys/devices/system/cpu/possible", "re");
    char text[1024] = "", *last = text;

    if (file) {
        if (!fgets(text, sizeof(text), file))
            text[0] = '\0';
        fclose(file);
    }
    for (char *at = text; *at; at++) {
        if (*at == '-' || *at == ',')
            last = at + 1;
    }
    return *last ? (int)strtol(last, NULL, 10) + 1 : (int)sysconf(_SC_NPROCESSORS_CONF);
}

uint32_t kernel_pid_namespace(void)
{
    struct stat status;

    if (stat("/proc/self/ns/pid", &status) < 0 || status.st_ino == INITIAL_PID_NAMESPACE)
        return 0;
    return status.st_ino;
}

#ifdef __clang_analyzer__
/* The analyser takes libbpf, a system library, for one that frees nothing, and so sees a leak. */
struct perfd_bpf *open_skeleton(void);
#else
#define open_skeleton perfd_bpf__open
#endif

static int load(struct kernel *kernel, int ring_template, int threads_template)
{
    struct perfd_bpf *bpf = open_skeleton();
    struct bpf_program *program;
    int error;

    if (!bpf)
        return -errno;
    bpf->rodata->cpu_slots = kernel->cpu_slots;
    bpf->rodata->pid_namespace = kernel_pid_namespace();
    bpf->rodata->has_counter_times = kernel->has.counter_times;
    bpf_map__set_max_entries(bpf->maps.counters, COUNTERS_MAX * kernel->cpu_slots);
    bpf_map__set_inner_map_fd(bpf->maps.rings, ring_template);
    bpf_map__set_inner_map_fd(bpf->maps.ghc_threads, threads_template);
    bpf_program__set_autoload(bpf->progs.on_switched, kernel->has.sched_exit);
    bpf_object__for_each_program(program, bpf->obj) {
        if (strstr(bpf_program__name(program), "_multi")) {
            bpf_program__set_autoload(program, kernel->has.uprobe_multi);
            bpf_program__set_expected_attach_type(program, UPROBE_MULTI_ATTACH_TYPE);
        }
    }
    error = perfd_bpf__load(bpf);
    if (error)
        perfd_bpf__destroy(bpf);
    else
        kernel->bpf = bpf;
    return error;
}

static int load_with_fallback(struct kernel *kernel, struct failure *failure)
{
    int ring = ring_create_map(RING_BYTES_MIN), threads = ghc_map_create(1);
    int error = ring < 0 ? ring : threads < 0 ? threads : -EINVAL;

    if (ring >= 0 && threads >= 0) {
        /* Some kernels refuse bpf_perf_event_read_value, and only a real load shows it. */
        kernel->has.counter_times = !getenv("PERFD_OLD_COUNTER_HELPER");
        if (kernel->has.counter_times)
            error = load(kernel, ring, threads);
        if (error && error != -EPERM) {
            kernel->has.counter_times = false;
            show_libbpf = true;
            error = load(kernel, ring, threads);
            show_libbpf = false;
        }
    }
    if (ring >= 0)
        close(ring);
    if (threads >= 0)
        close(threads);
    if (error == -EPERM)
        return failure_set(
            failure, error,
            "not permitted to load BPF programs; run as root, or with CAP_SYS_ADMIN, "
            "CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
    if (error)
        return failure_set(failure, error,
                           "the kernel refused the BPF programs (%s); perfd needs Linux 6.1 or "
                           "later, and `perfctl doctor` checks the rest",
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
                                    kernel->has.counter_times);
    return 0;
}

int kernel_open(struct kernel **result, struct failure *failure)
{
    struct kernel *kernel = memory_zeroed(1, sizeof(*kernel));
    int error;

    libbpf_set_print(on_libbpf_message);
    kernel->cpu_slots = count_cpu_slots();
    kernel->has.uprobe_multi = !getenv("PERFD_PERF_UPROBES") && uprobe_multi_works();
    error = examine_btf(&kernel->has, failure);
    if (!error)
        error = load_with_fallback(kernel, failure);
    if (!error)
        error = share_maps(kernel, failure);
    if (error) {
        kernel_close(kernel);
        return error;
    }
    if (!kernel->has.counter_times)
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
        kernel->bpf->progs.on_switch, kernel->bpf->progs.on_exec, kernel->bpf->progs.on_exit};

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
    if (kernel->counters)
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

unsigned kernel_cpu_slots(const struct kernel *kernel)
{
    return kernel->cpu_slots;
}

struct hit_counts kernel_hits(struct kernel *kernel, int slot)
{
    struct hit_counts *by_cpu = memory_zeroed(kernel->cpu_slots, sizeof(*by_cpu)), sum = {0};

    bpf_map_lookup_elem(bpf_map__fd(kernel->bpf->maps.hit_counts), &slot, by_cpu);
    for (int cpu = 0; cpu < kernel->cpu_slots; cpu++) {
        sum.hits[false] += by_cpu[cpu].hits[false];
        sum.hits[true] += by_cpu[cpu].hits[true];
    }
    free(by_cpu);
    return sum;
}

static void zero_hits(struct kernel *kernel, int slot)
{
    struct hit_counts *by_cpu = memory_zeroed(kernel->cpu_slots, sizeof(*by_cpu));

    bpf_map_update_elem(bpf_map__fd(kernel->bpf->maps.hit_counts), &slot, by_cpu, BPF_ANY);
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
    if (!kernel->claimed_count && attach_scheduler(kernel, failure))
        return failure->code;
    kernel->claimed[slot] = true;
    kernel->claimed_count++;
    zero_hits(kernel, slot);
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
    kernel->strict_count += !kernel->strict[slot];
    kernel->strict[slot] = true;
    /* Should this fail, what is missed is flagged, as on kernels without the tracepoint. */
    if (!kernel->switched && kernel->has.sched_exit)
        kernel->switched = bpf_program__attach(kernel->bpf->progs.on_switched);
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
    kernel->strict_count -= kernel->strict[slot];
    kernel->strict[slot] = false;
    if (!kernel->strict_count) {
        bpf_link__destroy(kernel->switched);
        kernel->switched = NULL;
    }
    if (!--kernel->claimed_count)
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

int kernel_set_map(struct kernel *kernel, int slot, enum slot_map which, int fd)
{
    int outer =
        bpf_map__fd(which == SLOT_RING ? kernel->bpf->maps.rings : kernel->bpf->maps.ghc_threads);

    return fd < 0 ? bpf_map_delete_elem(outer, &slot)
                  : bpf_map_update_elem(outer, &slot, &fd, BPF_ANY);
}

int kernel_map_fd(const struct kernel *kernel, const char *name)
{
    return bpf_object__find_map_fd_by_name(kernel->bpf->obj, name);
}

int kernel_program_fd(const struct kernel *kernel, enum site_kind kind, bool multi)
{
    const struct bpf_program *program;
    char name[32];

    snprintf(name, sizeof(name), "%s_%s", kind <= SITE_LOADER ? "native" : "ghc",
             multi ? "multi" : "perf");
    program = bpf_object__find_program_by_name(kernel->bpf->obj, name);
    return program && bpf_program__autoload(program) ? bpf_program__fd(program) : -1;
}
