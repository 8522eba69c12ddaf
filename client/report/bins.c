#include "report/bins.h"

/* Where buckets are broader still, as among small counts, each is a bin like any other. */
#define MAX_BREADTH 2

/* Appends empty bins that reach from the bucket of `lowest`, at least 1, to that of `highest`. */
static void lay_out(struct bins *bins, uint64_t lowest, uint64_t highest, size_t wanted)
{
    double start = (double)histogram_bucket_start(lowest), low = start;
    double end = (double)(histogram_bucket_start(highest) + histogram_bucket_width(highest));

    for (size_t i = 1; i <= wanted; i++) {
        double ideal = start * pow(end / start, (double)i / (double)wanted);
        double past = ideal + (double)histogram_bucket_width((uint64_t)ideal) / 2;
        double edge = i == wanted ? end : (double)histogram_bucket_start((uint64_t)past);

        if (edge > low) {
            double breadth = (double)wanted * log(edge / low) / log(end / start);

            bins->items[bins->size++] = (struct bin){low, edge - 1, 0, fmin(breadth, MAX_BREADTH)};
            low = edge;
        }
    }
}

void bins_make(struct bins *bins, const struct stats *stats, size_t wanted)
{
    const struct histogram_bucket *buckets = stats->histogram.items;
    size_t size = stats->histogram.count;
    struct bin *bin = bins->items, *last;

    *bins = (struct bins){0};
    if (size == 0)
        return;
    if (buckets[0].value == 0)
        bins->items[bins->size++] = (struct bin){.breadth = MAX_BREADTH};
    if (size > bins->size)
        lay_out(bins, buckets[bins->size].value, buckets[size - 1].value, wanted - bins->size);
    last = &bins->items[bins->size - 1];
    for (size_t i = 0; i < size; i++) {
        while (bin < last && (double)buckets[i].value >= bin[1].low)
            bin++;
        bin->count += (int64_t)buckets[i].count;
        bins->count += (int64_t)buckets[i].count;
        if (bin->count > bins->tallest)
            bins->tallest = bin->count;
    }
    bin = bins->items;
    if (number_known(stats->of[STAT_MIN]) && number_known(stats->of[STAT_MAX])) {
        bin->low = fmax(bin->low, fmin(stats_get(stats, STAT_MIN), bin->high));
        last->high = fmin(last->high, fmax(stats_get(stats, STAT_MAX), last->low));
    }
}

size_t bins_find(const struct bins *bins, unsigned per_mille)
{
    int64_t rank = (int64_t)histogram_rank(bins->count, per_mille), seen = 0;
    size_t i = 0;

    while (i + 1 < bins->size && (seen += bins->items[i].count) < rank)
        i++;
    return i;
}
