/* What those who hold a session, or wait for it, ask of it together. */
#pragma once

#include "lib/route_patterns.h"
#include "session/life.h"

/* Keeps a session alive. Every span has one. */
struct hold {
    bool is_tracer; /* its owner stops the process at each change of its code */
    bool by_user;
    double max_overhead_percent; /* or one of OVERHEAD_* */
    unsigned unneeded_detail;    /* the classes in perfd/detail.h that it has no use for */
    bool http;
    bool http_changed; /* --http has begun or ended during this hold */
    struct route_patterns routes;
    struct hold *prev, *next;
};

struct demand {
    bool has_tracer;
    bool root_asks;              /* root or a rule */
    double max_overhead_percent; /* or OVERHEAD_UNLIMITED */
    unsigned unneeded_detail;    /* by all of them */
    bool skips_markers;
};

/*
 * The limit is the lowest that a hold names, with root's before any user's. The default counts only
 * where none names a limit or the lack of one, and so tightens no trace.
 */
struct demand demand_of(const struct hold *holds, const struct waiter *waiters);

bool demand_is_below_default(double percent);
