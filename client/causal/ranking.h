/* A causal profile, for people, for scripts and for Coz's viewer. */
#pragma once

#include <stdio.h>

#include "causal/result.h"

struct ranked {
    const char *name;
    double cpu_share, mean_gain, mean_gain_margin;
    const struct gain *gains; /* by level */
};

/* It lives in the region of its result. */
struct ranking {
    const struct causal_result *result;
    struct estimate estimate;
    struct LIST_OF(struct ranked) ranked; /* the best first */
    struct named_texts unranked;          /* with the reasons */
};

/* Adds to the result's notes what the ranking cannot tell. */
const struct ranking *ranking_make(struct causal_result *result);

/* What --json prints. The caller owns it. */
json_t *ranking_encode(const struct ranking *ranking);

void ranking_print(FILE *out, const struct ranking *ranking);
void ranking_write_coz(FILE *out, const struct causal_result *result);
