#include "session/arming.h"

#include <errno.h>
#include <unistd.h>

#include "kernel/ghc_map.h"
#include "session/feed.h"
#include "session/ghc_events.h"
#include "support/memory.h"
#include "target/ghc_live.h"
#include "target/proc.h"

#define LABELS_AT_ONCE 1024
#define ANCHOR_ATTEMPTS 8

static bool runs_ghc(const struct target *target)
{
    return target->ghc && !target->ghc->refused[0];
}

bool arming_traceable(const struct target *target)
{
    return target->has_markers || target->has_wanted || runs_ghc(target);
}

static bool same_images(const struct target *one, const struct target *other)
{
    size_t matches = 0;

    for (size_t i = 0; i < one->image_count; i++) {
        for (size_t j = 0; j < other->image_count; j++)
            matches += one->images[i].device == other->images[j].device &&
                       one->images[i].inode == other->images[j].inode &&
                       one->images[i].site_count == other->images[j].site_count;
    }
    return matches == one->image_count && matches == other->image_count;
}

static int make_maps(struct arming *arming)
{
    struct session *session = arming->session;
    struct kernel *kernel = session->manager->kernel;
    int error = 0;

    if (arming->ring_bytes)
        error = feed_install_ring(session, arming->ring_bytes, &arming->ring);
    if (!error && arming->need_ghc_map && runs_ghc(arming->target)) {
        arming->ghc_map_fd = ghc_map_create(GHC_THREADS_MAX);
        error = arming->ghc_map_fd < 0
                    ? arming->ghc_map_fd
                    : kernel_set_map(kernel, session->slot, SLOT_GHC_THREADS, arming->ghc_map_fd);
        kernel_state(kernel, session->slot)->layout = arming->target->ghc->layout;
        arming->memory_fd = ghc_events_open(session->pid, arming->target->ghc);
    }
    if (error)
        failure_set(&arming->failure, -EIO, "cannot make BPF maps for process %d: %s", session->pid,
                    strerror(-error));
    return error;
}

static void open_counters(struct session *session, struct process_state *state)
{
    uint32_t count = 0;

    counters_acquire(kernel_counters(session->manager->kernel), &session->options.events,
                     &session->counters);
    for (size_t i = 0; i < session->options.events.count; i++) {
        if (session->counters.id[i] >= 0)
            state->counter_ids[count++] = session->counters.id[i];
    }
    __atomic_store_n(&state->counter_count, count, __ATOMIC_RELEASE);
}

/* Counts the sites of those kinds, by whether they are single-stepped. */
static void count_sites(const struct target *target, enum site_kind first, enum site_kind last,
                        size_t counts[2])
{
    counts[false] = counts[true] = 0;
    for (size_t i = 0; i < target->image_count; i++) {
        const struct image *image = &target->images[i];

        for (size_t j = 0; j < image->site_count; j++)
            counts[image->sites[j].stepped] +=
                image->sites[j].kind >= first && image->sites[j].kind <= last;
    }
}

/* Where only some sites are single-stepped, no one cost holds, and none is given. */
static uint64_t marker_cost_ns(struct arming *arming, const struct process_state *state,
                               enum site_kind first, enum site_kind last)
{
    size_t sites[2];

    count_sites(arming->target, first, last, sites);
    if (!sites[false] == !sites[true])
        return 0;
    return calibration_marker_ns(arming->session->manager->calibration, state, first, sites[true]);
}

/*
 * A single-stepped hit is priced as a whole number of emulated ones. Some kernels step through the
 * no-op that arm64 is measured with, so that gives no price for the returns, which they all
 * simulate.
 */
static void measure_calls(struct arming *arming, const struct process_state *state,
                          bool has_stepped)
{
    struct calibration *calibration = arming->session->manager->calibration;
    uint64_t cost_ns = calibration_marker_ns(calibration, state, SITE_MARK_START, false);
    uint64_t stepped_ns =
        has_stepped ? calibration_marker_ns(calibration, state, SITE_MARK_START, true) : cost_ns;

#ifdef __aarch64__
    if (arming->target->function_count)
        stepped_ns = 0;
#endif
    arming->marker_cost_ns[THREAD_OS] = stepped_ns ? cost_ns : 0;
    arming->stepped_weight = cost_ns ? (stepped_ns + cost_ns / 2) / cost_ns : 0;
}

