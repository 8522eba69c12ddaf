#include "api/report_history.h"

#include <perfd/version.h>

#include "api/report.h"
#include "support/clock.h"

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static const struct digest_metric *ticked_metric(const struct digest_tag *tag)
{
    return tag->sums[TAG_USER_TICKED_NS] || tag->sums[TAG_SYSTEM_TICKED_NS]
               ? digest_find_metric(tag, "process_cpu_ns", false)
               : NULL;
}

/* The metrics of all tags, with their names and units only. */
static void list_metrics(const struct digest *sum, struct digest_tag *all)
{
    for (const struct digest_tag *tag = sum->tags; tag; tag = tag->hh.next) {
        for (size_t i = 0; i < tag->metric_count; i++)
            digest_metric(all, tag->metrics[i].name, tag->metrics[i].unit, false);
        for (size_t i = 0; i < 2 && ticked_metric(tag); i++)
            digest_metric(all, i ? "process_system_ns" : "process_user_ns", "ns", false);
    }
}

static void write_units(struct writer *out, const struct digest *sum)
{
    struct digest *scratch = digest_new();
    struct digest_tag *all = digest_tag(scratch, "");

    list_metrics(sum, all);
    write_open(out, "units", '{');
    for (size_t i = 0; i < all->metric_count; i++)
        write_text(out, all->metrics[i].name, all->metrics[i].unit);
    write_close(out, '}');
    write_open(out, "unavailable", '{');
    for (size_t i = 0; i < sum->remark_count; i++) {
        const struct digest_remark *remark = &sum->remarks[i];

        if (remark->metric[0] && !digest_find_metric(all, remark->metric, false))
            write_text(out, remark->metric, remark->text);
    }
    write_close(out, '}');
    digest_free(scratch);
}

static void write_notes(struct writer *out, const struct digest *sum, const char *stopped)
{
    struct digest_tag *overflow;

    HASH_FIND_STR(sum->tags, TAG_OVERFLOW, overflow);
    write_open(out, "notes", '[');
    if (stopped)
        write_text(out, NULL, stopped);
    for (size_t i = 0; i < sum->remark_count; i++) {
        if (!sum->remarks[i].metric[0])
            write_text(out, NULL, sum->remarks[i].text);
    }
    if (sum->sums[PERIOD_PAUSES])
        write_text(out, NULL,
                   "to limit their cost, the probes were at times live only in bursts. Counts and "
                   "totals are those of the bursts. A window that reaches into a pause is dropped, "
                   "long ones more often than short, so percentiles and means are biased low");
    if (sum->sums[PERIOD_LAYOUT_ERRORS])
        write_text(out, NULL,
                   "some probe hits were dropped because GHC's structures were not as its code "
                   "described them; Haskell threads are missing");
    if (overflow)
        write_text(
            out, NULL,
            "there were too many tags, so any tag may have some of its windows in " TAG_OVERFLOW);
    write_close(out, ']');
}

static void write_metrics(struct writer *out, const struct digest_tag *tag, bool corrected)
{
    const struct digest_metric *cpu = digest_find_metric(tag, "cpu_ns", false);

    for (size_t i = 0; i < tag->metric_count; i++) {
        const struct digest_metric *metric = &tag->metrics[i];

        if (metric->corrected != corrected)
            continue;
        write_open(out, metric->name, '{');
        report_stat_fields(out, &metric->stat, true);
        if (metric->uncounted_ns && cpu && cpu->stat.total)
            write_real(out, "counted_share",
                       1 - (double)metric->uncounted_ns / (double)cpu->stat.total);
        write_close(out, '}');
    }
}

static void write_row(struct writer *out, const struct digest_tag *tag)
{
    const struct digest_metric *corrected = digest_find_metric(tag, "wall_ns", true);
    const struct digest_metric *ticked = ticked_metric(tag);

    write_open(out, NULL, '{');
    write_text(out, "tag", tag->text);
    write_text(out, "thread", NULL);
    write_count(out, "count", tag->sums[TAG_WINDOWS]);
    write_open(out, "metrics", '{');
    write_metrics(out, tag, false);
    if (ticked)
        report_user_and_system(out, &ticked->stat, tag->sums[TAG_USER_TICKED_NS],
                               tag->sums[TAG_SYSTEM_TICKED_NS]);
    write_close(out, '}');
    write_open(out, "self", '{');
    write_count(out, "wall_ns", tag->sums[TAG_SELF_WALL_NS]);
    if (digest_find_metric(tag, "cpu_ns", false))
        write_count(out, "cpu_ns", tag->sums[TAG_SELF_CPU_NS]);
    write_close(out, '}');
    if (corrected) {
        write_open(out, "corrected", '{');
        write_metrics(out, tag, true);
        write_close(out, '}');
    }
    write_close(out, '}');
}

