#include "api/report.h"

#include <sys/param.h>

#include "api/describe.h"
#include "api/report_figures.h"
#include "api/report_health.h"
#include "lib/clock.h"
#include "observe/slowest.h"

static void write_other(struct writer *out, const struct other_thread *other, bool rest,
                        bool has_alloc)
{
    write_open(out, NULL, '{');
    if (rest) {
        write_text(out, "thread", NULL);
    } else {
        write_open(out, "thread", '{');
        describe_thread_fields(out, other->key, false, other->label);
        write_close(out, '}');
    }
    write_count(out, "cpu_ns", other->cpu_ns);
    if (has_alloc && (rest || other->key.kind == THREAD_HASKELL))
        write_count(out, "alloc_bytes", other->alloc_bytes);
    write_close(out, '}');
}

static void write_others(struct writer *out, const struct others *others, bool has_alloc)
{
    write_open(out, "others", '[');
    for (size_t i = 0; i < others->count; i++)
        write_other(out, &others->threads[i], false, has_alloc);
    if (others->rest.cpu_ns || others->rest.alloc_bytes)
        write_other(out, &others->rest, true, has_alloc);
    write_close(out, ']');
    write_bool(out, "others_complete", !others->incomplete);
}

static void write_row(struct writer *out, const struct row *row, const struct legend *legend,
                      bool has_alloc, struct report_shape shape)
{
    const struct tally_thread *thread = row->key.thread;

    write_open(out, NULL, '{');
    write_name(out, "tag", row->key.tag->text);
    if (shape.by == BY_TAG) {
        write_text(out, "thread", NULL);
    } else {
        write_open(out, "thread", '{');
        if (shape.by == BY_LABEL)
            write_label(out, thread->label);
        else
            describe_thread_fields(out, thread->key, thread->folded, thread->label);
        write_close(out, '}');
    }
    report_row(out, &row->figures, legend,
               REPORT_STATISTICS | (shape.histograms ? REPORT_HISTOGRAMS : 0) |
                   (shape.corrected ? REPORT_CORRECTED : 0) | (shape.packed ? REPORT_PACKED : 0));
    if (row->others)
        write_others(out, row->others, has_alloc);
    write_close(out, '}');
}

static void write_units(struct writer *out, const struct caveats *caveats)
{
    write_open(out, "units", '{');
    for (size_t i = 0; i < caveats->column_count; i++) {
        const struct column *column = &caveats->columns[i];

        if (!column->unavailable)
            write_text(out, column->name, column->unit);
        if (column->metric == METRIC_PROCESS_CPU && !caveats->no_ticks)
            report_estimate_units(out);
    }
    write_close(out, '}');
}

static void write_points(struct writer *out, const struct tally *tally)
{
    write_open(out, "points", '[');
    for (const struct tag_counts *counts = tally->tags; counts; counts = counts->hh.next)
        report_point(out, counts->tag->text, counts->sums);
    write_close(out, ']');
}

static void write_tag(struct writer *out, const struct tally *tally, const struct tag *tag,
                      struct tag_counts *all)
{
    static const struct tag_counts none;
    const struct tag_counts *found;

    if (!tag)
        return;
    HASH_FIND_PTR(tally->tags, &tag, found);
    found = found ?: &none;
    report_tag(out, tag->text, found->sums, tag->open);
    sums_add(all->sums, found->sums, TAG_MARKER_SUMS);
}

static void write_anomalies(struct writer *out, const struct span *span, uint64_t lost)
{
    const struct tag_table *tags = &session_model(span->session)->window_tags;
    struct tag_counts all = {0};

    write_open(out, "tags", '[');
    for (const struct tag *tag = tags->tags; tag; tag = tag->hh.next)
        write_tag(out, span->tally, tag, &all);
    write_tag(out, span->tally, tags->overflow, &all);
    write_close(out, ']');
    report_anomalies(out, all.sums, lost);
}

static void write_slow_tag(struct writer *out, const struct span *span,
                           const struct caveats *caveats, const struct tag *tag,
                           const struct slow_list *list, int64_t offset_ns)
{
    write_open(out, NULL, '{');
    write_name(out, "tag", tag->text);
    write_count(out, "dropped_ns", list->dropped_ns);
    write_open(out, "windows", '[');
    for (size_t i = 0; i < list->count; i++) {
        write_open(out, NULL, '{');
        write_count(out, "start_unix_ns", list->windows[i]->start_ns + offset_ns);
        slowest_write_fields(out, list->windows[i], session_pid(span->session), caveats);
        write_close(out, '}');
    }
    write_close(out, ']');
    write_close(out, '}');
}

