/* What is worth trying, from perfd's replies to Candidates. */
#pragma once

#include "causal/estimate.h"
#include "causal/reply.h"
#include "stacks/space.h"

#define CANDIDATE_ADDRESSES_MAX 1024
#define LINE_SHARE_MIN 0.01 /* of the CPU time that has a line */

struct candidate {
    char *name;
    int64_t tag;       /* its id, if it is a window */
    json_t *addresses; /* if it is a line; as Experiment takes them */
    int64_t ticks;
    const char *refusal; /* why its gain cannot be predicted; or NULL */
};

/* All zeroes is an empty one. A candidate keeps its place. */
struct candidates {
    struct candidate list[CANDIDATES_MAX];
    int count;
    struct region region;
    struct named_texts left_out; /* the windows that never became candidates, with the reasons */
    int64_t ticks;
    int64_t lineless_ticks;
    size_t lines_left_out;               /* for want of room */
    struct LIST_OF(struct place) places; /* of the addresses that have been seen */
};

/* The second sorts the addresses of the reply. */
void candidates_take_windows(struct candidates *candidates, const struct candidates_reply *reply);
void candidates_take_lines(struct candidates *candidates, struct candidates_reply *reply,
                           struct space *space);

/* A bit for each that is not refused. */
uint32_t candidates_eligible(const struct candidates *candidates);

void candidates_clear(struct candidates *candidates);
