#include "observe/profile.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include <perfd/detail.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "model/samples.h"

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
    const struct session *session;
    uint64_t lost_blocks_before;
    /* At `watched_ns` these two had those values, so until then no thread has run unseen. */
    uint64_t watched_ns, lost_blocks, blind_ns;
    bool stopped;
    unsigned missing;  /* the classes of probes, since `noted_ns` */
    uint64_t noted_ns; /* 0 until the sampling starts */
    uint64_t missing_ns[DETAIL_CLASSES];
};

static size_t profile_count; /* of those that have parts */

static void on_closed(struct observer *observer, const struct window_view *window,
                      const struct measurement *measured)
{
    samples_window_closed(((struct part *)observer)->samples, window, measured);
}

static void on_record(struct observer *observer, const struct record *record, size_t bytes)
{
    struct part *part = (struct part *)observer;

    if (session_state(part->session)->lost_blocks != part->lost_blocks)
        samples_end_earlier(part->samples, part->watched_ns);
    samples_record(part->samples, record, bytes);
}

static void run_closing(struct job *job)
{
    struct profile *profile = (struct profile *)job;

    if (profile->sampler)
        sampler_close(profile->sampler);
}

static void finish_closing(struct job *job)
{
    free(job);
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
    profile_count--;
    profile->job = (struct job){.run = run_closing, .done = finish_closing};
    pool_submit(profile->manager->closers, &profile->job);
}

bool profile_is_on(const struct span *span)
{
    return span->observer && span->observer->destroy == destroy_part;
}

static void add_part(struct profile *profile, struct span *span)
{
    struct part *part = memory_zeroed(1, sizeof(*part));
    struct session *session = span->session;

    part->observer = (struct observer){
        .closed = on_closed,
        .record = on_record,
        .destroy = destroy_part,
        .process_flags = (profile->plan.blocked_threads ? PROCESS_BLOCKS : 0) |
                         (profile->plan.allocation ? PROCESS_ALLOCATIONS : 0),
    };
    part->profile = profile;
    part->session = session;
    part->slot = session_is_tracing(session) ? session_status(session).slot : CALIBRATION_SLOT;
    part->lost_blocks_before = session_state(session)->lost_blocks;
    part->samples = samples_new(session_model(session), profile->plan.id, profile->plan.interval_ns,
                                &profile->queued_bytes);
    if (!profile->request->by_root)
        samples_withhold_private(part->samples);
    profile->part_count++;
    /* The slot of a process that has ended may be another's. */
    if (session_is_tracing(session))
        profile->processes[profile->plan.process_count++] =
            (struct sampled_process){session_status(session).slot, session_pid(session)};
    span_observe(span, &part->observer);
}

static void run_opening(struct job *job)
{
    struct profile *profile = (struct profile *)job;

    sampler_open(profile->manager->kernel, &profile->plan, &profile->sampler, &profile->failure);
}

static void note_detail(struct part *part, const struct session *session)
{
    uint64_t now_ns = session_now_ns(session);

    for (unsigned i = 0; i < DETAIL_CLASSES; i++)
        part->missing_ns[i] += part->missing >> i & 1 ? metric_gain(part->noted_ns, now_ns) : 0;
    part->missing = part->stopped ? 0 : session_detail(session).missing;
    part->noted_ns = now_ns;
}

/*
 * A wait from before the profile counts only while its end cannot be missed. After a loss or a
 * time without probes, perfctl reads the heap again.
 */
static void watch_earlier_waits(struct part *part, uint64_t now_ns, uint64_t blind_ns)
{
    const struct session *session = part->session;
    uint64_t lost_blocks = session_state(session)->lost_blocks;
    bool missed =
        part->watched_ns && (lost_blocks != part->lost_blocks || blind_ns != part->blind_ns);

    if (missed || session_guard(session)->lifted)
        samples_end_earlier(part->samples, part->watched_ns);
    else if (part->stopped)
        samples_end_earlier(part->samples, now_ns);
    else if (session_is_tracing(session))
        samples_watch_earlier(part->samples, now_ns);
    part->watched_ns = now_ns;
    part->lost_blocks = lost_blocks;
    part->blind_ns = blind_ns;
}

static void count_blocks(struct part *part, uint64_t from_ns, uint64_t blind_ns)
{
    samples_count_blocks(part->samples, from_ns);
    watch_earlier_waits(part, from_ns, blind_ns);
}

