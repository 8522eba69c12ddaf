/* Reports built from raw samples, by the plainest arithmetic. */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "unit.h"

#include "client/field.h"
#include "report/json.h"

#define assert_near(actual, expected, tolerance)                                                   \
    assert_true(fabs((double)(actual) - (double)(expected)) <= (tolerance))

/* JSON with ' for ". */
static inline json_t *sample_json(const char *text)
{
    char *quoted = strdup(text);
    json_t *value;

    for (char *letter = quoted; (letter = strchr(letter, '\''));)
        *letter = '"';
    value = json_loads(quoted, 0, NULL);
    free(quoted);
    assert_non_null(value);
    return value;
}

static inline void assert_json(const json_t *actual, const char *expected)
{
    json_t *value = sample_json(expected);
    char *left = json_dumps(actual, JSON_SORT_KEYS), *right = json_dumps(value, JSON_SORT_KEYS);

    assert_string_equal(left, right);
    free(left);
    free(right);
    json_decref(value);
}

static inline int sample_compare(const void *left, const void *right)
{
    json_int_t a = *(const json_int_t *)left, b = *(const json_int_t *)right;

    return (a > b) - (a < b);
}

/* Sorts `values`. Each distinct value is a bucket. */
static inline json_t *sample_stats(json_int_t *values, size_t count)
{
    json_t *histogram = json_array();
    double squares = 0, mean;
    json_int_t total = 0;

    qsort(values, count, sizeof(*values), sample_compare);
    for (size_t i = 0; i < count; i++)
        total += values[i];
    mean = (double)total / (double)count;
    for (size_t i = 0, first = 0; i < count; i++) {
        squares += ((double)values[i] - mean) * ((double)values[i] - mean);
        if (i + 1 < count && values[i + 1] == values[i])
            continue;
        json_array_append_new(histogram, json_pack("[Ii]", values[i], (int)(i + 1 - first)));
        first = i + 1;
    }
    return json_pack("{s:i,s:I,s:I,s:I,s:f,s:f,s:I,s:I,s:I,s:I,s:o}", "count", (int)count, "total",
                     total, "min", values[0], "max", values[count - 1], "mean", mean, "stddev",
                     sqrt(squares / (double)count), "p50", values[(count - 1) / 2], "p90",
                     values[(count * 9 - 1) / 10], "p99", values[(count * 99 - 1) / 100], "p999",
                     values[(count * 999 - 1) / 1000], "histogram", histogram);
}

static inline json_t *sample_report(int pid)
{
    json_t *report = sample_json(
        "{'schema': 1, 'comm': 'app', 'runtime': 'native', 'ended': true, 'coverage': 1.0,"
        " 'span': {'start_unix_ns': 1000, 'duration_ns': 500}, 'windows': [], 'markers': 2,"
        " 'units': {}, 'unavailable': {}, 'notes': [], 'points': [], 'tags': []}");

    json_object_set_new(report, "pid", json_integer(pid));
    return report;
}

/* Gives a row of one window a metric. Returns its statistics. */
static inline json_t *sample_metric(json_t *report, json_t *row, const char *name, json_int_t value)
{
    json_t *stats = sample_stats(&value, 1);

    json_object_set_new(field_object(report, "units"), name,
                        json_string(strstr(name, "_ns") ? "ns" : "count"));
    json_object_set_new(field_object(row, "metrics"), name, stats);
    return stats;
}

/* Adds and returns a row of one window, which was on a CPU for half of its time. */
static inline json_t *sample_row(json_t *report, const char *tag, int id, const char *label,
                                 json_int_t cpu_ns)
{
    json_t *row = json_pack("{s:s,s:{s:s,s:i,s:s?},s:i}", "tag", tag, "thread", "kind", "os", "id",
                            id, "label", label, "count", 1);

    sample_metric(report, row, "wall_ns", 2 * cpu_ns);
    sample_metric(report, row, "cpu_ns", cpu_ns);
    sample_metric(report, row, "blocked_ns", cpu_ns);
    json_array_append_new(json_object_get(report, "windows"), row);
    return row;
}

static inline json_t *sample_window(const json_t *report, size_t index)
{
    return json_array_get(json_object_get(report, "windows"), index);
}

/* Holds all that a test decodes. */
static inline struct region *sample_region(void)
{
    static struct region region;

    return &region;
}

static inline void sample_release(void *json)
{
    json_decref(json);
}

/* Frees it with the region. */
static inline json_t *sample_keep(json_t *json)
{
    region_adopt(sample_region(), json, sample_release);
    return json;
}

static inline struct report *sample_decode(struct region *region, json_t *json)
{
    const char *problem;
    struct report *report = report_decode(region, json, &problem);

    if (problem)
        fail_msg("%s", problem);
    return report;
}

/* Consumes the JSON. */
static inline struct stats *sample_decode_stats(json_t *json)
{
    struct stats *stats = region_allocate(sample_region(), sizeof(*stats));

    assert_null(codec_decode(sample_region(), sample_keep(json), &stats_shape, false, stats));
    return stats;
}

/* Consumes the array. */
static inline struct stats_list *sample_decode_parts(json_t *array)
{
    struct stats_list *parts = region_allocate(sample_region(), sizeof(*parts));

    for (size_t i = 0; i < json_array_size(array); i++)
        list_add(sample_region(), parts,
                 sample_decode_stats(json_incref(json_array_get(array, i))));
    json_decref(array);
    return parts;
}
