/* The method History: a reading of it, as a report of windows by tag. */
#include <sys/param.h>

#include <perfd/version.h>

#include "api/client.h"
#include "api/describe.h"
#include "api/parameters.h"
#include "api/report_figures.h"
#include "api/report_health.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "observe/reduced.h"
#include "rules/rules.h"

struct request {
    struct history_query query;
    struct client *client;
    char unit[sizeof(((struct identity *)0)->unit)];
    char comm[sizeof(((struct identity *)0)->comm)];
    char build_id[sizeof(((struct store_build *)0)->id)];
    bool packed;
    struct writer reply;
};

static bool has_estimates(const struct digest *sum)
{
    for (const struct digest_tag *tag = sum->tags; tag; tag = tag->hh.next) {
        if (tag->figures.sums[TAG_USER_TICKED_NS] || tag->figures.sums[TAG_SYSTEM_TICKED_NS])
            return true;
    }
    return false;
}

static unsigned missing_in(const struct digest *sum)
{
    unsigned missing = 0;

    for (const struct digest_tag *tag = sum->tags; tag; tag = tag->hh.next)
        missing |= figures_missing(&tag->figures);
    return missing;
}

/* A metric that no window has measured is not in the legend. */
static void write_sampled_units(struct writer *out, const struct digest *sum)
{
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        const struct digest_tag *tag = sum->tags;

        while (tag && !report_has_samples(&tag->figures, metric))
            tag = tag->hh.next;
        if (tag && !legend_find(&sum->legend, metric_table[metric].name, false))
            write_text(out, metric_table[metric].name, metric_table[metric].unit);
    }
}

static bool has_metric(const struct digest *sum, const char *name)
{
    enum metric metric = metric_named(name);

    return metric != METRIC_NONE && metric_table[metric].estimated
               ? has_estimates(sum)
               : legend_find(&sum->legend, name, false) != NULL;
}

static void write_units(struct writer *out, const struct digest *sum)
{
    write_open(out, "units", '{');
    for (size_t i = 0; i < sum->legend.count; i++) {
        if (!sum->legend.entries[i].corrected)
            write_text(out, sum->legend.entries[i].name, sum->legend.entries[i].unit);
    }
    write_sampled_units(out, sum);
    if (has_estimates(sum))
        report_estimate_units(out);
    write_close(out, '}');
    write_open(out, "unavailable", '{');
    for (size_t i = 0; i < sum->remark_count; i++) {
        const struct digest_remark *remark = &sum->remarks[i];

        if (remark->metric[0] && !has_metric(sum, remark->metric))
            write_text(out, remark->metric, remark->text);
    }
    write_close(out, '}');
}

