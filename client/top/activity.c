#include "top/activity.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "report/forks.h"
#include "report/health.h"
#include "report/json.h"

#define GAIN(before, after, member) MAX((after)->member - ((before) ? (before)->member : 0), 0)

/* The median, p90, p99 and maximum of what the histogram has gained, if it has. */
static void set_percentiles(double figures[4], const struct buckets *before,
                            const struct buckets *after)
{
    static const unsigned per_mille[] = {500, 900, 990, 1000};
    struct histogram_bucket *gained = memory_zeroed(after->count, sizeof(*gained));
    size_t old = 0;
    uint64_t count = 0;

    for (size_t i = 0; i < after->count; i++) {
        struct histogram_bucket bucket = after->items[i];

        while (old < before->count && before->items[old].value < bucket.value)
            old++;
        if (old < before->count && before->items[old].value == bucket.value)
            bucket.count -= MIN(bucket.count, before->items[old].count);
        count += bucket.count;
        gained[i] = bucket;
    }
    for (size_t i = 0; count > 0 && i < ARRAY_LENGTH(per_mille); i++)
        figures[i] = (double)histogram_value_at(gained, after->count,
                                                histogram_rank(count, per_mille[i]), 0, UINT64_MAX);
    free(gained);
}

static double ratio(double part, int64_t whole)
{
    return whole > 0 ? part / (double)whole : NAN;
}

static struct activity_row *add_row(struct activity *activity,
                                    const struct activity_process *process)
{
    struct activity_row *row =
        REGION_NEW(&activity->region, struct activity_row, .process = process);

    for (size_t i = 0; i < ACTIVITY_FIGURES; i++)
        row->figures[i] = NAN;
    list_add(&activity->region, &activity->rows, row);
    return row;
}

/* Where forks were missed in some windows, either total is a lower bound. */
static double with_forks(const struct activity_row *row, const char *own)
{
    return fmax(activity_total(row, own), activity_total(row, forks_leader(own)));
}

static int64_t windows_with(const struct tag_totals *before, const struct tag_totals *after,
                            const char *metric)
{
    const struct metric_sum *old = list_find(&before->metrics, metric),
                            *new = list_find(&after->metrics, metric);

    return new ? GAIN(old, new, count) : 0;
}

static void add_statuses(struct region *region, struct activity_row *row,
                         const struct tag_totals *before, const struct tag_totals *after)
{
    list_each(status, &after->statuses) {
        const struct named_number *old = list_find(&before->statuses, status->name);
        int64_t gain = number_or_zero(status->value) - (old ? number_or_zero(old->value) : 0);

        if (gain > 0)
            LIST_ADD_NEW(region, &row->statuses, region_format(region, "%s", status->name),
                         number_whole(gain));
    }
}

static void add_tag(struct activity *activity, const struct activity_process *process,
                    const struct tag_totals *before, const struct tag_totals *after,
                    int64_t live_ns)
{
    const struct metric_sum *wall = list_find(&after->metrics, "wall_ns"),
                            *old_wall = list_find(&before->metrics, "wall_ns");
    struct region *region = &activity->region;
    struct activity_row *row;

    if (!wall || !GAIN(old_wall, wall, count))
        return;
    row = add_row(activity, process);
    row->tag = region_format(region, "%s", after->tag);
    row->count = GAIN(old_wall, wall, count);
    row->reduced = number_or_zero(after->reduced.count) - number_or_zero(before->reduced.count);
    row->cpu_estimated =
        number_or_zero(after->reduced.slices) > number_or_zero(before->reduced.slices);
    list_each(sum, &after->metrics) {
        const struct metric_sum *old = list_find(&before->metrics, sum->name);

        /* A part of only some windows is no share of the wall time of all. */
        if (row->reduced && GAIN(old, sum, count) < row->count && !forks_is_metric(sum->name) &&
            !forks_leader(sum->name))
            continue;
        if (GAIN(old, sum, count))
            LIST_ADD_NEW(region, &row->totals, region_format(region, "%s", sum->name),
                         number_whole(GAIN(old, sum, total)));
    }
    add_statuses(region, row, before, after);
    row->without_cpu = row->count - windows_with(before, after, "cpu_ns");
    set_percentiles(&row->figures[ACTIVITY_P50_NS], &before->histogram, &after->histogram);
    row->figures[ACTIVITY_RATE] = ratio((double)row->count * 1e9, live_ns);
    row->figures[ACTIVITY_CPU_SHARE] = ratio(with_forks(row, "cpu_ns"), live_ns);
    row->figures[ACTIVITY_ALLOC_RATE] = ratio(with_forks(row, "alloc_bytes") * 1e9, live_ns);
    row->without_forks =
        windows_with(before, after, "cpu_ns") - windows_with(before, after, "cpu_with_forks_ns");
    row->alloc_without_forks = row->reduced && activity_total(row, "forks") > 0 &&
                               windows_with(before, after, "alloc_with_forks_bytes") <
                                   windows_with(before, after, "alloc_bytes");
}

