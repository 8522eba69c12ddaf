/* The methods that begin and end tracing. */
#include <errno.h>
#include <string.h>

#include "api/client.h"
#include "api/describe.h"
#include "api/parameters.h"
#include "session/arming.h"
#include "session/discovery.h"
#include "session/ghc_events.h"

static void reply_empty(struct client *client, struct session *session)
{
    (void)session;
    call_reply(client->call);
}

static bool has_markers(struct client *client, struct session *session)
{
    struct failure failure;

    if (!client_may_read(client, session))
        return false;
    if (session->traceable && (client->any_program || arming_traceable(session->subject)))
        return true;
    caveats_no_markers(session, &failure);
    call_fail(client->call, &failure);
    return false;
}

static void attach_ready(struct client *client, struct session *session)
{
    if (!has_markers(client, session))
        return;
    session_attach(session, client->peer.uid, NULL, client->max_overhead_percent);
    describe_process(call_begin_reply(client->call), "process", session);
    call_reply(client->call);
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
        reply_span(client, client_add_span(client, session));
}

static void follow_ready(struct client *client, struct session *session)
{
    struct span *span;

    if (!client_may_read(client, session))
        return;
    DL_FOREACH2(client->spans, span, owner_next)
    {
        if (span->session == session)
            break;
    }
    if (!span)
        span = client_add_span(client, session);
    if (span)
        span->holds = true;
    reply_span(client, span);
}

/* A member of the group may open a span on what is traced anyway, if that changes nothing. */
static bool only_reads(const struct client *client, pid_t pid, const struct trace_options *options,
                       client_step *then)
{
    const struct session *session = manager_find_live(client->api->manager, pid);

    return client->peer.reads_all && then == measure_ready && session && session->attached &&
           !options->enable_ghc_events && !(options->max_overhead_percent > 0);
}

static bool is_launcher(const struct client *client, pid_t pid)
{
    struct identity own, child;

    return !identity_read(pid, &child) && child.parent == client->peer.pid &&
           !identity_read(client->peer.pid, &own) && strcmp(own.exe, child.exe) == 0;
}

static void trace_then(struct client *client, bool held, client_step *then)
{
    struct manager *manager = client->api->manager;
    struct trace_options options;
    struct session *session;
    struct failure failure;
    bool reads;
    pid_t pid;

    if (!client_pid(client, &pid) || !parameters_options(client->call, &options))
        return;
    options.held = held;
    options.insists = !held;
    options.is_launcher = held && options.wanted.count && is_launcher(client, pid);
    options.owner = client->peer.uid;
    options.privileged = client->peer.uid == 0;
    reads = only_reads(client, pid, &options, then);
    if ((!reads && access_check_trace(&client->peer, manager, pid, &options, &failure)) ||
        manager_trace(manager, pid, &options, &session, &failure)) {
        call_fail(client->call, &failure);
        return;
    }
    /* The pid may have passed to another process since the check. The session's is certain. */
    if (!reads && !access_may_trace(&client->peer, &session->identity))
        session->changed_hands = true;
    client->max_overhead_percent = options.max_overhead_percent;
    client->any_program = options.any_program;
    client->waiter.holds = held;
    client_wait(client, session, WAIT_PROBES, then);
}

void method_attach(struct client *client)
{
    trace_then(client, false, attach_ready);
}

void method_measure(struct client *client)
{
    trace_then(client, false, measure_ready);
}

void method_follow(struct client *client)
{
    struct span *span, *next;

    /* Most of a script's processes have no markers, and leave nothing to report. */
    DL_FOREACH_SAFE2(client->spans, span, next, owner_next) {
        if (span->session->phase != PHASE_TRACING && !client_span_matters(span))
            session_advance(client_drop_span(client, span));
    }
    trace_then(client, true, follow_ready);
}

static struct session *session_to_change(struct client *client)
{
    struct session *session = client_attached_session(client);
    struct failure failure;

    if (session && access_check_change(&client->peer, session, &failure)) {
        call_fail(client->call, &failure);
        return NULL;
    }
    return session;
}

void method_detach(struct client *client)
{
    struct session *session = session_to_change(client);

    if (!session)
        return;
    if (client->peer.uid == 0)
        discovery_decline(client->api->manager->discovery, &session->identity);
    else
        discovery_notice(client->api->manager->discovery, session->pid);
    session_detach(session);
    client_wait(client, session, WAIT_RELEASE, reply_empty);
}

void method_release(struct client *client)
{
    struct span *span = client_own_span(client);

    if (span)
        client_wait(client, client_drop_span(client, span), WAIT_RELEASE, reply_empty);
}

static void reset_ready(struct client *client, struct session *session)
{
    if (!session->attached) {
        client_fail_not_attached(client, session->pid);
        return;
    }
    session_reset(session);
    call_reply(client->call);
}

void method_reset(struct client *client)
{
    struct session *session = session_to_change(client);

    if (session)
        client_wait(client, session, WAIT_FIGURES, reset_ready);
}
