/*
 * The probes on slices can go and come back. The process's `slice_era` counts those changes, so it
 * is odd while they are missing. State from an earlier era is stale, and is renewed at first sight.
 */
#pragma once

#include "ghc/memory.h"
#include "output.h"

static __always_inline bool ghc_lacks_slices(const struct process_state *process)
{
    return READ_ONCE(process->slice_era) & 1;
}

struct sample_record {
    struct record record;
    __u64 values[SAMPLE_VALUES];
};

static __always_inline void ghc_output_sample(struct process_state *process, __u32 slot, __u64 id,
                                              struct sample_record *sample)
{
    sample->record =
        (struct record){.kind = RECORD_GHC_SAMPLE, .value_count = SAMPLE_VALUES, .thread = id};
    sample->values[SAMPLE_TIME] = bpf_ktime_get_ns();
    if (!output(process, slot, sample, sizeof(*sample)))
        __sync_fetch_and_add(&process->lost_records, 1);
}

/* Forgets what the thread was doing. Its meters stay, so that its open windows stay whole. */
static __noinline void ghc_thread_renew(struct hit *hit, struct ghc_thread *thread,
                                        const struct ghc_view *view)
{
    __u64 unseen = less(thread->alloc_counter, view->alloc_counter);

    thread->slice_era = READ_ONCE(hit->process->slice_era);
    thread->renewed = true;
    thread->left_ns = thread->ready_ns = thread->lag.waker = thread->awake.time_ns = 0;
    thread->blocked_meter = thread->worker_tid = 0;
    thread->wait = (struct ghc_wait){0};
    /* It may have blocked and been woken, so it is not known where its queue begins. */
    thread->meters[METER_QUEUE_BASE] = 0;
    thread->meters[METER_BLOCKED]++;
    if (unseen && !(thread->slice_era & 1)) {
        struct sample_record sample = {.values[SAMPLE_UNSEEN_ALLOC] = unseen};

        ghc_output_sample(hit->process, hit->thread->slot, view->id, &sample);
    }
}

/*
 * Sampling stops as the probes return, but a slice that is under way is seen only at its next hit.
 * This needs the OS thread's meters in the record's values.
 */
static __noinline void ghc_credit_since_sample(struct hit *hit, __u64 id)
{
    const struct ghc_worker *worker = &hit->thread->ghc;
    struct sample_record sample = {
        .values[SAMPLE_CPU] = less(hit->thread->values[METER_CPU], worker->sampled_cpu_ns)};

    if (worker->sampled_era && worker->sampled_era + 1 == hit->process->slice_era)
        ghc_output_sample(hit->process, hit->thread->slot, id, &sample);
}