static void finish_opening(struct job *job)
{
    struct profile *profile = (struct profile *)job;
    struct profile_request *request = profile->request;
    struct failure failure = profile->failure;

    for (size_t i = 0; i < request->span_count; i++) {
        struct part *part = (struct part *)request->spans[i]->observer;

        part->start = span_totals(request->spans[i]);
        note_detail(part, request->spans[i]->session);
        if (failure.code)
            span_observe(request->spans[i], NULL);
        else if (profile->plan.blocked_threads && !(part->missing & DETAIL_SLICES))
            count_blocks(part, clock_now_ns(), part->start.blind_ns);
    }
    request->done(request, failure.code ? &failure : NULL);
}

static int check_allocation(const struct session *session, struct failure *failure)
{
    const struct process_state *state = session_state(session);
    const char *obstacle = NULL;

    if (!session_is_tracing(session))
        return 0;
    if (!state->layout.reg_current_tso)
        obstacle = "it is not a Haskell program whose runtime perfd can trace";
    else if (!state->layout.reg_total_allocated)
        obstacle = "the code that allocates was not recognised in its runtime, as in one that is "
                   "linked with -debug";
    else if (state->flags & PROCESS_ALLOCATIONS)
        obstacle = "another such profile is under way";
    else if (proc_debugger(session_pid(session)))
        obstacle = "no probe is added while a debugger is attached";
    if (!obstacle)
        return 0;
    return failure_set(failure, -EBUSY, "cannot profile the allocation of process %d: %s",
                       session_pid(session), obstacle);
}

