#include "causal/choice.h"

#include <stdlib.h>

#define VARIANCE_MIN 1e-6
#define UNTRIED_WORTH 4.0
/* Where a greater speed-up surely gains less than this, a lesser one is of little interest. */
#define GAIN_NEGLIGIBLE 0.05
#define NEGLIGIBLE_WORTH 0.25

static bool is_baseline_due(const struct trial *trials, size_t count)
{
    size_t since = 0;

    while (since < count && trials[count - 1 - since].candidate != BASELINE)
        since++;
    return since == count || since >= TRIALS_BETWEEN_BASELINES;
}

/* By how much one more trial would shrink the variance of that gain. */
static double worth(const struct estimate *estimate, int candidate, int level)
{
    const struct gain *gains = estimate->gains[candidate];
    double trials = gains[level].trials;
    double value = trials ? (gains[level].variance + VARIANCE_MIN) / (trials * (trials + 1))
                          : (estimate->noise_variance + VARIANCE_MIN) * UNTRIED_WORTH;

    for (int higher = level + 1; higher < LEVELS; higher++) {
        if (gains[higher].trials && gains[higher].mean + gains[higher].margin < GAIN_NEGLIGIBLE)
            return value * NEGLIGIBLE_WORTH;
    }
    return value;
}

struct trial choice_next(const struct trial *trials, size_t count, uint32_t eligible,
                         unsigned short seed[3])
{
    struct trial chosen = {.candidate = BASELINE};
    struct estimate estimate;
    uint32_t untried = 0;
    double total = 0;

    if (is_baseline_due(trials, count))
        return chosen;
    estimate_gains(&estimate, trials, count);
    for (int candidate = 0; candidate < CANDIDATES_MAX; candidate++)
        untried |= (uint32_t)!estimate.gains[candidate][LEVELS - 1].trials << candidate & eligible;

    for (int cell = 0; cell < CANDIDATES_MAX * LEVELS; cell++) {
        int candidate = cell / LEVELS, level = cell % LEVELS;
        double weight = worth(&estimate, candidate, level);

        /* The full speed-up bounds the others, so every candidate has that first. */
        if (untried ? !(untried >> candidate & 1) || level != LEVELS - 1
                    : !(eligible >> candidate & 1))
            continue;
        /* Two trials between the same baselines would share their error. */
        if (trials[count - 1].candidate == candidate && trials[count - 1].level == level)
            continue;
        weight *= weight;
        total += weight;
        if (erand48(seed) * total < weight)
            chosen = (struct trial){.candidate = candidate, .level = level};
    }
    return chosen;
}
