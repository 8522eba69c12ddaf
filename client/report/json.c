#include "report/json.h"

#include <stdlib.h>
#include <string.h>

#include <perfd/version.h>

#include "lib/memory.h"
#include "report/responses.h"
#include "report/unpack.h"

const struct shape string_shape = BARE_SHAPE(struct string, text, AS_TEXT);
const struct shape named_text_shape = BARE_SHAPE(struct named_text, text, AS_TEXT);
const struct shape named_number_shape = BARE_SHAPE(struct named_number, value, AS_AMOUNT);
const struct shape status_count_shape =
    BARE_SHAPE(struct named_number, value, AS_COUNT, .keys_max = RESPONSES_NAMES_MAX);

/* clang-format off */
#define TYPE struct measured
#define STATS_MEMBERS                                                                              \
    MEMBER_AT("count", of[STAT_COUNT], AS_COUNT),                                                  \
    MEMBER_AT("total", of[STAT_TOTAL], AS_AMOUNT, MEMBER_REQUIRED),                                \
    MEMBER_AT("min", of[STAT_MIN], AS_AMOUNT),                                                     \
    MEMBER_AT("max", of[STAT_MAX], AS_AMOUNT),                                                     \
    MEMBER_AT("mean", of[STAT_MEAN], AS_AMOUNT),                                                   \
    MEMBER_AT("stddev", of[STAT_STDDEV], AS_AMOUNT),                                               \
    MEMBER_AT("p50", of[STAT_P50], AS_AMOUNT),                                                     \
    MEMBER_AT("p90", of[STAT_P90], AS_AMOUNT),                                                     \
    MEMBER_AT("p99", of[STAT_P99], AS_AMOUNT),                                                     \
    MEMBER_AT("p999", of[STAT_P999], AS_AMOUNT),                                                   \
    MEMBER(histogram, AS_HISTOGRAM)
static const struct shape measured_shape = SHAPE(STATS_MEMBERS);

#undef TYPE
#define TYPE struct stats
const struct shape stats_shape = {SHAPE_FIELDS(
    MEMBER(unit, AS_TEXT),
    STATS_MEMBERS,
    MEMBER(estimated, AS_BOOL),
    MEMBER(samples, AS_COUNT),
    MEMBER(measured, AS_RECORD, .inner = &measured_shape),
    MEMBER_AT("counted_share", of[STAT_COUNTED_SHARE], AS_SHARE),
    MEMBER(uneven, AS_FLAG),
    MEMBER_AT("outliers", of[STAT_OUTLIERS], AS_COUNT),
    MEMBER_AT("mean_without_outliers", of[STAT_MEAN_WITHOUT_OUTLIERS], AS_AMOUNT)),
    .unpack = unpack_stats};

#undef TYPE
#define TYPE struct row_thread
static const struct shape thread_shape = SHAPE(
    MEMBER(kind, AS_TEXT), MEMBER(id, AS_INTEGER), MEMBER(label, AS_TEXT, MEMBER_NULLABLE));

#undef TYPE
#define TYPE struct usage
#define USAGE_MEMBERS MEMBER(pid, AS_COUNT), MEMBER(cpu_ns, AS_AMOUNT), MEMBER(alloc_bytes, AS_AMOUNT)
static const struct shape other_shape = SHAPE(
    MEMBER(thread, AS_RECORD, MEMBER_NULLABLE, &thread_shape), USAGE_MEMBERS);
static const struct shape usage_shape = SHAPE(
    MEMBER_AT("kind", thread.kind, AS_TEXT), MEMBER_AT("id", thread.id, AS_INTEGER),
    MEMBER_AT("label", thread.label, AS_TEXT), MEMBER(slices, AS_COUNT), USAGE_MEMBERS,
    MEMBER(estimated, AS_BOOL));

#undef TYPE
#define TYPE struct self_time
#define TIMED_MEMBERS                                                                              \
    MEMBER_AT("wall_ns", ns[TIMED_WALL], AS_AMOUNT), MEMBER_AT("cpu_ns", ns[TIMED_CPU], AS_AMOUNT)
static const struct shape self_shape = SHAPE(TIMED_MEMBERS);

