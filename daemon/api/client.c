#include "api/client.h"

#include <errno.h>

#include "api/parameters.h"
#include "observe/attachment.h"
#include "session/http_demand.h"

static void on_ready(struct waiter *waiter, struct session *session, const struct failure *failure)
{
    struct client *client = (struct client *)waiter;

    waiter->is_tracer = false;
    if (failure)
        call_fail(client->call, failure);
    else
        client->then(client, session);
}

void client_wait(struct client *client, struct session *session, enum wait_for reason,
                 client_step *then)
{
    client->then = then;
    client->waiter.ready = on_ready;
    client->waiter.by_user = client->peer.uid != 0;
    session_wait(session, reason, &client->waiter);
}

void client_fail_not_attached(struct client *client, pid_t pid)
{
    call_refuse(client->call, -ENOTCONN,
                "process %d is not attached; `perfctl status` lists those that are", pid);
}

bool client_span_matters(const struct span *span)
{
    const struct session *session = span->session;

    return session_has_figures(session) || session_coverage(session)->unscanned_since_ns ||
           target_runtime(session_program(session))->refused[0];
}

void client_drop_span(struct client *client, struct span *span)
{
    DL_DELETE2(client->spans, span, owner_prev, owner_next);
    client->span_count--;
    span_close(span);
}

struct span *client_add_span(struct client *client, struct session *session)
{
    struct span *span;
    size_t count = 0, limit = client->peer.uid ? SESSION_USER_SPANS_MAX : SESSION_SPANS_MAX;

    for (span = span_first(session); span; span = span_next(span))
        count++;
    if (count >= limit || client->span_count >= CLIENT_SPANS_MAX) {
        call_refuse(client->call, -E2BIG,
                    "too many measurements at once: the limits are %d of one process and %d by one "
                    "client",
                    (int)limit, CLIENT_SPANS_MAX);
        return NULL;
    }
    span = span_open(session, client->peer.uid != 0, client->max_overhead_percent,
                     client->waiter.unneeded_detail);
    /* What it has from its start it keeps to its end, whoever asked. */
    http_demand_add(&span->hold, session_options(session));
    DL_APPEND2(client->spans, span, owner_prev, owner_next);
    client->span_count++;
    return span;
}

bool client_pid(struct client *client, pid_t *pid)
{
    uint64_t id;

    if (!parameters_id(client->call, "pid", true, INT32_MAX, &id))
        return false;
    *pid = (pid_t)id;
    if (!client->peer.other_pid_namespace)
        return true;
    return call_refuse(client->call, -EPERM,
                       "not permitted: you are in another PID namespace than perfd, where this pid "
                       "means another process. Run perfctl beside perfd, or start a perfd here");
}

bool client_may_read_all(struct client *client, const char *what)
{
    if (client->peer.reads_all)
        return call_take_turn(client->call);
    return call_refuse(client->call, -EPERM,
                       "not permitted to read %s. Use sudo, or join the group " ACCESS_GROUP, what);
}

struct session *client_attached_session(struct client *client)
{
    struct session *session;
    pid_t pid;

    if (!client_pid(client, &pid))
        return NULL;
    session = attachment_find(client->api->manager, pid);
    if (!session)
        client_fail_not_attached(client, pid);
    return session && access_check_read(&client->peer, session) ? session : NULL;
}

struct span *client_find_span(const struct client *client, uint64_t id)
{
    struct span *span;

    LL_SEARCH_SCALAR2(client->spans, span, id, id, owner_next);
    return span;
}

struct span *client_own_span(struct client *client)
{
    struct span *span;
    uint64_t id;

    if (!parameters_id(client->call, "span", true, INT64_MAX, &id))
        return NULL;
    span = client_find_span(client, id);
    if (!span)
        call_invalid(client->call, "span");
    return span;
}
