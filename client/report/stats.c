#include "report/stats.h"

#include <math.h>
#include <stdlib.h>

#include "support/field.h"
#include "support/memory.h"
#include "support/pairs.h"

struct bucket {
    double value;
    json_int_t count;
};

struct histogram {
    struct bucket *buckets;
    size_t size, capacity;
    double count;
};

static void histogram_add(struct histogram *histogram, const json_t *stats)
{
    struct pairs pairs = pairs_start(json_object_get(stats, "histogram"));

    while (pairs_next(&pairs)) {
        struct bucket bucket = {pairs.value, pairs.count};

        if (histogram->size == histogram->capacity) {
            histogram->capacity = histogram->capacity * 2 + 64;
            histogram->buckets =
                memory_resize(histogram->buckets, histogram->capacity, sizeof(bucket));
        }
        histogram->buckets[histogram->size++] = bucket;
        histogram->count += (double)bucket.count;
    }
}

static int compare_buckets(const void *left, const void *right)
{
    const struct bucket *a = left, *b = right;

    return (a->value > b->value) - (a->value < b->value);
}

static void histogram_coalesce(struct histogram *histogram)
{
    struct bucket *buckets = histogram->buckets;
    size_t last = 0;

    qsort(buckets, histogram->size, sizeof(*buckets), compare_buckets);
    for (size_t i = 1; i < histogram->size; i++)
        if (buckets[i].value == buckets[last].value)
            buckets[last].count += buckets[i].count;
        else
            buckets[++last] = buckets[i];
    histogram->size = last + 1;
}

/* By nearest rank. Thousandths, since 0.9 * 10 need not be 9 in floating point. */
static double histogram_quantile(const struct histogram *histogram, int thousandths)
{
    double rank = ceil(histogram->count * thousandths / 1000), seen = 0;
    size_t i = 0;

    while (i + 1 < histogram->size && (seen += (double)histogram->buckets[i].count) < rank)
        i++;
    return histogram->buckets[i].value;
}

static json_t *number(double value)
{
    return value == floor(value) && fabs(value) < 0x1p63 ? json_integer((json_int_t)value)
                                                         : json_real(value);
}

static double clamp(double value, const json_t *stats)
{
    return fmax(field_number(stats, "min"), fmin(value, field_number(stats, "max")));
}

static void merge_histograms(json_t *merged, const json_t *parts)
{
    static const struct {
        const char *name;
        int thousandths;
    } percentiles[] = {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p999", 999}};
    struct histogram histogram = {0};
    const json_t *part;
    json_t *pairs;
    size_t i;

    json_array_foreach(parts, i, part)
        histogram_add(&histogram, part);
    /* Percentiles of only some of the windows would be wrong. */
    if (histogram.size > 0 && histogram.count == field_number(merged, "count")) {
        histogram_coalesce(&histogram);
        for (i = 0; i < sizeof(percentiles) / sizeof(*percentiles); i++) {
            double value = histogram_quantile(&histogram, percentiles[i].thousandths);

            json_object_set_new(merged, percentiles[i].name, number(clamp(value, merged)));
        }
        pairs = field_array(merged, "histogram");
        for (i = 0; i < histogram.size; i++)
            json_array_append_new(pairs, json_pack("[oI]", number(histogram.buckets[i].value),
                                                   histogram.buckets[i].count));
    }
    free(histogram.buckets);
}

json_t *stats_merge(const json_t *parts)
{
    json_t *merged = json_pack("{s:i,s:i}", "count", 0, "total", 0);
    const json_t *part, *lowest = NULL, *highest = NULL;
    double count, mean, squares = 0;
    bool estimated = false;
    size_t i;

    json_array_foreach(parts, i, part) {
        if (field_number(part, "count") <= 0)
            continue;
        field_add(merged, part, "count");
        field_add(merged, part, "total");
        estimated |= field_true(part, "estimated");
        if (!lowest || field_number(part, "min") < field_number(lowest, "min"))
            lowest = part;
        if (!highest || field_number(part, "max") > field_number(highest, "max"))
            highest = part;
    }
    count = field_number(merged, "count");
    if (count <= 0)
        return merged;
    mean = field_number(merged, "total") / count;
    if (!estimated) {
        field_copy(merged, lowest, "min");
        field_copy(merged, highest, "max");
    }
    json_object_set_new(merged, "mean", json_real(mean));
    if (estimated) {
        json_object_set_new(merged, "estimated", json_true());
        return merged;
    }
    json_array_foreach(parts, i, part) {
        double stddev = field_number(part, "stddev"), offset = field_number(part, "mean") - mean;

        squares += field_number(part, "count") * (stddev * stddev + offset * offset);
    }
    json_object_set_new(merged, "stddev", json_real(sqrt(squares / count)));
    merge_histograms(merged, parts);
    return merged;
}

void stats_add_spread(json_t *stats)
{
    double mean = field_number(stats, "mean"), low, high, reach, sum = 0, kept = 0;
    bool uneven = field_number(stats, "stddev") > STATS_UNEVEN_SHARE * mean;
    struct histogram histogram = {0};

    if (!field_present(stats, "stddev"))
        return;
    json_object_set_new(stats, "uneven", json_boolean(uneven));
    if (uneven)
        histogram_add(&histogram, stats);
    if (histogram.size == 0)
        return;
    low = histogram_quantile(&histogram, 250);
    high = histogram_quantile(&histogram, 750);
    /* At least a bucket's width, or the neighbours of one full bucket would be outliers. */
    reach = fmax(1.5 * (high - low), 0.02 * high);
    for (size_t i = 0; i < histogram.size; i++) {
        const struct bucket *bucket = &histogram.buckets[i];

        if (bucket->value >= low - reach && bucket->value <= high + reach) {
            sum += clamp(bucket->value, stats) * (double)bucket->count;
            kept += (double)bucket->count;
        }
    }
    json_object_set_new(stats, "outliers", number(histogram.count - kept));
    json_object_set_new(stats, "mean_without_outliers",
                        json_real(kept > 0 && kept < histogram.count ? sum / kept : mean));
    free(histogram.buckets);
}