/* The time with live probes, less the share of it that lost markers stand for. */
static int64_t covered_ns(const struct totals *before, const struct totals *after)
{
    int64_t live_ns = MAX(GAIN(before, after, traced_ns) - GAIN(before, after, blind_ns), 0);
    double seen = (double)GAIN(before, after, markers), lost = (double)GAIN(before, after, lost);

    return lost > 0 ? llround((double)live_ns * seen / (seen + lost)) : live_ns;
}

static struct number gained_number(struct number before, struct number after)
{
    return number_known(after)
               ? number_whole(MAX(number_or_zero(after) - number_or_zero(before), 0))
               : after;
}

static struct stats gained_pauses(const struct stats *before, const struct stats *after)
{
    static const enum stat_id ranked[] = {STAT_P50, STAT_P90, STAT_P99, STAT_MAX};
    double figures[] = {NAN, NAN, NAN, NAN};
    struct stats gained = {.present = after->present};

    for (enum stat_id stat = STAT_COUNT; stat <= STAT_TOTAL; stat++)
        gained.of[stat] = gained_number(before->of[stat], after->of[stat]);
    set_percentiles(figures, &before->histogram, &after->histogram);
    for (size_t i = 0; i < ARRAY_LENGTH(ranked); i++)
        if (!isnan(figures[i]))
            gained.of[ranked[i]] = number_whole(llround(figures[i]));
    return gained;
}

static struct health health_between(struct region *region, const struct health *before,
                                    const struct health *after)
{
    struct health health = health_copy(region, after);

    health.gc_minor_ns = gained_pauses(&before->gc_minor_ns, &after->gc_minor_ns);
    health.gc_major_ns = gained_pauses(&before->gc_major_ns, &after->gc_major_ns);
    health.gc_unmeasured_ns = gained_number(before->gc_unmeasured_ns, after->gc_unmeasured_ns);
    health.gc_lost = gained_number(before->gc_lost, after->gc_lost);
    return health;
}

/* The rows of the process begin at `first_row`. */
static void mark_old_windows(struct activity *activity, const struct activity_process *process,
                             size_t first_row)
{
    list_each(open, &process->health.open) {
        struct activity_rows own = {.items = activity->rows.items ? activity->rows.items + first_row
                                                                  : NULL,
                                    .count = activity->rows.count - first_row};
        struct activity_row *row = NULL;

        if (!(number_get(open->oldest_ns) >= ACTIVITY_OLD_NS))
            continue;
        list_each(each, &own)
            if (strcmp(each->tag, open->tag) == 0)
                row = each;
        row = row ?: add_row(activity, process);
        row->tag = open->tag;
        row->old = open;
    }
}

static void add_figures(struct activity *activity, struct activity_process *process,
                        const struct totals *before, const struct totals *after)
{
    static const struct tag_totals nothing;
    int64_t live_ns = covered_ns(before, after);
    size_t next_old = 0;

    process->measured = true;
    process->partial = !before;
    process->duration_ns = GAIN(before, after, traced_ns);
    process->coverage = ratio((double)live_ns, process->duration_ns);
    process->cpu_share = ratio((double)GAIN(before, after, cpu_ns), process->duration_ns);
    process->lost = GAIN(before, after, lost);
    process->health = health_between(
        &activity->region, before ? &before->health : &(struct health){0}, &after->health);
    /* Tags come in the order of their ids, and none ever goes. */
    list_each(tag, &after->tags) {
        bool known =
            before && next_old < before->tags.count && before->tags.items[next_old]->id == tag->id;

        add_tag(activity, process, known ? before->tags.items[next_old++] : &nothing, tag, live_ns);
    }
}

