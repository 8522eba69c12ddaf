/* The methods that give figures. */
#include "api/client.h"
#include "api/parameters.h"
#include "api/report.h"
#include "api/report_figures.h"
#include "api/report_health.h"
#include "rules/rules.h"

static void report_ready(struct client *client, struct session *session)
{
    const struct span *span = client->span ?: attachment_span(session);

    if (!span)
        client_fail_not_attached(client, session_pid(session));
    if (!span || !access_check_read(&client->peer, session) || !call_take_turn(client->call))
        return;
    session_settle(session);
    if (client->shape.threads)
        report_threads(call_begin_reply(client->call), span);
    else
        report_windows(call_begin_reply(client->call), span, client->shape);
    call_reply(client->call);
}

static void ask_for_report(struct client *client)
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
        client_wait(client, session, WAIT_FIGURES, report_ready);
}

void method_windows(struct client *client)
{
    client->shape = (struct report_shape){.packed = client->packed};
    if (parameters_shape(client->call, &client->shape))
        ask_for_report(client);
}

void method_slow(struct client *client)
{
    struct report_shape *shape = &client->shape;

    *shape = (struct report_shape){
        .by = BY_TAG, .histograms = true, .packed = client->packed, .slowest = true};
    if (parameters_id(client->call, "since_unix_ns", false, INT64_MAX, &shape->since_unix_ns) &&
        parameters_id(client->call, "until_unix_ns", false, INT64_MAX, &shape->until_unix_ns))
        ask_for_report(client);
}

void method_threads(struct client *client)
{
    client->shape = (struct report_shape){.threads = true};
    ask_for_report(client);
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
        write_count(out, "pid", session_pid(span->session));
        write_close(out, '}');
    }
    write_close(out, ']');
    call_reply(client->call);
}

static void write_service(struct writer *out, const struct ledger_service *service, bool packed)
{
    static const char *const counts[SERVICE_COUNT_MAX] = {[SERVICE_MARKERS] = "markers",
                                                          [SERVICE_LOST] = "lost",
                                                          [SERVICE_UNMATCHED_END] = "unmatched_end",
                                                          [SERVICE_UNCLOSED] = "unclosed",
                                                          [SERVICE_CUT] = "cut",
                                                          [SERVICE_BROKEN] = "broken",
                                                          [SERVICE_EVICTED] = "evicted",
                                                          [SERVICE_TRACED_NS] = "traced_ns",
                                                          [SERVICE_COVERED_NS] = "covered_ns",
                                                          [SERVICE_PROBE_NS] = "probe_ns"};

    write_open(out, NULL, '{');
    write_text(out, "name", service->name);
    write_count(out, "processes", service->processes);
    write_count(out, "reduced", service->reduced);
    for (unsigned i = 0; i < SERVICE_COUNT_MAX; i++)
        write_count(out, counts[i], service->highest[i]);
    report_health(out, &service->health[BOOK_SHOWN], HEALTH_AGES | (packed ? HEALTH_PACKED : 0));
    write_open(out, "tags", '[');
    for (const struct ledger_tag *tag = service->tags; tag; tag = tag->hh.next) {
        const struct figures *figures = &tag->figures[BOOK_SHOWN];

        write_open(out, NULL, '{');
        write_name(out, "tag", tag->text);
        write_count(out, "windows", figures->sums[TAG_WINDOWS]);
        write_count(out, "points", figures->sums[TAG_POINTS]);
        report_metrics(out, figures, &service->legend,
                       REPORT_UNITS | REPORT_STATISTICS | REPORT_HISTOGRAMS |
                           (packed ? REPORT_PACKED : 0));
        write_close(out, '}');
    }
    write_close(out, ']');
    write_close(out, '}');
}

void method_services(struct client *client)
{
    struct manager *manager = client->api->manager;
    struct writer *out;

    if (!client_may_read_all(client, "the figures of all services"))
        return;
    ledger_read(&client->api->rules->ledger, manager->sessions);
    out = call_begin_reply(client->call);
    write_open(out, "services", '[');
    for (struct ledger_service *service = client->api->rules->ledger.services; service;
         service = service->hh.next)
        write_service(out, service, client->packed);
    write_close(out, ']');
    call_reply(client->call);
}
