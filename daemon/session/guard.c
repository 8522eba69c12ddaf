#include "session/guard.h"

#include "model/measure.h"

/* A hit amid other work costs this much of one in the loop that measures it. */
#define COLD_PERCENT 130

void guard_set_prices(struct guard *guard, const uint64_t hit_ns[2])
{
    for (int stepped = false; stepped <= true; stepped++)
        guard->hit_ns[stepped] = guard->hit_ns[stepped] ?: hit_ns[stepped];
}

uint64_t guard_cost_ns(const struct guard *guard, struct hit_counts hits)
{
    return (hits.hits[false] * guard->hit_ns[false] + hits.hits[true] * guard->hit_ns[true]) *
           COLD_PERCENT / 100;
}

bool guard_settle(struct guard *guard, double percent, struct guard_reading now)
{
    double share = percent / 100;
    uint64_t spent_ns = metric_gain(guard->last.probe_ns, now.probe_ns);
    uint64_t passed_ns = now.time_ns - guard->last.time_ns;
    uint64_t worked_ns = metric_gain(spent_ns, metric_gain(guard->last.cpu_ns, now.cpu_ns));
    double earned_ns = share * (double)(worked_ns > passed_ns ? worked_ns : passed_ns);

    /* The first call earns all of the time since boot, and so starts with full savings. */
    guard->savings_ns += earned_ns - (double)spent_ns;
    if (guard->savings_ns > share * GUARD_SAVINGS_NS)
        guard->savings_ns = share * GUARD_SAVINGS_NS;
    guard->last = now;
    return guard->savings_ns < 0;
}

uint64_t guard_lift(struct guard *guard, double percent, uint64_t cpu_ns)
{
    guard->lifted = true;
    guard->lifts++;
    guard->lifted_percent = percent;
    guard->lifted_cpu_ns = cpu_ns;
    return (uint64_t)(-guard->savings_ns * 100 / percent) + GUARD_SAVINGS_NS;
}

void guard_overrule(struct guard *guard)
{
    guard->overruled = true;
    guard->savings_ns = 0;
}

void guard_resume(struct guard *guard, double percent, struct guard_reading now)
{
    guard->unseen_cpu_ns = guard_paused_cpu_ns(guard, now.cpu_ns);
    guard->lifted = false;
    if (percent > 0)
        guard_settle(guard, percent, now);
}

uint64_t guard_paused_cpu_ns(const struct guard *guard, uint64_t cpu_ns)
{
    return guard->unseen_cpu_ns + (guard->lifted ? metric_gain(guard->lifted_cpu_ns, cpu_ns) : 0);
}
