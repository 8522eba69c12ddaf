#include "observe/attachment.h"

#include <stdlib.h>

#include "lib/log.h"
#include "lib/memory.h"
#include "lib/timer.h"
#include "session/http_demand.h"

#define ENDED_KEPT_NS (600 * NS_PER_S)
#define ENDED_KEPT_MAX 256 /* attached processes that have ended; the oldest goes first */

/* It lasts from a session's first attach until the session is freed. */
struct attachment {
    struct waiter last_records;
    bool draining; /* that waiter waits */
    struct span *span;
    uid_t owner;
    char *rule;
    char *service;
    bool had_rule; /* even if root has taken over since */
};

static const struct attachment *attachment_of(const struct session *session)
{
    static const struct attachment none;

    return session_attachment(session) ?: &none;
}

struct span *attachment_span(const struct session *session)
{
    return attachment_of(session)->span;
}

const char *attachment_rule(const struct session *session)
{
    return attachment_of(session)->rule ?: "";
}

const char *attachment_service(const struct session *session)
{
    return attachment_of(session)->service ?: "";
}

uid_t attachment_owner(const struct session *session)
{
    return attachment_of(session)->owner;
}

double attachment_max_overhead_percent(const struct session *session)
{
    return attachment_span(session)->hold.max_overhead_percent;
}

void attachment_options(const struct session *session, struct trace_options *options)
{
    static const struct hold none;
    const struct hold *hold = attachment_span(session) ? &attachment_span(session)->hold : &none;

    *options = *session_options(session);
    options->http = hold->http;
    options->routes = hold->routes;
}

struct session *attachment_find(struct manager *manager, pid_t pid)
{
    struct session *session, *newest = NULL;

    for (session = manager->sessions; session; session = session_next(session)) {
        if (session_pid(session) == pid && attachment_span(session))
            newest = session;
    }
    return newest && !session_pid_is_reused(newest) ? newest : NULL;
}

static void set_text(char **text, const char *value)
{
    free(*text);
    *text = value ? memory_copy_text(value) : NULL;
}

static void open_span(struct session *session, bool by_user, double max_overhead_percent)
{
    struct span *span = span_open(session, by_user, max_overhead_percent, 0);

    slow_expire(&span->tally->slow);
    session_attachment(session)->span = span;
}

static void close_span(struct session *session)
{
    session_catch_up(session);
    session_tell(session, SESSION_ATTACH_CLOSING);
    span_close(attachment_span(session));
    session_attachment(session)->span = NULL;
}

static void on_drained(struct waiter *waiter, struct session *session,
                       const struct failure *failure)
{
    (void)failure;
    ((struct attachment *)waiter)->draining = false;
    session_tell(session, SESSION_ATTACH_OVER);
}

static void begin_afresh(struct session *session, const struct attach_request *request)
{
    struct attachment *attachment = session_attachment(session);

    if (attachment->draining) {
        session_cancel_wait(session, &attachment->last_records);
        on_drained(&attachment->last_records, session, NULL);
    }
    open_span(session, request->owner != 0, request->max_overhead_percent);
    set_text(&attachment->service, NULL);
    attachment->had_rule = false;
    log_info("attached to %d (%s)%s%s", session_pid(session), session_program(session)->comm,
             request->rule ? " by rule " : "", request->rule ?: "");
}

void attachment_begin(struct session *session, const struct attach_request *request)
{
    struct attachment *attachment =
        session_attachment(session) ?: memory_zeroed(1, sizeof(*attachment));
    /* A user takes over from nobody. */
    bool takes_over =
        !attachment->span || (request->owner == 0 && (attachment->rule || attachment->owner != 0));
    double percent = request->max_overhead_percent;
    struct hold *hold;

    session_set_attachment(session, attachment);
    if (!attachment->span)
        begin_afresh(session, request);
    hold = &attachment_span(session)->hold;
    http_demand_add(hold, request->options);
    if (percent != OVERHEAD_DEFAULT
            ? takes_over || request->owner == attachment->owner
            : takes_over && demand_is_below_default(hold->max_overhead_percent))
        hold->max_overhead_percent = percent;
    if (takes_over) {
        attachment->owner = request->owner;
        hold->by_user = request->owner != 0;
        set_text(&attachment->rule, request->rule);
    }
    /* A user chooses their processes' names, and must not add to a service's metrics. */
    if (request->owner == 0 && !attachment->service)
        set_text(&attachment->service, request->service);
    attachment->had_rule |= request->rule != NULL;
    session_review_limit(session);
    session_tell(session, SESSION_ATTACHED);
    if (!request->rule)
        session_tell(session, SESSION_CHANGED);
}