void activity_add(struct activity *activity, const struct process *status,
                  const struct totals *before, const struct totals *after)
{
    struct activity_process *process = REGION_NEW(&activity->region, struct activity_process,
                                                  status, .coverage = NAN, .cpu_share = NAN);
    size_t rows = activity->rows.count;

    list_add(&activity->region, &activity->processes, process);
    if (after)
        add_figures(activity, process, before, after);
    mark_old_windows(activity, process, rows);
    if (activity->rows.count == rows)
        add_row(activity, process);
}

const struct activity_process *activity_find(const struct activity *activity, int64_t pid)
{
    list_each(process, &activity->processes)
        if (process->status->pid == pid)
            return process;
    return NULL;
}

double activity_total(const struct activity_row *row, const char *metric)
{
    const struct named_number *total = list_find(&row->totals, metric);

    return total ? number_get(total->value) : NAN;
}

/* json_real is NULL for NAN, which "o?" packs as null. */
static json_t *encode_process(const struct activity_process *process)
{
    const struct process *status = process->status;
    json_t *json =
        json_pack("{s:I,s:s,s:s?,s:s,s:s,s:O,s:b,s:b}", "pid", (json_int_t)status->pid, "comm",
                  status->comm, "unit", status->unit, "runtime", status->runtime, "state",
                  status->state, "notes", json_object_get(status->source, "notes"), "measured",
                  process->measured, "partial", process->partial);

    if (process->measured)
        json_object_update_new(
            json, json_pack("{s:I,s:o?,s:o?,s:I}", "duration_ns", (json_int_t)process->duration_ns,
                            "coverage", json_real(process->coverage), "cpu_share",
                            json_real(process->cpu_share), "lost", (json_int_t)process->lost));
    if (process->health.present)
        json_object_set_new(json, "health", report_encode_health(&process->health));
    return json;
}

static json_t *encode_counts(const struct named_numbers *counts)
{
    json_t *json = json_object();

    list_each(count, counts)
        json_object_set_new(json, count->name, json_integer(number_or_zero(count->value)));
    return json;
}

static json_t *encode_row(const struct activity_row *row)
{
    static const char *const keys[ACTIVITY_FIGURES] = {"rate",   "p50_ns",    "p90_ns",    "p99_ns",
                                                       "max_ns", "cpu_share", "alloc_rate"};
    const struct process *status = row->process->status;
    json_t *json = json_pack("{s:I,s:s,s:s,s:I,s:I,s:I,s:b,s:b}", "pid", (json_int_t)status->pid,
                             "comm", status->comm, "tag", row->tag, "count", (json_int_t)row->count,
                             "without_forks", (json_int_t)row->without_forks, "reduced",
                             (json_int_t)row->reduced, "cpu_estimated", row->cpu_estimated,
                             "alloc_without_forks", row->alloc_without_forks);

    for (size_t i = 0; i < ACTIVITY_FIGURES; i++) {
        double figure = row->figures[i];
        bool whole = i >= ACTIVITY_P50_NS && i <= ACTIVITY_MAX_NS;

        json_object_set_new(json, keys[i],
                            isnan(figure) ? json_null()
                            : whole       ? json_integer(llround(figure))
                                          : json_real(figure));
    }
    json_object_set_new(json, "totals", encode_counts(&row->totals));
    if (row->without_cpu > 0)
        json_object_set_new(json, "without_cpu", json_integer(row->without_cpu));
    if (row->statuses.count)
        json_object_set_new(json, "statuses", encode_counts(&row->statuses));
    return json;
}

json_t *activity_encode(const struct activity *activity, const struct activity_rows *rows)
{
    json_t *processes = json_array(), *windows = json_array();

    list_each(process, &activity->processes)
        json_array_append_new(processes, encode_process(process));
    list_each(row, rows)
        json_array_append_new(windows, encode_row(row));
    return json_pack("{s:i,s:I,s:I,s:o,s:o}", "schema", 1, "end_unix_ns",
                     (json_int_t)activity->end_unix_ns, "duration_ns",
                     (json_int_t)activity->duration_ns, "processes", processes, "windows", windows);
}

void activity_free(struct activity *activity)
{
    if (!activity)
        return;
    reply_free(activity->status);
    region_free(&activity->region);
    free(activity);
}
