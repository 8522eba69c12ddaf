/* It opens no span, so it keeps no process traced and adds nothing to the cost of a window. */
#include "api/client.h"
#include "api/report_figures.h"
#include "api/report_health.h"
#include "lib/memory.h"

struct tag_total {
    const struct tag *tag;
    struct figures figures;
    UT_hash_handle hh;
};

/* Only the wall time has a histogram, which spares most of the work of tally_grouped. */
static void make_legend(struct legend *legend)
{
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        const struct metric_info *info = &metric_table[metric];

        if (info->in_totals)
            legend_add(legend, info->name, info->unit, false, metric)->totals_only =
                metric != METRIC_WALL;
    }
}

static struct tag_total *sum_by_tag(const struct tally *tally, struct legend *legend)
{
    struct tag_total *sums = NULL, *sum;

    for (const struct row *row = tally->rows; row; row = row->hh.next) {
        HASH_FIND_PTR(sums, &row->key.tag, sum);
        if (!sum) {
            sum = memory_zeroed(1, sizeof(*sum));
            sum->tag = row->key.tag;
            HASH_ADD_PTR(sums, tag, sum);
        }
        figures_merge(&sum->figures, legend, &row->figures, legend);
    }
    return sums;
}

static void sum_free(struct tag_total *sum)
{
    figures_clear(&sum->figures);
    free(sum);
}

static void write_tag(struct writer *out, struct tag_total *sums, const struct legend *legend,
                      const struct tag *tag, uint64_t id, bool packed)
{
    struct tag_total *sum;

    HASH_FIND_PTR(sums, &tag, sum);
    if (!sum)
        return;
    write_open(out, NULL, '{');
    write_count(out, "id", id);
    write_name(out, "tag", tag->text);
    report_metrics(out, &sum->figures, legend, 0);
    report_histogram(out, figures_stat(&sum->figures, METRIC_WALL), packed);
    write_close(out, '}');
}

static void write_totals(struct writer *out, const struct span *span, bool packed)
{
    const struct tag_table *tags = &session_model(span->session)->window_tags;
    struct process_totals totals = span_totals(span);
    struct legend legend = {0};
    struct tag_total *sums;
    uint64_t id = 0;

    make_legend(&legend);
    sums = sum_by_tag(span->tally, &legend);
    write_count(out, "start_unix_ns", span->start_unix_ns);
    write_count(out, "traced_ns", totals.time_ns);
    write_count(out, "blind_ns", span_sees_markers(span) ? totals.blind_ns : totals.time_ns);
    write_count(out, "cpu_ns", totals.cpu_ns + totals.paused_cpu_ns);
    write_count(out, "markers", span->tally->markers);
    write_count(out, "lost", totals.lost_markers);
    write_open(out, "tags", '[');
    for (const struct tag *tag = tags->tags; tag; tag = tag->hh.next)
        write_tag(out, sums, &legend, tag, id++, packed);
    write_tag(out, sums, &legend, tags->overflow, id, packed);
    write_close(out, ']');
    report_span_health(out, span, &totals, packed);
    HASH_RELEASE(sums, sum_free);
    legend_clear(&legend);
}

static void totals_ready(struct client *client, struct session *session)
{
    if (!span_first(session)) {
        client_fail_not_attached(client, session_pid(session));
    } else if (access_check_read(&client->peer, session) && call_take_turn(client->call)) {
        write_totals(call_begin_reply(client->call),
                     attachment_span(session) ?: span_first_of_windows(session), client->packed);
        call_reply(client->call);
    }
}

void method_totals(struct client *client)
{
    struct session *session, *newest = NULL;
    pid_t pid;

    if (!client_pid(client, &pid))
        return;
    for (session = client->api->manager->sessions; session; session = session_next(session)) {
        if (session_pid(session) == pid && span_first(session))
            newest = session;
    }
    if (!newest)
        client_fail_not_attached(client, pid);
    else if (access_check_read(&client->peer, newest))
        client_wait(client, newest, WAIT_FIGURES, totals_ready);
}
