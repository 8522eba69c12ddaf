/* The methods that give figures. */
#include "api/method_figures.h"

#include <errno.h>

#include "api/parameters.h"
#include "api/report.h"
#include "session/feed.h"

#define UNSENT_BYTES_MAX (64 << 20)

static bool has_room_for_reply(struct client *client)
{
    struct failure failure;

    if (client->peer.uid == 0 || server_unsent_bytes(client->api->server) < UNSENT_BYTES_MAX)
        return true;
    failure_set(&failure, -E2BIG,
                "other clients have left %d MiB of replies unread; try again in %d s",
                UNSENT_BYTES_MAX >> 20, STALL_S);
    call_fail(client->call, &failure);
    return false;
}

bool figures_allow_all(struct client *client, const char *what)
{
    struct failure failure;

    if (client->peer.reads_all)
        return has_room_for_reply(client);
    failure_set(&failure, -EPERM,
                "not permitted to read %s. Use sudo, or join the group " ACCESS_GROUP, what);
    call_fail(client->call, &failure);
    return false;
}

/* The span that the call names, brought up to now. Null if it has answered with an error. */
static const struct span *settled_span(struct client *client, struct session *session)
{
    const struct span *span = client->span ? client->span : session->attached;

    if (!span)
        client_fail_not_attached(client, session->pid);
    if (!span || !client_may_read(client, session) || !has_room_for_reply(client))
        return NULL;
    feed_settle(session);
    return span;
}

static void windows_ready(struct client *client, struct session *session)
{
    const struct span *span = settled_span(client, session);

    if (!span)
        return;
    report_windows(call_begin_reply(client->call), span, client->shape);
    call_reply(client->call);
}

static void threads_ready(struct client *client, struct session *session)
{
    const struct span *span = settled_span(client, session);

    if (!span)
        return;
    report_threads(call_begin_reply(client->call), span);
    call_reply(client->call);
}

static void figures_then(struct client *client, client_step *then)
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
    client->span = span ? client_own_span(client) : NULL;
    session = !span ? client_attached_session(client) : client->span ? client->span->session : NULL;
    if (session)
        client_wait(client, session, WAIT_FIGURES, then);
}

void method_windows(struct client *client)
{
    client->shape = (struct report_shape){0};
    if (parameters_shape(client->call, &client->shape))
        figures_then(client, windows_ready);
}

void method_slow(struct client *client)
{
    struct report_shape *shape = &client->shape;

    *shape = (struct report_shape){.by = BY_TAG, .histograms = true, .slowest = true};
    if (parameters_id(client->call, "since_unix_ns", false, INT64_MAX, &shape->since_unix_ns) &&
        parameters_id(client->call, "until_unix_ns", false, INT64_MAX, &shape->until_unix_ns))
        figures_then(client, windows_ready);
}

void method_threads(struct client *client)
{
    figures_then(client, threads_ready);
}

void method_spans(struct client *client)
{
    struct writer *out = call_begin_reply(client->call);
    struct span *span;

    write_open(out, "spans", '[');
    DL_FOREACH2(client->spans, span, owner_next)
    {
        if (!client_span_matters(span))
            continue;
        write_open(out, NULL, '{');
        write_count(out, "span", span->id);
        write_count(out, "pid", span->session->pid);
        write_close(out, '}');
    }
    write_close(out, ']');
    call_reply(client->call);
}

static void write_ledger_metric(struct writer *out, const struct ledger_metric *metric)
{
    const struct stat_summary *stat = &metric->stats[BOOK_SHOWN];

    write_open(out, metric->name, '{');
    write_text(out, "unit", metric->unit);
    if (metric->has_histogram) {
        report_stat_fields(out, stat, true);
    } else {
        write_count(out, "count", stat->count);
        write_count(out, "total", stat->total);
    }
    write_close(out, '}');
}

static void write_service(struct writer *out, const struct ledger_service *service)
{
    static const char *const counts[SERVICE_COUNT_MAX] = {[SERVICE_MARKERS] = "markers",
                                                          [SERVICE_LOST] = "lost",
                                                          [SERVICE_UNMATCHED_END] = "unmatched_end",
                                                          [SERVICE_UNCLOSED] = "unclosed",
                                                          [SERVICE_CUT] = "cut",
                                                          [SERVICE_TRACED_NS] = "traced_ns",
                                                          [SERVICE_COVERED_NS] = "covered_ns",
                                                          [SERVICE_PROBE_NS] = "probe_ns"};

    write_open(out, NULL, '{');
    write_text(out, "name", service->name);
    write_count(out, "processes", service->processes);
    for (unsigned i = 0; i < SERVICE_COUNT_MAX; i++)
        write_count(out, counts[i], service->highest[i]);
    write_open(out, "tags", '[');
    for (const struct ledger_tag *tag = service->tags; tag; tag = tag->hh.next) {
        write_open(out, NULL, '{');
        write_text(out, "tag", tag->text);
        write_count(out, "windows", tag->windows[BOOK_SHOWN]);
        write_count(out, "points", tag->points[BOOK_SHOWN]);
        write_open(out, "metrics", '{');
        for (size_t i = 0; i < tag->metric_count; i++)
            write_ledger_metric(out, &tag->metrics[i]);
        write_close(out, '}');
        write_close(out, '}');
    }
    write_close(out, ']');
    write_close(out, '}');
}

void method_services(struct client *client)
{
    struct manager *manager = client->api->manager;
    struct writer *out;

    if (!figures_allow_all(client, "the figures of all services"))
        return;
    ledger_read(&manager->ledger, manager->sessions);
    out = call_begin_reply(client->call);
    write_open(out, "services", '[');
    for (struct ledger_service *service = manager->ledger.services; service;
         service = service->hh.next)
        write_service(out, service);
    write_close(out, ']');
    call_reply(client->call);
}
