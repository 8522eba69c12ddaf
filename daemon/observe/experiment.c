#include "observe/experiment.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "model/grammar.h"

/* Points can have ever new texts, which must leave room for the windows. */
#define OTHER_POINTS_MAX 16
#define IGNORED_TEXTS_MAX (DELAY_TEXTS_MAX / 2)

struct causal {
    struct observer observer;
    struct job job;
    struct causal_request *request; /* until the delays are open */
    struct session *session;
    int slot;
    struct delays *delays;
    struct failure failure;

    char *tags[DELAY_TAGS_MAX]; /* the first is the progress */
    bool is_window[DELAY_TAGS_MAX];
    unsigned tag_count;
    unsigned other_points;
    unsigned ignored_texts;
    bool tags_missed;

    uint64_t deadline_ns; /* these two are of the present experiment */
    uint64_t blind_ns;
};

enum {
    PROGRESS_TAG = DELAY_NO_TAG + 1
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

    for (unsigned tag = 0; tag < causal->tag_count; tag++)
        free(causal->tags[tag]);
    free(causal);
}

static void destroy(struct observer *observer)
{
    struct causal *causal = (struct causal *)observer;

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
    if (failure.code)
        span_observe(request->span, NULL);
    else
        delays_set_progress(causal->delays, PROGRESS_TAG);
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
                              .tags = {[PROGRESS_TAG] = memory_copy_text(request->progress)},
                              .tag_count = PROGRESS_TAG + 1};
    span_observe(request->span, &causal->observer);
    pool_submit(manager->workers, &causal->job);
}

static unsigned number_tag(struct causal *causal, const struct marker *marker)
{
    bool is_point = marker->role == MARKER_POINT;
    unsigned tag = PROGRESS_TAG;

    while (tag < causal->tag_count &&
           (strlen(causal->tags[tag]) != marker->tag_bytes ||
            memcmp(causal->tags[tag], marker->tag, marker->tag_bytes) != 0))
        tag++;
    if (tag == causal->tag_count) {
        causal->tags_missed |= tag == DELAY_TAGS_MAX && !is_point;
        if (tag == DELAY_TAGS_MAX || (is_point && causal->other_points == OTHER_POINTS_MAX))
            return DELAY_NO_TAG;
        causal->other_points += is_point;
        causal->tags[causal->tag_count++] = memory_zeroed(marker->tag_bytes + 1, 1);
        memcpy(causal->tags[tag], marker->tag, marker->tag_bytes);
    }
    causal->is_window[tag] |= !is_point;
    return tag;
}

static bool explain(void *context, const struct delay_text *text, struct delay_meaning *meaning,
                    bool *numbered)
{
    static const uint8_t roles[] = {
        [MARKER_START] = DELAY_START, [MARKER_END] = DELAY_END, [MARKER_POINT] = DELAY_POINT};
    struct causal *causal = context;
    struct marker marker = {.role = text->site_kind == SITE_MARK_START ? MARKER_START
                                    : text->site_kind == SITE_MARK_END ? MARKER_END
                                                                       : MARKER_POINT,
                            .tag = text->text,
                            .tag_bytes = strlen(text->text)};
    unsigned tag;

    if (text->site_kind > SITE_MARK_POINT)
        grammar_parse(session_model(causal->session)->spellings, text->text, marker.tag_bytes,
                      &marker);
    tag = number_tag(causal, &marker);
    *meaning =
        (struct delay_meaning){tag, tag ? roles[marker.role] : DELAY_IGNORED, marker.sent_twice};
    *numbered = marker.numbered;
    return tag || causal->ignored_texts++ < IGNORED_TEXTS_MAX;
}

void experiment_begin(struct span *span, const struct experiment *experiment)
{
    struct causal *causal = (struct causal *)span->observer;
    struct delay_plan plan = {.from_ns = clock_now_ns() + experiment->settling_ns,
                              .tag = experiment->tag,
                              .percent = experiment->percent};

    plan.until_ns = plan.from_ns + experiment->length_ns;
    plan.deadline_ns = causal->deadline_ns = plan.until_ns + experiment->length_ns;
    causal->blind_ns = coverage_blind_ns(session_coverage(span->session), clock_now_ns());
    delays_learn_texts(causal->delays, explain, causal);
    delays_begin(causal->delays, &plan, experiment->addresses, experiment->address_count);
}

static const char *state_of(const struct causal *causal, const struct delay_outcome *outcome)
{
    uint64_t now_ns = clock_now_ns();

    if (!session_is_tracing(causal->session))
        return "process_ended";
    if (delays_health(causal->delays).program_replaced)
        return "program_replaced";
    if (coverage_blind_ns(session_coverage(causal->session), now_ns) != causal->blind_ns)
        return "blind";
    return outcome->ended ? "done" : now_ns < causal->deadline_ns ? "running" : "stalled";
}

void experiment_write_outcome(struct writer *out, struct span *span)
{
    struct causal *causal = (struct causal *)span->observer;
    struct delay_outcome outcome = delays_outcome(causal->delays);

    write_text(out, "state", state_of(causal, &outcome));
    write_count(out, "virtual_ns", metric_gain(outcome.begin_ns, outcome.end_ns));
    write_count(out, "delay_ns", outcome.delay_ns);
    write_count(out, "progress", outcome.progress);
    write_count(out, "latency_ns", outcome.latency_ns);
    write_count(out, "latencies", outcome.latencies);
    write_count(out, "ticks", outcome.ticks);
    write_count(out, "chosen_ticks", outcome.chosen_ticks);
    write_count(out, "indebted_ticks", outcome.indebted_ticks);
    write_count(out, "forgiven_ns", outcome.forgiven_ns);
    write_count(out, "outside_wakes", outcome.outside_wakes);
    write_count(out, "throttles", outcome.throttles);
    write_open(out, "completions", '[');
    for (unsigned id = PROGRESS_TAG; id < causal->tag_count; id++)
        write_count(out, NULL, outcome.completions[id]);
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

    delays_learn_texts(causal->delays, explain, causal);
    write_open(out, "tags", '[');
    for (unsigned id = PROGRESS_TAG; id < causal->tag_count; id++) {
        struct delay_tag tag = delays_tag(causal->delays, id);

        write_open(out, NULL, '{');
        write_count(out, "id", id);
        write_name(out, "tag", causal->tags[id]);
        write_bool(out, "window", causal->is_window[id]);
        write_count(out, "completions", tag.completions);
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
    write_bool(out, "tags_missed", causal->tags_missed);
    write_bool(out, "threads_missed", health.threads_missed);
    write_bool(out, "realtime_spared", health.realtime_spared);
    write_bool(out, "realtime_marked", health.realtime_marked);
    write_bool(out, "ended", !session_is_tracing(span->session) || health.program_replaced);
}
