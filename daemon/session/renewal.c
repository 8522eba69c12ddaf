#include "session/renewal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/budget.h"
#include "lib/clock.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "lib/timer.h"
#include "model/calls.h"
#include "runtime/breakpoints.h"
#include "runtime/costs.h"
#include "runtime/marker_switch.h"
#include "runtime/survey.h"
#include "session/debuggers.h"
#include "session/parts.h"
#include "session/session.h"
#include "session/unsliced.h"

/*
 * With more closings pending than there are threads for them, new probes wait their turn. That
 * keeps the queue short, so the wait is about one closing long.
 */
#define CLOSING_BACKLOG_MAX POOL_THREADS_MAX
#define ANCHOR_ATTEMPTS 8
#define HELD_BACK_RETRY_US 1000000

struct scan {
    struct job job;
    const struct tracee *tracee;
    struct probe_set *set; /* the job fills in its counters */
    bool need_markers;
    bool held;
    bool is_launcher;
    bool any_program;
    bool http;
    bool replace;
    bool restart;
    bool need_ring;
    bool need_threads;
    bool has_breakpoints; /* perfd has some of its own in the process */
    uint64_t mapped_since_ns;
    unsigned missing_detail;
    bool with_markers;
    bool with_allocations;
    unsigned hooks;
    bool detail_held_back;

    struct target *target;
    struct probes *probes;
    pid_t debugger; /* in the way, so that `probes` are none */
    uint32_t generation;
    struct ring *ring;
    struct thread_table threads;
    int memory_fd; /* for the marker switch, or -1 */
    bool has_counters;
    struct costs costs;
    struct old_label {
        struct thread_key thread;
        char *text;
    } * labels; /* that threads were given before the attach */
    size_t label_count, label_room;
    struct failure failure;
};

static bool same_sites(const struct image *one, const struct image *other)
{
    if (one->site_count != other->site_count)
        return false;
    for (size_t i = 0; i < one->site_count; i++) {
        if (one->sites[i].offset != other->sites[i].offset)
            return false;
    }
    return true;
}

static bool same_images(const struct target *one, const struct target *other)
{
    size_t matches = 0;

    for (size_t i = 0; i < one->image_count; i++) {
        for (size_t j = 0; j < other->image_count; j++)
            matches += one->images[i].device == other->images[j].device &&
                       one->images[i].inode == other->images[j].inode &&
                       same_sites(&one->images[i], &other->images[j]);
    }
    return matches == one->image_count && matches == other->image_count;
}

static int make_maps(struct scan *scan)
{
    const struct tracee *tracee = scan->tracee;
    struct kernel *kernel = tracee->manager->kernel;
    char what[32];
    int error = 0;

    if (scan->need_ring)
        error = feed_install_first_ring(tracee, &scan->ring);
    if (!error)
        error = target_prepare(scan->target, kernel, tracee->slot,
                               scan->need_threads ? &scan->threads : NULL);
    if (!error && scan->need_threads)
        scan->memory_fd =
            marker_switch_open(tracee->pid, target_runtime(scan->target)->switch_address);
    snprintf(what, sizeof(what), "process %d", tracee->pid);
    if (error == -EDQUOT)
        budget_refuse(&scan->failure, what);
    else if (error)
        failure_set(&scan->failure, -EIO, "cannot make BPF maps for process %d: %s", tracee->pid,
                    strerror(-error));
    return error;
}

static void open_counters(struct scan *scan, struct process_state *state)
{
    const struct tracee *tracee = scan->tracee;
    uint32_t count = 0;

    counters_acquire(kernel_counters(tracee->manager->kernel), &tracee->options.events,
                     &scan->set->counters);
    for (size_t i = 0; i < tracee->options.events.count; i++) {
        if (scan->set->counters.id[i] < 0)
            continue;
        if (events_counts_migrations(&tracee->options.events.events[i]))
            state->migration_counters |= 1U << count;
        state->counter_ids[count++] = scan->set->counters.id[i];
    }
    __atomic_store_n(&state->counter_count, count, __ATOMIC_RELEASE);
}

