#include "api/methods.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <perfd/version.h>

#include "api/describe.h"
#include "api/parameters.h"
#include "api/report.h"
#include "api/service.h"
#include "session/feed.h"
#include "session/ghc_events.h"
#include "support/clock.h"
#include "support/memory.h"
#include "target/proc.h"

/* A connection's spans, and the state of its one call. */
struct client {
    struct waiter waiter;
    struct api *api;
    struct call *call;
    void (*then)(struct client *client, struct session *session);
    struct span *span; /* that the call names */
    struct span *spans;
    size_t span_count;
};

/* A reply that takes milliseconds to work out. */
struct inquiry {
    struct job job;
    struct call *call;
    void (*describe)(struct writer *out);
    struct writer text;
};

static void on_ready(struct waiter *waiter, struct session *session, const struct failure *failure)
{
    struct client *client = (struct client *)waiter;

    if (failure)
        call_fail(client->call, failure);
    else
        client->then(client, session);
}

static void wait_then(struct client *client, struct session *session, enum wait_for reason,
                      void (*then)(struct client *client, struct session *session))
{
    client->then = then;
    client->waiter.ready = on_ready;
    session_wait(session, reason, &client->waiter);
}

static void reply_empty(struct client *client, struct session *session)
{
    (void)session;
    call_reply(client->call);
}

static void fail_not_attached(struct client *client, pid_t pid)
{
    struct failure failure;

    failure_set(&failure, -ENOTCONN,
                "process %d is not attached; `perfctl status` lists those that are", pid);
    call_fail(client->call, &failure);
}

/* Returns the span's session, for the caller to advance. */
static struct session *drop_span(struct client *client, struct span *span)
{
    struct session *session = span->session;

    DL_DELETE2(client->spans, span, owner_prev, owner_next);
    client->span_count--;
    if (span->holds) {
        session->options.held = false;
        session->state->flags &= ~PROCESS_HELD;
    }
    span_close(span);
    return session;
}

static bool has_markers(struct client *client, struct session *session)
{
    struct failure failure;

    if (!session->traceable) {
        caveats_no_markers(session, &failure);
        call_fail(client->call, &failure);
    }
    return session->traceable;
}

static void attach_ready(struct client *client, struct session *session)
{
    if (!has_markers(client, session))
        return;
    session_attach(session);
    ghc_events_update(session);
    describe_process(call_begin_reply(client->call), "process", session);
    call_reply(client->call);
}

static struct span *add_span(struct client *client, struct session *session)
{
    struct failure failure;
    struct span *span;
    size_t count;

    DL_COUNT(session->spans, span, count);
    if (count >= SESSION_SPANS_MAX || client->span_count >= CLIENT_SPANS_MAX) {
        failure_set(&failure, -E2BIG,
                    "too many measurements at once: the limits are %d of one process and %d by one "
                    "client",
                    SESSION_SPANS_MAX, CLIENT_SPANS_MAX);
        call_fail(client->call, &failure);
        return NULL;
    }
    span = span_open(session);
    DL_APPEND2(client->spans, span, owner_prev, owner_next);
    client->span_count++;
    return span;
}

static void reply_span(struct client *client, const struct span *span)
{
    struct writer *out;

    if (!span)
        return;
    ghc_events_update(span->session);
    out = call_begin_reply(client->call);
    write_count(out, "span", span->id);
    describe_process(out, "process", span->session);
    call_reply(client->call);
}

static void measure_ready(struct client *client, struct session *session)
{
    if (has_markers(client, session))
        reply_span(client, add_span(client, session));
}

static void follow_ready(struct client *client, struct session *session)
{
    struct span *span;

    DL_FOREACH2(client->spans, span, owner_next)
    {
        if (span->session == session)
            break;
    }
    if (!span)
        span = add_span(client, session);
    if (span)
        span->holds = true;
    reply_span(client, span);
}

