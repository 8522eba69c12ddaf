#include "session/profile.h"

#include <errno.h>
#include <stdlib.h>

#include "kernel/ghc_map.h"
#include "model/samples.h"
#include "support/clock.h"
#include "support/memory.h"

/* A round interval would fall into step with the program's own timers, and see only one phase. */
#define INTERVAL_SHARE 0.9931

struct profile {
    struct job job;
    struct manager *manager;
    struct profile_request *request; /* until the sampler is open */
    struct sampler_plan plan;
    struct sampled_process processes[PROFILE_SPANS_MAX];
    struct sampler *sampler;
    struct failure failure;
    size_t queued_bytes;
    size_t part_count;
};

struct part {
    struct observer observer;
    struct profile *profile;
    int slot;
    struct samples *samples;
    struct process_totals start, end; /* of the span */
    uint64_t lost_blocks_before;
    bool stopped;
};

static void on_closed(struct observer *observer, const struct window_view *window,
                      const struct sample *sample)
{
    samples_window_closed(((struct part *)observer)->samples, window, sample);
}

static void on_record(struct observer *observer, const struct record *record, size_t bytes)
{
    samples_record(((struct part *)observer)->samples, record, bytes);
}

static void run_closing(struct job *job)
{
    struct profile *profile = (struct profile *)job;

    if (profile->sampler)
        sampler_close(profile->sampler);
}

static void finish_closing(struct job *job)
{
    struct manager *manager = ((struct profile *)job)->manager;

    free(job);
    manager_finish_errand(manager);
}

static void destroy_part(struct observer *observer)
{
    struct part *part = (struct part *)observer;
    struct profile *profile = part->profile;

    if (profile->sampler)
        sampler_leave(profile->sampler, part->slot);
    samples_free(part->samples);
    free(part);
    if (--profile->part_count)
        return;
    profile->job = (struct job){.run = run_closing, .done = finish_closing};
    profile->manager->errands++;
    pool_submit(profile->manager->closers, &profile->job);
}

bool profile_is_on(const struct span *span)
{
    return span->observer && span->observer->destroy == destroy_part;
}

static size_t count_profiles(const struct manager *manager)
{
    const struct profile *seen[PROFILES_MAX];
    size_t count = 0;

    for (const struct session *session = manager->sessions; session; session = session->next) {
        for (const struct span *span = session->spans; span; span = span->next) {
            size_t i = 0;

            if (!profile_is_on(span))
                continue;
            while (i < count && seen[i] != ((struct part *)span->observer)->profile)
                i++;
            if (i == count && count < PROFILES_MAX)
                seen[count++] = ((struct part *)span->observer)->profile;
        }
    }
    return count;
}

static void add_part(struct profile *profile, struct span *span)
{
    struct part *part = memory_zeroed(1, sizeof(*part));
    struct session *session = span->session;

    part->observer = (struct observer){
        .closed = on_closed,
        .record = on_record,
        .destroy = destroy_part,
        .process_flags = profile->plan.blocked_threads ? PROCESS_BLOCKS : 0,
    };
    part->profile = profile;
    part->slot = session->phase == PHASE_TRACING ? session->slot : CALIBRATION_SLOT;
    part->lost_blocks_before = session->state->lost_blocks;
    part->samples = samples_new(session->model, profile->plan.id, profile->plan.interval_ns,
                                &profile->queued_bytes);
    if (!profile->request->by_root)
        samples_withhold_private(part->samples);
    profile->part_count++;
    /* The slot of a process that has ended may be another's. */
    if (session->phase == PHASE_TRACING)
        profile->processes[profile->plan.process_count++] =
            (struct sampled_process){session->slot, session->pid};
    span_observe(span, &part->observer);
}

static void run_opening(struct job *job)
{
    struct profile *profile = (struct profile *)job;

    sampler_open(profile->manager->kernel, &profile->plan, &profile->sampler, &profile->failure);
}

