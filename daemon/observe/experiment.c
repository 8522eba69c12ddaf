#include "observe/experiment.h"

#include <errno.h>
#include <stdlib.h>

#include <perfd/detail.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "model/calls.h"
#include "model/progress.h"

/* Points can have ever new texts, which must leave room for the windows. */
#define IGNORED_TEXTS_MAX (DELAY_TEXTS_MAX / 2)

struct causal {
    struct observer observer;
    struct job job;
    struct causal_request *request; /* until the delays are open */
    struct session *session;
    int slot;
    struct delays *delays;
    struct failure failure;

    struct progress *progress; /* which the model fills while this observes */
    unsigned ignored_texts;

    uint64_t began_ns; /* these three are as the present experiment began */
    uint64_t blind_ns;
    uint64_t loss_era;
};

static struct causal *causal_of_job(struct job *job)
{
    return (struct causal *)((char *)job - offsetof(struct causal, job));
}

static void run_closing(struct job *job)
{
    if (causal_of_job(job)->delays)
        delays_close(causal_of_job(job)->delays);
}

static void finish_closing(struct job *job)
{
    struct causal *causal = causal_of_job(job);

    progress_free(causal->progress);
    free(causal);
}

static void destroy(struct observer *observer)
{
    struct causal *causal = (struct causal *)observer;

    session_model(causal->session)->progress = NULL;
    if (causal->delays)
        delays_disconnect(causal->delays);
    causal->job = (struct job){.run = run_closing, .done = finish_closing};
    pool_submit(session_manager(causal->session)->closers, &causal->job);
}

bool experiments_are_on(const struct span *span)
{
    return span->observer && span->observer->destroy == destroy;
}

static int check_room(const struct manager *manager, const struct session *wanted, bool by_root,
                      struct failure *failure)
{
    unsigned count = 0;

    if (!session_is_tracing(wanted))
        return failure_set(failure, -ESRCH, "no such process: %d has ended", session_pid(wanted));
    for (const struct session *session = manager->sessions; session;
         session = session_next(session)) {
        for (const struct span *span = span_first(session); span; span = span_next(span)) {
            if (experiments_are_on(span) && session == wanted)
                return failure_set(failure, -EBUSY,
                                   "process %d is already under a causal profile, whose delays "
                                   "would spoil this one",
                                   session_pid(wanted));
            count += experiments_are_on(span);
        }
    }
    if (count >= (by_root ? CAUSAL_PROFILES_MAX : USER_CAUSAL_PROFILES_MAX))
        return failure_set(failure, -E2BIG, "%u causal profiles are under way, which is the limit",
                           count);
    return 0;
}

static void run_opening(struct job *job)
{
    struct causal *causal = causal_of_job(job);

    delays_open(session_manager(causal->session)->kernel, causal->slot,
                session_pid(causal->session), causal->request->by_address, &causal->delays,
                &causal->failure);
}

static void finish_opening(struct job *job)
{
    struct causal *causal = causal_of_job(job);
    struct causal_request *request = causal->request;
    struct failure failure = causal->failure;
    int error;

    if (!failure.code && !session_is_tracing(causal->session))
        failure_set(&failure, -ESRCH, "no such process: %d has ended",
                    session_pid(causal->session));
    if (!failure.code && (error = delays_connect(causal->delays)))
        failure_set(&failure, -EIO, "the kernel does not let the probes delay threads: %s",
                    strerror(-error));
    if (failure.code) {
        span_observe(request->span, NULL);
    } else {
        session_catch_up(causal->session);
        session_model(causal->session)->progress = causal->progress;
    }
    request->done(request, failure.code ? &failure : NULL);
}

