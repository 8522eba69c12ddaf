#include "report/rows.h"

#include <stdlib.h>
#include <string.h>

#include "report/report.h"
#include "report/stats.h"
#include "support/field.h"
#include "support/memory.h"

const char *const rows_by_names[] = {
    [ROWS_BY_THREAD] = "thread", [ROWS_BY_LABEL] = "label", [ROWS_BY_TAG] = "tag"};

/* The share of the rows' CPU time for which a counter counted; negative if none was scaled. */
static double merge_counted_share(const json_t *rows, const char *metric)
{
    double counted = 0, whole = 0;
    bool scaled = false;
    const json_t *row;
    size_t i;

    json_array_foreach(rows, i, row) {
        const json_t *stats = rows_stats(row, metric);
        double weight = field_number(rows_stats(row, "cpu_ns"), "total");
        bool partial = field_present(stats, "counted_share");

        if (!stats)
            continue;
        if (weight <= 0)
            weight = 1;
        scaled |= partial;
        counted += weight * (partial ? field_number(stats, "counted_share") : 1);
        whole += weight;
    }
    return scaled ? counted / whole : -1;
}

/* Merges the rows' `metrics` or `corrected`. */
static json_t *merge_metrics(const json_t *rows, const char *key)
{
    json_t *parts = json_object(), *merged = json_object(), *value;
    const json_t *row;
    const char *name;
    size_t i;

    json_array_foreach(rows, i, row)
        json_object_foreach(json_object_get(row, key), name, value)
            json_array_append(field_array(parts, name), value);
    json_object_foreach(parts, name, value) {
        json_t *stats = stats_merge(value);
        double share = merge_counted_share(rows, name);

        if (share >= 0)
            json_object_set_new(stats, "counted_share", json_real(share));
        json_object_set_new(merged, name, stats);
    }
    json_decref(parts);
    return merged;
}

static void merge_others(json_t *merged, const json_t *rows)
{
    json_t *seen = json_object(), *others = field_array(merged, "others");
    const json_t *row, *other;
    bool complete = true;
    size_t i, j;

    json_array_foreach(rows, i, row) {
        complete &= !json_is_false(json_object_get(row, "others_complete"));
        json_array_foreach(json_object_get(row, "others"), j, other) {
            const json_t *thread = json_object_get(other, "thread");
            const json_t *owner = field_present(other, "pid") ? other : row;
            bool named = json_is_object(thread);
            char *key =
                memory_format("%lld %s %lld %s", named ? field_integer(owner, "pid") : 0,
                              field_text(thread, "kind"), field_integer(thread, "id"),
                              field_present(thread, "id") ? "" : field_text(thread, "label"));
            json_t *sum = field_object(seen, key);

            if (json_object_size(sum) == 0) {
                json_array_append(others, sum);
                field_copy(sum, other, "thread");
                if (named)
                    field_copy(sum, owner, "pid");
            }
            field_add(sum, other, "cpu_ns");
            field_add(sum, other, "alloc_bytes");
            free(key);
        }
    }
    json_object_set_new(merged, "others_complete", json_boolean(complete));
    json_decref(seen);
}

static size_t count_with(const json_t *rows, const char *key)
{
    const json_t *row;
    size_t i, count = 0;

    json_array_foreach(rows, i, row)
        count += field_present(row, key);
    return count;
}

static json_t *merge_rows(const json_t *rows, enum rows_by by)
{
    const json_t *first = json_array_get(rows, 0), *row;
    json_t *label = json_object_get(json_object_get(first, "thread"), "label");
    json_t *merged = json_object(), *value;
    const char *name;
    size_t i;

    field_copy(merged, first, "tag");
    json_object_set_new(merged, "thread",
                        by == ROWS_BY_TAG ? json_null() : json_pack("{s:O?}", "label", label));
    json_array_foreach(rows, i, row)
        field_add(merged, row, "count");
    json_object_set_new(merged, "metrics", merge_metrics(rows, "metrics"));
    if (count_with(rows, "self") == json_array_size(rows))
        json_array_foreach(rows, i, row)
            json_object_foreach(json_object_get(row, "self"), name, value)
                field_add(field_object(merged, "self"), json_object_get(row, "self"), name);
    if (count_with(rows, "corrected") == json_array_size(rows))
        json_object_set_new(merged, "corrected", merge_metrics(rows, "corrected"));
    if (count_with(rows, "others") > 0)
        merge_others(merged, rows);
    return merged;
}

static json_t *partition(const json_t *rows, enum rows_by by)
{
    json_t *groups = json_object(), *row;
    size_t i;

    json_array_foreach(rows, i, row) {
        const json_t *thread = json_object_get(row, "thread");
        const char *tag = field_text(row, "tag");
        /* The tag's length keeps "a" with "bc" apart from "ab" with "c". */
        char *key = by == ROWS_BY_TAG
                        ? memory_format("%s", tag)
                        : memory_format("%zu %d %s%s", strlen(tag), field_present(thread, "label"),
                                        tag, field_text(thread, "label"));

        json_array_append(field_array(groups, key), row);
        free(key);
    }
    return groups;
}

json_t *rows_of_tags(const json_t *rows)
{
    return partition(rows, ROWS_BY_TAG);
}

json_t *rows_group(const json_t *rows, enum rows_by by)
{
    json_t *groups = partition(rows, by), *grouped = json_array(), *group;
    const char *key;

    json_object_foreach(groups, key, group)
        json_array_append_new(grouped, merge_rows(group, by));
    json_decref(groups);
    return grouped;
}

bool rows_crowded(const json_t *rows)
{
    json_t *tags = rows_of_tags(rows), *group;
    bool crowded = false;
    const char *tag;

    json_object_foreach(tags, tag, group)
        crowded |= json_array_size(group) > ROWS_FOLD_THREADS;
    json_decref(tags);
    return crowded;
}

void rows_fold(json_t *report, const json_t *by_label)
{
    json_t *ready = rows_of_tags(by_label);
    json_t *tags = rows_of_tags(json_object_get(report, "windows")), *rows = json_array(), *group;
    size_t folded_tags = 0, folded_rows = 0;
    const char *tag, *last = NULL;

    json_object_foreach(tags, tag, group) {
        json_t *folded = NULL;

        if (json_array_size(group) > ROWS_FOLD_THREADS)
            folded = by_label ? json_incref(json_object_get(ready, tag))
                              : rows_group(group, ROWS_BY_LABEL);
        if (folded) {
            folded_rows += json_array_size(group);
            folded_tags++;
            last = tag;
        }
        json_array_extend(rows, folded ? folded : group);
        json_decref(folded);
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
    json_object_set_new(report, "windows", rows);
    json_decref(ready);
    json_decref(tags);
}

bool rows_any_has(const json_t *rows, const char *key)
{
    const json_t *row;
    size_t i;

    json_array_foreach(rows, i, row)
        if (field_present(row, key))
            return true;
    return false;
}
