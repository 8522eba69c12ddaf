/* What is worth trying, from perfd's replies to Candidates. */
#pragma once

#include <jansson.h>

#include "causal/estimate.h"
#include "stacks/space.h"

#define CANDIDATE_ADDRESSES_MAX 1024
#define LINE_SHARE_MIN 0.01 /* of the CPU time that has a line */

struct candidate {
    char *name;
    json_int_t tag;    /* its id, if it is a window */
    json_t *addresses; /* if it is a line */
    json_int_t ticks;
    const char *refusal; /* why its gain cannot be predicted; or NULL */
};

/* All zeroes is an empty one. A candidate keeps its place. */
struct candidates {
    struct candidate list[CANDIDATES_MAX];
    int count;
    json_t *left_out; /* the windows that never became candidates: their reasons, by name */
    json_int_t ticks;
    json_int_t lineless_ticks;
    size_t lines_left_out; /* for want of room */
    json_t *lines;         /* by address: its line's name, null, or false in a marker */
};

void candidates_take_windows(struct candidates *candidates, const json_t *reply);
void candidates_take_lines(struct candidates *candidates, const json_t *reply, struct space *space);

void candidates_refuse_all(struct candidates *candidates, const char *refusal);

/* A bit for each that is not refused. */
uint32_t candidates_eligible(const struct candidates *candidates);

void candidates_clear(struct candidates *candidates);