static void trace_then(struct client *client, bool held,
                       void (*then)(struct client *client, struct session *session))
{
    struct trace_options options;
    struct session *session;
    struct failure failure;
    uint64_t pid;

    if (!parameters_id(client->call, "pid", true, INT32_MAX, &pid) ||
        !parameters_options(client->call, &options))
        return;
    options.held = held;
    if (manager_trace(client->api->manager, pid, &options, &session, &failure))
        call_fail(client->call, &failure);
    else
        wait_then(client, session, WAIT_PROBES, then);
}

static void attach(struct client *client)
{
    trace_then(client, false, attach_ready);
}

static void measure(struct client *client)
{
    trace_then(client, false, measure_ready);
}

static void follow(struct client *client)
{
    struct span *span, *next;

    /* Most of a script's processes have no markers, and leave nothing to report. */
    DL_FOREACH_SAFE2(client->spans, span, next, owner_next) {
        if (span->session->phase != PHASE_TRACING && !span->session->traceable)
            session_advance(drop_span(client, span));
    }
    trace_then(client, true, follow_ready);
}

static struct session *attached_session(struct client *client)
{
    struct session *session;
    uint64_t pid;

    if (!parameters_id(client->call, "pid", true, INT32_MAX, &pid))
        return NULL;
    session = manager_find_attached(client->api->manager, pid);
    if (!session)
        fail_not_attached(client, pid);
    return session;
}

static struct span *own_span(struct client *client)
{
    struct span *span;
    uint64_t id;

    if (!parameters_id(client->call, "span", true, INT64_MAX, &id))
        return NULL;
    DL_FOREACH2(client->spans, span, owner_next)
    {
        if (span->id == id)
            return span;
    }
    call_invalid(client->call, "span");
    return NULL;
}

static void detach(struct client *client)
{
    struct session *session = attached_session(client);

    if (!session)
        return;
    session_detach(session);
    wait_then(client, session, WAIT_RELEASE, reply_empty);
}

static void release(struct client *client)
{
    struct span *span = own_span(client);

    if (span)
        wait_then(client, drop_span(client, span), WAIT_RELEASE, reply_empty);
}

static void reset_ready(struct client *client, struct session *session)
{
    if (!session->attached) {
        fail_not_attached(client, session->pid);
        return;
    }
    session_reset(session);
    call_reply(client->call);
}

static void reset(struct client *client)
{
    struct session *session = attached_session(client);

    if (session)
        wait_then(client, session, WAIT_FIGURES, reset_ready);
}

static void reply_report(struct client *client, struct session *session,
                         void (*report)(struct writer *out, const struct span *span))
{
    const struct span *span = client->span ? client->span : session->attached;

    if (!span) {
        fail_not_attached(client, session->pid);
        return;
    }
    feed_settle(session);
    report(call_begin_reply(client->call), span);
    call_reply(client->call);
}

static void windows_ready(struct client *client, struct session *session)
{
    reply_report(client, session, report_windows);
}

static void threads_ready(struct client *client, struct session *session)
{
    reply_report(client, session, report_threads);
}

static void figures_then(struct client *client,
                         void (*then)(struct client *client, struct session *session))
{
    struct session *session;
    uint64_t pid, span;

    if (!parameters_id(client->call, "pid", false, INT32_MAX, &pid) ||
        !parameters_id(client->call, "span", false, INT64_MAX, &span))
        return;
    if (pid && span) {
        call_invalid(client->call, "span");
        return;
    }
    client->span = span ? own_span(client) : NULL;
    session = !span ? attached_session(client) : client->span ? client->span->session : NULL;
    if (session)
        wait_then(client, session, WAIT_FIGURES, then);
}

static void windows(struct client *client)
{
    figures_then(client, windows_ready);
}

static void threads(struct client *client)
{
    figures_then(client, threads_ready);
}

static void spans(struct client *client)
{
    struct writer *out = call_begin_reply(client->call);
    struct span *span;

    write_open(out, "spans", '[');
    DL_FOREACH2(client->spans, span, owner_next)
    {
        /* One whose runtime was refused has no figures, but its report says why. */
        if (!span->session->traceable && !span->session->subject->ghc)
            continue;
        write_open(out, NULL, '{');
        write_count(out, "span", span->id);
        write_count(out, "pid", span->session->pid);
        write_close(out, '}');
    }
    write_close(out, ']');
    call_reply(client->call);
}