void experiments_start(struct manager *manager, struct causal_request *request)
{
    struct session *session = request->span->session;
    struct failure failure;
    struct causal *causal;

    if (check_room(manager, session, request->by_root, &failure)) {
        request->done(request, &failure);
        return;
    }
    causal = memory_zeroed(1, sizeof(*causal));
    *causal = (struct causal){.observer = {.destroy = destroy, .process_flags = PROCESS_DELAYED},
                              .job = {.run = run_opening, .done = finish_opening},
                              .request = request,
                              .session = session,
                              .slot = session_status(session).slot,
                              .progress = progress_new(request->progress)};
    span_observe(request->span, &causal->observer);
    pool_submit(manager->workers, &causal->job);
}

/* All sites of the tag at once, or its window would stay open at a return that is seldom taken. */
static void teach_sites(struct causal *causal, const struct delay_text *met)
{
    const struct model *model = session_model(causal->session);
    struct delay_meaning meaning = {.role = DELAY_CALL};
    const struct call_site *site;
    const char *wanted, *name;

    if (!calls_describe(model, met->generation, met->site, &wanted))
        return;
    if (wanted)
        meaning.tag = progress_number_tag(
            causal->progress,
            &(struct marker){.role = MARKER_START, .tag = wanted, .tag_bytes = strlen(wanted)});
    for (uint32_t i = 0; (site = calls_describe(model, met->generation, i, &name)); i++) {
        meaning.call = *site;
        if (name == wanted)
            delays_teach_site(causal->delays, met->generation, i, &meaning);
    }
}

static bool explain(void *context, const struct delay_text *text, struct delay_meaning *meaning,
                    bool *numbered)
{
    struct causal *causal = context;
    struct marker marker = {.role = text->site_kind == SITE_MARK_START ? MARKER_START
                                    : text->site_kind == SITE_MARK_END ? MARKER_END
                                                                       : MARKER_POINT,
                            .tag = text->text,
                            .tag_bytes = strlen(text->text)};

    if (text->site_kind == SITE_CALL) {
        teach_sites(causal, text);
        return false;
    }
    if (text->site_kind > SITE_MARK_POINT)
        grammar_parse(session_model(causal->session)->spellings, text->text, marker.tag_bytes,
                      &marker);
    *meaning = (struct delay_meaning){.role = DELAY_IGNORED, .sent_twice = marker.sent_twice};
    *numbered = marker.numbered;
    if (marker.role != MARKER_POINT)
        meaning->tag = progress_number_tag(causal->progress, &marker);
    if (meaning->tag)
        meaning->role = marker.role == MARKER_START ? DELAY_START : DELAY_END;
    return meaning->tag || causal->ignored_texts++ < IGNORED_TEXTS_MAX;
}

void experiment_begin(struct span *span, const struct experiment *experiment)
{
    struct causal *causal = (struct causal *)span->observer;
    struct delay_plan plan = {.tag = experiment->tag, .percent = experiment->percent};

    session_catch_up(span->session);
    delays_learn_texts(causal->delays, explain, causal);
    causal->began_ns = clock_now_ns();
    causal->blind_ns = coverage_blind_ns(session_coverage(span->session), causal->began_ns);
    causal->loss_era = session_model(span->session)->loss_era;
    plan.from_ns = causal->began_ns + experiment->settling_ns;
    plan.until_ns = plan.from_ns + experiment->length_ns;
    plan.deadline_ns = plan.until_ns + experiment->length_ns;
    progress_begin(
        causal->progress,
        delays_begin(causal->delays, &plan, experiment->addresses, experiment->address_count),
        &plan);
}

/* Without slices, nothing tells which Haskell thread a delay is of. */
static bool was_blind(const struct causal *causal)
{
    const struct model *model = session_model(causal->session);
    uint64_t now_ns = clock_now_ns();

    return coverage_blind_ns(session_coverage(causal->session), now_ns) != causal->blind_ns ||
           model->loss_era != causal->loss_era || delays_outcome(causal->delays).lost_clocks ||
           (outages_during(&model->outages, causal->began_ns, now_ns) & DETAIL_SLICES);
}