void attachment_change_rule(struct session *session, const char *rule, double max_overhead_percent)
{
    set_text(&session_attachment(session)->rule, rule);
    attachment_span(session)->hold.max_overhead_percent = max_overhead_percent;
    session_review_limit(session);
}

void attachment_backdate(struct session *session, uint64_t late_ns)
{
    struct span *span = attachment_span(session);

    if (span_first(session) != span || span_next(span))
        return;
    span->start.time_ns -= late_ns;
    span->start_unix_ns -= late_ns;
    session_add_blind_time(session, late_ns);
}

void attachment_reset(struct session *session)
{
    struct hold hold = attachment_span(session)->hold;
    struct trace_options options;

    attachment_options(session, &options);
    session_settle(session);
    close_span(session);
    open_span(session, hold.by_user, hold.max_overhead_percent);
    http_demand_add(&attachment_span(session)->hold, &options);
}

void attachment_end(struct session *session)
{
    struct attachment *attachment = session_attachment(session);

    if (!attachment_span(session))
        return;
    if (attachment->had_rule && session_is_tracing(session)) {
        attachment->draining = true;
        attachment->last_records.ready = on_drained;
        session_wait(session, WAIT_FIGURES, &attachment->last_records);
    }
    close_span(session);
    if (!session_is_tracing(session))
        return;
    log_info("detached from %d (%s)", session_pid(session), session_program(session)->comm);
    if (!attachment->rule)
        session_tell(session, SESSION_CHANGED);
}

/* Of the attached processes that have ended; or null. */
static struct session *find_oldest_ended(const struct manager *manager, size_t *count)
{
    struct session *session, *oldest = NULL;

    *count = 0;
    for (session = manager->sessions; session; session = session_next(session)) {
        if (!attachment_span(session) || session_is_tracing(session))
            continue;
        ++*count;
        if (!oldest || session_now_ns(session) < session_now_ns(oldest))
            oldest = session;
    }
    return oldest;
}

static int expire(sd_event_source *timer, uint64_t due_us, void *manager)
{
    struct session *oldest;
    size_t count;

    (void)due_us;
    while ((oldest = find_oldest_ended(manager, &count))) {
        uint64_t left_ns = metric_gain(clock_now_ns(), session_now_ns(oldest) + ENDED_KEPT_NS);

        if (left_ns && count <= ENDED_KEPT_MAX) {
            timer_start(timer, left_ns / 1000 + 1);
            break;
        }
        attachment_end(oldest);
    }
    return 0;
}

static void on_stopped(void *context, struct session *session)
{
    struct attachments *attachments = context;

    if (!attachment_span(session))
        return;
    session_tell(session, SESSION_ATTACH_OVER);
    if (!attachment_rule(session)[0])
        session_tell(session, SESSION_CHANGED);
    log_info(session_exited(session) ? "%d (%s) has ended"
                                     : "%d (%s) is no longer its tracer's process",
             session_pid(session), session_program(session)->comm);
    expire(attachments->expiry_timer, 0, session_manager(session));
}

/* The rules look at the new program afresh. */
static void on_other_program(void *context, struct session *session)
{
    (void)context;
    if (attachment_rule(session)[0])
        attachment_end(session);
}

static void on_shutdown(void *context, struct session *session)
{
    (void)context;
    attachment_end(session);
}

static void on_freed(void *context, struct session *session)
{
    struct attachment *attachment = session_attachment(session);

    (void)context;
    if (!attachment)
        return;
    free(attachment->rule);
    free(attachment->service);
    free(attachment);
}

int attachments_start(struct attachments *attachments, struct manager *manager)
{
    attachments->listener =
        (struct session_listener){.on = {[SESSION_STOPPED] = on_stopped,
                                         [SESSION_OTHER_PROGRAM] = on_other_program,
                                         [SESSION_SHUTDOWN] = on_shutdown,
                                         [SESSION_FREED] = on_freed},
                                  .context = attachments};
    manager_listen(manager, &attachments->listener);
    return timer_new(manager->loop, 0, expire, manager, &attachments->expiry_timer);
}
