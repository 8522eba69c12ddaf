#include "report/bins.h"

#include <math.h>

#include "support/field.h"
#include "support/pairs.h"

#define STEP_BITS 6
/* Where buckets are broader still, as among small counts, each is a bin like any other. */
#define MAX_BREADTH 2

double bins_bucket_width(double value)
{
    return value < 2 << STEP_BITS ? 1 : ldexp(1, ilogb(value) - STEP_BITS);
}

static double bucket_start(double value)
{
    return floor(value / bins_bucket_width(value)) * bins_bucket_width(value);
}

/* Appends empty bins that reach from the bucket of `lowest`, at least 1, to that of `highest`. */
static void lay_out(struct bins *bins, double lowest, double highest, size_t wanted)
{
    double start = bucket_start(lowest), low = start;
    double end = bucket_start(highest) + bins_bucket_width(highest);

    for (size_t i = 1; i <= wanted; i++) {
        double ideal = start * pow(end / start, (double)i / (double)wanted);
        double edge = i == wanted ? end : bucket_start(ideal + bins_bucket_width(ideal) / 2);

        if (edge > low) {
            double breadth = (double)wanted * log(edge / low) / log(end / start);

            bins->items[bins->size++] = (struct bin){low, edge - 1, 0, fmin(breadth, MAX_BREADTH)};
            low = edge;
        }
    }
}

static void lay_out_for(struct bins *bins, const json_t *histogram, size_t wanted)
{
    struct pairs pairs = pairs_start(histogram);
    bool more = pairs_next(&pairs);
    double lowest;

    if (more && pairs.value < 1)
        bins->items[bins->size++] = (struct bin){.breadth = MAX_BREADTH};
    while (more && pairs.value < 1)
        more = pairs_next(&pairs);
    if (!more)
        return;
    lowest = pairs.value;
    while (pairs_next(&pairs))
        ;
    lay_out(bins, lowest, pairs.value, wanted - bins->size);
}

void bins_make(struct bins *bins, const json_t *stats, size_t wanted)
{
    const json_t *histogram = json_object_get(stats, "histogram");
    struct bin *bin = bins->items, *last;

    *bins = (struct bins){0};
    lay_out_for(bins, histogram, wanted);
    if (bins->size == 0)
        return;
    last = &bins->items[bins->size - 1];
    for (struct pairs pairs = pairs_start(histogram); pairs_next(&pairs);) {
        while (bin < last && pairs.value >= bin[1].low)
            bin++;
        bin->count += pairs.count;
        bins->count += pairs.count;
        if (bin->count > bins->tallest)
            bins->tallest = bin->count;
    }
    bin = bins->items;
    bin->low = fmax(bin->low, fmin(field_number(stats, "min"), bin->high));
    last->high = fmin(last->high, fmax(field_number(stats, "max"), last->low));
}

size_t bins_find(const struct bins *bins, int percent)
{
    json_int_t rank = (bins->count * percent + 99) / 100, seen = 0;
    size_t i = 0;

    while (i + 1 < bins->size && (seen += bins->items[i].count) < rank)
        i++;
    return i;
}
