#include "api/client.h"

#include <errno.h>

#include "api/parameters.h"
#include "session/guard.h"

static void on_ready(struct waiter *waiter, struct session *session, const struct failure *failure)
{
    struct client *client = (struct client *)waiter;

    waiter->holds = false;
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
    session_wait(session, reason, &client->waiter);
}

void client_fail_not_attached(struct client *client, pid_t pid)
{
    struct failure failure;

    failure_set(&failure, -ENOTCONN,
                "process %d is not attached; `perfctl status` lists those that are", pid);
    call_fail(client->call, &failure);
}

bool client_span_matters(const struct span *span)
{
    const struct session *session = span->session;

    return session->traceable || session->unscanned_since_ns ||
           (session->subject && session->subject->ghc);
}

struct session *client_drop_span(struct client *client, struct span *span)
{
    struct session *session = span->session;

    DL_DELETE2(client->spans, span, owner_prev, owner_next);
    client->span_count--;
    span_close(span);
    return session;
}

struct span *client_add_span(struct client *client, struct session *session)
{
    struct failure failure;
    struct span *span;
    size_t count, limit = client->peer.uid ? SESSION_USER_SPANS_MAX : SESSION_SPANS_MAX;

    DL_COUNT(session->spans, span, count);
    if (count >= limit || client->span_count >= CLIENT_SPANS_MAX) {
        failure_set(&failure, -E2BIG,
                    "too many measurements at once: the limits are %d of one process and %d by one "
                    "client",
                    (int)limit, CLIENT_SPANS_MAX);
        call_fail(client->call, &failure);
        return NULL;
    }
    span = span_open(session);
    span->by_user = client->peer.uid != 0;
    span->max_overhead_percent = client->max_overhead_percent;
    guard_choose_limit(session);
    DL_APPEND2(client->spans, span, owner_prev, owner_next);
    client->span_count++;
    return span;
}

bool client_pid(struct client *client, pid_t *pid)
{
    struct failure failure;
    uint64_t id;

    if (!parameters_id(client->call, "pid", true, INT32_MAX, &id))
        return false;
    if (access_check_namespace(&client->peer, &failure)) {
        call_fail(client->call, &failure);
        return false;
    }
    *pid = (pid_t)id;
    return true;
}

bool client_may_read(struct client *client, struct session *session)
{
    struct failure failure;

    if (access_check_read(&client->peer, session, &failure)) {
        call_fail(client->call, &failure);
        return false;
    }
    return true;
}

struct session *client_attached_session(struct client *client)
{
    struct session *session;
    pid_t pid;

    if (!client_pid(client, &pid))
        return NULL;
    session = manager_find_attached(client->api->manager, pid);
    if (!session)
        client_fail_not_attached(client, pid);
    return session && client_may_read(client, session) ? session : NULL;
}

struct span *client_find_span(const struct client *client, uint64_t id)
{
    struct span *span = client->spans;

    while (span && span->id != id)
        span = span->owner_next;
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