static const char *state_of(const struct causal *causal, bool is_overdue)
{
    if (!session_is_tracing(causal->session))
        return "process_ended";
    if (delays_health(causal->delays).program_replaced)
        return "program_replaced";
    if (was_blind(causal))
        return "blind";
    return causal->progress->trial.ended ? "done" : is_overdue ? "stalled" : "running";
}

void experiment_write_outcome(struct writer *out, struct span *span)
{
    struct causal *causal = (struct causal *)span->observer;
    const struct progress_trial *trial = &causal->progress->trial;
    bool is_overdue = clock_now_ns() >= trial->plan.deadline_ns;
    struct delay_outcome outcome;

    is_overdue &= session_catch_up(span->session);
    if (trial->ended)
        delays_end(causal->delays);
    outcome = delays_outcome(causal->delays);
    write_text(out, "state", state_of(causal, is_overdue));
    write_count(out, "virtual_ns", metric_gain(trial->begin_ns, trial->end_ns));
    write_count(out, "delay_ns", outcome.delay_ns);
    write_count(out, "progress", trial->units);
    write_count(out, "latency_ns", trial->latency_ns);
    write_count(out, "latencies", trial->latencies);
    write_count(out, "ticks", outcome.ticks);
    write_count(out, "chosen_ticks", outcome.chosen_ticks);
    write_count(out, "indebted_ticks", outcome.indebted_ticks);
    write_count(out, "forgiven_ns", outcome.forgiven_ns);
    write_count(out, "outside_wakes", outcome.outside_wakes);
    write_count(out, "throttles", outcome.throttles);
    write_open(out, "completions", '[');
    for (unsigned id = PROGRESS_TAG; id < causal->progress->tag_count; id++)
        write_count(out, NULL, trial->completions[id]);
    write_close(out, ']');
}

static void write_address(void *context, uint64_t address, const void *entry)
{
    uint64_t ticks = ((const struct delay_address *)entry)->ticks;

    write_open(context, NULL, '{');
    write_count(context, "address", address);
    write_count(context, "ticks", ticks);
    write_close(context, '}');
}

void experiments_write_candidates(struct writer *out, struct span *span)
{
    struct causal *causal = (struct causal *)span->observer;
    struct delays_health health = delays_health(causal->delays);

    session_catch_up(span->session);
    delays_learn_texts(causal->delays, explain, causal);
    write_open(out, "tags", '[');
    for (unsigned id = PROGRESS_TAG; id < causal->progress->tag_count; id++) {
        const struct progress_tag *counted = &causal->progress->tags[id];
        struct delay_tag tag = delays_tag(causal->delays, id);

        write_open(out, NULL, '{');
        write_count(out, "id", id);
        write_name(out, "tag", counted->text);
        write_bool(out, "window", counted->is_window);
        write_bool(out, "request", counted->is_request);
        write_count(out, "completions", counted->completions);
        write_count(out, "unpaired", tag.unpaired);
        write_count(out, "ticks", tag.ticks);
        write_count(out, "shared_ticks", tag.shared_ticks);
        write_count(out, "doubtful_ticks", tag.doubtful_ticks > 0 ? tag.doubtful_ticks : 0);
        write_close(out, '}');
    }
    write_close(out, ']');
    write_open(out, "addresses", '[');
    delays_visit_addresses(causal->delays, write_address, out);
    write_close(out, ']');
    write_count(out, "ticks", health.ticks);
    write_count(out, "lost_ticks", health.lost_ticks);
    write_count(out, "collector_ticks", health.collector_ticks);
    write_count(out, "gc_ns", span_totals(span).gc_ns);
    write_count(out, "crowded_ns", health.crowded_ns);
    write_bool(out, "tags_missed", causal->progress->tags_missed);
    write_bool(out, "threads_missed", health.threads_missed);
    write_bool(out, "realtime_spared", health.realtime_spared);
    write_bool(out, "realtime_marked", health.realtime_marked);
    write_bool(out, "ended", !session_is_tracing(span->session) || health.program_replaced);
}
