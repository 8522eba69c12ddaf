#include "report/rows.h"

#include <inttypes.h>
#include <string.h>

#include "report/metrics.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/report.h"
#include "report/responses.h"
#include "report/stats.h"

const char *const rows_by_names[] = {
    [ROWS_BY_THREAD] = "thread", [ROWS_BY_LABEL] = "label", [ROWS_BY_TAG] = "tag"};

/* The share of the rows' CPU time for which a counter counted; unknown if none was scaled. */
static struct number merge_counted_share(const struct rows *rows, const struct stats_group *group)
{
    double counted = 0, whole = 0;

    if (!list_any(part, &group->parts, number_known(part->of[STAT_COUNTED_SHARE])))
        return (struct number){0};
    list_each(row, rows) {
        const struct stats *stats = row_stats(row, group->metric);
        double weight = fmax(row_get(row, "cpu_ns", STAT_TOTAL), 1);

        if (stats) {
            counted += weight * fmin(stats_get(stats, STAT_COUNTED_SHARE), 1);
            whole += weight;
        }
    }
    return number_real(counted / whole);
}

static struct stats_list merge_metrics(struct region *region, const struct rows *rows,
                                       bool corrected)
{
    struct stats_list merged = {.present = true};
    struct stats_groups groups = {0};

    list_each(row, rows)
        list_each(stats, corrected ? &row->corrected : &row->metrics)
            list_add(region, &list_obtain(region, &groups, stats->metric)->parts, stats);
    list_each(group, &groups) {
        struct stats *stats = stats_merge(region, &group->parts);

        stats->metric = group->metric;
        stats->of[STAT_COUNTED_SHARE] = merge_counted_share(rows, group);
        list_add(region, &merged, stats);
    }
    return merged;
}

static void merge_others(struct region *region, struct row *merged, const struct rows *rows)
{
    struct LIST_OF(struct {
        const char *key;
        struct usage sum;
    }) seen = {0};

    merged->others.present = true;
    merged->others_complete = (struct flag){true, true};
    list_each(row, rows) {
        merged->others_complete.value &= row->others_complete.value || !row->others_complete.known;
        list_each(other, &row->others) {
            const struct row_thread *thread = &other->thread;
            struct number pid = !thread->present           ? (struct number){0}
                                : number_known(other->pid) ? other->pid
                                                           : row->pid;
            const char *key = region_format(
                region, "%" PRId64 " %s %" PRId64 " %s", number_or_zero(pid), thread->kind ?: "",
                number_or_zero(thread->id), number_known(thread->id) ? "" : thread->label ?: "");
            struct usage *sum = &list_obtain(region, &seen, key)->sum;

            if (!sum->present) {
                *sum = (struct usage){*thread, pid, .present = true};
                list_add(region, &merged->others, sum);
            }
            number_add(&sum->cpu_ns, other->cpu_ns);
            number_add(&sum->alloc_bytes, other->alloc_bytes);
        }
    }
}

static struct row *merge_rows(struct region *region, const struct rows *rows, enum rows_by by)
{
    const struct row *first = rows->items[0];
    struct row *merged =
        REGION_NEW(region, struct row, first->tag, .metrics = merge_metrics(region, rows, false));

    if (by != ROWS_BY_TAG)
        merged->thread = (struct row_thread){.label = first->thread.label, .present = true};
    merged->self.present = !list_any(row, rows, !row->self.present);
    list_each(row, rows) {
        number_add(&merged->count, row->count);
        number_add(&merged->shared, row->shared);
        responses_add(region, &merged->statuses, &row->statuses, false);
        reduced_add(&merged->reduced, &row->reduced);
        merged->clamped.present |= row->clamped.present;
        number_add(&merged->clamped.count, row->clamped.count);
        number_add(&merged->clamped.excess_ns, row->clamped.excess_ns);
        for (enum timed timed = 0; merged->self.present && timed < TIMED_COUNT; timed++)
            number_add(&merged->self.ns[timed], row->self.ns[timed]);
    }
    if (!list_any(row, rows, !row->corrected.present && !reduced_row(row)) &&
        list_any(row, rows, row->corrected.present))
        merged->corrected = merge_metrics(region, rows, true);
    probes_merge(merged, rows);
    if (list_any(row, rows, row->others.present))
        merge_others(region, merged, rows);
    return merged;
}

struct row_groups rows_partition(struct region *region, const struct rows *rows, enum rows_by by)
{
    struct row_groups groups = {0};

