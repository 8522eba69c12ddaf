#include "api/report.h"

#include "api/describe.h"
#include "api/report_slow.h"

void report_histogram(struct writer *out, const struct stat_bucket *buckets, size_t count)
{
    write_open(out, "histogram", '[');
    for (size_t i = 0; i < count; i++)
        write_pair(out, buckets[i].value, buckets[i].count);
    write_close(out, ']');
}

void report_stat_fields(struct writer *out, const struct stat_summary *stat, bool histogram)
{
    static const struct {
        const char *name;
        unsigned per_mille;
    } percentiles[] = {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p999", 999}};
    struct stat_bucket buckets[STAT_BUCKETS_MAX];
    size_t count = stat_buckets(stat, buckets);

    write_count(out, "count", stat->count);
    write_count(out, "total", stat->total);
    write_count(out, "min", stat->min);
    write_count(out, "max", stat->max);
    write_real(out, "mean", stat_mean(stat));
    write_real(out, "stddev", stat_stddev(stat));
    for (size_t i = 0; i < sizeof(percentiles) / sizeof(*percentiles); i++)
        write_count(out, percentiles[i].name,
                    stat_percentile(stat, buckets, count, percentiles[i].per_mille));
    if (histogram)
        report_histogram(out, buckets, count);
}

static void write_metric(struct writer *out, const char *name, const struct row *row,
                         enum metric metric, bool histogram)
{
    uint64_t cpu_ns = row->stats[METRIC_CPU].total;

    if (metric >= METRIC_MAX || !row->stats[metric].count)
        return;
    write_open(out, name, '{');
    report_stat_fields(out, &row->stats[metric], histogram);
    if (metric >= METRIC_COUNTERS && row->uncounted_ns[metric - METRIC_COUNTERS])
        write_real(out, "counted_share",
                   1 - (double)row->uncounted_ns[metric - METRIC_COUNTERS] / (double)cpu_ns);
    write_close(out, '}');
}

static void write_estimate(struct writer *out, const char *name, uint64_t count, uint64_t total)
{
    write_open(out, name, '{');
    write_count(out, "count", count);
    write_count(out, "total", total);
    write_real(out, "mean", (double)total / (double)count);
    write_bool(out, "estimated", true);
    write_close(out, '}');
}

/* The kernel knows user from system time only at its ticks, so these give just the proportion. */
void report_user_and_system(struct writer *out, const struct stat_summary *cpu,
                            uint64_t user_ticked_ns, uint64_t system_ticked_ns)
{
    uint64_t ticked_ns = user_ticked_ns + system_ticked_ns, user_ns;

    if (!cpu->count || !ticked_ns)
        return;
    user_ns = (unsigned __int128)cpu->total * user_ticked_ns / ticked_ns;
    write_estimate(out, "process_user_ns", cpu->count, user_ns);
    write_estimate(out, "process_system_ns", cpu->count, cpu->total - user_ns);
}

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
    if (has_alloc)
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

static void write_row(struct writer *out, const struct row *row, const struct caveats *caveats,
                      bool has_alloc, struct report_shape shape)
{
    const struct tally_thread *thread = row->key.thread;

    write_open(out, NULL, '{');
    write_text(out, "tag", row->key.tag->text);
    if (shape.by == BY_TAG) {
        write_text(out, "thread", NULL);
    } else {
        write_open(out, "thread", '{');
        if (shape.by == BY_LABEL)
            write_optional_text(out, "label", thread->label);
        else
            describe_thread_fields(out, thread->key, thread->folded, thread->label);
        write_close(out, '}');
    }
    write_count(out, "count", row->count);
    write_open(out, "metrics", '{');
    for (size_t i = 0; i < caveats->column_count; i++)
        write_metric(out, caveats->columns[i].name, row, caveats->columns[i].metric,
                     shape.histograms);
    report_user_and_system(out, &row->stats[METRIC_PROCESS_CPU], row->user_ticked_ns,
                           row->system_ticked_ns);
    write_close(out, '}');

    write_open(out, "self", '{');
    write_count(out, "wall_ns", row->self_wall_ns);
    if (row->stats[METRIC_CPU].count)
        write_count(out, "cpu_ns", row->self_cpu_ns);
    write_close(out, '}');
    if (shape.corrected && row->stats[METRIC_CORRECTED_WALL].count) {
        write_open(out, "corrected", '{');
        write_metric(out, "wall_ns", row, METRIC_CORRECTED_WALL, shape.histograms);
        write_metric(out, "cpu_ns", row, METRIC_CORRECTED_CPU, shape.histograms);
        write_close(out, '}');
    }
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
        if (column->metric == METRIC_PROCESS_CPU && !caveats->no_ticks) {
            write_text(out, "process_user_ns", "ns");
            write_text(out, "process_system_ns", "ns");
        }
    }
    write_close(out, '}');
}

static void write_points(struct writer *out, const struct tally *tally)
{
    write_open(out, "points", '[');
    for (const struct tag_counts *counts = tally->tags; counts; counts = counts->hh.next) {
        if (!counts->points)
            continue;
        write_open(out, NULL, '{');
        write_text(out, "tag", counts->tag->text);
        write_count(out, "count", counts->points);
        write_close(out, '}');
    }
    write_close(out, ']');
}

static void write_tag(struct writer *out, const struct tally *tally, const struct tag *tag,
                      struct tag_counts *sum)
{
    struct tag_counts *found, counts = {0};