static void status(struct client *client)
{
    struct manager *manager = client->api->manager;
    struct writer *out = call_begin_reply(client->call);
    struct session *session;
    uint64_t rss_bytes = 0;

    proc_own_rss_bytes(&rss_bytes);
    write_text(out, "version", PERFD_VERSION);
    write_count(out, "pid", getpid());
    write_count(out, "uptime_ns", clock_now_ns() - manager->started_ns);
    write_count(out, "rss_bytes", rss_bytes);
    write_count(out, "clients", server_connections(client->api->server));
    write_open(out, "processes", '[');
    DL_FOREACH(manager->sessions, session) {
        if (!session->spans && session->phase != PHASE_TRACING)
            continue;
        feed_catch_up(session);
        describe_process(out, NULL, session);
    }
    write_close(out, ']');
    call_reply(client->call);
}

static void run_inquiry(struct job *job)
{
    struct inquiry *inquiry = (struct inquiry *)job;

    inquiry->describe(&inquiry->text);
}

static void finish_inquiry(struct job *job)
{
    struct inquiry *inquiry = (struct inquiry *)job;

    write_raw(call_begin_reply(inquiry->call), inquiry->text.text, inquiry->text.bytes);
    call_reply(inquiry->call);
    free(inquiry->text.text);
    free(inquiry);
}

static void inquire(struct client *client, void (*describe)(struct writer *out))
{
    struct inquiry *inquiry = memory_zeroed(1, sizeof(*inquiry));

    *inquiry = (struct inquiry){.job = {.run = run_inquiry, .done = finish_inquiry},
                                .call = client->call,
                                .describe = describe};
    pool_submit(client->api->manager->workers, &inquiry->job);
}

static void events(struct client *client)
{
    inquire(client, describe_events);
}

static void doctor(struct client *client)
{
    inquire(client, describe_checks);
}

static const struct method {
    const char *name;
    void (*handle)(struct client *client);
    const char *parameters[3];
} methods[] = {
    {PERFD_INTERFACE ".Attach", attach, {"pid", "options"}},
    {PERFD_INTERFACE ".Detach", detach, {"pid"}},
    {PERFD_INTERFACE ".Reset", reset, {"pid"}},
    {PERFD_INTERFACE ".Measure", measure, {"pid", "options"}},
    {PERFD_INTERFACE ".Follow", follow, {"pid", "options"}},
    {PERFD_INTERFACE ".Release", release, {"span"}},
    {PERFD_INTERFACE ".Spans", spans, {NULL}},
    {PERFD_INTERFACE ".Windows", windows, {"pid", "span"}},
    {PERFD_INTERFACE ".Threads", threads, {"pid", "span"}},
    {PERFD_INTERFACE ".Status", status, {NULL}},
    {PERFD_INTERFACE ".Events", events, {NULL}},
    {PERFD_INTERFACE ".Doctor", doctor, {NULL}},
};

void methods_call(void *context, struct call *call)
{
    const struct method *method = methods;
    struct client *client = call->client;
    struct failure failure;

    while (method < methods + ARRAY_LENGTH(methods) && strcmp(method->name, call->method) != 0)
        method++;
    if (method == methods + ARRAY_LENGTH(methods)) {
        service_call(call);
        return;
    }
    if (call->uid != 0 && call->uid != geteuid()) {
        failure_set(&failure, -EPERM, "not permitted: only root may use this perfd; try sudo");
        call_fail(call, &failure);
        return;
    }
    if (!client) {
        call->client = client = memory_zeroed(1, sizeof(*client));
        client->api = context;
        client->call = call;
    }
    if (parameters_known(call, call->parameters, method->parameters))
        method->handle(client);
}

void methods_hang_up(void *context, void *data)
{
    struct client *client = data;

    (void)context;
    while (client->spans)
        session_advance(drop_span(client, client->spans));
    free(client);
}
