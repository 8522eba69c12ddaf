#include "session/history.h"

#include <errno.h>
#include <stdio.h>

#include "session/feed.h"
#include "session/recording.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/memory.h"

#define CUT_NS (HISTORY_CUT_S * NS_PER_S)
#define TURN_NS (2 * NS_PER_MS)       /* of cutting, before the rings and the clients have theirs */
#define STOPPING_NS (100 * NS_PER_MS) /* between writes, once perfd stops */
#define STOPPED "the history has stopped: %s. Reloading perfd tries again"

/* What only the history's thread touches. */
struct archive {
    char *directory;
    struct database *database;
    struct failure stopped;
    struct store_usage usage;
    uint64_t written_s;  /* the last write, or the start, on the monotonic clock */
    unsigned locks;      /* errands that found the file locked */
    struct failure lock; /* that of the last */
};

struct history {
    struct manager *manager;
    struct pool *pool;
    struct archive archive;
    sd_event_source *timer;
    uint64_t round_ns; /* when the round of cuts that is under way began, or 0 */
    struct digest *pending;
    size_t pending_bytes;
    size_t queued_bytes; /* those, and the ones in errands */
    unsigned queries;
    bool dropping;
    bool trimming;
    /* Copies of the archive's, as of the last errand. */
    struct failure stopped;
    struct store_usage usage;
    unsigned locks;
};

/* Opens the file if need be, writes, and then reads if there is a query. */
struct errand {
    struct job job;
    struct history *history;
    bool reopens;
    uint64_t bytes_max;
    struct digest *digests; /* left for another try if the file is locked */
    size_t bytes;
    struct history_query *query;
    struct failure failure;
    struct failure stopped;
    struct store_usage usage;
    unsigned locks; /* known when it was sent, and then when it had run */
};

static uint64_t bytes_max(const struct history *history)
{
    const struct config *config = &history->manager->settings->config;

    return config->has_history_bytes ? config->history_bytes : HISTORY_DEFAULT_BYTES;
}

static bool is_recording(const struct history *history)
{
    return history && bytes_max(history) && !history->stopped.code;
}

static void close_file(struct archive *archive)
{
    database_close(archive->database);
    archive->database = NULL;
}

/* A file that cannot be written can still be read, unless it is damaged. */
static void stop_archive(struct archive *archive, const struct failure *failure)
{
    archive->stopped = *failure;
    if (failure->code == -EUCLEAN)
        close_file(archive);
}

static int write_file(struct archive *archive, struct errand *errand)
{
    uint64_t now_s = clock_now_ns() / NS_PER_S;
    struct expiry_clock now = {clock_ns(CLOCK_REALTIME) / NS_PER_S, now_s - archive->written_s};
    int error = store_write(archive->database, errand->digests, now, errand->bytes_max,
                            &archive->usage, &errand->failure);

    if (!error)
        archive->written_s = now_s;
    return error;
}

static void write_digests(struct archive *archive, struct errand *errand)
{
    struct failure *failure = &errand->failure;

    if (!archive->stopped.code &&
        ((!archive->database && database_open(archive->directory, &archive->database, failure)) ||
         write_file(archive, errand))) {
        if (failure->code == -EBUSY) {
            archive->lock = *failure;
            archive->locks++;
            return;
        }
        stop_archive(archive, failure);
        failure->code = 0;
    }
    digest_free_list(errand->digests);
    errand->digests = NULL;
}

static void answer_query(struct archive *archive, struct errand *errand)
{
    struct history_query *query = errand->query;
    struct store_reading reading = {0};
    char stopped[FAILURE_MESSAGE_MAX + sizeof(STOPPED)];

    snprintf(stopped, sizeof(stopped), STOPPED, archive->stopped.message);
    if (archive->database &&
        store_read(archive->database, &query->filter, clock_ns(CLOCK_REALTIME) / NS_PER_S, &reading,
                   &errand->failure) == 0)
        query->read(query, &reading, archive->stopped.code ? stopped : NULL);
    else if (errand->failure.code == -EUCLEAN)
        stop_archive(archive, &errand->failure);
    if (archive->stopped.code && (errand->failure.code || !archive->database))
        failure_set(&errand->failure, -EIO, STOPPED, archive->stopped.message);
    digest_free(reading.sum);
}

static void run_errand(struct job *job)
{
    struct errand *errand = (struct errand *)job;
    struct archive *archive = &errand->history->archive;

    if (errand->reopens && archive->stopped.code) {
        close_file(archive);
        archive->stopped.code = 0;
    }
    /* The figures of one that met a lock are on their way back, so a reply would lack them. */
    if (errand->locks == archive->locks)
        write_digests(archive, errand);
    else
        errand->failure = archive->lock;
    if (errand->query && !errand->failure.code)
        answer_query(archive, errand);
    errand->stopped = archive->stopped;
    errand->usage = archive->usage;
    errand->locks = archive->locks;
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *context);

static void wake_in(struct history *history, uint64_t delay_ns)
{
    history->timer = sd_event_source_disable_unref(history->timer);
    sd_event_add_time(history->manager->loop, &history->timer, CLOCK_MONOTONIC,
                      (clock_now_ns() + delay_ns) / 1000 + 1, 1, on_timer, history);
}

/* On the minute, so that no cut lies across two hours. */
static void need_timer(struct history *history)
{
    if (!history->timer)
        wake_in(history, history->manager->stopping ? STOPPING_NS
                                                    : CUT_NS - clock_ns(CLOCK_REALTIME) % CUT_NS);
}