#undef TYPE
#define TYPE struct probe_cost
static const struct shape probes_shape = SHAPE(
    TIMED_MEMBERS,
    MEMBER(subtracted, AS_BOOL),
    MEMBER_AT("wall_share", share[TIMED_WALL], AS_SHARE),
    MEMBER_AT("cpu_share", share[TIMED_CPU], AS_SHARE),
    MEMBER(rough, AS_FLAG));

#undef TYPE
#define TYPE struct clamped
static const struct shape clamped_shape = SHAPE(MEMBER(count, AS_COUNT), MEMBER(excess_ns, AS_AMOUNT));

#undef TYPE
#define TYPE struct reduced
const struct shape reduced_shape = SHAPE(
    REQUIRED(count, AS_COUNT), MEMBER(wakeups, AS_COUNT), MEMBER(slices, AS_COUNT),
    MEMBER(collections, AS_COUNT), MEMBER(forks, AS_COUNT), MEMBER(switches, AS_COUNT));

#undef TYPE
#define TYPE struct row
static const struct shape row_shape = SHAPE(
    MEMBER(tag, AS_TEXT, MEMBER_REQUIRED),
    MEMBER(thread, AS_RECORD, MEMBER_NULLABLE, &thread_shape),
    MEMBER(count, AS_COUNT, MEMBER_REQUIRED),
    MEMBER(metrics, AS_MAP, MEMBER_REQUIRED, &stats_shape),
    MEMBER(statuses, AS_MAP, .inner = &status_count_shape),
    MEMBER(shared, AS_COUNT),
    MEMBER(self, AS_RECORD, .inner = &self_shape),
    MEMBER(corrected, AS_MAP, .inner = &stats_shape),
    MEMBER(probes, AS_RECORD, .inner = &probes_shape),
    MEMBER(clamped, AS_RECORD, .inner = &clamped_shape),
    MEMBER(reduced, AS_RECORD, .inner = &reduced_shape),
    MEMBER(others, AS_LIST, .inner = &other_shape),
    MEMBER(others_complete, AS_FLAG),
    MEMBER(pid, AS_COUNT),
    MEMBER(ratios, AS_MAP, .inner = &named_number_shape));

#undef TYPE
#define TYPE struct counts
#define UNPAIRED_MEMBERS                                                                           \
    MEMBER_AT("unmatched_end", of[COUNT_UNMATCHED_END], AS_COUNT),                                 \
    MEMBER_AT("unclosed", of[COUNT_UNCLOSED], AS_COUNT),                                           \
    MEMBER_AT("hung_up", of[COUNT_HUNG_UP], AS_COUNT),                                             \
    MEMBER_AT("cut", of[COUNT_CUT], AS_COUNT),                                                     \
    MEMBER_AT("broken", of[COUNT_BROKEN], AS_COUNT),                                               \
    MEMBER_AT("evicted", of[COUNT_EVICTED], AS_COUNT)
static const struct shape point_shape = SHAPE(
    MEMBER(tag, AS_TEXT, MEMBER_REQUIRED),
    MEMBER_AT("count", of[COUNT_ALL], AS_COUNT, MEMBER_REQUIRED));
static const struct shape anomalies_shape = SHAPE(
    MEMBER_AT("lost", of[COUNT_LOST], AS_COUNT), UNPAIRED_MEMBERS);
static const struct shape tag_shape = SHAPE(
    MEMBER(tag, AS_TEXT, MEMBER_REQUIRED),
    UNPAIRED_MEMBERS,
    MEMBER_AT("late_ends", of[COUNT_LATE_ENDS], AS_COUNT),
    MEMBER_AT("crossed", of[COUNT_CROSSED], AS_COUNT),
    MEMBER_AT("open", of[COUNT_OPEN], AS_COUNT));

#undef TYPE
#define TYPE struct slow_child
static const struct shape child_shape = SHAPE(
    MEMBER(tag, AS_TEXT, MEMBER_REQUIRED), MEMBER(count, AS_COUNT), MEMBER(wall_ns, AS_AMOUNT));