    list_each(row, rows) {
        const char *tag = row->tag, *label = row->thread.label;
        /* The tag's length keeps "a" with "bc" apart from "ab" with "c". */
        const char *key = by == ROWS_BY_TAG ? tag
                                            : region_format(region, "%zu %d %s%s", strlen(tag),
                                                            label != NULL, tag, label ?: "");

        list_add(region, &list_obtain(region, &groups, key)->rows, row);
    }
    return groups;
}

struct rows rows_group(struct region *region, const struct rows *rows, enum rows_by by)
{
    struct row_groups groups = rows_partition(region, rows, by);
    struct rows grouped = {.present = true};

    list_each(group, &groups)
        list_add(region, &grouped, merge_rows(region, &group->rows, by));
    return grouped;
}

bool rows_crowded(const struct report *report)
{
    struct row_groups tags = rows_partition(report->region, &report->windows, ROWS_BY_TAG);

    return list_any(tag, &tags, tag->rows.count > ROWS_FOLD_THREADS);
}

void rows_fold(struct report *report, const struct rows *by_label)
{
    struct region *region = report->region;
    struct row_groups ready = rows_partition(region, by_label ?: &(struct rows){0}, ROWS_BY_TAG);
    struct row_groups tags = rows_partition(region, &report->windows, ROWS_BY_TAG);
    size_t folded_tags = 0, folded_rows = 0;
    const char *last = NULL;

    report->windows.count = 0;
    list_each(tag, &tags) {
        const struct row_group *folded = list_find(&ready, tag->key);

        if (tag->rows.count > ROWS_FOLD_THREADS && (folded || !by_label)) {
            folded_rows += tag->rows.count;
            folded_tags++;
            last = tag->key;
            tag->rows = folded ? folded->rows : rows_group(region, &tag->rows, ROWS_BY_LABEL);
        }
        list_each(row, &tag->rows)
            list_add(region, &report->windows, row);
    }
    if (folded_tags == 1)
        report_note(report,
                    "the %zu threads of '%s' are folded by label; --json and --csv list each",
                    folded_rows, last);
    else if (folded_tags > 1)
        report_note(report,
                    "%zu tags have more than %d threads, which are folded by label; --json and "
                    "--csv list each",
                    folded_tags, ROWS_FOLD_THREADS);
}

bool rows_measured(const struct rows *rows, const char *metric)
{
    return list_any(row, rows, row_stats(row, metric));
}

struct number rows_self(const struct row *row, const char *metric)
{
    enum timed timed = probes_timed(metric);

    return timed < TIMED_COUNT ? row->self.ns[timed] : (struct number){0};
}

/* Of a reduced row, the CPU time of just the windows that have the other parts. */
static double split_cpu_ns(const struct row *row)
{
    const struct stats *cpu = row_stats(row, "cpu_ns");
    const struct stats *corrected = list_find(&row->corrected, "wall_ns");
    struct stats exact = cpu ? stats_exact(cpu) : (struct stats){0};
    double windows = row_get(row, "runqueue_ns", STAT_COUNT), rest_ns;

    if (reduced_too_few(row, "runqueue_ns"))
        return NAN;
    if (stats_get(&exact, STAT_COUNT) == windows)
        return stats_get(&exact, STAT_TOTAL);
    if (stats_get(corrected, STAT_COUNT) != windows ||
        row_get(row, "probe_ns", STAT_COUNT) != windows)
        return NAN;
    rest_ns = stats_get(corrected, STAT_TOTAL) + row_get(row, "probe_ns", STAT_TOTAL);
    metrics_each_part(part, METRIC_WALL)
        if (part != &metric_table[METRIC_CPU] && row_stats(row, part->name))
            rest_ns -= row_get(row, part->name, STAT_TOTAL);
    return fmax(rest_ns, 0);
}

double rows_part_ns(const struct row *row, const char *metric)
{
    if (reduced_row(row) && metric_named(metric) == METRIC_CPU)
        return split_cpu_ns(row);
    return row_get(row, metric, STAT_TOTAL) + probes_subtracted_ns(row, metric);
}

double rows_split_wall_ns(const struct row *row)
{
    double sum = 0;

    if (!reduced_row(row) &&
        row_get(row, "wall_ns", STAT_COUNT) == row_get(row, "cpu_ns", STAT_COUNT))
        return rows_part_ns(row, "wall_ns");
    metrics_each_part(part, METRIC_WALL)
        if (row_stats(row, part->name))
            sum += rows_part_ns(row, part->name);
    return sum;
}
