/* What tracing costs a process, by class of detail, for the guard. */
#pragma once

#include "output.h"

#define REVIEW_SHIFT 22 /* the guard looks after each 4 ms of one class on one CPU */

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

/* In a service, a hit on the scheduler or the collector costs a third more than a marker's price.
 */
static __always_inline void spend_on_hit(struct process_state *process, __u64 cookie)
{
    __u64 cost_ns = COOKIE_STEPPED(cookie) ? process->hit_ns[true] : process->hit_ns[false];

    spend(process, COOKIE_SLOT(cookie), COOKIE_CLASS(cookie),
          COOKIE_CLASS(cookie) ? cost_ns + cost_ns / 3 : cost_ns);
}

/* Its class has been given up, and the probe is about to go. */
static __always_inline bool is_given_up(const struct process_state *process, __u64 cookie)
{
    return READ_ONCE(process->missing_detail) << 1 >> COOKIE_CLASS(cookie) & 1;
}