static void finish_opening(struct job *job)
{
    struct profile *profile = (struct profile *)job;
    struct profile_request *request = profile->request;
    struct failure failure = profile->failure;

    for (size_t i = 0; i < request->span_count; i++) {
        struct part *part = (struct part *)request->spans[i]->observer;

        part->start = span_totals(request->spans[i]);
        if (failure.code)
            span_observe(request->spans[i], NULL);
        else if (profile->plan.blocked_threads)
            samples_count_blocks(part->samples, clock_now_ns());
    }
    request->done(request, failure.code ? &failure : NULL);
}

void profile_start(struct manager *manager, struct profile_request *request)
{
    size_t limit = request->by_root ? PROFILES_MAX : USER_PROFILES_MAX;
    struct profile *profile;
    struct failure failure;

    if (count_profiles(manager) >= limit) {
        failure_set(&failure, -E2BIG, "%zu profiles are under way, which is the limit", limit);
        request->done(request, &failure);
        return;
    }
    request->interval_ns = (uint64_t)((double)request->interval_ns * INTERVAL_SHARE);
    profile = memory_zeroed(1, sizeof(*profile));
    profile->job = (struct job){.run = run_opening, .done = finish_opening};
    profile->manager = manager;
    profile->request = request;
    profile->plan = (struct sampler_plan){.id = kernel_next_generation(manager->kernel),
                                          .event = request->event,
                                          .interval_ns = request->interval_ns,
                                          .blocked_threads = request->wall,
                                          .processes = profile->processes};
    for (size_t i = 0; i < request->span_count; i++)
        add_part(profile, request->spans[i]);
    pool_submit(manager->workers, &profile->job);
}

void profile_stop(struct span *span)
{
    struct part *part = (struct part *)span->observer;

    sampler_leave(part->profile->sampler, part->slot);
    part->end = span_totals(span);
    part->stopped = true;
    samples_stop_at(part->samples, span->start.time_ns + part->end.time_ns);
}

/* BPF's own note is the proof that a thread still waits, since its next record may be lost. */
static void end_block(void *context, uint64_t id, const struct ghc_thread *thread)
{
    samples_end_block(context, id, thread->left_ns, thread->ready_ns ?: UINT64_MAX);
}

static void end_blocks(struct part *part, const struct session *session)
{
    if (session->ghc_map_fd >= 0)
        ghc_map_read(session->ghc_map_fd, end_block, part->samples);
    else if (!session->state->lost_blocks)
        samples_end_blocks(part->samples);
}

void profile_end_program(struct session *session)
{
    for (struct span *span = session->spans; span; span = span->next) {
        struct part *part = (struct part *)span->observer;

        if (!profile_is_on(span) || !part->profile->plan.blocked_threads || part->stopped)
            continue;
        samples_stop_at(part->samples, session->state->end_ns ?: clock_now_ns());
        end_blocks(part, session);
        samples_stop_at(part->samples, UINT64_MAX);
    }
}

void profile_take(struct writer *out, struct span *span)
{
    struct part *part = (struct part *)span->observer;
    struct process_totals end = part->stopped ? part->end : span_totals(span);
    const struct session *session = span->session;
    uint64_t time_ns = metric_gain(part->start.time_ns, end.time_ns);
    bool wall = part->profile->plan.blocked_threads;

    if (part->stopped && wall)
        end_blocks(part, session);
    samples_take(part->samples, out);
    write_count(out, "lost",
                sampler_lost(part->profile->sampler, part->slot) + samples_lost(part->samples));
    write_count(out, "lost_blocks",
                wall ? session->state->lost_blocks - part->lost_blocks_before : 0);
    write_count(out, "lost_markers", end.lost_markers - part->start.lost_markers);
    write_count(out, "time_ns", time_ns);
    write_count(out, "covered_ns",
                metric_gain(metric_gain(part->start.blind_ns, end.blind_ns), time_ns));
    write_text(out, "runtime", session->target && session->target->ghc ? "ghc" : "native");
    write_bool(out, "ended", session->phase != PHASE_TRACING);
}