/* Where a debugger was first, it would later write the plain instruction over the probe. */
static pid_t debugger_at_a_site(const struct scan *scan)
{
    pid_t pid = scan->tracee->pid, debugger = scan->has_breakpoints ? 0 : proc_debugger(pid);
    struct site_place *places;
    struct target *found;
    size_t count;

    if (!debugger)
        return 0;
    places = site_places(scan->target->images, scan->target->image_count, &count);
    found = breakpoints_find(pid, places, count);
    if (!found->image_count)
        debugger = 0;
    target_free(found);
    free(places);
    return debugger;
}

static void attach_probes(struct scan *scan, struct process_state *state)
{
    const struct tracee *tracee = scan->tracee;
    struct image *images =
        site_images_without(scan->target->images, scan->target->image_count,
                            scan->missing_detail | (scan->with_markers ? 0 : DETAIL_MARKERS) |
                                (scan->with_allocations ? 0 : DETAIL_ALLOCATIONS),
                            tracee->options.whole_process);
    struct probe_plan plan = {.slot = tracee->slot,
                              .generation = kernel_next_generation(tracee->manager->kernel),
                              .pid = tracee->pid,
                              .images = images,
                              .image_count = scan->target->image_count,
                              .hooks = tracee->manager->hooks,
                              .hook_sets = scan->hooks,
                              .record_prefix = tracee->manager->record_prefix};
    int error = -ESRCH;

    scan->debugger = debugger_at_a_site(scan);
    if (scan->debugger)
        plan.image_count = 0;
    /* The chosen thread can end first. If it ends later, BPF sees that it is the anchor. */
    for (int attempt = 0; error == -ESRCH && attempt < ANCHOR_ATTEMPTS; attempt++) {
        plan.anchor_tid = proc_live_thread(tracee->pid);
        if (plan.anchor_tid < 0) {
            error =
                failure_set(&scan->failure, -ESRCH, "no such process: %d has ended", tracee->pid);
            break;
        }
        __atomic_store_n(&state->anchor_tid, plan.anchor_tid, __ATOMIC_SEQ_CST);
        error = probes_attach(tracee->manager->kernel, &plan, &scan->probes, &scan->failure);
        if (!error && proc_live_thread(tracee->pid) != plan.anchor_tid) {
            probes_close(scan->probes);
            scan->probes = NULL;
            error = failure_set(&scan->failure, -ESRCH,
                                "the threads of process %d end too quickly to hold probes",
                                tracee->pid);
        }
    }
    scan->failure.code = error;
    scan->generation = plan.generation;
    free(images);
}

static void take_label(void *context, struct thread_key thread, const char *label)
{
    struct scan *scan = context;

    scan->labels =
        memory_grow(scan->labels, scan->label_count, &scan->label_room, sizeof(*scan->labels));
    scan->labels[scan->label_count++] = (struct old_label){thread, memory_copy_text(label)};
}

/* A debugger may have put a breakpoint where a missing probe was, so that waits for it to leave. */
static void choose_detail(struct scan *scan, const struct process_state *state)
{
    scan->detail_held_back = scan->has_breakpoints &&
                             ((state->missing_detail & ~scan->missing_detail) ||
                              (scan->with_allocations && !scan->set->has_allocations)) &&
                             proc_debugger(scan->tracee->pid);
    if (scan->detail_held_back) {
        scan->missing_detail |= state->missing_detail;
        scan->with_allocations &= scan->set->has_allocations;
    }
    if (!target_detail(scan->target))
        scan->missing_detail &= DETAIL_SWITCHES;
}