/* Every hit is taken to cost what a marker of the program's runtime does. */
static void measure_costs(struct arming *arming, const struct process_state *state)
{
    bool ghc = runs_ghc(arming->target);
    enum site_kind marker = ghc ? SITE_GHC_EVENT : SITE_MARK_START;
    size_t sites[2];
    bool has_stepped;

    arming->marker_cost_ns[THREAD_OS] =
        marker_cost_ns(arming, state, SITE_MARK_START, SITE_MARK_POINT);
    arming->marker_cost_ns[THREAD_HASKELL] =
        marker_cost_ns(arming, state, SITE_GHC_EVENT, SITE_GHC_MARKER);
    count_sites(arming->target, SITE_CALL, SITE_CALL, sites);
    has_stepped = sites[true];
    count_sites(arming->target, marker, ghc ? SITE_GHC_GC_END : SITE_MARK_LABEL, sites);
    for (int stepped = false; stepped <= true; stepped++) {
        if (!stepped || has_stepped || sites[true])
            arming->hit_ns[stepped] = calibration_marker_ns(arming->session->manager->calibration,
                                                            state, marker, stepped);
    }
    if (arming->target->call_count)
        measure_calls(arming, state, has_stepped);
}

static void attach_probes(struct arming *arming, struct process_state *state)
{
    struct session *session = arming->session;
    struct probe_plan plan = {.slot = session->slot,
                              .generation = kernel_next_generation(session->manager->kernel),
                              .pid = session->pid,
                              .images = arming->target->images,
                              .image_count = arming->target->image_count};
    int error = -ESRCH;

    /* The chosen thread can end first. If it ends later, BPF sees that it is the anchor. */
    for (int attempt = 0; error == -ESRCH && attempt < ANCHOR_ATTEMPTS; attempt++) {
        plan.anchor_tid = proc_live_thread(session->pid);
        if (plan.anchor_tid < 0) {
            failure_set(&arming->failure, -ESRCH, "no such process: %d has ended", session->pid);
            return;
        }
        __atomic_store_n(&state->anchor_tid, plan.anchor_tid, __ATOMIC_SEQ_CST);
        error = probes_attach(session->manager->kernel, &plan, &arming->probes, &arming->failure);
        if (!error && proc_live_thread(session->pid) != plan.anchor_tid) {
            probes_close(arming->probes);
            arming->probes = NULL;
            error = failure_set(&arming->failure, -ESRCH,
                                "the threads of process %d end too quickly to hold probes",
                                session->pid);
        }
    }
    if (!error) {
        arming->failure.code = 0;
        arming->generation = plan.generation;
    }
}

static void take_label(void *context, uint64_t id, const char *label)
{
    struct arming *arming = context;

    if (arming->label_count % LABELS_AT_ONCE == 0)
        arming->labels = memory_resize(arming->labels, arming->label_count + LABELS_AT_ONCE,
                                       sizeof(*arming->labels));
    arming->labels[arming->label_count++] = (struct old_label){id, memory_copy_text(label)};
}

static void scan_and_attach(struct arming *arming)
{
    struct session *session = arming->session;
    struct process_state *state = kernel_state(session->manager->kernel, session->slot);
    struct target *target = arming->target;
    bool has_figures = arming->any_program || arming_traceable(target);

    if (arming->need_markers && session->options.insists && target->unmet[0]) {
        failure_set(&arming->failure, -ENODATA, "cannot trace process %d (%s) with %s",
                    session->pid, target->comm, target->unmet);
        return;
    }
    if (arming->need_markers && !has_figures)
        return;
    if (session->probes && !arming->replace && same_images(target, session->target))
        return;
    if (has_figures) {
        if (make_maps(arming))
            return;
        if (!session->has_counters) {
            open_counters(session, state);
            arming->has_counters = true;
        }
        if (arming_traceable(target))
            measure_costs(arming, state);
    }
    attach_probes(arming, state);
    if (arming->probes && arming->memory_fd >= 0)
        ghc_labels_read(arming->memory_fd, target->ghc, take_label, arming);
}

void arming_run(struct job *job)
{
    struct arming *arming = (struct arming *)job;
    struct session *session = arming->session;
    static const struct wanted nothing;
    struct target_request request = {arming->is_launcher ? &nothing : &session->options.wanted,
                                     !arming->held};

    if (target_scan_for(session->manager->target_cache, session->pid, &request, &arming->target,
                        &arming->failure))
        return;
    scan_and_attach(arming);
    /* The probes hold what they need, and a deploy should be able to delete the rest. */
    for (size_t i = 0; i < arming->target->image_count; i++) {
        close(arming->target->images[i].fd);
        arming->target->images[i].fd = -1;
    }
}