void profile_start(struct manager *manager, struct profile_request *request)
{
    size_t limit = request->by_root ? PROFILES_MAX : USER_PROFILES_MAX;
    struct profile *profile;
    struct failure failure;

    if (profile_count >= limit) {
        failure_set(&failure, -E2BIG, "%zu profiles are under way, which is the limit", limit);
        request->done(request, &failure);
        return;
    }
    for (size_t i = 0; request->allocation && i < request->span_count; i++) {
        if (check_allocation(request->spans[i]->session, &failure)) {
            request->done(request, &failure);
            return;
        }
    }
    request->interval_ns = (uint64_t)((double)request->interval_ns * INTERVAL_SHARE);
    profile_count++;
    profile = memory_zeroed(1, sizeof(*profile));
    profile->job = (struct job){.run = run_opening, .done = finish_opening};
    profile->manager = manager;
    profile->request = request;
    profile->plan = (struct sampler_plan){.id = kernel_next_generation(manager->kernel),
                                          .event = request->event,
                                          .interval_ns = request->interval_ns,
                                          .blocked_threads = request->wall,
                                          .allocation = request->allocation,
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
    note_detail(part, span->session);
    samples_stop_at(part->samples, span->start.time_ns + part->end.time_ns);
}

/* BPF's own note is the proof that a thread still waits, since its next record may be lost. */
static void end_block(void *context, const struct runtime_thread *thread)
{
    samples_end_block(context, thread->key.id, thread->left_ns, thread->ready_ns ?: UINT64_MAX, 0);
}

static void end_blocks(struct part *part, const struct session *session)
{
    const struct thread_table *threads = session_status(session).threads;

    if (threads->ops)
        threads->ops->read_threads(threads->fd, end_block, part->samples);
    else if (!session_state(session)->lost_blocks)
        samples_end_blocks(part->samples);
}

static void cut_blocks(struct part *part, const struct session *session)
{
    uint64_t end_ns = session_state(session)->end_ns ?: clock_now_ns();
    bool missed = session_state(session)->lost_blocks != part->lost_blocks;

    samples_stop_at(part->samples, end_ns);
    end_blocks(part, session);
    samples_end_earlier(part->samples, missed ? part->watched_ns : end_ns);
    samples_stop_at(part->samples, UINT64_MAX);
}

/* Without slices the end of a wait goes unseen, so those under way count only until now. */
static void on_detail_changed(void *context, struct session *session)
{
    (void)context;
    for (struct span *span = span_first(session); span; span = span_next(span)) {
        struct part *part = (struct part *)span->observer;
        unsigned before;

        if (!profile_is_on(span) || !part->noted_ns || part->stopped)
            continue;
        before = part->missing;
        note_detail(part, session);
        if (!part->profile->plan.blocked_threads || !((before ^ part->missing) & DETAIL_SLICES))
            continue;
        session_catch_up(session);
        cut_blocks(part, session);
        if (before & DETAIL_SLICES)
            count_blocks(part, part->noted_ns, span_totals(span).blind_ns);
        else
            samples_count_blocks(part->samples, 0);
    }
}

static void on_program_ending(void *context, struct session *session)
{
    (void)context;
    for (struct span *span = span_first(session); span; span = span_next(span)) {
        struct part *part = (struct part *)span->observer;

        if (profile_is_on(span) && part->profile->plan.blocked_threads && !part->stopped)
            cut_blocks(part, session);
    }
}

struct session_listener profile_listener = {.on[SESSION_PROGRAM_ENDING] = on_program_ending,
                                            .on[SESSION_DETAIL_CHANGED] = on_detail_changed};

static void write_mapping(struct writer *out, const struct new_mapping *mapping)
{
    char line[PATH_MAX + 128];

    snprintf(line, sizeof(line), "%" PRIx64 "-%" PRIx64 " --x- %" PRIx64 " %x:%x %" PRIu64 " %s",
             mapping->start, mapping->end, mapping->offset, major(mapping->device),
             minor(mapping->device), mapping->inode, mapping->path);
    write_open(out, NULL, '{');
    write_count(out, "time_ns", mapping->time_ns);
    write_text(out, "line", line);
    write_close(out, '}');
}

static void take_mappings(struct writer *out, struct sampler *sampler,
                          const struct session *session)
{
    struct mapping_news news = sampler_take_mappings(sampler, session_pid(session));
    /* After its end, the pid may be another's. */
    uint64_t end_ns = session_state(session)->end_ns ?: UINT64_MAX;

    write_open(out, "mappings", '{');
    write_count(out, "until_ns", news.until_ns);
    if (news.gap_until_ns) {
        write_count(out, "gap_from_ns", news.gap_from_ns);
        write_count(out, "gap_until_ns", news.gap_until_ns);
    }
    write_open(out, "added", '[');
    for (struct new_mapping *mapping = news.list, *next; mapping; mapping = next) {
        next = mapping->next;
        if (mapping->time_ns < end_ns)
            write_mapping(out, mapping);
        free(mapping);
    }
    write_close(out, ']');
    write_close(out, '}');
}

static void write_allocation(struct writer *out, struct allocation_totals totals)
{
    write_open(out, "allocation", '{');
    write_count(out, "watched_bytes", totals.watched_bytes);
    write_count(out, "unwatched_bytes", totals.unwatched_bytes);
    write_count(out, "billed_bytes", totals.billed_bytes);
    write_count(out, "timed_bytes", totals.timed_bytes);
    write_close(out, '}');
}

void profile_take(struct writer *out, struct span *span)
{
    struct part *part = (struct part *)span->observer;
    struct process_totals end = part->stopped ? part->end : span_totals(span);
    const struct session *session = span->session;
    const struct target *target = session_status(session).target;
    uint64_t time_ns = metric_gain(part->start.time_ns, end.time_ns);
    bool wall = part->profile->plan.blocked_threads;

    if (part->missing == session_detail(session).missing)
        note_detail(part, session);
    if (part->stopped && wall)
        end_blocks(part, session);
    if (wall)
        watch_earlier_waits(part, clock_now_ns(), end.blind_ns);
    samples_take(part->samples, out);
    take_mappings(out, part->profile->sampler, session);
    write_count(out, "unsampled_cpus", sampler_unsampled_cpus(part->profile->sampler));
    write_count(out, "lost",
                sampler_lost(part->profile->sampler, part->slot) + samples_lost(part->samples));
    write_count(out, "lost_blocks",
                wall ? session_state(session)->lost_blocks - part->lost_blocks_before : 0);
    write_count(out, "lost_markers", end.lost_markers - part->start.lost_markers);
    write_count(out, "time_ns", time_ns);
    write_count(out, "covered_ns",
                metric_gain(metric_gain(part->start.blind_ns, end.blind_ns), time_ns));
    write_count(out, "pauses", end.pauses);
    write_count(out, "without_wakeups_ns", part->missing_ns[__builtin_ctz(DETAIL_WAKEUPS)]);
    write_count(out, "without_slices_ns", part->missing_ns[__builtin_ctz(DETAIL_SLICES)]);
    write_count(out, "without_forks_ns", part->missing_ns[__builtin_ctz(DETAIL_FORKS)]);
    if (part->profile->plan.allocation)
        write_allocation(out, sampler_allocated(part->profile->sampler, part->slot));
    write_text(out, "runtime", target_runtime(target)->ops->name);
    write_bool(out, "ended", !session_is_tracing(session));
}
