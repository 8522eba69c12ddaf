#include "session/demand.h"

#include <perfd/detail.h>
#include <perfd/version.h>

#include "session/trace_options.h"

bool demand_is_below_default(double percent)
{
    return percent > 0 && percent < PERFD_DEFAULT_OVERHEAD_PERCENT;
}

static void lower_to(double *lowest, double percent)
{
    if (percent != OVERHEAD_DEFAULT && (*lowest <= 0 || (percent > 0 && percent < *lowest)))
        *lowest = percent;
}

struct demand demand_of(const struct hold *holds, const struct waiter *waiters)
{
    double roots = OVERHEAD_DEFAULT, users = OVERHEAD_DEFAULT;
    struct demand demand = {.unneeded_detail = DETAIL_OF_RUNTIME | DETAIL_MARKERS};

    for (const struct waiter *waiter = waiters; waiter; waiter = waiter->next) {
        demand.has_tracer |= waiter->is_tracer;
        demand.root_asks |= waiter->reason == WAIT_PROBES && !waiter->by_user;
        if (waiter->reason == WAIT_PROBES)
            demand.unneeded_detail &= waiter->unneeded_detail;
        if (waiter->reason == WAIT_PROBES && waiter->unlimited)
            lower_to(waiter->by_user ? &users : &roots, OVERHEAD_UNLIMITED);
    }
    for (const struct hold *hold = holds; hold; hold = hold->next) {
        demand.has_tracer |= hold->is_tracer;
        demand.root_asks |= !hold->by_user;
        demand.unneeded_detail &= hold->unneeded_detail;
        lower_to(hold->by_user ? &users : &roots, hold->max_overhead_percent);
    }
    demand.skips_markers = demand.unneeded_detail == (DETAIL_OF_RUNTIME | DETAIL_MARKERS);
    demand.unneeded_detail &= DETAIL_ALL;
    /* A class is of use only with those that are given up after it. */
    if (!(demand.unneeded_detail & DETAIL_WAKEUPS))
        demand.unneeded_detail = 0;
    else if (!(demand.unneeded_detail & DETAIL_SLICES))
        demand.unneeded_detail = DETAIL_WAKEUPS;
    /* A user cannot thin out what root measures. */
    if (demand.root_asks && demand_is_below_default(users))
        users = OVERHEAD_DEFAULT;
    demand.max_overhead_percent = roots != OVERHEAD_DEFAULT   ? roots
                                  : users != OVERHEAD_DEFAULT ? users
                                  : holds                     ? PERFD_DEFAULT_OVERHEAD_PERCENT
                                                              : OVERHEAD_UNLIMITED;
    return demand;
}
