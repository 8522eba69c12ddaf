#include "kernel/calibration.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel/probes.h"
#include "kernel/ring.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "lib/memory.h"

#define HITS 400 /* their records fit the smallest ring */
#define ROUNDS 3
#define ROUND_PAUSE_US 5000
#define REUSE_NS (600 * NS_PER_S)

/* Takes the text, and a runtime's base register and heap pointer. Only one site is probed. */
void calibration_sites(const char *text, const void *table, const void *heap);
extern const char calibration_emulated[], calibration_jump[], calibration_stepped[];

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl calibration_sites, calibration_emulated, calibration_jump, calibration_stepped\n"
        ".hidden calibration_sites, calibration_emulated, calibration_jump, calibration_stepped\n"
        "calibration_sites:\n"
#ifdef __x86_64__
        "    push %r12; push %r13; mov %rsi, %r13; mov %rdx, %r12\n"
        "calibration_jump:\n"
        "calibration_emulated: nop\n"
        "calibration_stepped: mov %rdi, %rax\n"
        "    pop %r13; pop %r12; ret\n"
#else
        "    stp x19, x21, [sp, #-16]!; mov x19, x1; mov x21, x2\n"
        "calibration_emulated: nop\n"
        "calibration_jump: b 1f\n"
        "1:\n"
        "calibration_stepped: mov x1, x0\n"
        "    ldp x19, x21, [sp], #16; ret\n"
#endif
        ".popsection\n");

struct measurement {
    struct marker_cost cost;
    uint64_t taken_ns;
};

struct calibration {
    struct kernel *kernel;
    pthread_mutex_t lock;
    struct ring *ring;
    bool has_stood_in[RUNTIME_COUNT];
    struct measurement known[RUNTIME_COUNT][2]
                            [PROCESS_COUNTERS_MAX + 1]; /* by runtime, stepping, counters */
};

struct calibration *calibration_new(struct kernel *kernel)
{
    struct calibration *calibration = memory_zeroed(1, sizeof(*calibration));

    calibration->kernel = kernel;
    pthread_mutex_init(&calibration->lock, NULL);
    return calibration;
}

void calibration_free(struct calibration *calibration)
{
    if (calibration)
        ring_free(calibration->ring);
    free(calibration);
}

/* Turns an address in perfd's executable, the first object, into an offset in its file. */
static int to_file_offset(struct dl_phdr_info *object, size_t size, void *context)
{
    uint64_t *place = context, address = *place - object->dlpi_addr;

    (void)size;
    *place = 0;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            *place = address - segment->p_vaddr + segment->p_offset;
    }
    return 1;
}

static bool install_ring(struct calibration *calibration)
{
    struct ring *ring;

    if (ring_open(ring_create_map(RING_BYTES_MIN), RING_BYTES_MIN, &ring))
        return false;
    if (kernel_set_map(calibration->kernel, CALIBRATION_SLOT, SLOT_RINGS, ring_fd(ring))) {
        ring_free(ring);
        return false;
    }
    calibration->ring = ring;
    return true;
}

static void send_markers(struct calibration *calibration, const struct process_state *like,
                         unsigned runtime, calibration_stand_in *stand_in)
{
    void *base =
        stand_in ? stand_in(calibration->kernel, like, !calibration->has_stood_in[runtime]) : NULL;

    if (stand_in && !base)
        return;
    calibration->has_stood_in[runtime] = true;
    for (int i = 0; i < HITS; i++)
        calibration_sites("START:request", base, NULL);
    free(base);
}