static void write_counts(struct writer *out, const struct digest *sum)
{
    uint64_t all[TAG_SUMS] = {0};
    const struct digest_tag *tag;

    write_open(out, "points", '[');
    for (tag = sum->tags; tag; tag = tag->hh.next) {
        if (!tag->sums[TAG_POINTS])
            continue;
        write_open(out, NULL, '{');
        write_text(out, "tag", tag->text);
        write_count(out, "count", tag->sums[TAG_POINTS]);
        write_close(out, '}');
    }
    write_close(out, ']');
    write_open(out, "tags", '[');
    for (tag = sum->tags; tag; tag = tag->hh.next) {
        const uint64_t *sums = tag->sums;

        for (size_t i = 0; i < TAG_SUMS; i++)
            all[i] += sums[i];
        if (!sums[TAG_UNMATCHED_END] && !sums[TAG_UNCLOSED] && !sums[TAG_CUT] && !sums[TAG_CROSSED])
            continue;
        write_open(out, NULL, '{');
        write_text(out, "tag", tag->text);
        write_count(out, "unmatched_end", sums[TAG_UNMATCHED_END]);
        write_count(out, "unclosed", sums[TAG_UNCLOSED]);
        if (sums[TAG_CUT])
            write_count(out, "cut", sums[TAG_CUT]);
        write_count(out, "crossed", sums[TAG_CROSSED]);
        write_count(out, "open", 0);
        write_close(out, '}');
    }
    write_close(out, ']');
    write_count(out, "markers", sum->sums[PERIOD_MARKERS]);
    write_open(out, "anomalies", '{');
    write_count(out, "lost", sum->sums[PERIOD_LOST]);
    write_count(out, "unmatched_end", all[TAG_UNMATCHED_END]);
    write_count(out, "unclosed", all[TAG_UNCLOSED]);
    if (all[TAG_CUT])
        write_count(out, "cut", all[TAG_CUT]);
    write_close(out, '}');
}

static void write_slowest(struct writer *out, const struct store_filter *filter,
                          const struct digest *sum)
{
    write_open(out, "range", '{');
    write_count(out, "since_unix_ns",
                filter->since_unix_ns > sum->first_unix_ns ? filter->since_unix_ns
                                                           : sum->first_unix_ns);
    write_count(out, "until_unix_ns",
                least(filter->until_unix_ns ?: UINT64_MAX, sum->last_unix_ns));
    write_close(out, '}');
    write_open(out, "slow", '[');
    for (const struct digest_tag *tag = sum->tags; tag; tag = tag->hh.next) {
        if (!tag->window_count && !tag->dropped_ns)
            continue;
        write_open(out, NULL, '{');
        write_text(out, "tag", tag->text);
        write_count(out, "dropped_ns", tag->dropped_ns);
        write_open(out, "windows", '[');
        for (size_t i = 0; i < tag->window_count; i++) {
            write_open(out, NULL, '{');
            write_count(out, "start_unix_ns", tag->windows[i].start_unix_ns);
            write_raw(out, ",", 1);
            write_raw(out, tag->windows[i].json + 1, strlen(tag->windows[i].json + 1));
        }
        write_close(out, ']');
        write_close(out, '}');
    }
    write_close(out, ']');
}

static void write_span(struct writer *out, uint64_t first_unix_ns, uint64_t last_unix_ns)
{
    write_open(out, "span", '{');
    write_count(out, "start_unix_ns", first_unix_ns);
    write_count(out, "duration_ns", last_unix_ns - first_unix_ns);
    write_close(out, '}');
}

/* Of the span, in whole seconds. */
static uint64_t unrecorded_ns(const struct store_reading *reading)
{
    const struct digest *sum = reading->sum;
    uint64_t seconds =
        (sum->last_unix_ns + NS_PER_S - 1) / NS_PER_S - sum->first_unix_ns / NS_PER_S;

    return least(metric_gain(reading->recorded_s, seconds) * NS_PER_S,
                 sum->last_unix_ns - sum->first_unix_ns);
}

