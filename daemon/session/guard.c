#include "session/guard.h"

#include <sys/param.h>

#include "lib/memory.h"
#include "model/measure.h"

/* A hit amid other work costs this much of one in the loop that measures it. */
#define COLD_PERCENT 130

/*
 * Shares of the full savings. Detail goes below the first, which leaves the rest to the markers.
 * Detail that is untried starts at the second, so that a costly one is soon found out.
 */
#define RESERVE 0.5
#define UNTRIED 0.7

/* The detail that stays may cost this much of the limit, which leaves room for a timer and trials.
 */
#define MARGIN 0.75

/* Probes that cost nearly all of the time hide how much is the program's. It is taken as this. */
#define OWN_SHARE_MIN 0.125

/* Detail that is less than this share of the cost would not lengthen the bursts much by going. */
#define SLIGHT 0.1

/* Probes can stay far longer than meant, as under a debugger. */
#define DEBT_MAX_NS ((double)NS_PER_S)

void guard_set_prices(struct guard *guard, const uint64_t hit_ns[2], uint32_t charged_ns[2])
{
    for (int stepped = false; stepped <= true; stepped++) {
        guard->hit_ns[stepped] = guard->hit_ns[stepped] ?: hit_ns[stepped];
        charged_ns[stepped] = guard->hit_ns[stepped] * COLD_PERCENT / 100;
    }
}

static uint64_t cost_without_ns(const struct spending *spent, unsigned missing)
{
    uint64_t cost_ns = spent->ns[0];

    for (unsigned i = 0; i < DETAIL_CLASSES; i++)
        cost_ns += missing >> i & 1 ? 0 : spent->ns[1 + i];
    return cost_ns;
}

uint64_t guard_total_ns(const struct spending *spent)
{
    return cost_without_ns(spent, 0);
}

static double full_savings_ns(const struct guard *guard)
{
    return guard->percent / 100 * GUARD_SAVINGS_NS;
}

static void forget_recent(struct guard *guard)
{
    guard->recent = (struct spending){0};
    guard->recent_earned_ns = 0;
}

static void begin_level(struct guard *guard)
{
    bool has_more = guard->has_detail && (~guard->too_costly & DETAIL_OF_RUNTIME);

    guard->savings_ns = full_savings_ns(guard) * (has_more ? UNTRIED : 1);
    forget_recent(guard);
}

void guard_set_limit(struct guard *guard, double percent)
{
    if (percent <= 0) {
        guard->is_open = false;
        guard->too_costly = 0;
        guard->debt_ns = 0;
    }
    if (percent <= 0 || percent > guard->percent)
        guard->backoff_ns = guard->trial_ns = 0;
    if (percent > 0 && guard->percent > 0)
        guard->savings_ns *= percent / guard->percent;
    guard->percent = percent;
}

static void book(struct guard *guard, struct guard_reading now)
{
    struct spending spent;
    double passed_ns = (double)(now.time_ns - guard->last.time_ns);
    double cpu_ns = (double)metric_gain(guard->last.cpu_ns, now.cpu_ns);
    double total_ns, kept_ns, earned_ns, surplus_ns;

    for (size_t i = 0; i < ARRAY_LENGTH(spent.ns); i++) {
        spent.ns[i] = metric_gain(guard->last.spent.ns[i], now.spent.ns[i]);
        guard->recent.ns[i] += spent.ns[i];
    }
    guard->last = now;
    total_ns = (double)guard_total_ns(&spent);
    kept_ns = (double)cost_without_ns(&spent, guard->too_costly);
    earned_ns =
        guard->percent / 100 * MAX(MAX(cpu_ns, passed_ns) - total_ns, passed_ns * OWN_SHARE_MIN);
    guard->recent_earned_ns += earned_ns;
    guard->savings_ns += earned_ns - kept_ns;
    /* Probes that are on their way out say nothing of what the others cost. */
    guard->debt_ns = MIN(guard->debt_ns + total_ns - kept_ns, DEBT_MAX_NS);
    surplus_ns = guard->savings_ns - full_savings_ns(guard);
    if (surplus_ns >= 0) {
        guard->savings_ns = full_savings_ns(guard);
        guard->debt_ns = MAX(guard->debt_ns - surplus_ns, 0);
        forget_recent(guard);
    }
}