static void scan_and_attach(struct scan *scan)
{
    const struct tracee *tracee = scan->tracee;
    struct process_state *state = kernel_state(tracee->manager->kernel, tracee->slot);
    struct target *target = scan->target;
    bool has_figures = scan->any_program || target_is_traceable(target);
    bool same_sites = scan->set->live && !scan->replace && same_images(target, scan->set->target);

    if (scan->need_markers && tracee->options.requires_wanted && target->unmet[0]) {
        failure_set(&scan->failure, -ENODATA, "cannot trace process %d (%s) with %s", tracee->pid,
                    target->comm, target->unmet);
        return;
    }
    if (scan->need_markers && !has_figures)
        return;
    choose_detail(scan, state);
    scan->with_markers |= !target_detail(target);
    scan->hooks = target->hooks ? target->hooks | state->asked_hooks : 0;
    if (same_sites && scan->hooks == probes_hooks(scan->set->live) &&
        scan->missing_detail == state->missing_detail &&
        scan->with_markers == scan->set->has_markers &&
        scan->with_allocations == scan->set->has_allocations)
        return;
    if (has_figures) {
        if (make_maps(scan))
            return;
        if (!scan->set->has_counters)
            open_counters(scan, state);
        scan->has_counters = true;
        /* To measure anew would delay probes that are to be cheaper. */
        if (same_sites && target->hooks == scan->set->target->hooks)
            scan->costs = scan->set->costs;
        else if (target_is_traceable(target))
            scan->costs = costs_measure(target, tracee->manager->calibration, state);
    }
    attach_probes(scan, state);
    if (scan->probes && scan->threads.ops)
        target_read_labels(target, tracee->pid, take_label, scan);
}

/* On a worker thread, with all above. What follows runs on the event loop. */
static void run_scan(struct job *job)
{
    struct scan *scan = (struct scan *)job;
    const struct tracee *tracee = scan->tracee;
    static const struct wanted nothing;
    struct target_request request = {.wanted =
                                         scan->is_launcher ? &nothing : &tracee->options.wanted,
                                     .awaits_libraries = !scan->held,
                                     .probes_loader = scan->held,
                                     .http = scan->http,
                                     .earlier = scan->set->program};

    if (survey_process(tracee->manager->target_cache, tracee->pid, &request, &scan->target,
                       &scan->failure))
        return;
    scan_and_attach(scan);
    target_attached(scan->target, tracee->pid);
}

static bool read_text(void *probe_set, uint64_t address, char *text, size_t size)
{
    const struct target *target = ((struct probe_set *)probe_set)->target;

    return target && target_read_text(target, address, text, size);
}

/* Tells the model what can be measured in the present program. */
static void plan_metrics(struct session *session, const struct scan *scan)
{
    const struct tracee *tracee = &session->tracee;
    struct model *model = tracee->model;
    unsigned met = (kernel_has_run_delay(tracee->manager->kernel) ? NEEDS_RUN_DELAY : 0) |
                   (tracee->options.whole_process ? NEEDS_WHOLE_PROCESS : 0);

    for (unsigned kind = 0; kind < THREAD_KIND_COUNT; kind++) {
        struct metric_plan *plan = &model->plans[kind];

        plan->wanted = metric_set_possible(met | target_needs_met(scan->target, kind));
        plan->counter_count = tracee->state->counter_count;
        plan->marker_cost_ns = scan->costs.marker_ns[kind];
        if (tracee->state->trap_ns[false])
            metric_set_add(&plan->wanted, METRIC_PROBE);
        if (tracee->state->trap_ns[false] || plan->marker_cost_ns)
            measure_plan_corrected(plan);
    }
    model->read_text = read_text;
    model->owner = &session->probes;
    if (tracee->options.whole_process && !model->activity)
        model->activity = activity_new();
    if (model->activity)
        activity_set_runtime_threads(model->activity, session->totals.threads.ops != NULL);
}

/* The model keeps only the last few tables, so the records of the older ones are read first. */
static void describe_calls(struct session *session, const struct scan *scan)
{
    const struct target *target = scan->target;

    session_catch_up(session);
    calls_add_table(session->tracee.model,
                    &(struct call_table){scan->generation, target->calls, target->call_count,
                                         target->names, target->name_count});
}

