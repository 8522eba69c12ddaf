/* What tracing costs a process, by class of detail, for the guard. */
#pragma once

#include "output.h"

#define REVIEW_SHIFT 22 /* the guard looks after each 4 ms of one class on one CPU */
#define SPENDING_NOWHERE 0xff

/* `place` is in struct spending. */
static __always_inline void spend(struct process_state *process, __u32 slot, __u64 place,
                                  __u64 cost_ns)
{
    struct spending *spent = bpf_map_lookup_elem(&spending, &slot);
    __u64 before_ns;

    barrier_var(place);
    if (!spent || place > DETAIL_CLASSES)
        return;
    before_ns = spent->ns[place];
    spent->ns[place] = before_ns + cost_ns;
    if ((before_ns ^ (before_ns + cost_ns)) >> REVIEW_SHIFT && (process->flags & PROCESS_GUARDED))
        ask_attention(process, slot, ATTENTION_HITS);
}

static __always_inline void spend_on_hit(struct process_state *process, __u64 cookie)
{
    __u64 cost_ns = COOKIE_STEPPED(cookie) ? process->hit_ns[true] : process->hit_ns[false];

    spend(process, COOKIE_SLOT(cookie), COOKIE_CLASS(cookie), cost_ns);
}

/*
 * A program that takes longer than it did in the loop has met cold caches or a busy host. Those
 * slow the trap too, which cannot be timed, so the excess counts twice. More than a whole hit's
 * time is taken for an interrupt.
 */
static __always_inline void spend_on_excess(struct hit *hit)
{
    const struct probe_cost *cost = &hit->thread->cost;
    __u64 excess_ns = less(cost->until_ns - cost->began_ns, hit->process->program_ns);

    if (excess_ns)
        spend(hit->process, hit->thread->slot, cost->place,
              2 * lesser(excess_ns, hit->process->hit_ns[false]));
}

static __always_inline __u64 spending_place(enum detail class)
{
    return 1 + __builtin_ctz(class);
}

/* Its class has been given up, and the probe is about to go. */
static __always_inline bool is_given_up(const struct process_state *process, __u64 cookie)
{
    return READ_ONCE(process->missing_detail) << 1 >> COOKIE_CLASS(cookie) & 1;
}
