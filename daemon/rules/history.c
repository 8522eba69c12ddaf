#include "rules/history.h"

#include <errno.h>
#include <stdio.h>

#include "lib/clock.h"
#include "lib/log.h"
#include "lib/memory.h"
#include "lib/timer.h"
#include "rules/recording.h"

#define CUT_NS (HISTORY_CUT_S * NS_PER_S)
#define TURN_NS (2 * NS_PER_MS)       /* of cutting, before the rings and the clients have theirs */
#define STOPPING_NS (100 * NS_PER_MS) /* between writes, once perfd stops */

struct recorded {
    struct session *session;
    struct span *span;
    UT_hash_handle hh;
};

struct history {
    struct manager *manager;
    const struct config *config;
    struct session_listener listener;
    struct recorded *recorded; /* by session */
    struct pool *pool;
    struct archive archive;
    sd_event_source *timer;
    uint64_t round_ns; /* when the round of cuts that is under way began, or 0 */
    struct digest *pending;
    size_t pending_bytes;
    size_t queued_bytes; /* those, and the ones in the errand */
    size_t gap_bytes;    /* of those, what came since the queue was full */
    /* One errand is out at a time, so none misses figures that another is bringing back. */
    bool errand_out;
    struct history_query *waiting;
    unsigned queries; /* those, and the one in the errand */
    bool write_due;
    bool reopen_due;
    bool dropping;
    bool trimming;
    /* Copies of the archive's, as of the last errand. */
    struct failure stopped;
    struct store_usage usage;
};

static uint64_t bytes_max(const struct history *history)
{
    const struct config *config = history->config;

    return config->has_history_bytes ? config->history_bytes : HISTORY_DEFAULT_BYTES;
}

static bool is_recording(const struct history *history)
{
    return history && bytes_max(history) && !archive_stopped_for_good(&history->stopped);
}

static void run_errand(struct job *job)
{
    struct errand *errand = (struct errand *)job;

    archive_run(&errand->history->archive, errand);
}

static void wake_in(struct history *history, uint64_t delay_ns)
{
    timer_start(history->timer, (delay_ns + 999) / 1000);
}

/* On the minute, so that no cut lies across two hours. */
static void need_timer(struct history *history)
{
    if (!timer_runs(history->timer))
        wake_in(history, history->manager->stopping
                             ? STOPPING_NS
                             : CUT_NS - clock_read_ns(CLOCK_REALTIME) % CUT_NS);
}

static struct recorded *find_recorded(const struct history *history, const struct session *session)
{
    struct recorded *recorded;

    HASH_FIND_PTR(history->recorded, &session, recorded);
    return recorded;
}

static void begin_recording(void *context, struct session *session)
{
    struct history *history = context;
    struct recorded *recorded;

    if (!is_recording(history) || find_recorded(history, session) || !attachment_rule(session)[0] ||
        !session_is_tracing(session))
        return;
    recorded = memory_zeroed(1, sizeof(*recorded));
    *recorded = (struct recorded){.session = session, .span = recording_begin(session)};
    HASH_ADD_PTR(history->recorded, session, recorded);
    need_timer(history);
}

static void drop_recording(struct history *history, struct recorded *recorded)
{
    HASH_DEL(history->recorded, recorded); // NOLINT(clang-analyzer-core.NullDereference)
    recording_end(recorded->span);
    free(recorded);
}

/* A history that is not kept costs the processes nothing. */
static void review_recordings(struct history *history)
{
    struct session *session;

    for (session = history->manager->sessions; session; session = session_next(session)) {
        struct recorded *recorded = find_recorded(history, session);

        if (recorded && !is_recording(history)) {
            drop_recording(history, recorded);
        } else if (is_recording(history) && !recorded && attachment_span(session) &&
                   attachment_rule(session)[0]) {
            session_catch_up(session);
            begin_recording(history, session);
        }
    }
}

static void take_news(struct history *history, const struct errand *errand)
{
    const struct archive *archive = &history->archive;
    bool changed = archive->stopped.code != history->stopped.code;

    if (archive_stopped_for_good(&archive->stopped) && (changed || errand->reopens))
        log_error(ARCHIVE_STOPPED "; tracing goes on", archive->stopped.message);
    else if (archive->stopped.code && (changed || errand->reopens))
        log_error(ARCHIVE_WAITING "; tracing goes on", archive->stopped.message);
    else if (changed)
        log_info("the history goes on");
    if (archive->usage.trimmed && !history->trimming)
        log_info("the history has reached history-size, so its oldest hours go before their time");
    history->trimming |= archive->usage.trimmed;
    history->stopped = archive->stopped;
    history->usage = archive->usage;
}

