#include "causal/estimate.h"

#include <math.h>

/* A cell's own spread is mixed with that of all cells, as if that were so many more trials. */
#define POOLED_WEIGHT_MAX 4

/* The 97.5th percentile of Student's distribution. */
static double student(unsigned freedom)
{
    static const double first[] = {12.706, 4.303, 3.182, 2.776, 2.571};

    return freedom <= 5 ? first[freedom - 1]
                        : 1.96 + 2.372 / freedom + 3.3 / ((double)freedom * freedom);
}

/* The mean of the nearest baseline before and the nearest after; 0 if there is neither. */
static double baseline_around(const struct trial *trials, size_t count, size_t at)
{
    size_t before = at, after = at + 1;

    while (before > 0 && trials[before - 1].candidate != BASELINE)
        before--;
    while (after < count && trials[after].candidate != BASELINE)
        after++;
    if (before > 0 && after < count)
        return (trials[before - 1].cost + trials[after].cost) / 2;
    return before > 0 ? trials[before - 1].cost : after < count ? trials[after].cost : 0;
}

static void add_gain(struct gain *gain, double value)
{
    double step = value - gain->mean;

    gain->mean += step / ++gain->trials;
    gain->variance += step * (value - gain->mean); /* a sum of squares, until the end */
}

void estimate_gains(struct estimate *estimate, const struct trial *trials, size_t count)
{
    double squares = 0;
    unsigned freedom, weight;

    *estimate = (struct estimate){0};
    for (size_t i = 0; i < count; i++) {
        double baseline = baseline_around(trials, count, i);
        double gain = baseline > 0 ? 1 - trials[i].cost / baseline : 0;

        if (trials[i].candidate == BASELINE) {
            estimate->baseline_cost +=
                (trials[i].cost - estimate->baseline_cost) / ++estimate->baselines;
            squares += gain * gain;
        } else if (baseline > 0) {
            add_gain(&estimate->gains[trials[i].candidate][trials[i].level], gain);
        }
    }
    if (estimate->baselines < 2)
        return;

    freedom = estimate->baselines - 1;
    for (int cell = 0; cell < CANDIDATES_MAX * LEVELS; cell++) {
        const struct gain *gain = &estimate->gains[cell / LEVELS][cell % LEVELS];

        squares += gain->variance;
        freedom += gain->trials ? gain->trials - 1 : 0;
    }
    estimate->noise_variance = squares / freedom;
    weight = freedom < POOLED_WEIGHT_MAX ? freedom : POOLED_WEIGHT_MAX;
    for (int cell = 0; cell < CANDIDATES_MAX * LEVELS; cell++) {
        struct gain *gain = &estimate->gains[cell / LEVELS][cell % LEVELS];
        unsigned own = gain->trials - 1;

        if (!gain->trials)
            continue;
        gain->variance = (gain->variance + weight * estimate->noise_variance) / (own + weight);
        gain->margin = student(own + weight < freedom ? own + weight : freedom) *
                       sqrt(gain->variance / gain->trials);
    }
}

bool estimate_has_curve(const struct estimate *estimate, int candidate)
{
    unsigned trials = 0;

    for (int level = 0; level < LEVELS; level++)
        trials += estimate->gains[candidate][level].trials;
    return estimate->baselines >= BASELINES_MIN && trials >= TRIALS_MIN;
}

/* What each level counts for in the mean of a curve that starts at 0 and is flat after its end. */
static void weigh_levels(const struct gain *gains, double weights[LEVELS])
{
    int last = -1;

    for (int level = 0; level < LEVELS; level++) {
        weights[level] = 0;
        if (!gains[level].trials)
            continue;
        weights[level] = (level - last + 1) / 2.0 / LEVELS;
        if (last >= 0)
            weights[last] += (level - last - 1) / 2.0 / LEVELS;
        last = level;
    }
    if (last >= 0)
        weights[last] += (LEVELS - 1.0 - last) / LEVELS;
}

struct score estimate_score(const struct estimate *estimate, int candidate)
{
    const struct gain *gains = estimate->gains[candidate];
    struct score score = {0};
    double weights[LEVELS];

    weigh_levels(gains, weights);
    for (int level = 0; level < LEVELS; level++) {
        score.mean += weights[level] * gains[level].mean;
        score.margin = hypot(score.margin, weights[level] * gains[level].margin);
    }
    return score;
}