/* What BPF knows of a connection holds only while its hooks have run without a break. */
static void switch_hooks(struct session *session, const struct scan *scan)
{
    struct process_state *state = session->tracee.state;
    bool was_on = state->flags & PROCESS_HTTP;
    bool begins = scan->hooks && (!was_on || state->hooks_epoch < state->epoch);

    if (begins)
        __atomic_store_n(&state->hooks_epoch, scan->generation, __ATOMIC_SEQ_CST);
    if (was_on != (scan->hooks != 0))
        __atomic_xor_fetch(&state->flags, PROCESS_HTTP, __ATOMIC_SEQ_CST);
    if (begins)
        hooks_begin_following(session->tracee.manager->hooks);
    if (was_on && !scan->hooks) {
        session_catch_up(session);
        model_cut_requests(session->tracee.model);
    }
}

/* From here on the new generation counts, and the old one is ignored. */
static void switch_generation(struct session *session, const struct scan *scan)
{
    struct tracee *tracee = &session->tracee;
    struct process_state *state = tracee->state;

    if (state->counter_count || tracee->options.whole_process)
        kernel_watch_every_switch(tracee->manager->kernel, tracee->slot);
    unsliced_set_missing(session, state->missing_detail | scan->missing_detail);
    if (scan->restart || !state->epoch) {
        state->gc_begun_ns = 0;
        state->epoch_ns = clock_now_ns();
        __atomic_add_fetch(&state->gaps, 1, __ATOMIC_SEQ_CST);
        __atomic_store_n(&state->epoch, scan->generation, __ATOMIC_SEQ_CST);
    }
    __atomic_store_n(&state->generation, scan->generation, __ATOMIC_SEQ_CST);
    switch_hooks(session, scan);
    unsliced_set_missing(session, scan->missing_detail);
    session->probes.has_markers = scan->with_markers;
    session->probes.has_allocations = scan->with_allocations;
    probe_set_replace(&session->probes, scan->probes);
}

static void account_for_blindness(struct session *session, const struct scan *scan)
{
    if (target_is_traceable(scan->target))
        coverage_lose(&session->coverage, scan->mapped_since_ns);
    probe_set_await_debugger(&session->probes, scan->debugger);
    if (scan->debugger)
        coverage_lose(&session->coverage, clock_now_ns());
    else if (!(session->tracee.life.needs & NEED_RESTART))
        coverage_regain(&session->coverage, clock_now_ns());
}

static void go_live(struct session *session, const struct scan *scan)
{
    struct tracee *tracee = &session->tracee;
    bool has_figures = scan->any_program || target_is_traceable(scan->target);
    bool first = has_figures && !session->probes.has_figures;
    uint32_t detail_changes = tracee->state->detail_changes;

    session->probes.has_figures |= first;
    if (scan->threads.ops) {
        session->totals.threads = scan->threads;
        gauges_start(&session->gauges, tracee, target_traced_runtime(scan->target));
    }
    if (scan->threads.ops || scan->memory_fd >= 0)
        switching_begin(&session->switching, scan->memory_fd, scan->target);
    if (has_figures)
        plan_metrics(session, scan);
    if (scan->target->call_count)
        describe_calls(session, scan);
    session->probes.costs = scan->costs;
    session->guard.has_detail = target_detail(scan->target);
    guard_set_prices(&session->guard, scan->costs.hit_ns, tracee->state->hit_ns);
    switch_generation(session, scan);
    if (first) {
        totals_begin(&session->totals);
        tracee_tell(tracee, SESSION_FIGURES_BEGIN);
    } else if (scan->restart) {
        totals_restart(&session->totals);
    }
    if (session->guard.lifted)
        guard_resume(&session->guard, session_read_cost(session));
    for (size_t i = 0; i < scan->label_count; i++)
        model_thread_label(tracee->model, scan->labels[i].thread, scan->labels[i].text, true);
    account_for_blindness(session, scan);
    if (detail_changes != tracee->state->detail_changes)
        tracee_tell(tracee, SESSION_DETAIL_CHANGED);
}