static struct history_query *take_waiting(struct history *history)
{
    struct history_query *query = history->waiting;

    if (query)
        DL_DELETE(history->waiting, query);
    return query;
}

static void finish_query(struct history *history, struct history_query *query,
                         const struct failure *failure)
{
    history->queries--;
    query->done(query, failure->code ? failure : NULL);
}

static void send_errand(struct history *history);

static void finish_errand(struct job *job)
{
    struct errand *errand = (struct errand *)job;
    struct history *history = errand->history;

    take_news(history, errand);
    review_recordings(history);
    if (errand->digests && errand->failure.code == -EBUSY)
        log_error("%s; the history waits", errand->failure.message);
    if (errand->digests && is_recording(history)) {
        DL_CONCAT(errand->digests, history->pending);
        history->pending = errand->digests;
        history->pending_bytes += errand->bytes;
        need_timer(history);
    } else {
        digest_free(errand->digests);
        history->queued_bytes -= errand->bytes;
    }
    if (errand->query)
        finish_query(history, errand->query, &errand->failure);
    /* Each would wait for the lock in turn. */
    for (unsigned left = history->queries;
         left && history->waiting && errand->failure.code == -EBUSY; left--)
        finish_query(history, take_waiting(history), &errand->failure);
    free(errand);
    history->errand_out = false;
    send_errand(history);
    history->manager->work--;
}

/* If there is anything to do, and no errand is out. */
static void send_errand(struct history *history)
{
    struct errand *errand;

    if (history->errand_out || !(history->waiting || history->write_due || history->reopen_due))
        return;
    errand = memory_zeroed(1, sizeof(*errand));
    *errand = (struct errand){.job = {.run = run_errand, .done = finish_errand},
                              .history = history,
                              .reopens = history->reopen_due,
                              .bytes_max = bytes_max(history),
                              .digests = history->pending,
                              .bytes = history->pending_bytes,
                              .query = take_waiting(history)};
    history->pending = NULL;
    history->pending_bytes = 0;
    history->write_due = history->reopen_due = false;
    history->errand_out = true;
    history->manager->work++;
    pool_submit(history->pool, &errand->job);
}

static void cut_recording(void *context, struct session *session)
{
    struct history *history = context;
    struct recorded *recorded = find_recorded(history, session);
    bool full = history->queued_bytes >= HISTORY_QUEUE_BYTES;
    size_t grown;

    if (!recorded)
        return;
    if (full && !history->dropping)
        log_error("the history leaves figures out, as %d MiB already wait to be written",
                  HISTORY_QUEUE_BYTES >> 20);
    history->dropping = full;
    grown = recording_cut(
        recorded->span, !full || history->gap_bytes < HISTORY_GAPS_BYTES ? &history->pending : NULL,
        full);
    history->gap_bytes = full ? history->gap_bytes + grown : 0;
    history->pending_bytes += grown;
    history->queued_bytes += grown;
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *context)
{
    struct history *history = context;
    uint64_t now_ns = clock_now_ns();

    (void)source, (void)due_us;
    if (!history->round_ns)
        history->round_ns = now_ns;
    for (struct recorded *recorded = history->recorded; recorded; recorded = recorded->hh.next) {
        if (recorded->span->start.time_ns >= history->round_ns)
            continue;
        session_catch_up(recorded->session);
        cut_recording(history, recorded->session);
        if (clock_now_ns() > now_ns + TURN_NS) {
            wake_in(history, 0);
            return 0;
        }
    }
    history->round_ns = 0;
    timer_stop(history->timer);
    /* While the disk hangs, figures gather in `pending`, where each hour takes room only once. */
    history->write_due = history->pending != NULL;
    send_errand(history);
    if (history->recorded || history->pending)
        need_timer(history);
    return 0;
}

static void end_recording(void *history, struct session *session)
{
    struct recorded *recorded = find_recorded(history, session);

    cut_recording(history, session);
    if (recorded)
        drop_recording(history, recorded);
}

int history_new(struct manager *manager, const struct config *config, const char *directory,
                struct history **result)
{
    struct history *history = memory_zeroed(1, sizeof(*history));
    int error = timer_new(manager->loop, 1, on_timer, history, &history->timer)
                    ?: pool_new(manager->loop, 1, &history->pool);

