/* The boxes of a flame graph: the stacks of all threads as one tree of functions. */
#pragma once

#include "profile/profile.h"

/* Past these, the narrowest and the deepest boxes are left out. The root counts for neither. */
#define BOXES_MAX 10000
#define BOXES_DEPTH_MAX 1024

struct box {
    uint32_t caller;   /* an index into `all` */
    uint32_t function; /* both are SET_NONE in the root */
    uint32_t depth;
    bool callees_left_out;
    uint64_t start; /* the weight to its left */
    struct amount self, total;
};

struct boxes {
    struct box *all;
    uint32_t *shown; /* indexes into `all`: the root first, and callers before their callees */
    size_t count;    /* of `shown` */
    uint32_t depth;  /* of the deepest that is shown */
    size_t left_out;
    uint64_t left_out_weight; /* of the samples whose innermost frame is not shown */
};

/* A box's callees lie in the order of their names. */
struct boxes boxes_lay_out(const struct profile *profile);
void boxes_free(struct boxes *boxes);
