#include "compare/change.h"

#include <math.h>

#include "compare/tails.h"
#include "report/stats.h"

/* A value, and how far below and above it the truth may lie. */
struct estimate {
    double value, below, above;
};

/* Each method has its blind spot, so the interval is the union of what they say. */
static void cover(struct change *change, double low, double high)
{
    change->low = fmin(change->low, fmax(low, 0));
    change->high = fmax(change->high, high);
}

/* The least r for which top - r * bottom is within the two margins, added in quadrature. With
 * symmetric margins this is Fieller's bound. */
static double least_ratio(struct estimate top, struct estimate bottom)
{
    double room = top.value * top.value - top.below * top.below;

    if (room <= 0)
        return 0;
    return room /
           (top.value * bottom.value + hypot(bottom.value * top.below, bottom.above * sqrt(room)));
}

static void cover_difference(struct change *change, double old, double new, double margin)
{
    if (old > 0)
        cover(change, (new - margin) / old, (new + margin) / old);
    else if (new <= margin)
        cover(change, 0, INFINITY);
}

/* Welch's test alone raises false alarms when the smaller sample has missed a heavy tail. The
 * pooled variance knows of that tail from the larger one. */
static void cover_means(struct change *change, const struct stats *old, const struct stats *new,
                        double tail)
{
    double n = change->old_count, m = change->new_count;
    double old_spread = pow(stats_get(old, STAT_STDDEV), 2);
    double new_spread = pow(stats_get(new, STAT_STDDEV), 2);
    double a = old_spread / (n - 1), b = new_spread / (m - 1);
    double pooled = (n * old_spread + m * new_spread) / (n + m - 2), t;
    struct estimate before, after;

    if (a + b == 0)
        return;
    t = tails_student(tail, 1 / (pow(a / (a + b), 2) / (n - 1) + pow(b / (a + b), 2) / (m - 1)));
    before = (struct estimate){change->old, t * sqrt(a), t * sqrt(a)};
    after = (struct estimate){change->new, t *sqrt(b), t *sqrt(b)};
    cover(change, least_ratio(after, before), 1 / least_ratio(before, after));
    cover_difference(change, change->old, change->new,
                     tails_student(tail, n + m - 2) * sqrt(pooled * (1 / n + 1 / m)));
}

static double value_at_rank(const struct stats *stats, double rank)
{
    return (double)stats_value_at(stats, (uint64_t)fmax(rank, 0));
}

static struct estimate estimate_quantile(const struct stats *stats, double value, double quantile,
                                         double tail)
{
    double count = stats_get(stats, STAT_COUNT);

    return (struct estimate){value,
                             value - value_at_rank(stats, tails_low_rank(tail, count, quantile)),
                             value_at_rank(stats, tails_high_rank(tail, count, quantile)) - value};
}

/* By what share of itself a bucket's middle may differ from a value in it. */
static double bucket_error(const struct stats *stats, double value)
{
    double width = (double)histogram_bucket_width((uint64_t)value);

    return width > 1 && stats_get(stats, STAT_MIN) < stats_get(stats, STAT_MAX) ? width / 2 / value
                                                                                : 0;
}

static void cover_quantiles(struct change *change, const struct stats *old, const struct stats *new,
                            double quantile, double tail)
{
    struct estimate before = estimate_quantile(old, change->old, quantile, tail);
    struct estimate after = estimate_quantile(new, change->new, quantile, tail);
    double old_error = bucket_error(old, change->old), new_error = bucket_error(new, change->new);

    if (before.value + before.above + after.value + after.above > 0)
        cover(change, least_ratio(after, before) * (1 - new_error) / (1 + old_error),
              (1 + new_error) / (1 - old_error) / least_ratio(before, after));
}

struct sample {
    double count, mean, squares; /* about the mean */
};

static struct sample sample_runs(const struct stats_list *runs, enum stat_id stat, bool logarithms)
{
    struct sample sample = {0};

    list_each(run, runs) {
        double value = logarithms ? log(stats_get(run, stat)) : stats_get(run, stat);
        double offset = value - sample.mean;

        sample.mean += offset / ++sample.count;
        sample.squares += offset * (value - sample.mean);
    }
    return sample;
}

/* Student's interval with each run as one sample. A busy machine slows a run by a factor, hence
 * the logarithms, unless some run's figure is zero. */
static void cover_runs(struct change *change, const struct stats_list *old_runs,
                       const struct stats_list *new_runs, enum stat_id stat, double tail)
{
    struct sample old = sample_runs(old_runs, stat, true), new = sample_runs(new_runs, stat, true);
    bool logarithms = isfinite(old.mean + new.mean);
    double degrees = old.count + new.count - 2, margin;

    if (degrees < 1)
        return;
    change->between_runs = true;
    if (!logarithms) {
        old = sample_runs(old_runs, stat, false);
        new = sample_runs(new_runs, stat, false);
    }
    margin = tails_student(tail, degrees) *
             sqrt((old.squares + new.squares) / degrees * (1 / old.count + 1 / new.count));
    if (logarithms)
        cover(change, exp(new.mean - old.mean - margin), exp(new.mean - old.mean + margin));
    else if (old.mean + new.mean > 0)
        cover_difference(change, old.mean, new.mean, margin);
}

static bool allows(const struct stats_list *runs, enum stat_id stat)
{
    return !list_any(
        run, runs,
        !number_known(run->of[stat]) ||
            (stat == STAT_MEAN ? !number_known(run->of[STAT_STDDEV]) : !run->histogram.items));
}

struct change change_estimate(const struct stats_list *old_runs, const struct stats_list *new_runs,
                              enum stat_id stat, double alpha)
{
    struct region region = {0};
    const struct stats *old = stats_merge(&region, old_runs), *new = stats_merge(&region, new_runs);
    double quantile = stat == STAT_P99 ? 0.99 : 0.5, tail = alpha / 2;
    struct change change = {
        .old = stats_get(old, stat),
        .new = stats_get(new, stat),
        .old_count = stats_get(old, STAT_COUNT),
        .new_count = stats_get(new, STAT_COUNT),
        /* With fewer, even the largest window may well lie below the quantile. */
        .needed_count =
            fmax(CHANGE_MIN_WINDOWS, stat == STAT_MEAN ? 0 : ceil(log(tail) / log(quantile))),
    };

    change.low = change.high = NAN;
    if (!allows(old_runs, stat) || !allows(new_runs, stat) || isnan(change.old + change.new)) {
        change.state = CHANGE_NO_SPREAD;
    } else if (fmin(change.old_count, change.new_count) < change.needed_count) {
        change.state = CHANGE_TOO_FEW;
    } else {
        change.low = change.high = change_ratio(&change);
        if (stat == STAT_MEAN)
            cover_means(&change, old, new, tail);
        else
            cover_quantiles(&change, old, new, quantile, tail);
        cover_runs(&change, old_runs, new_runs, stat, tail);
    }
    region_free(&region);
    return change;
}