/* The meters of context switches go last, and only if that saves the process from bursts. */
static unsigned least_detail(const struct guard *guard)
{
    unsigned missing = guard->too_costly | (guard->has_detail ? DETAIL_OF_RUNTIME : 0);
    double markers_ns = (double)guard->recent.ns[0];
    double kept_ns = (double)cost_without_ns(&guard->recent, missing);

    if (markers_ns <= guard->recent_earned_ns && kept_ns > guard->recent_earned_ns)
        missing |= DETAIL_SWITCHES;
    return missing;
}

static unsigned unaffordable(const struct guard *guard)
{
    static const unsigned steps[] = {DETAIL_WAKEUPS, DETAIL_SLICES, DETAIL_COLLECTIONS,
                                     DETAIL_FORKS};
    double present_ns = (double)cost_without_ns(&guard->recent, guard->too_costly);
    double markers_ns = (double)guard->recent.ns[0];

    if (present_ns <= guard->recent_earned_ns ||
        (markers_ns > guard->recent_earned_ns && present_ns - markers_ns < SLIGHT * present_ns))
        return guard->too_costly;
    for (size_t i = 0; guard->has_detail && i < ARRAY_LENGTH(steps); i++) {
        unsigned missing = detail_with_earlier(guard->too_costly | steps[i]);
        uint64_t cost_ns = cost_without_ns(&guard->recent, missing);

        /* Once no slice tells of a collection's start, that takes a hit of its own. */
        if (missing & ~guard->too_costly & DETAIL_SLICES)
            cost_ns += cost_ns - cost_without_ns(&guard->recent, missing | DETAIL_COLLECTIONS);
        if ((double)cost_ns <= MARGIN * guard->recent_earned_ns)
            return missing;
    }
    return least_detail(guard);
}

enum guard_verdict guard_settle(struct guard *guard, struct guard_reading now)
{
    if (!guard->is_open) {
        guard->is_open = true;
        guard->last = now;
        begin_level(guard);
    }
    book(guard, now);
    if (guard->savings_ns < RESERVE * full_savings_ns(guard) &&
        unaffordable(guard) != guard->too_costly)
        return GUARD_LESS_DETAIL;
    if (guard->savings_ns < 0)
        return GUARD_LIFT;
    if (!guard->too_costly || now.time_ns < guard->trial_ns || guard->debt_ns > 0 ||
        guard->savings_ns < full_savings_ns(guard))
        return GUARD_GO_ON;
    guard->too_costly = 0;
    guard->trial_ns = now.time_ns;
    begin_level(guard);
    return GUARD_FULL_DETAIL;
}

void guard_give_up(struct guard *guard)
{
    uint64_t now_ns = guard->last.time_ns;
    double savings_ns = guard->savings_ns;

    if (!guard->too_costly && now_ns - guard->trial_ns < GUARD_BACKOFF_MAX_NS)
        guard->backoff_ns = MIN(2 * guard->backoff_ns, GUARD_BACKOFF_MAX_NS);
    else if (!guard->too_costly)
        guard->backoff_ns = 0;
    guard->backoff_ns = MAX(guard->backoff_ns, GUARD_BACKOFF_MIN_NS);
    guard->trial_ns = now_ns + guard->backoff_ns;
    guard->too_costly = unaffordable(guard);
    begin_level(guard);
    guard->debt_ns += guard->savings_ns - savings_ns;
}

uint64_t guard_lift(struct guard *guard, uint64_t cpu_ns)
{
    double owed_ns = guard->debt_ns + MAX(-guard->savings_ns, 0);

    guard->lifted = true;
    guard->lifts++;
    guard->lifted_percent = guard->percent;
    guard->lifted_cpu_ns = cpu_ns;
    return (uint64_t)(owed_ns * 100 / guard->percent) + GUARD_SAVINGS_NS;
}

void guard_overrule(struct guard *guard)
{
    guard->overruled = true;
    begin_level(guard);
}

void guard_resume(struct guard *guard, struct guard_reading now)
{
    guard->unseen_cpu_ns = guard_paused_cpu_ns(guard, now.cpu_ns);
    guard->lifted = false;
    if (guard->is_open)
        book(guard, now);
    forget_recent(guard);
}

uint64_t guard_paused_cpu_ns(const struct guard *guard, uint64_t cpu_ns)
{
    return guard->unseen_cpu_ns + (guard->lifted ? metric_gain(guard->lifted_cpu_ns, cpu_ns) : 0);
}