/* What the method Slow adds: the fields "range" and "slow". A bound of 0 is none. */
static void write_slow(struct writer *out, const struct span *span, const struct caveats *caveats,
                       uint64_t since_unix_ns, uint64_t until_unix_ns)
{
    const struct slow_store *store = &span->tally->slow;
    int64_t offset_ns = slowest_clock_offset_ns();
    uint64_t now_ns = clock_now_ns(), since_ns = metric_gain(offset_ns, since_unix_ns);
    uint64_t until_ns = until_unix_ns ? metric_gain(offset_ns, until_unix_ns) : now_ns;

    if (store->period_end_ns && since_ns < slow_horizon_ns(now_ns))
        since_ns = slow_horizon_ns(now_ns);
    until_ns = MIN(until_ns, now_ns);
    write_open(out, "range", '{');
    write_count(out, "since_unix_ns", MAX(since_ns, span->start.time_ns) + offset_ns);
    write_count(out, "until_unix_ns",
                until_unix_ns && until_ns < now_ns ? until_unix_ns : now_ns + offset_ns);
    write_close(out, '}');
    write_open(out, "slow", '[');
    for (const struct slow_tag *tag = store->tags; tag; tag = tag->hh.next) {
        struct slow_list list;

        slow_list(store, tag->tag, since_ns, until_ns, &list);
        if (list.count || list.dropped_ns)
            write_slow_tag(out, span, caveats, tag->tag, &list, offset_ns);
    }
    write_close(out, ']');
}

static bool measures(const struct session *session, enum metric metric)
{
    return metric_set_has(
        &session_model(session)
             ->plans[target_traced_runtime(session_program(session))->ops->thread_kind]
             .wanted,
        metric);
}

static void write_usage_fields(struct writer *out, const struct thread_usage *usage,
                               const struct span *span)
{
    unsigned missing = span_missing(span);

    if (missing & DETAIL_SLICES) {
        if (!(missing & OUTAGE_SAMPLES)) {
            write_count(out, "cpu_ns", usage->cpu_ns);
            write_bool(out, "estimated", true);
        }
        return;
    }
    write_count(out, "slices", usage->slices);
    write_count(out, "cpu_ns", usage->cpu_ns);
    if (measures(span->session, METRIC_ALLOC))
        write_count(out, "alloc_bytes", usage->alloc_bytes);
}

/* Adds up the threads of the main kind, and writes each unless `out` is null. */
static struct thread_usage list_threads(struct writer *out, const struct span *span)
{
    enum thread_kind kind = target_traced_runtime(session_program(span->session))->ops->thread_kind;
    const struct tally_thread *lists[] = {span->tally->threads, span->tally->folded[kind]};
    struct thread_usage total = {0};

    for (size_t i = 0; i < 2; i++) {
        for (const struct tally_thread *thread = lists[i]; thread; thread = thread->hh.next) {
            if (thread->key.kind != kind || !(thread->usage.slices || thread->usage.cpu_ns))
                continue;
            total.slices += thread->usage.slices;
            total.cpu_ns += thread->usage.cpu_ns;
            total.alloc_bytes += thread->usage.alloc_bytes;
            if (!out)
                continue;
            write_open(out, NULL, '{');
            describe_thread_fields(out, thread->key, thread->folded, thread->label);
            write_usage_fields(out, &thread->usage, span);
            write_close(out, '}');
        }
    }
    return total;
}

/* A window that began before the span brings its whole cost with it, hence the bounds. */
static void write_process(struct writer *out, const struct span *span,
                          const struct process_totals *totals, unsigned missing)
{
    const struct tally *tally = span->tally;
    uint64_t alloc_bytes = list_threads(NULL, span).alloc_bytes, cpu_ns = totals->cpu_ns;
    bool split_known =
        describe_seen_share(tally->markers, totals->lost_markers) >= REPORT_SEEN_MIN &&
        !(missing & (DETAIL_FORKS | DETAIL_SWITCHES | OUTAGE_SAMPLES)) && !tally->shared_requests;

    write_open(out, "process", '{');
    write_count(out, "cpu_ns", cpu_ns);
    if (split_known)
        write_count(out, "cpu_in_windows_ns", MIN(tally->cpu_in_windows_ns, cpu_ns));
    if (split_known && (missing & DETAIL_SLICES))
        write_bool(out, "estimated", true);
    if (measures(span->session, METRIC_ALLOC) && !(missing & DETAIL_SLICES)) {
        write_count(out, "alloc_bytes", alloc_bytes);
        if (split_known)
            write_count(out, "alloc_in_windows_bytes",
                        MIN(tally->alloc_in_windows_bytes, alloc_bytes));
    }
    write_close(out, '}');
}