static void write_origin(struct writer *out, const struct store_reading *reading)
{
    const struct digest *sum = reading->sum;

    write_open(out, "history", '{');
    write_text(out, "service", sum->source[SOURCE_SERVICE]);
    write_count(out, "traced_ns", sum->sums[PERIOD_TRACED_NS]);
    write_count(out, "unrecorded_ns", unrecorded_ns(reading));
    write_open(out, "builds", '[');
    for (size_t i = 0; i < reading->build_count; i++) {
        write_open(out, NULL, '{');
        write_optional_text(out, "build_id", reading->builds[i].id);
        write_span(out, reading->builds[i].first_unix_ns, reading->builds[i].last_unix_ns);
        write_close(out, '}');
    }
    write_close(out, ']');
    write_bool(out, "more_builds", reading->more_builds);
    write_close(out, '}');
}

static void write_costs(struct writer *out, const struct store_reading *reading)
{
    const uint64_t *sums = reading->sum->sums;
    uint64_t span_ns = reading->sum->last_unix_ns - reading->sum->first_unix_ns;
    uint64_t traced_ns = sums[PERIOD_TRACED_NS];
    uint64_t worked_ns =
        metric_gain(sums[PERIOD_PROBE_NS], sums[PERIOD_CPU_NS] + sums[PERIOD_PAUSED_CPU_NS]);
    double live = traced_ns ? (double)sums[PERIOD_COVERED_NS] / (double)traced_ns : 1;
    double recorded = span_ns ? 1 - (double)unrecorded_ns(reading) / (double)span_ns : 1;

    write_real(out, "coverage", live * recorded);
    if (traced_ns && (sums[PERIOD_PROBE_NS] || !sums[PERIOD_MARKERS]))
        write_real(out, "overhead",
                   (double)sums[PERIOD_PROBE_NS] /
                       (double)(worked_ns > traced_ns ? worked_ns : traced_ns));
    else
        write_text(out, "overhead", NULL);
    write_bool(out, "biased", sums[PERIOD_PAUSES] != 0);
    if (sums[PERIOD_MARKERS_NS] && sums[PERIOD_MARKERS])
        write_count(out, "marker_cost_ns", sums[PERIOD_MARKERS_NS] / sums[PERIOD_MARKERS]);
    else
        write_text(out, "marker_cost_ns", NULL);
    write_open(out, "process", '{');
    write_count(out, "cpu_ns", sums[PERIOD_CPU_NS]);
    write_count(out, "cpu_in_windows_ns",
                least(sums[PERIOD_CPU_IN_WINDOWS_NS], sums[PERIOD_CPU_NS]));
    write_close(out, '}');
}

void report_history(struct writer *out, const struct store_filter *filter,
                    const struct store_reading *reading, const char *stopped)
{
    const struct digest *sum = reading->sum;
    char *const *source = sum->source;

    write_open(out, "report", '{');
    write_count(out, "schema", PERFD_REPORT_SCHEMA);
    write_count(out, "pid", sum->pid);
    write_text(out, "comm", source[SOURCE_COMM]);
    write_text(out, "exe", source[SOURCE_EXE]);
    write_text(out, "runtime", source[SOURCE_RUNTIME]);
    write_optional_text(out, "runtime_version", source[SOURCE_RUNTIME_VERSION]);
    write_optional_text(out, "unit", source[SOURCE_UNIT]);
    write_optional_text(out, "build_id",
                        reading->build_count == 1 ? source[SOURCE_BUILD_ID] : NULL);
    write_bool(out, "ended", false);
    write_span(out, sum->first_unix_ns, sum->last_unix_ns);
    write_origin(out, reading);
    write_costs(out, reading);
    write_optional_text(out, "cpu_model", source[SOURCE_CPU_MODEL]);
    write_optional_text(out, "governor", source[SOURCE_GOVERNOR]);
    write_units(out, sum);
    write_notes(out, sum, stopped);
    write_open(out, "windows", '[');
    for (const struct digest_tag *tag = sum->tags; tag; tag = tag->hh.next) {
        if (tag->sums[TAG_WINDOWS])
            write_row(out, tag);
    }
    write_close(out, ']');
    if (filter->slowest)
        write_slowest(out, filter, sum);
    write_counts(out, sum);
    write_close(out, '}');
}