#undef TYPE
#define TYPE struct slow_wait
static const struct shape wait_shape = SHAPE(
    REQUIRED(cause, AS_TEXT), MEMBER(count, AS_COUNT), REQUIRED(wall_ns, AS_AMOUNT),
    MEMBER(paused_ns, AS_AMOUNT), MEMBER(system_call, AS_TEXT), MEMBER(descriptor, AS_COUNT),
    MEMBER(object, AS_TEXT), MEMBER(peer, AS_TEXT), MEMBER(name, AS_TEXT),
    MEMBER(waker, AS_RECORD, .inner = &thread_shape));

#undef TYPE
#define TYPE struct slow_fork
static const struct shape fork_shape = SHAPE(
    MEMBER(thread, AS_RECORD, .inner = &thread_shape),
    MEMBER(after_ns, AS_AMOUNT), MEMBER(wall_ns, AS_AMOUNT), MEMBER(cpu_ns, AS_AMOUNT),
    MEMBER(alloc_bytes, AS_AMOUNT), MEMBER(ready_ns, AS_AMOUNT), MEMBER(queued_ns, AS_AMOUNT),
    MEMBER(last, AS_FLAG), MEMBER(unfinished, AS_FLAG),
    MEMBER(waits, AS_LIST, .inner = &wait_shape),
    MEMBER(children, AS_LIST, .inner = &child_shape),
    MEMBER(cause, AS_TEXT));

#undef TYPE
#define TYPE struct slow_one
static const struct shape slow_one_shape = SHAPE(
    MEMBER(start_unix_ns, AS_INTEGER, MEMBER_REQUIRED),
    MEMBER(pid, AS_COUNT, MEMBER_REQUIRED),
    MEMBER(thread, AS_RECORD, .inner = &thread_shape),
    MEMBER(metrics, AS_MAP, MEMBER_REQUIRED, &named_number_shape),
    MEMBER(scaled, AS_LIST, .inner = &string_shape),
    MEMBER(reduced, AS_LIST, .inner = &string_shape),
    MEMBER(status, AS_COUNT),
    MEMBER(shared, AS_BOOL),
    MEMBER(slowed_by_probes, AS_BOOL),
    MEMBER(self_wall_ns, AS_AMOUNT),
    MEMBER(children, AS_LIST, .inner = &child_shape),
    MEMBER(forks, AS_LIST, .inner = &fork_shape),
    MEMBER(waits, AS_LIST, .inner = &wait_shape),
    MEMBER(awaited, AS_RECORD, .inner = &fork_shape),
    MEMBER(throttled_ns, AS_AMOUNT),
    MEMBER(cause, AS_TEXT, MEMBER_ALWAYS),
    MEMBER(difference, AS_TEXT));

#undef TYPE
#define TYPE struct slow_entry
static const struct shape slow_shape = SHAPE(
    MEMBER(tag, AS_TEXT, MEMBER_REQUIRED),
    MEMBER(dropped_ns, AS_INTEGER, MEMBER_REQUIRED),
    MEMBER(windows, AS_LIST, MEMBER_REQUIRED, &slow_one_shape),
    MEMBER(count, AS_COUNT),
    MEMBER(probes, AS_RECORD, .inner = &probes_shape),
    MEMBER(median, AS_MAP, .inner = &named_number_shape),
    MEMBER(statuses, AS_MAP, .inner = &status_count_shape),
    MEMBER(complete, AS_FLAG),
    MEMBER(missed, AS_BOOL));

#undef TYPE
#define TYPE struct report_span
static const struct shape span_shape = SHAPE(
    MEMBER(start_unix_ns, AS_INTEGER), MEMBER(duration_ns, AS_INTEGER));

#undef TYPE
#define TYPE struct report_range
static const struct shape range_shape = SHAPE(
    MEMBER(since_unix_ns, AS_INTEGER, MEMBER_REQUIRED),
    MEMBER(until_unix_ns, AS_INTEGER, MEMBER_REQUIRED));

#undef TYPE
#define TYPE struct process_usage
static const struct shape process_usage_shape = SHAPE(
    MEMBER(cpu_ns, AS_AMOUNT), MEMBER(cpu_in_windows_ns, AS_AMOUNT),
    MEMBER(alloc_bytes, AS_AMOUNT), MEMBER(alloc_in_windows_bytes, AS_AMOUNT),
    MEMBER(estimated, AS_BOOL));