    HASH_FIND_PTR(tally->tags, &tag, found);
    if (found)
        counts = *found;
    if (!tag ||
        !(tag->open || counts.unmatched_end || counts.unclosed || counts.cut || counts.crossed))
        return;
    sum->unmatched_end += counts.unmatched_end;
    sum->unclosed += counts.unclosed;
    sum->cut += counts.cut;
    write_open(out, NULL, '{');
    write_text(out, "tag", tag->text);
    write_count(out, "unmatched_end", counts.unmatched_end);
    write_count(out, "unclosed", counts.unclosed);
    if (counts.cut)
        write_count(out, "cut", counts.cut);
    write_count(out, "crossed", counts.crossed);
    write_count(out, "open", tag->open);
    write_close(out, '}');
}

static void write_anomalies(struct writer *out, const struct span *span, uint64_t lost)
{
    const struct tag_table *tags = &span->session->model->window_tags;
    struct tag_counts sum = {0};

    write_open(out, "tags", '[');
    for (const struct tag *tag = tags->tags; tag; tag = tag->hh.next)
        write_tag(out, span->tally, tag, &sum);
    write_tag(out, span->tally, tags->overflow, &sum);
    write_close(out, ']');
    write_open(out, "anomalies", '{');
    write_count(out, "lost", lost);
    write_count(out, "unmatched_end", sum.unmatched_end);
    write_count(out, "unclosed", sum.unclosed);
    if (sum.cut)
        write_count(out, "cut", sum.cut);
    write_close(out, '}');
}

/* A Haskell program's threads are its Haskell threads. */
static enum thread_kind main_kind(const struct session *session)
{
    const struct ghc_runtime *ghc = session->subject->ghc;

    return ghc && !ghc->refused[0] ? THREAD_HASKELL : THREAD_OS;
}

static bool measures(const struct session *session, enum metric metric)
{
    return session->model->plans[main_kind(session)].wanted & METRIC_BIT(metric);
}

static void write_usage_fields(struct writer *out, const struct thread_usage *usage, bool has_alloc)
{
    write_count(out, "slices", usage->slices);
    write_count(out, "cpu_ns", usage->cpu_ns);
    if (has_alloc)
        write_count(out, "alloc_bytes", usage->alloc_bytes);
}

/* Adds up the threads of the main kind, and writes each unless `out` is null. */
static struct thread_usage list_threads(struct writer *out, const struct span *span)
{
    enum thread_kind kind = main_kind(span->session);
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
            write_usage_fields(out, &thread->usage, measures(span->session, METRIC_ALLOC));
            write_close(out, '}');
        }
    }
    return total;
}

/* A window that began before the span brings its whole cost with it, hence the bounds. */
static void write_process(struct writer *out, const struct span *span, uint64_t cpu_ns)
{
    const struct tally *tally = span->tally;
    uint64_t alloc_bytes = list_threads(NULL, span).alloc_bytes;

    write_open(out, "process", '{');
    write_count(out, "cpu_ns", cpu_ns);
    write_count(out, "cpu_in_windows_ns",
                tally->cpu_in_windows_ns < cpu_ns ? tally->cpu_in_windows_ns : cpu_ns);
    if (measures(span->session, METRIC_ALLOC)) {
        write_count(out, "alloc_bytes", alloc_bytes);
        write_count(out, "alloc_in_windows_bytes",
                    tally->alloc_in_windows_bytes < alloc_bytes ? tally->alloc_in_windows_bytes
                                                                : alloc_bytes);
    }
    write_close(out, '}');
}

void report_windows(struct writer *out, const struct span *span, struct report_shape shape)
{
    struct tally *grouped =
        shape.by == BY_THREAD ? NULL : tally_grouped(span->tally, shape.by == BY_LABEL);
    const struct session *session = span->session;
    const struct metric_plan *plans = session->model->plans;
    uint64_t cost_ns = plans[THREAD_HASKELL].marker_cost_ns ?: plans[THREAD_OS].marker_cost_ns;
    struct process_totals totals = span_totals(span);
    struct caveats caveats;

    caveats_collect(session, span, &caveats);
    write_open(out, "report", '{');
    describe_span(out, span, &totals, &caveats);
    write_units(out, &caveats);
    write_open(out, "windows", '[');
    for (const struct row *row = (grouped ? grouped : span->tally)->rows; row; row = row->hh.next)
        write_row(out, row, &caveats, measures(session, METRIC_ALLOC), shape);
    if (grouped)
        tally_free(grouped);
    write_close(out, ']');
    if (shape.slowest)
        report_slow(out, span, &caveats, shape.since_unix_ns, shape.until_unix_ns);
    write_points(out, span->tally);
    write_count(out, "markers", span->tally->markers);
    write_anomalies(out, span, totals.lost_markers);
    if (cost_ns)
        write_count(out, "marker_cost_ns", cost_ns);
    else
        write_text(out, "marker_cost_ns", NULL);
    write_process(out, span, totals.cpu_ns);
    write_close(out, '}');
}

void report_threads(struct writer *out, const struct span *span)
{
    struct process_totals totals = span_totals(span);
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

    write_open(out, "report", '{');
    describe_span(out, span, &totals, &caveats);
    write_open(out, "threads", '[');
    total = list_threads(out, span);
    write_close(out, ']');
    write_open(out, "total", '{');
    write_usage_fields(out, &total, measures(span->session, METRIC_ALLOC));
    write_close(out, '}');
    if (measures(span->session, METRIC_GC)) {
        write_open(out, "gc", '{');
        write_count(out, "count", totals.gc_count);
        write_count(out, "wall_ns", totals.gc_ns);
        write_close(out, '}');
    }
    write_process(out, span, totals.cpu_ns);
    write_close(out, '}');
}