/* A history that is not kept costs the processes nothing. */
static void review_recordings(struct history *history)
{
    struct session *session;

    DL_FOREACH(history->manager->sessions, session) {
        if (session->recording && !is_recording(history)) {
            recording_end(session);
        } else if (is_recording(history) && !session->recording && session->attached &&
                   session->rule[0]) {
            feed_catch_up(session);
            history_begin(session);
        }
    }
}

static void take_news(struct history *history, const struct errand *errand)
{
    bool changed = errand->stopped.code != history->stopped.code;

    if (errand->stopped.code && (changed || errand->reopens))
        log_error(STOPPED "; tracing goes on", errand->stopped.message);
    else if (changed)
        log_info("the history goes on");
    if (errand->usage.trimmed && !history->trimming)
        log_info("the history has reached history-size, so its oldest hours go before their time");
    history->trimming |= errand->usage.trimmed;
    history->stopped = errand->stopped;
    history->usage = errand->usage;
    history->locks = errand->locks;
}

static void finish_errand(struct job *job)
{
    struct errand *errand = (struct errand *)job;
    struct history *history = errand->history;

    take_news(history, errand);
    review_recordings(history);
    if (errand->digests) {
        log_error("%s; the history waits", errand->failure.message);
        DL_CONCAT(history->pending, errand->digests);
        history->pending_bytes += errand->bytes;
        need_timer(history);
    } else {
        history->queued_bytes -= errand->bytes;
    }
    if (errand->query) {
        history->queries--;
        errand->query->done(errand->query, errand->failure.code ? &errand->failure : NULL);
    }
    free(errand);
    manager_finish_errand(history->manager);
}

static void send_errand(struct history *history, struct history_query *query, bool reopens)
{
    struct errand *errand = memory_zeroed(1, sizeof(*errand));

    *errand = (struct errand){.job = {.run = run_errand, .done = finish_errand},
                              .history = history,
                              .reopens = reopens,
                              .bytes_max = bytes_max(history),
                              .digests = history->pending,
                              .bytes = history->pending_bytes,
                              .query = query,
                              .locks = history->locks};
    history->pending = NULL;
    history->pending_bytes = 0;
    history->manager->errands++;
    pool_submit(history->pool, &errand->job);
}

void history_cut(struct session *session)
{
    struct history *history = session->manager->history;
    bool full = session->recording && history->queued_bytes >= HISTORY_QUEUE_BYTES;
    size_t grown;

    if (!session->recording)
        return;
    if (full && !history->dropping)
        log_error("the history leaves figures out, as %d MiB already wait to be written",
                  HISTORY_QUEUE_BYTES >> 20);
    history->dropping = full;
    grown = recording_cut(session, full ? NULL : &history->pending);
    history->pending_bytes += grown;
    history->queued_bytes += grown;
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *context)
{
    struct history *history = context;
    uint64_t now_ns = clock_now_ns();
    struct session *session;
    bool any = false;

    (void)source, (void)due_us;
    if (!history->round_ns)
        history->round_ns = now_ns;
    DL_FOREACH(history->manager->sessions, session) {
        any |= session->recording != NULL;
        if (!session->recording || session->recording->start.time_ns >= history->round_ns)
            continue;
        feed_catch_up(session);
        history_cut(session);
        if (clock_now_ns() > now_ns + TURN_NS) {
            wake_in(history, 0);
            return 0;
        }
    }
    history->round_ns = 0;
    history->timer = sd_event_source_disable_unref(history->timer);
    /* While the disk hangs, figures gather in `pending`, where each hour takes room only once. */
    if (history->pending && pool_pending(history->pool) <= history->queries)
        send_errand(history, NULL, false);
    if (any || history->pending)
        need_timer(history);
    return 0;
}

void history_begin(struct session *session)
{
    struct history *history = session->manager->history;

    if (!is_recording(history) || session->recording || session->phase != PHASE_TRACING)
        return;
    recording_begin(session);
    need_timer(history);
}

void history_end(struct session *session)
{
    if (session->recording && session->ring && session->phase == PHASE_TRACING)
        feed_drain_all(session);
    history_cut(session);
    if (session->recording)
        recording_end(session);
}

int history_new(struct manager *manager, const char *directory)
{
    struct history *history = memory_zeroed(1, sizeof(*history));
    int error = pool_new(manager->loop, 1, &history->pool);

    if (error < 0) {
        free(history);
        return error;
    }
    history->manager = manager;
    history->archive.directory = memory_copy_text(directory);
    history->archive.written_s = clock_now_ns() / NS_PER_S;
    manager->history = history;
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
        write_digests(&history->archive, &last);
        if (last.digests || history->archive.stopped.code)
            log_error("the history lacks its last minute: %s", last.failure.message);
    }
    digest_free_list(last.digests);
    close_file(&history->archive);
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
        digest_free_list(history->pending);
        history->pending = NULL;
        history->queued_bytes -= history->pending_bytes;
        history->pending_bytes = 0;
    } else if (history->manager->settings->config.rule_count || history->stopped.code) {
        send_errand(history, NULL, true);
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
        return strcmp(session->subject->comm, filter->comm) == 0;
    return strcmp(session->service, filter->unit) == 0 ||
           strncmp(session->identity.unit, filter->unit, strlen(filter->unit)) == 0;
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
    DL_FOREACH(history->manager->sessions, session) {
        if (!session->recording || !may_fit(session, &query->filter))
            continue;
        if (session->ring)
            feed_drain_all(session);
        history_cut(session);
    }
    history->queries++;
    send_errand(history, query, false);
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
