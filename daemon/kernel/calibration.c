#include "kernel/calibration.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel/ghc_map.h"
#include "kernel/probes.h"
#include "kernel/ring.h"
#include "support/clock.h"
#include "support/memory.h"

#define HITS 400 /* their records fit the smallest ring */
#define REUSE_NS (600 * NS_PER_S)

/* Takes the text, and GHC's register table and heap pointer. Only one of its sites is probed. */
void calibration_marker(const char *text, const void *table, const void *heap);
extern const char calibration_emulated[], calibration_stepped[];

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl calibration_marker, calibration_emulated, calibration_stepped\n"
        ".hidden calibration_marker, calibration_emulated, calibration_stepped\n"
        "calibration_marker:\n"
#ifdef __x86_64__
        "    push %r12; push %r13; mov %rsi, %r13; mov %rdx, %r12\n"
        "calibration_emulated: nop\n"
        "calibration_stepped: mov %rdi, %rax\n"
        "    pop %r13; pop %r12; ret\n"
#else
        "calibration_emulated: nop\n"
        "calibration_stepped: mov x1, x0\n"
        "    ret\n"
#endif
        ".popsection\n");

struct measurement {
    uint64_t cost_ns;
    uint64_t taken_ns;
};

struct calibration {
    struct kernel *kernel;
    pthread_mutex_t lock;
    struct ring *ring;
    bool has_ghc_map;
    struct measurement known[2][2][PROCESS_COUNTERS_MAX + 1]; /* by runtime, stepping, counters */
};

/* Enough of GHC's structures for a marker to read. */
struct stand_in {
    uint64_t table[512];
    uint64_t tso[512];
    uint64_t info[2];
    uint64_t nursery;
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

static bool install_maps(struct calibration *calibration, bool ghc)
{
    if (!calibration->ring) {
        struct ring *ring;

        if (ring_open(ring_create_map(RING_BYTES_MIN), RING_BYTES_MIN, &ring))
            return false;
        if (kernel_set_map(calibration->kernel, CALIBRATION_SLOT, SLOT_RING, ring_fd(ring))) {
            ring_free(ring);
            return false;
        }
        calibration->ring = ring;
    }
    if (ghc && !calibration->has_ghc_map) {
        int fd = ghc_map_create(2);

        if (fd < 0)
            return false;
        calibration->has_ghc_map =
            kernel_set_map(calibration->kernel, CALIBRATION_SLOT, SLOT_GHC_THREADS, fd) == 0;
        close(fd);
    }
    return !ghc || calibration->has_ghc_map;
}

static void send_markers(const struct ghc_layout *layout)
{
    struct stand_in *ghc = memory_zeroed(1, sizeof(*ghc));
    uintptr_t descriptor = (uintptr_t)&ghc->nursery, within = descriptor & GHC_MEGABLOCK_MASK;

    ghc->nursery = (descriptor - within) | within << GHC_DESCRIPTOR_TO_BLOCK_SHIFT;
    ghc->info[0] = GHC_TSO_CLOSURE;
    ghc->tso[0] = (uintptr_t)&ghc->info[1];
    ghc->table[layout->reg_current_tso / 8 % ARRAY_LENGTH(ghc->table)] = (uintptr_t)ghc->tso;
    ghc->table[layout->reg_current_nursery / 8 % ARRAY_LENGTH(ghc->table)] =
        (uintptr_t)&ghc->nursery;
    for (int i = 0; i < HITS; i++)
        calibration_marker("START:request", ghc->table, NULL);
    free(ghc);
}

static int compare_times(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

static uint64_t median_interval_ns(struct ring *ring)
{
    uint64_t intervals_ns[HITS], last_ns = 0, end = ring_end(ring);
    const struct record *record;
    size_t count = 0, bytes;

    while ((record = ring_next(ring, end, &bytes))) {
        const uint64_t *meters = (const uint64_t *)(record + 1);

        if (record->kind > RECORD_GHC_MARKER)
            continue;
        if (last_ns && count < HITS)
            intervals_ns[count++] = meters[METER_TIME] - last_ns;
        last_ns = meters[METER_TIME];
    }
    if (count < HITS / 2)
        return 0;
    qsort(intervals_ns, count, sizeof(*intervals_ns), compare_times);
    return intervals_ns[count / 2];
}

static uint64_t measure(struct calibration *calibration, const struct process_state *like,
                        enum site_kind kind, bool stepped)
{
    struct process_state *state = kernel_state(calibration->kernel, CALIBRATION_SLOT);
    struct site site = {.offset = (uintptr_t)(stepped ? calibration_stepped : calibration_emulated),
                        .kind = kind,
                        .operand = OPERAND_ARG1};
    struct image image = {.sites = &site, .site_count = 1};
    struct probe_plan plan = {.slot = CALIBRATION_SLOT,
                              .generation = kernel_next_generation(calibration->kernel),
                              .pid = getpid(),
                              .anchor_tid = getpid(),
                              .images = &image,
                              .image_count = 1};
    struct failure failure;
    struct probes *probes;
    int error;

    dl_iterate_phdr(to_file_offset, &site.offset);
    if (!site.offset || !install_maps(calibration, kind != SITE_MARK_START))
        return 0;
    image.fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    if (image.fd < 0)
        return 0;
    error = probes_attach(calibration->kernel, &plan, &probes, &failure);
    close(image.fd);
    if (error)
        return 0;

    *state = (struct process_state){.pid = plan.pid,
                                    .epoch = plan.generation,
                                    .generation = plan.generation,
                                    .wake_bytes = UINT32_MAX,
                                    .counter_count = like->counter_count,
                                    .layout = like->layout};
    memcpy(state->counter_ids, like->counter_ids, sizeof(state->counter_ids));
    send_markers(&like->layout);
    state->epoch = 0;
    probes_close(probes);
    return median_interval_ns(calibration->ring);
}

uint64_t calibration_marker_ns(struct calibration *calibration, const struct process_state *like,
                               enum site_kind kind, bool stepped)
{
    struct measurement *known =
        &calibration->known[kind != SITE_MARK_START][stepped][like->counter_count];
    uint64_t cost_ns;

    pthread_mutex_lock(&calibration->lock);
    if (!known->cost_ns || clock_now_ns() - known->taken_ns > REUSE_NS)
        *known = (struct measurement){measure(calibration, like, kind, stepped), clock_now_ns()};
    cost_ns = known->cost_ns;
    pthread_mutex_unlock(&calibration->lock);
    return cost_ns;
}