#undef TYPE
#define TYPE struct report_gc
static const struct shape gc_shape = SHAPE(MEMBER(count, AS_COUNT), MEMBER(wall_ns, AS_AMOUNT));

#undef TYPE
#define TYPE struct open_tag
static const struct shape open_shape = SHAPE(
    REQUIRED(tag, AS_TEXT), REQUIRED(count, AS_COUNT), MEMBER(oldest_ns, AS_INTEGER));

#undef TYPE
#define TYPE struct health
const struct shape health_shape = SHAPE(
    MEMBER(gc_minor_ns, AS_RECORD, .inner = &stats_shape),
    MEMBER(gc_major_ns, AS_RECORD, .inner = &stats_shape),
    MEMBER(gc_unmeasured_ns, AS_INTEGER), MEMBER(gc_lost, AS_COUNT),
    MEMBER(heap_bytes, AS_INTEGER), MEMBER(heap_age_ns, AS_INTEGER),
    MEMBER(live_bytes, AS_INTEGER), MEMBER(live_age_ns, AS_INTEGER),
    MEMBER(threads, AS_COUNT), MEMBER(threads_age_ns, AS_INTEGER),
    MEMBER(open, AS_LIST, .inner = &open_shape), MEMBER(open_uncertain, AS_COUNT),
    MEMBER(unavailable, AS_MAP, .inner = &named_text_shape));

#undef TYPE
#define TYPE struct report_http
static const struct shape http_shape = SHAPE(
    MEMBER(connections, AS_MAP, .inner = &named_number_shape), MEMBER(opened_at_read, AS_COUNT));

static const struct shape build_shape;

#undef TYPE
#define TYPE struct report_history
static const struct shape history_shape = SHAPE(
    MEMBER(service, AS_TEXT), MEMBER(unrecorded_ns, AS_INTEGER),
    MEMBER(builds, AS_LIST, .inner = &build_shape), MEMBER(more_builds, AS_BOOL));

#undef TYPE
#define TYPE struct report
#define IDENTITY_MEMBERS(pid_presence)                                                             \
    MEMBER(pid, AS_COUNT, pid_presence),                                                           \
    MEMBER(comm, AS_TEXT, MEMBER_NULLABLE),                                                        \
    MEMBER(exe, AS_TEXT, MEMBER_NULLABLE),                                                         \
    MEMBER(build_id, AS_TEXT, MEMBER_NULLABLE),                                                    \
    MEMBER(runtime, AS_TEXT, MEMBER_NULLABLE),                                                     \
    MEMBER(runtime_version, AS_TEXT, MEMBER_NULLABLE)
#define COST_MEMBERS                                                                               \
    MEMBER(coverage, AS_SHARE),                                                                    \
    MEMBER(overhead, AS_AMOUNT, MEMBER_NULLABLE),                                                  \
    MEMBER(biased, AS_BOOL, MEMBER_NULLABLE)

static const struct shape build_shape = SHAPE(
    MEMBER(build_id, AS_TEXT), MEMBER(span, AS_RECORD, .inner = &span_shape));

static const struct shape merged_process_shape = SHAPE(
    IDENTITY_MEMBERS(MEMBER_REQUIRED),
    MEMBER(ended, AS_BOOL, MEMBER_NULLABLE),
    MEMBER(span, AS_RECORD, .inner = &span_shape),
    MEMBER(markers, AS_COUNT),
    MEMBER(health, AS_RECORD, .inner = &health_shape),
    COST_MEMBERS);