static int compare_times(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

static uint64_t median_ns(uint64_t *times_ns, size_t count)
{
    qsort(times_ns, count, sizeof(*times_ns), compare_times);
    return times_ns[count / 2];
}

/* Traps have no price here, so the probes' meter holds only the time in the program. */
static struct marker_cost read_intervals(struct ring *ring)
{
    uint64_t whole_ns[HITS], trap_ns[HITS], last_ns = 0, last_probe_ns = 0, end = ring_end(ring);
    const struct record *record;
    size_t count = 0, bytes;

    while ((record = ring_next(ring, end, &bytes))) {
        const uint64_t *meters = (const uint64_t *)(record + 1);

        if (record->kind >= RECORD_LABEL /* no marker */)
            continue;
        if (last_ns && count < HITS) {
            uint64_t program_ns = meters[METER_PROBE_CPU] - last_probe_ns;

            whole_ns[count] = meters[METER_TIME] - last_ns;
            trap_ns[count] = whole_ns[count] > program_ns ? whole_ns[count] - program_ns : 0;
            count++;
        }
        last_ns = meters[METER_TIME];
        last_probe_ns = meters[METER_PROBE_CPU];
    }
    if (count < HITS / 2)
        return (struct marker_cost){0};
    return (struct marker_cost){median_ns(whole_ns, count), median_ns(trap_ns, count)};
}

/* A round takes a millisecond, and a shared host can be far slower for that long. */
static struct marker_cost time_markers(struct calibration *calibration,
                                       const struct process_state *like, unsigned runtime,
                                       calibration_stand_in *stand_in)
{
    uint64_t whole_ns[ROUNDS], trap_ns[ROUNDS];

    for (size_t i = 0; i < ROUNDS; i++) {
        struct marker_cost cost;

        if (i)
            usleep(ROUND_PAUSE_US);
        send_markers(calibration, like, runtime, stand_in);
        cost = read_intervals(calibration->ring);
        whole_ns[i] = cost.whole_ns;
        trap_ns[i] = cost.trap_ns;
    }
    return (struct marker_cost){median_ns(whole_ns, ROUNDS), median_ns(trap_ns, ROUNDS)};
}

static struct marker_cost measure(struct calibration *calibration, const struct process_state *like,
                                  unsigned runtime, calibration_stand_in *stand_in, bool stepped)
{
    struct process_state *state = kernel_state(calibration->kernel, CALIBRATION_SLOT);
    /* A runtime's sites are jumps. On arm64 those cost less than a nop, on all but new kernels. */
    const char *emulated = stand_in ? calibration_jump : calibration_emulated;
    struct site site = {.offset = (uintptr_t)(stepped ? calibration_stepped : emulated),
                        .kind = runtime * RUNTIME_SITE_KINDS,
                        .operand = OPERAND_ARG1};
    SCOPED_FD executable = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    struct image image = {.fd = executable, .sites = &site, .site_count = 1};
    struct probe_plan plan = {.slot = CALIBRATION_SLOT,
                              .generation = kernel_next_generation(calibration->kernel),
                              .pid = getpid(),
                              .anchor_tid = getpid(),
                              .images = &image,
                              .image_count = 1};
    struct marker_cost cost;
    struct failure failure;
    struct probes *probes;

    dl_iterate_phdr(to_file_offset, &site.offset);
    if (!site.offset || executable < 0 || (!calibration->ring && !install_ring(calibration)) ||
        probes_attach(calibration->kernel, &plan, &probes, &failure))
        return (struct marker_cost){0};

    *state = (struct process_state){.pid = plan.pid,
                                    .epoch = plan.generation,
                                    .generation = plan.generation,
                                    .wake_bytes = UINT32_MAX,
                                    .counter_count = like->counter_count};
    memcpy(state->counter_ids, like->counter_ids, sizeof(state->counter_ids));
    cost = time_markers(calibration, like, runtime, stand_in);
    state->epoch = 0;
    probes_close(probes);
    return cost;
}

struct marker_cost calibration_marker(struct calibration *calibration,
                                      const struct process_state *like, unsigned runtime,
                                      calibration_stand_in *stand_in, bool stepped)
{
    struct measurement *known = &calibration->known[runtime][stepped][like->counter_count];
    struct marker_cost cost;

    pthread_mutex_lock(&calibration->lock);
    if (!known->cost.whole_ns || clock_now_ns() - known->taken_ns > REUSE_NS)
        *known = (struct measurement){measure(calibration, like, runtime, stand_in, stepped),
                                      clock_now_ns()};
    cost = known->cost;
    pthread_mutex_unlock(&calibration->lock);
    return cost;
}
