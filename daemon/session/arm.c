#include "session/arm.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernel/ghc_map.h"
#include "session/feed.h"
#include "session/ghc_events.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"
#include "target/proc.h"

/* With this many closings pending, new probes wait their turn behind them. */
#define CLOSING_BACKLOG_MAX 256
#define ANCHOR_ATTEMPTS 8

/* While it runs, the job alone uses the session's target, probes and counters. */
struct arming {
    struct job job;
    struct session *session;
    bool need_markers;
    bool replace;
    bool restart;
    size_t ring_bytes; /* 0 if the session has a ring */
    bool need_ghc_map;
    uint64_t libraries_since_ns;

    struct target *target;
    struct probes *probes;
    uint32_t generation;
    struct ring *ring;
    int ghc_map_fd;
    int memory_fd;
    bool has_counters;
    uint64_t marker_cost_ns[THREAD_KIND_COUNT];
    struct failure failure;
};

struct closing {
    struct job job;
    struct session *session;
    struct probes *probes;
};

static bool runs_ghc(const struct target *target)
{
    return target->ghc && !target->ghc->refused[0];
}

static bool is_traceable(const struct target *target)
{
    return target->has_markers || runs_ghc(target);
}

static bool same_images(const struct target *one, const struct target *other)
{
    size_t matches = 0;

    for (size_t i = 0; i < one->image_count; i++) {
        for (size_t j = 0; j < other->image_count; j++)
            matches += one->images[i].device == other->images[j].device &&
                       one->images[i].inode == other->images[j].inode;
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

/* Where only some sites are single-stepped, no one cost holds, and none is given. */
static uint64_t marker_cost_ns(struct arming *arming, const struct process_state *state,
                               enum site_kind first, enum site_kind last)
{
    size_t sites = 0, stepped = 0;

    for (size_t i = 0; i < arming->target->image_count; i++) {
        const struct image *image = &arming->target->images[i];

        for (const struct site *site = image->sites; site < image->sites + image->site_count;
             site++) {
            sites += site->kind >= first && site->kind <= last;
            stepped += site->kind >= first && site->kind <= last && site->stepped;
        }
    }
    if (!sites || (stepped && stepped < sites))
        return 0;
    return calibration_marker_ns(arming->session->manager->calibration, state, first, stepped);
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
    }
    if (!error) {
        arming->failure.code = 0;
        arming->generation = plan.generation;
    }
}

static void scan_and_attach(struct arming *arming)
{
    struct session *session = arming->session;
    struct process_state *state = kernel_state(session->manager->kernel, session->slot);
    struct target *target = arming->target;

    if (arming->need_markers && !is_traceable(target))
        return;
    if (session->probes && !arming->replace && same_images(target, session->target))
        return;
    if (is_traceable(target)) {
        if (make_maps(arming))
            return;
        if (!session->has_counters) {
            open_counters(session, state);
            arming->has_counters = true;
        }
        arming->marker_cost_ns[THREAD_OS] =
            marker_cost_ns(arming, state, SITE_MARK_START, SITE_MARK_POINT);
        arming->marker_cost_ns[THREAD_HASKELL] =
            marker_cost_ns(arming, state, SITE_GHC_EVENT, SITE_GHC_MARKER);
    }
    attach_probes(arming, state);
}

static void run_arming(struct job *job)
{
    struct arming *arming = (struct arming *)job;
    struct session *session = arming->session;

    if (target_scan(session->manager->target_cache, session->pid, &arming->target,
                    &arming->failure))
        return;
    scan_and_attach(arming);
    /* The probes hold what they need, and a deploy should be able to delete the rest. */
    for (size_t i = 0; i < arming->target->image_count; i++) {
        close(arming->target->images[i].fd);
        arming->target->images[i].fd = -1;
    }
}

static void run_retiring(struct job *job)
{
    probes_close(((struct closing *)job)->probes);
}

static void finish_retiring(struct job *job)
{
    struct session *session = ((struct closing *)job)->session;

    free(job);
    session->retiring--;
    session_advance(session);
}

static void retire(struct session *session, struct probes *probes)
{
    struct closing *closing;

    if (!probes)
        return;
    closing = memory_zeroed(1, sizeof(*closing));
    *closing = (struct closing){{.run = run_retiring, .done = finish_retiring}, session, probes};
    session->retiring++;
    pool_submit(session->manager->closers, &closing->job);
}

static void take_target(struct session *session, struct target *target)
{
    struct target *old_target = session->target, *old_subject = session->subject;

    session->target = target;
    if (is_traceable(target) || !session->traceable)
        session->subject = target;
    if (old_subject && old_subject != session->subject && old_subject != old_target)
        target_free(old_subject);
    if (old_target && old_target != session->subject)
        target_free(old_target);
}

/* From here on the new generation counts, and the old one is ignored. */
static void go_live(struct session *session, struct arming *arming)
{
    struct process_state *state = session->state;
    bool first = !session->traceable && is_traceable(session->target);

    retire(session, session->probes);
    session->probes = arming->probes;
    session->traceable |= first;
    if (session->options.held)
        state->flags |= PROCESS_HELD;
    if (is_traceable(session->target))
        feed_plan(session, arming->marker_cost_ns);
    if (arming->ghc_map_fd >= 0)
        ghc_events_begin(session);
    if (arming->restart || !state->epoch) {
        state->gc_begun_ns = 0;
        __atomic_add_fetch(&state->gaps, 1, __ATOMIC_SEQ_CST);
        __atomic_store_n(&state->epoch, arming->generation, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&state->generation, arming->generation, __ATOMIC_SEQ_CST);
    if (first)
        feed_begin(session);
    if (arming->ghc_map_fd >= 0)
        feed_old_labels(session);

    if (!session->blind_since_ns && is_traceable(session->target))
        session->blind_since_ns = arming->libraries_since_ns;
    if (session->blind_since_ns && !session->restart_wanted) {
        session->blind_total_ns += clock_now_ns() - session->blind_since_ns;
        session->blind_since_ns = 0;
    }
    /* A library may have come between the scan and the loader's probe. */
    if (!session->options.held) {
        session->scan_wanted = true;
        if (!session->libraries_since_ns)
            session->libraries_since_ns = clock_now_ns();
    }
}

static void finish_arming(struct job *job)
{
    struct arming *arming = (struct arming *)job;
    struct session *session = arming->session;
    /* An exec during the job: what it found may be of either program. */
    bool outdated =
        session->scan_outdated ||
        (__atomic_load_n(&session->state->attention, __ATOMIC_ACQUIRE) & ATTENTION_EXEC);

    session->task = TASK_NONE;
    session->scan_outdated = false;
    session->has_counters |= arming->has_counters;
    if (arming->ring)
        feed_use_ring(session, arming->ring);
    if (outdated || arming->failure.code) {
        retire(session, arming->probes);
        if (arming->target)
            target_free(arming->target);
        if (arming->ghc_map_fd >= 0)
            close(arming->ghc_map_fd);
        if (arming->memory_fd >= 0)
            close(arming->memory_fd);
        session->replace_wanted |= arming->replace;
        session->restart_wanted |= arming->restart;
    } else {
        if (arming->ghc_map_fd >= 0) {
            session->ghc_map_fd = arming->ghc_map_fd;
            session->memory_fd = arming->memory_fd;
        }
        take_target(session, arming->target);
        if (arming->probes)
            go_live(session, arming);
    }
    if (!outdated) {
        session->scans_done = session->scans_begun;
        session->scan_failure = arming->failure;
        if (arming->failure.code && arming->failure.code != -ESRCH && session->spans)
            log_error("%s", arming->failure.message);
    }
    free(arming);
    session_advance(session);
}

void arm_begin(struct session *session)
{
    struct manager *manager = session->manager;
    struct arming *arming = memory_zeroed(1, sizeof(*arming));

    *arming = (struct arming){
        .job = {.run = run_arming, .done = finish_arming},
        .session = session,
        .need_markers = !session->options.held && !session->traceable,
        .replace = session->replace_wanted,
        .restart = session->restart_wanted,
        .ring_bytes = session->ring ? 0 : feed_first_ring_bytes(manager),
        .need_ghc_map = session->ghc_map_fd < 0,
        .libraries_since_ns = session->libraries_since_ns,
        .ghc_map_fd = -1,
        .memory_fd = -1,
    };
    session->scan_wanted = session->replace_wanted = session->restart_wanted = false;
    session->libraries_since_ns = 0;
    session->scans_begun++;
    session->task = TASK_ARM;
    pool_submit(pool_pending(manager->closers) > CLOSING_BACKLOG_MAX ? manager->closers
                                                                     : manager->workers,
                &arming->job);
}

void arm_forget_program(struct session *session)
{
    if (session->ghc_map_fd >= 0)
        close(session->ghc_map_fd);
    session->ghc_map_fd = -1;
    session->scan_outdated = session->task == TASK_ARM;
}

static void run_closing(struct job *job)
{
    struct closing *closing = (struct closing *)job;
    struct session *session = closing->session;
    struct kernel *kernel = session->manager->kernel;

    probes_close(closing->probes);
    if (session->ring) {
        kernel_set_map(kernel, session->slot, SLOT_RING, -1);
        kernel_set_map(kernel, session->slot, SLOT_GHC_THREADS, -1);
    }
    if (session->has_counters) {
        /* The session keeps its own copy, for the reasons in it. */
        struct counter_set counters = session->counters;

        counters_release(kernel_counters(kernel), &counters);
    }
}

static void finish_closing(struct job *job)
{
    struct session *session = ((struct closing *)job)->session;

    free(job);
    session->task = TASK_NONE;
    session->phase = PHASE_CLOSED;
    feed_use_ring(session, NULL);
    arm_forget_program(session);
    kernel_release_slot(session->manager->kernel, session->slot);
    session_advance(session);
}

void arm_close(struct session *session)
{
    struct closing *closing = memory_zeroed(1, sizeof(*closing));

    *closing =
        (struct closing){{.run = run_closing, .done = finish_closing}, session, session->probes};
    session->probes = NULL;
    session->task = TASK_CLOSE;
    pool_submit(session->manager->closers, &closing->job);
}
