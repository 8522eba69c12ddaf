/* It opens no span, so it keeps no process traced and adds nothing to the cost of a window. */
#include "api/method_totals.h"

#include "api/client.h"
#include "api/report.h"
#include "support/memory.h"

static const enum metric summed[] = {METRIC_WALL,    METRIC_CPU, METRIC_RUNQUEUE,
                                     METRIC_BLOCKED, METRIC_GC,  METRIC_ALLOC};

struct tag_sum {
    const struct tag *tag;
    uint64_t counts[ARRAY_LENGTH(summed)];
    uint64_t totals[ARRAY_LENGTH(summed)];
    UT_hash_handle hh;
    struct stat_summary wall;
};

/* Unlike tally_grouped, it merges only one histogram of each row. */
static struct tag_sum *sum_by_tag(const struct tally *tally)
{
    struct tag_sum *sums = NULL, *sum;

    for (const struct row *row = tally->rows; row; row = row->hh.next) {
        HASH_FIND_PTR(sums, &row->key.tag, sum);
        if (!sum) {
            sum = memory_zeroed(1, sizeof(*sum));
            sum->tag = row->key.tag;
            HASH_ADD_PTR(sums, tag, sum);
        }
        stat_merge(&sum->wall, &row->stats[METRIC_WALL]);
        for (size_t i = 0; i < ARRAY_LENGTH(summed); i++) {
            sum->counts[i] += row->stats[summed[i]].count;
            sum->totals[i] += row->stats[summed[i]].total;
        }
    }
    return sums;
}

static void sum_free(struct tag_sum *sum)
{
    stat_clear(&sum->wall);
    free(sum);
}

static void write_histogram(struct writer *out, const struct stat_summary *stat)
{
    struct stat_bucket buckets[STAT_BUCKETS_MAX];

    report_histogram(out, buckets, stat_buckets(stat, buckets));
}

static void write_tag(struct writer *out, struct tag_sum *sums, const struct tag *tag, uint64_t id)
{
    struct tag_sum *sum;

    HASH_FIND_PTR(sums, &tag, sum);
    if (!sum)
        return;
    write_open(out, NULL, '{');
    write_count(out, "id", id);
    write_text(out, "tag", tag->text);
    write_open(out, "metrics", '{');
    for (size_t i = 0; i < ARRAY_LENGTH(summed); i++) {
        if (!sum->counts[i])
            continue;
        write_open(out, metric_table[summed[i]].name, '{');
        write_count(out, "count", sum->counts[i]);
        write_count(out, "total", sum->totals[i]);
        write_close(out, '}');
    }
    write_close(out, '}');
    write_histogram(out, &sum->wall);
    write_close(out, '}');
}

static void write_totals(struct writer *out, const struct span *span)
{
    const struct tag_table *tags = &span->session->model->window_tags;
    struct process_totals totals = span_totals(span);
    struct tag_sum *sums = sum_by_tag(span->tally);
    uint64_t id = 0;

    write_count(out, "start_unix_ns", span->start_unix_ns);
    write_count(out, "traced_ns", totals.time_ns);
    write_count(out, "blind_ns", totals.blind_ns);
    write_count(out, "cpu_ns", totals.cpu_ns + totals.paused_cpu_ns);
    write_count(out, "lost", totals.lost_markers);
    write_open(out, "tags", '[');
    for (const struct tag *tag = tags->tags; tag; tag = tag->hh.next)
        write_tag(out, sums, tag, id++);
    write_tag(out, sums, tags->overflow, id);
    write_close(out, ']');
    HASH_RELEASE(sums, sum_free);
}

static void totals_ready(struct client *client, struct session *session)
{
    if (!session->spans) {
        client_fail_not_attached(client, session->pid);
    } else if (client_may_read(client, session)) {
        write_totals(call_begin_reply(client->call),
                     session->attached ? session->attached : session->spans);
        call_reply(client->call);
    }
}

void method_totals(struct client *client)
{
    struct session *session, *newest = NULL;
    pid_t pid;

    if (!client_pid(client, &pid))
        return;
    DL_FOREACH(client->api->manager->sessions, session) {
        if (session->pid == pid && session->spans)
            newest = session;
    }
    if (!newest)
        client_fail_not_attached(client, pid);
    else if (client_may_read(client, newest))
        client_wait(client, newest, WAIT_FIGURES, totals_ready);
}
