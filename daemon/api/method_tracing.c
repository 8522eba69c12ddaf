/* The methods that begin and end tracing. */
#include <string.h>

#include <perfd/detail.h>

#include "api/client.h"
#include "api/describe.h"
#include "api/parameters.h"
#include "observe/attachment.h"
#include "rules/rule.h"
#include "rules/rules.h"

static void reply_empty(struct client *client, struct session *session)
{
    (void)session;
    call_reply(client->call);
}

static bool has_markers(struct client *client, struct session *session)
{
    struct failure failure;

    if (!access_check_read(&client->peer, session))
        return false;
    if (session_has_figures(session) && (client->any_program || session_has_markers(session)))
        return true;
    caveats_no_markers(session, &failure);
    return call_fail(client->call, &failure);
}

static void attach_ready(struct client *client, struct session *session)
{
    char service[RULE_TEXT_MAX];

    if (!has_markers(client, session))
        return;
    rule_service(NULL, session_identity(session), service);
    attachment_begin(session,
                     &(struct attach_request){client->peer.uid, NULL, service,
                                              client->max_overhead_percent, client->attaching});
    describe_process(call_begin_reply(client->call), "process", session);
    call_reply(client->call);
}

static void reply_span(struct client *client, const struct span *span)
{
    struct writer *out;

    if (!span)
        return;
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

    if (!access_check_read(&client->peer, session))
        return;
    LL_SEARCH_SCALAR2(client->spans, span, session, session, owner_next);
    if (!span)
        span = client_add_span(client, session);
    if (span)
        span->hold.is_tracer = true;
    reply_span(client, span);
}

/* A member of the group may open a span on what is traced anyway, if that changes nothing. */
static bool only_reads(const struct client *client, pid_t pid, const struct trace_options *options,
                       client_step *then)
{
    const struct session *session = session_find(client->api->manager, pid);

    return client->peer.reads_all && then == measure_ready && session && attachment_span(session) &&
           !trace_options_switch_on(options) &&
           (options->max_overhead_percent == OVERHEAD_DEFAULT ||
            (options->max_overhead_percent == OVERHEAD_UNLIMITED &&
             session_options(session)->max_overhead_percent == OVERHEAD_UNLIMITED));
}

static bool is_launcher(const struct client *client, pid_t pid)
{
    struct identity own, child;

    return !identity_read(pid, &child) && child.parent == client->peer.pid &&
           !identity_read(client->peer.pid, &own) && strcmp(own.exe, child.exe) == 0;
}

static bool read_unneeded_detail(struct call *call, unsigned *detail)
{
    const json_t *names = json_object_get(call->parameters, "without");

    *detail = 0;
    if (names && !json_is_null(names) && !json_is_array(names))
        return call_invalid(call, "without");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i)) ?: "";
        unsigned index = 0;

        while (index < DETAIL_CLASSES && strcmp(name, detail_name(index)) != 0)
            index++;
        if (index == DETAIL_CLASSES && strcmp(name, "markers") != 0)
            return call_invalid(call, "without");
        *detail |= index == DETAIL_CLASSES ? DETAIL_MARKERS : 1U << index;
    }
    return true;
}

static void trace_then(struct client *client, bool held, client_step *then)
{
    struct manager *manager = client->api->manager;
    struct trace_options options;
    struct session *session;
    struct failure failure;
    bool reads;
    pid_t pid;

    if (!client_pid(client, &pid) || !parameters_options(client->call, &options) ||
        !read_unneeded_detail(client->call, &client->waiter.unneeded_detail))
        return;
    if (held && options.max_overhead_percent == OVERHEAD_DEFAULT)
        options.max_overhead_percent = OVERHEAD_UNLIMITED;
    options.held = held;
    options.requires_wanted = !held;
    options.is_launcher = held && options.wanted.count && is_launcher(client, pid);
    options.owner = client->peer.uid;
    options.privileged = client->peer.uid == 0;
    reads = only_reads(client, pid, &options, then);
    if (!reads && !access_check_trace(&client->peer, manager, pid, &options))
        return;
    if (manager_trace(manager, pid, &options, &session, &failure)) {
        call_fail(client->call, &failure);
        return;
    }
    /* The pid may have passed to another process since the check. The session's is certain. */
    if (!reads && !access_may_trace(&client->peer, session_identity(session)))
        session_set_changed_hands(session);
    /* One who only reads has no say in the limit, even once the attach has gone. */
    if (reads && !access_may_trace(&client->peer, session_identity(session)))
        options.max_overhead_percent = OVERHEAD_DEFAULT;
    client->max_overhead_percent = options.max_overhead_percent;
    client->waiter.unlimited = options.max_overhead_percent == OVERHEAD_UNLIMITED;
    client->any_program = options.any_program;
    if (then == attach_ready) {
        client->attaching = memory_resize(client->attaching, 1, sizeof(options));
        *client->attaching = options;
    }
    client->waiter.is_tracer = held;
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
        if (!session_is_tracing(span->session) && !client_span_matters(span))
            client_drop_span(client, span);
    }
    trace_then(client, true, follow_ready);
}

static struct session *session_to_change(struct client *client)
{
    struct session *session = client_attached_session(client);

    return session && access_check_change(&client->peer, session) ? session : NULL;
}

void method_detach(struct client *client)
{
    struct session *session = session_to_change(client);

    if (!session)
        return;
    if (client->peer.uid == 0)
        discovery_decline(client->api->rules->discovery, session_identity(session));
    else
        discovery_notice(client->api->rules->discovery, session_pid(session));
    attachment_end(session);
    client_wait(client, session, WAIT_RELEASE, reply_empty);
}

void method_release(struct client *client)
{
    struct span *span = client_own_span(client);

    if (!span)
        return;
    client_wait(client, span->session, WAIT_RELEASE, reply_empty);
    client_drop_span(client, span);
}

static void reset_ready(struct client *client, struct session *session)
{
    if (!attachment_span(session)) {
        client_fail_not_attached(client, session_pid(session));
        return;
    }
    attachment_reset(session);
    call_reply(client->call);
}

void method_reset(struct client *client)
{
    struct session *session = session_to_change(client);

    if (session)
        client_wait(client, session, WAIT_FIGURES, reset_ready);
}
