/* From experiments to gains and their intervals. No I/O and no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CANDIDATES_MAX 16
#define LEVELS 4
#define BASELINE (-1)
#define BASELINES_MIN 3 /* with fewer, nothing is known of the noise */
#define TRIALS_MIN 2    /* of a candidate that is ranked */

static inline double level_speedup(int level)
{
    return (level + 1.0) / LEVELS;
}

/* An experiment that came to its end. */
struct trial {
    int candidate; /* or BASELINE */
    int level;
    double cost; /* virtual time per unit of progress, or mean latency */
    int64_t virtual_ns;
    int64_t progress;
    int64_t chosen_ticks;
};

struct gain {
    unsigned trials; /* with 0, the rest says nothing */
    double mean;
    double variance; /* of one trial */
    double margin;   /* half of the 95% interval */
};

struct estimate {
    unsigned baselines;
    double baseline_cost;
    double noise_variance; /* of a gain where nothing has changed */
    struct gain gains[CANDIDATES_MAX][LEVELS];
};

/* `trials` are in the order of time. Each is compared with the baselines on its two sides. */
void estimate_gains(struct estimate *estimate, const struct trial *trials, size_t count);

bool estimate_has_curve(const struct estimate *estimate, int candidate);

struct score {
    double mean, margin; /* as in a gain */
};

/* The curve's mean height, by which candidates are ranked. Missing levels are interpolated. */
struct score estimate_score(const struct estimate *estimate, int candidate);