static void write_notes(struct writer *out, const struct digest *sum, const char *stopped)
{
    struct digest_tag *overflow;

    HASH_FIND_STR(sum->tags, TAG_OVERFLOW, overflow);
    reduced_write_reasons(out, missing_in(sum));
    write_open(out, "notes", '[');
    if (stopped)
        write_text(out, NULL, stopped);
    for (size_t i = 0; i < sum->remark_count; i++) {
        if (!sum->remarks[i].metric[0])
            write_text(out, NULL, sum->remarks[i].text);
    }
    if (missing_in(sum))
        write_text(out, NULL, reduced_note(missing_in(sum)));
    if (sum->sums[PERIOD_PAUSES])
        write_text(
            out, NULL,
            "to limit their cost, the probes were at times live only in bursts. Counts and "
            "totals are those of the bursts. A window that reaches into a pause is dropped, "
            "long ones more often than short, so percentiles and means are biased. The probes also "
            "slow the windows within a burst, so times can be too high as well as too low");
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

static void write_rows(struct writer *out, const struct digest *sum, bool packed)
{
    write_open(out, "windows", '[');
    for (const struct digest_tag *tag = sum->tags; tag; tag = tag->hh.next) {
        if (!tag->figures.sums[TAG_WINDOWS])
            continue;
        write_open(out, NULL, '{');
        write_name(out, "tag", tag->text);
        write_text(out, "thread", NULL);
        report_row(out, &tag->figures, &sum->legend,
                   REPORT_STATISTICS | REPORT_HISTOGRAMS | REPORT_CORRECTED |
                       (packed ? REPORT_PACKED : 0));
        write_close(out, '}');
    }
    write_close(out, ']');
}

static void write_counts(struct writer *out, const struct digest *sum)
{
    uint64_t all[TAG_MARKER_SUMS] = {0};
    const struct digest_tag *tag;

    write_open(out, "points", '[');
    for (tag = sum->tags; tag; tag = tag->hh.next)
        report_point(out, tag->text, tag->figures.sums);
    write_close(out, ']');
    write_open(out, "tags", '[');
    for (tag = sum->tags; tag; tag = tag->hh.next) {
        report_tag(out, tag->text, tag->figures.sums, 0);
        sums_add(all, tag->figures.sums, TAG_MARKER_SUMS);
    }
    write_close(out, ']');
    write_count(out, "markers", sum->sums[PERIOD_MARKERS]);
    report_anomalies(out, all, sum->sums[PERIOD_LOST]);
}

static void write_slowest(struct writer *out, const struct store_filter *filter,
                          const struct digest *sum)
{
    write_open(out, "range", '{');
    write_count(out, "since_unix_ns", MAX(filter->since_unix_ns, sum->first_unix_ns));
    write_count(out, "until_unix_ns", MIN(filter->until_unix_ns ?: UINT64_MAX, sum->last_unix_ns));
    write_close(out, '}');
    write_open(out, "slow", '[');
    for (const struct digest_tag *tag = sum->tags; tag; tag = tag->hh.next) {
        if (!tag->window_count && !tag->dropped_ns)
            continue;
        write_open(out, NULL, '{');
        write_name(out, "tag", tag->text);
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

/* Of the span, in whole seconds. */
static uint64_t unrecorded_ns(const struct store_reading *reading)
{
    const struct digest *sum = reading->sum;
    uint64_t seconds =
        (sum->last_unix_ns + NS_PER_S - 1) / NS_PER_S - sum->first_unix_ns / NS_PER_S;

    return MIN(metric_gain(reading->recorded_s, seconds) * NS_PER_S,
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
        describe_period(out, reading->builds[i].first_unix_ns, reading->builds[i].last_unix_ns);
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
    uint64_t cpu_ns = sums[PERIOD_CPU_NS] + sums[PERIOD_PAUSED_CPU_NS];
    double live = traced_ns ? (double)sums[PERIOD_COVERED_NS] / (double)traced_ns : 1;
    double recorded = span_ns ? 1 - (double)unrecorded_ns(reading) / (double)span_ns : 1;
    double seen = describe_seen_share(sums[PERIOD_MARKERS], sums[PERIOD_LOST]);

    write_real(out, "coverage", live * recorded * seen);
    if (traced_ns && (sums[PERIOD_PROBE_NS] || !sums[PERIOD_MARKERS]))
        write_real(out, "overhead", measure_overhead(sums[PERIOD_PROBE_NS], cpu_ns, traced_ns));
    else
        write_text(out, "overhead", NULL);
    write_bool(out, "biased", sums[PERIOD_PAUSES] != 0);
    if (sums[PERIOD_MARKERS_NS] && sums[PERIOD_MARKERS])
        write_count(out, "marker_cost_ns", sums[PERIOD_MARKERS_NS] / sums[PERIOD_MARKERS]);
    else
        write_text(out, "marker_cost_ns", NULL);
    write_open(out, "process", '{');
    write_count(out, "cpu_ns", sums[PERIOD_CPU_NS]);
    if (seen >= REPORT_SEEN_MIN && !(missing_in(reading->sum) & (DETAIL_FORKS | DETAIL_SWITCHES))) {
        write_count(out, "cpu_in_windows_ns",
                    MIN(sums[PERIOD_CPU_IN_WINDOWS_NS], sums[PERIOD_CPU_NS]));
        if (missing_in(reading->sum) & DETAIL_SLICES)
            write_bool(out, "estimated", true);
    }
    write_close(out, '}');
}

static void write_health(struct writer *out, struct digest *sum, bool packed)
{
    static const char none[] = "the history has no reading of that time";
    bool has_heap = strcmp(sum->source[SOURCE_RUNTIME], "native") != 0;

    for (enum health_part part = 0; part < HEALTH_PARTS; part++) {
        if (part == HEALTH_OPEN || part == HEALTH_THREADS || has_heap)
            health_explain(&sum->health, part, none);
    }
    report_health(out, &sum->health, packed ? HEALTH_PACKED : 0);
}

/* Not on the event loop. `stopped` is a note, or null. */
static void on_read(struct history_query *query, const struct store_reading *reading,
                    const char *stopped)
{
    struct writer *out = &((struct request *)query)->reply;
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
    describe_period(out, sum->first_unix_ns, sum->last_unix_ns);
    write_origin(out, reading);
    write_costs(out, reading);
    write_optional_text(out, "cpu_model", source[SOURCE_CPU_MODEL]);
    write_optional_text(out, "governor", source[SOURCE_GOVERNOR]);
    write_units(out, sum);
    write_notes(out, sum, stopped);
    write_rows(out, sum, ((struct request *)query)->packed);
    if (query->filter.slowest)
        write_slowest(out, &query->filter, sum);
    write_counts(out, sum);
    write_health(out, reading->sum, ((struct request *)query)->packed);
    write_close(out, '}');
}

static void on_done(struct history_query *query, const struct failure *failure)
{
    struct request *request = (struct request *)query;
    struct call *call = request->client->call;

    if (failure) {
        call_fail(call, failure);
    } else {
        write_raw(call_begin_reply(call), request->reply.text, request->reply.bytes);
        call_reply(call);
    }
    free(request->reply.text);
    free(request);
}

/* Copies as much of a text as fits, and points `*text` at that unless it is absent. */
static bool read_text(struct call *call, const char *name, char *copy, size_t size,
                      const char **text)
{
    json_t *value = json_object_get(call->parameters, name);

    if (!value || json_is_null(value))
        return true;
    if (!json_string_length(value))
        return call_invalid(call, name);
    snprintf(copy, size, "%s", json_string_value(value));
    *text = copy;
    return true;
}

static bool read_filter(struct call *call, struct request *request)
{
    struct store_filter *filter = &request->query.filter;

    if (!read_text(call, "unit", request->unit, sizeof(request->unit), &filter->unit) ||
        !read_text(call, "comm", request->comm, sizeof(request->comm), &filter->comm) ||
        !read_text(call, "build_id", request->build_id, sizeof(request->build_id),
                   &filter->build_id) ||
        !parameters_id(call, "since_unix_ns", false, INT64_MAX, &filter->since_unix_ns) ||
        !parameters_id(call, "until_unix_ns", false, INT64_MAX, &filter->until_unix_ns))
        return false;
    if (!filter->unit == !filter->comm)
        return call_invalid(call, "unit");
    return parameters_flag(call, "slow", &filter->slowest);
}

void method_history(struct client *client)
{
    struct request *request = memory_zeroed(1, sizeof(*request));

    request->query = (struct history_query){.read = on_read, .done = on_done};
    request->client = client;
    request->packed = client->packed;
    if (read_filter(client->call, request) && client_may_read_all(client, "the history"))
        history_ask(client->api->rules->history, &request->query);
    else
        free(request);
}