    if (error < 0) {
        sd_event_source_disable_unref(history->timer);
        free(history);
        return error;
    }
    history->manager = manager;
    history->config = config;
    history->archive.directory = memory_copy_text(directory);
    history->archive.written_s = clock_now_ns() / NS_PER_S;
    history->listener = (struct session_listener){.on = {[SESSION_ATTACHED] = begin_recording,
                                                         [SESSION_PROGRAM_ENDED] = cut_recording,
                                                         [SESSION_ATTACH_OVER] = end_recording},
                                                  .context = history};
    manager_listen(manager, &history->listener);
    *result = history;
    return 0;
}

void history_hurry(struct history *history)
{
    if (history)
        wake_in(history, 0);
}

void history_free(struct history *history)
{
    struct errand last = {0};

    if (!history)
        return;
    pool_free(history->pool);
    sd_event_source_disable_unref(history->timer);
    last.digests = history->pending;
    last.bytes_max = bytes_max(history);
    if (last.digests && is_recording(history)) {
        archive_write(&history->archive, &last);
        if (last.digests || history->archive.stopped.code)
            log_error("the history lacks its latest figures: %s", last.failure.message);
    }
    digest_free(last.digests);
    archive_close(&history->archive);
    free(history->archive.directory);
    free(history);
}

void history_reload(struct history *history)
{
    if (!history || history->manager->stopping)
        return;
    review_recordings(history);
    history->trimming = false;
    if (!bytes_max(history)) {
        digest_free(history->pending);
        history->pending = NULL;
        history->queued_bytes -= history->pending_bytes;
        history->pending_bytes = 0;
    } else if (history->config->rule_count || history->stopped.code) {
        history->reopen_due = true;
        send_errand(history);
    }
}

static const char *why_off(const struct history *history)
{
    return !history              ? "this perfd keeps no history, as it has no state directory; "
                                   "see --state-dir in perfd(8)"
           : !bytes_max(history) ? "this perfd keeps no history, as its history-size is off"
                                 : NULL;
}

/* It may say yes too often: the file has the last word. */
static bool may_fit(const struct session *session, const struct store_filter *filter)
{
    if (filter->comm)
        return strcmp(session_program(session)->comm, filter->comm) == 0;
    return strcmp(attachment_service(session), filter->unit) == 0 ||
           strncmp(session_identity(session)->unit, filter->unit, strlen(filter->unit)) == 0;
}

struct cut_for_query {
    struct waiter waiter;
    struct history *history;
    struct history_query *query;
};

static void count_cut(struct history *history, struct history_query *query)
{
    if (--query->cuts_due)
        return;
    DL_APPEND(history->waiting, query);
    send_errand(history);
}

static void on_ring_read(struct waiter *waiter, struct session *session,
                         const struct failure *failure)
{
    struct history_query *query = ((struct cut_for_query *)waiter)->query;
    struct history *history = ((struct cut_for_query *)waiter)->history;

    (void)failure;
    free(waiter);
    cut_recording(history, session);
    count_cut(history, query);
}

void history_ask(struct history *history, struct history_query *query)
{
    struct failure failure = {0};
    struct session *session;

    if (why_off(history))
        failure_set(&failure, -ENOENT, "%s", why_off(history));
    else if (history->queries == HISTORY_QUERIES_MAX)
        failure_set(&failure, -E2BIG, "%d other queries wait for the history; try again later",
                    HISTORY_QUERIES_MAX);
    if (failure.code) {
        query->done(query, &failure);
        return;
    }
    history->queries++;
    query->cuts_due = 1;
    for (session = history->manager->sessions; session; session = session_next(session)) {
        struct cut_for_query *cut;

        if (!find_recorded(history, session) || !may_fit(session, &query->filter))
            continue;
        cut = memory_zeroed(1, sizeof(*cut));
        *cut = (struct cut_for_query){{.ready = on_ring_read}, history, query};
        query->cuts_due++;
        session_wait(session, WAIT_FIGURES, &cut->waiter);
    }
    count_cut(history, query);
}

void history_describe(const struct history *history, struct writer *out)
{
    bool off = why_off(history);

    write_open(out, "history", '{');
    write_text(out, "state", off ? "off" : history->stopped.code ? "stopped" : "kept");
    write_text(out, "reason",
               off                     ? why_off(history)
               : history->stopped.code ? history->stopped.message
                                       : NULL);
    write_count(out, "bytes", off ? 0 : history->usage.bytes);
    write_count(out, "max_bytes", off ? 0 : bytes_max(history));
    if (!off && history->usage.oldest_unix_ns)
        write_count(out, "oldest_unix_ns", history->usage.oldest_unix_ns);
    else
        write_text(out, "oldest_unix_ns", NULL);
    write_close(out, '}');
}