static void adopt(struct session *session, const struct scan *scan)
{
    probe_set_take_target(&session->probes, scan->target);
    /* The scan saw all that was loaded only if the process outlived it. */
    if (!(session->tracee.life.needs & NEED_SCAN) && !session_exited(session))
        session->coverage.unscanned_since_ns = 0;
    if (scan->probes)
        go_live(session, scan);
    session->probes.detail_held_back = scan->detail_held_back;
    if (scan->detail_held_back)
        timer_start(session->detail_timer, HELD_BACK_RETRY_US);
    else if (session->guard.too_costly)
        tracee_report(&session->tracee, LIFE_COST_CHANGED);
}

static void discard(struct session *session, const struct scan *scan)
{
    probe_set_retire(&session->probes, scan->probes);
    target_free(scan->target);
    if (scan->threads.ops)
        close(scan->threads.fd);
    if (scan->memory_fd >= 0)
        close(scan->memory_fd);
}

static void finish_scan(struct job *job)
{
    struct scan *scan = (struct scan *)job;
    struct session *session = scan->tracee->session;
    struct tracee *tracee = &session->tracee;
    /* An exec during the job: what it found may be of either program. */
    bool outdated = tracee->life.scan_outdated ||
                    (__atomic_load_n(&tracee->state->attention, __ATOMIC_ACQUIRE) & ATTENTION_EXEC);

    session->probes.has_counters |= scan->has_counters;
    if (scan->ring)
        feed_use_ring(&session->feed, scan->ring);
    if (outdated || scan->failure.code)
        discard(session, scan);
    else
        adopt(session, scan);
    if (!outdated) {
        session->probes.scan_failure = scan->failure;
        if (scan->failure.code && scan->failure.code != -ESRCH && session->holds)
            log_error("%s", scan->failure.message);
    }
    tracee_report(tracee, outdated             ? LIFE_SCAN_DISCARDED
                          : scan->failure.code ? LIFE_SCAN_FAILED
                                               : LIFE_JOB_DONE);
    for (size_t i = 0; i < scan->label_count; i++)
        free(scan->labels[i].text);
    free(scan->labels);
    free(scan);
}

void renewal_begin(struct session *session)
{
    const struct tracee *tracee = &session->tracee;
    struct manager *manager = tracee->manager;
    struct scan *scan = memory_zeroed(1, sizeof(*scan));

    session->probes.wants_markers |= !session->probes.skips_markers;
    *scan = (struct scan){
        .job = {.run = run_scan, .done = finish_scan},
        .tracee = tracee,
        .set = &session->probes,
        .need_markers = !tracee->options.held && !session->probes.has_figures,
        .held = tracee->options.held,
        .is_launcher = tracee->options.is_launcher,
        .any_program = tracee->options.any_program,
        .http = tracee->options.http,
        .replace = tracee->life.scan_needs & NEED_REPLACE,
        .restart = tracee->life.scan_needs & NEED_RESTART,
        .need_ring = !session->feed.ring,
        .need_threads = !session->totals.threads.ops,
        .mapped_since_ns = coverage_begin_scan(&session->coverage, clock_now_ns()),
        .missing_detail = session->probes.left_out,
        .with_markers = session->probes.wants_markers,
        .with_allocations = tracee->state->flags & PROCESS_ALLOCATIONS,
        .has_breakpoints = probes_any(session->probes.live) || tracee->life.retiring ||
                           debuggers_keeps(manager->debuggers, tracee->pid),
        .memory_fd = -1,
    };
    pool_submit(pool_pending(manager->closers) > CLOSING_BACKLOG_MAX ? manager->closers
                                                                     : manager->workers,
                &scan->job);
}