static const struct shape report_shape = SHAPE(
    MEMBER(schema, AS_COUNT),
    IDENTITY_MEMBERS(MEMBER_NULLABLE),
    MEMBER(span, AS_RECORD, .inner = &span_shape),
    COST_MEMBERS,
    MEMBER(processes, AS_LIST, .inner = &merged_process_shape),
    MEMBER(windows, AS_LIST, .inner = &row_shape),
    MEMBER(points, AS_LIST, .inner = &point_shape),
    MEMBER(tags, AS_LIST, .inner = &tag_shape),
    MEMBER(markers, AS_COUNT),
    MEMBER(marker_cost_ns, AS_AMOUNT, MEMBER_NULLABLE),
    MEMBER(process, AS_RECORD, .inner = &process_usage_shape),
    MEMBER(http, AS_RECORD, .inner = &http_shape),
    MEMBER(threads, AS_LIST, .inner = &usage_shape),
    MEMBER(total, AS_RECORD, .inner = &usage_shape),
    MEMBER(gc, AS_RECORD, MEMBER_NULLABLE, &gc_shape),
    MEMBER(health, AS_RECORD, .inner = &health_shape),
    MEMBER(anomalies, AS_RECORD, .inner = &anomalies_shape),
    MEMBER(units, AS_MAP, .inner = &named_text_shape),
    MEMBER(ended, AS_BOOL, MEMBER_NULLABLE),
    MEMBER(unavailable, AS_MAP, .inner = &named_text_shape),
    MEMBER(reduced, AS_MAP, .inner = &named_text_shape),
    MEMBER(notes, AS_LIST, .inner = &string_shape),
    MEMBER(unit, AS_TEXT, MEMBER_NULLABLE),
    MEMBER(cpu_model, AS_TEXT, MEMBER_NULLABLE),
    MEMBER(governor, AS_TEXT, MEMBER_NULLABLE),
    MEMBER(history, AS_RECORD, .inner = &history_shape),
    MEMBER(range, AS_RECORD, .inner = &range_shape),
    MEMBER(slow, AS_LIST, .inner = &slow_shape),
    MEMBER(complete, AS_FLAG),
    MEMBER(corrected, AS_FLAG),
    MEMBER(omitted_rows, AS_COUNT));
/* clang-format on */

struct report *report_decode(struct region *region, json_t *json, const char **problem)
{
    struct report *report = REGION_NEW(region, struct report, .region = region);

    if ((*problem = codec_decode(region, json, &report_shape, false, report)))
        *problem = region_format(region, "perfd's reply is damaged: %s", *problem);
    return *problem ? NULL : report;
}

static const char *check_stats(struct region *region, struct stats *stats, const struct row *row)
{
    double count, mean = stats_get(stats, STAT_MEAN), sum = 0;

    if (isnan(mean))
        return "mean is missing";
    if (!stats->estimated && isnan(stats_get(stats, STAT_MIN) + stats_get(stats, STAT_MAX)))
        return number_known(stats->of[STAT_MIN]) ? "max is missing" : "min is missing";
    if (!stats->estimated && !number_known(stats->of[STAT_STDDEV]))
        return "stddev is missing";
    if (!number_known(stats->of[STAT_COUNT]))
        stats->of[STAT_COUNT] = row->count;
    count = stats_get(stats, STAT_COUNT);
    if (count < 1 || count > number_get(row->count))
        return "count is not from 1 to the row's count";
    /* Loose enough for a program that rounded the figures as it passed them on. */
    if (fabs(stats_get(stats, STAT_TOTAL) / count - mean) > 0.001 * mean + 1)
        return "mean is not the total over the count";
    if (stats_get(stats, STAT_MIN) > stats_get(stats, STAT_MAX))
        return "min is above the max";
    if (stats->measured.present && !(number_get(stats->measured.of[STAT_COUNT]) <= count))
        return "measured.count is missing or above the count";
    for (size_t i = 0; i < stats->histogram.count; i++)
        sum += (double)stats->histogram.items[i].count;
    if (stats->histogram.items && sum != count)
        return region_format(region, "histogram holds %.0f windows, but the count is %.0f", sum,
                             count);
    return NULL;
}

static const char *guess_unit(const char *metric)
{
    const char *ending = strrchr(metric, '_') ?: "";

    return strcmp(ending, "_ns") == 0 || strcmp(ending, "_bytes") == 0 ? ending + 1 : "count";
}

static const char *check_metrics(struct report *report, const struct row *row, const char *key,
                                 const struct stats_list *metrics)
{
    list_each(stats, metrics) {
        const char *problem = check_stats(report->region, stats, row);

        if (problem)
            return region_format(report->region, ".%s.%s.%s", key, stats->metric, problem);
        if (!list_find(&report->units, stats->metric))
            LIST_ADD_NEW(report->region, &report->units, stats->metric, guess_unit(stats->metric));
    }
    return NULL;
}

