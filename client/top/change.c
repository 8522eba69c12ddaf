#include "top/change.h"

#include <math.h>
#include <sys/param.h>

#include "support/field.h"
#include "support/pairs.h"

/* By nearest rank, among the `count` windows that the histogram has gained. */
static void set_percentiles(json_t *row, const json_t *before, const json_t *after,
                            json_int_t count)
{
    static const struct {
        const char *key;
        int percent;
    } wanted[] = {{"p50_ns", 50}, {"p90_ns", 90}, {"p99_ns", 99}, {"max_ns", 100}, {NULL, 0}};
    struct pairs old = pairs_start(json_object_get(before, "histogram"));
    struct pairs new = pairs_start(json_object_get(after, "histogram"));
    json_int_t seen = 0;

    old.value = -1;
    for (size_t next = 0; wanted[next].key && pairs_next(&new);) {
        while (old.value < new.value && pairs_next(&old))
            ;
        seen += new.count - (old.value == new.value ? old.count : 0);
        for (; wanted[next].key && seen * 100 >= count * wanted[next].percent; next++)
            json_object_set_new(row, wanted[next].key, json_integer(llround(new.value)));
    }
}

static json_int_t gain(const json_t *before, const json_t *after, const char *key)
{
    return MAX(field_integer(after, key) - field_integer(before, key), 0);
}

static json_int_t metric_gain(const json_t *before, const json_t *after, const char *metric,
                              const char *key)
{
    return gain(json_object_get(json_object_get(before, "metrics"), metric),
                json_object_get(json_object_get(after, "metrics"), metric), key);
}

static json_t *ratio(double part, json_int_t whole)
{
    return whole > 0 ? json_real(part / (double)whole) : json_null();
}

static json_t *make_row(const json_t *before, const json_t *after, const json_t *process,
                        json_int_t live_ns)
{
    json_int_t count = metric_gain(before, after, "wall_ns", "count");
    json_t *row = json_object(), *totals = json_object(), *unused;
    const char *metric;

    field_copy(row, process, "pid");
    field_copy(row, process, "comm");
    field_copy(row, after, "tag");
    json_object_set_new(row, "count", json_integer(count));
    json_object_set_new(row, "rate", ratio((double)count * 1e9, live_ns));
    set_percentiles(row, before, after, count);
    json_object_foreach(json_object_get(after, "metrics"), metric, unused)
        if (metric_gain(before, after, metric, "count"))
            json_object_set_new(totals, metric,
                                json_integer(metric_gain(before, after, metric, "total")));
    json_object_set_new(
        row, "cpu_share",
        ratio(field_number(totals, "cpu_ns"), field_present(totals, "cpu_ns") ? live_ns : 0));
    json_object_set_new(row, "alloc_rate",
                        ratio(field_number(totals, "alloc_bytes") * 1e9,
                              field_present(totals, "alloc_bytes") ? live_ns : 0));
    json_object_set_new(row, "totals", totals);
    return row;
}

void change_describe(const json_t *before, const json_t *after, json_t *process, json_t *rows)
{
    json_int_t duration_ns = gain(before, after, "traced_ns");
    json_int_t live_ns = MAX(duration_ns - gain(before, after, "blind_ns"), 0);
    const json_t *old_tags = json_object_get(before, "tags"), *tag;
    size_t i, next_old = 0;

    json_object_set_new(process, "duration_ns", json_integer(duration_ns));
    json_object_set_new(process, "coverage", ratio((double)live_ns, duration_ns));
    json_object_set_new(process, "cpu_share",
                        ratio((double)gain(before, after, "cpu_ns"), duration_ns));
    json_object_set_new(process, "lost", json_integer(gain(before, after, "lost")));
    /* Tags come in the order of their ids, and none ever goes. */
    json_array_foreach(json_object_get(after, "tags"), i, tag) {
        const json_t *old = json_array_get(old_tags, next_old);

        if (old && field_integer(old, "id") == field_integer(tag, "id"))
            next_old++;
        else
            old = NULL;
        if (metric_gain(old, tag, "wall_ns", "count"))
            json_array_append_new(rows, make_row(old, tag, process, live_ns));
    }
}