static void write_http(struct writer *out, const uint64_t counts[HTTP_COUNTS])
{
    write_open(out, "http", '{');
    write_open(out, "connections", '{');
    write_count(out, "plain", counts[HTTP_COUNT_PLAIN]);
    write_count(out, "tls", counts[HTTP_COUNT_TLS]);
    write_count(out, "http2", counts[HTTP_COUNT_HTTP2]);
    write_count(out, "other", counts[HTTP_COUNT_OTHER]);
    write_close(out, '}');
    write_count(out, "opened_at_read", counts[HTTP_COUNT_AT_READ]);
    write_close(out, '}');
}

void report_windows(struct writer *out, const struct span *span, struct report_shape shape)
{
    struct tally *grouped =
        shape.by == BY_THREAD ? NULL : tally_grouped(span->tally, shape.by == BY_LABEL);
    const struct session *session = span->session;
    uint64_t cost_ns = session_marker_cost_ns(session);
    struct process_totals totals = span_totals(span);
    struct caveats caveats;
    struct legend legend;

    caveats_collect(session, span, &caveats);
    write_open(out, "report", '{');
    describe_span(out, span, &totals, &caveats);
    write_units(out, &caveats);
    caveats_legend(&caveats, true, &legend);
    write_open(out, "windows", '[');
    for (const struct row *row = (grouped ?: span->tally)->rows; row; row = row->hh.next)
        write_row(out, row, &legend, measures(session, METRIC_ALLOC), shape);
    legend_clear(&legend);
    if (grouped)
        tally_free(grouped);
    write_close(out, ']');
    if (shape.slowest)
        write_slow(out, span, &caveats, shape.since_unix_ns, shape.until_unix_ns);
    write_points(out, span->tally);
    write_count(out, "markers", span->tally->markers);
    write_anomalies(out, span, totals.lost_markers);
    if (session_options(session)->http)
        write_http(out, totals.http_counts);
    if (cost_ns)
        write_count(out, "marker_cost_ns", cost_ns);
    else
        write_text(out, "marker_cost_ns", NULL);
    write_process(out, span, &totals, caveats.missing);
    write_close(out, '}');
}

/* A total over the span is lacking if its probes were missing for any of that time. */
static void explain_missing_totals(struct caveats *caveats, unsigned missing)
{
    static const char why[] =
        "probes were left out for some of the time; --max-overhead off keeps them";

    for (size_t i = 0; i < caveats->column_count; i++) {
        struct column *column = &caveats->columns[i];

        if (!column->unavailable &&
            (missing & (column->metric == METRIC_GC ? DETAIL_COLLECTIONS : DETAIL_SLICES)))
            column->unavailable = why;
    }
    if (missing & DETAIL_SLICES)
        caveats->columns[caveats->column_count++] =
            (struct column){"slices", "count", METRIC_NONE, why};
    if (missing & OUTAGE_SAMPLES)
        caveats->columns[caveats->column_count++] =
            (struct column){"cpu_ns", "ns", METRIC_CPU, why};
}

void report_threads(struct writer *out, const struct span *span)
{
    struct process_totals totals = span_totals(span), of_threads = totals;
    struct thread_usage total;
    struct caveats caveats;
    size_t kept = 0;

    caveats_collect(span->session, span, &caveats);
    /* Of what can be missing, this report has only these. */
    for (size_t i = 0; i < caveats.column_count; i++) {
        if (caveats.columns[i].metric == METRIC_ALLOC || caveats.columns[i].metric == METRIC_GC)
            caveats.columns[kept++] = caveats.columns[i];
    }
    caveats.column_count = kept;
    caveats.no_ticks = NULL;
    explain_missing_totals(&caveats, span_missing(span));
    of_threads.lost_markers = 0;

    write_open(out, "report", '{');
    describe_span(out, span, &of_threads, &caveats);
    write_open(out, "threads", '[');
    total = list_threads(out, span);
    write_close(out, ']');
    write_open(out, "total", '{');
    write_usage_fields(out, &total, span);
    write_close(out, '}');
    if (measures(span->session, METRIC_GC) && !(span_missing(span) & DETAIL_COLLECTIONS)) {
        write_open(out, "gc", '{');
        write_count(out, "count", totals.gc_count);
        write_count(out, "wall_ns", totals.gc_ns);
        write_close(out, '}');
    }
    report_span_health(out, span, &totals, false);
    write_process(out, span, &totals, caveats.missing);
    write_close(out, '}');
}