static const char *check_statuses(const struct row *row)
{
    if (list_any(status, &row->statuses, !responses_class(status->name)))
        return ".statuses has a key that is neither a status nor a class";
    if ((double)responses_count(&row->statuses, 0) > number_get(row->count))
        return ".statuses holds more responses than the row has windows";
    return number_get(row->shared) > number_get(row->count) ? ".shared is above the count" : NULL;
}

static const char *check_rows(struct report *report)
{
    double windows = 0;

    report->units.present |= report->windows.present;
    for (size_t i = 0; i < report->windows.count; i++) {
        const struct row *row = report->windows.items[i];
        const char *problem = check_metrics(report, row, "metrics", &row->metrics)
                                  ?: check_metrics(report, row, "corrected", &row->corrected) ?: check_statuses(row);

        if (!problem && (windows += number_get(row->count)) > CODEC_MAX_COUNT)
            problem = ".count makes more windows than can be counted";
        if (!problem && report->units.count > CODEC_MAX_METRICS)
            problem =
                region_format(report->region, " makes more than %d metrics", CODEC_MAX_METRICS);
        if (problem)
            return region_format(report->region, "windows[%zu]%s", i, problem);
    }
    return NULL;
}

struct report *report_decode_saved(struct region *region, json_t *json, const char **problem)
{
    struct report *report = REGION_NEW(region, struct report, .region = region);
    const char *damage =
        codec_decode(region, json, &report_shape, true, report) ?: check_rows(report);
    double schema = number_get(report->schema);

    if (!(schema >= 1))
        *problem = "it is not a perfctl report: it has no schema number";
    else if (schema > PERFD_REPORT_SCHEMA)
        *problem = region_format(
            region, "it has schema %.0f, and this perfctl reads up to %d; use a newer perfctl",
            schema, PERFD_REPORT_SCHEMA);
    else if (json_is_null(json_object_get(json, "windows") ?: json_null()) &&
             json_is_null(json_object_get(json, "threads") ?: json_null()))
        *problem = "it is not a report of windows, threads or run: it has neither windows nor "
                   "threads";
    else
        *problem = damage ? region_format(region, "the report is damaged: %s", damage) : NULL;
    return *problem ? NULL : report;
}

/* A merged report has only the fields of its own kind, and that of `run` is of both. */
static bool is_of_another_kind(const struct report *report, const struct member *member)
{
    if (member->offset == offsetof(struct report, marker_cost_ns))
        return !number_known(report->markers);
    return member->offset == offsetof(struct report, gc) && !report->gc.present &&
           !(report->windows.present && report->threads.present);
}

void report_write(struct writer *writer, const struct report *report)
{
    struct member members[CODEC_MAX_MEMBERS] = {0}, *next = members;
    struct shape shape = report_shape;
    const char *name;
    json_t *value;

    for (const struct member *member = report_shape.members; member->name; member++)
        if (report->source || !is_of_another_kind(report, member))
            *next++ = *member;
    shape.members = members;
    write_open(writer, NULL, '{');
    codec_write_members(writer, &shape, report);
    json_object_foreach(report->inherited, name, value)
        if (!codec_find_member(report_shape.members, name))
            codec_write_json(writer, name, value);
    write_close(writer, '}');
}

/* Frees the writer's text. */
static json_t *load_written(struct writer *writer)
{
    json_t *json = json_loadb(writer->text, writer->bytes, JSON_ALLOW_NUL, NULL);

    free(writer->text);
    return memory_checked(json);
}

json_t *report_encode(const struct report *report)
{
    struct writer writer = {0};

    report_write(&writer, report);
    return load_written(&writer);
}

json_t *report_encode_health(const struct health *health)
{
    struct writer writer = {0};

    write_open(&writer, NULL, '{');
    codec_write_members(&writer, &health_shape, health);
    write_close(&writer, '}');
    return load_written(&writer);
}

struct report *report_copy_head(struct region *region, const struct report *report)
{
    struct report head = *report, *copy = REGION_NEW(region, struct report, .region = region);
    json_t *json;

    head.windows.present = head.threads.present = head.points.present = head.tags.present = false;
    head.health.present = false;
    json = report_encode(&head);
    codec_decode(region, json, &report_shape, false, copy);
    json_decref(json);
    return copy;
}
