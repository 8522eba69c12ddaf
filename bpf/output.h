/* Writing records, and asking for perfd's attention. */
#pragma once

#include "maps.h"

#define SHORT_TEXT_WORDS 6

static __always_inline void ask_attention(struct process_state *process, __u32 slot, __u32 reason)
{
    if (READ_ONCE(process->attention) & reason)
        return;
    if (!(__sync_fetch_and_or(&process->attention, reason) & reason))
        bpf_ringbuf_output(&doorbell, &slot, sizeof(slot), BPF_RB_FORCE_WAKEUP);
}

/*
 * Stops the current thread for its tracer, which suppresses the signal. Should the tracer die
 * first, the program gets a needless SIGCHLD, where SIGSTOP would hang it.
 */
static __always_inline bool hold_for_tracer(struct hit *hit)
{
    if (!(hit->process->flags & PROCESS_HELD) || !hit->task->ptrace ||
        (hit->task->blocked.sig[0] & (1UL << (SIGCHLD - 1))))
        return false;
    return bpf_send_signal_thread(SIGCHLD) == 0;
}

/* The reader wakes only past a fill mark: waking it costs more than the rest of a marker. */
static __always_inline bool output(struct process_state *process, __u32 slot, void *data,
                                   __u64 bytes)
{
    void *ring = bpf_map_lookup_elem(&rings, &slot);
    long error;

    if (!ring)
        return false;
    error = bpf_ringbuf_output(ring, data, bytes, BPF_RB_NO_WAKEUP);
    if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >= process->wake_bytes)
        ask_attention(process, slot, ATTENTION_RING);
    return !error;
}

/* How many quarters of a ring other records may fill. The last is kept for markers and requests. */
enum ring_share {
    SHARE_EXPLANATION = 2, /* no figure depends on them */
    SHARE_DETAIL = 3,      /* without them, a window lacks only some of its figures */
};

static __always_inline bool output_within(struct process_state *process, __u32 slot, void *data,
                                          __u64 bytes, enum ring_share share)
{
    void *ring = bpf_map_lookup_elem(&rings, &slot);
    __u64 filled;

    if (!ring)
        return false;
    filled = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + bytes;
    if (filled >= process->wake_bytes)
        ask_attention(process, slot, ATTENTION_RING);
    return filled <= bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 4 * share &&
           !bpf_ringbuf_output(ring, data, bytes, BPF_RB_NO_WAKEUP);
}

/*
 * Sends the thread's record, whose first `value_count` values are set, with the text at `text`
 * in the process. At most `text_max` bytes of it are read.
 */
static __noinline bool output_text(struct hit *hit, __u64 value_count, __u64 text, __u64 text_max)
{
    struct os_thread *thread = hit->thread;
    long text_bytes;

    barrier_var(value_count);
    barrier_var(text_max);
    if (value_count > METER_MAX || text_max > RECORD_TEXT_MAX)
        return false;
    text_bytes = bpf_probe_read_user_str(&thread->values[value_count], text_max, (void *)text);
    if (text_bytes <= 0 || text_bytes > RECORD_TEXT_MAX)
        return false;
    thread->record.value_count = value_count;
    thread->record.text_bytes = text_bytes;
    return output(hit->process, thread->slot, &thread->record,
                  sizeof(struct record) + 8 * value_count + text_bytes);
}

/*
 * The same for a marker. Most texts are short, and come by way of the stack, since a kernel with
 * hardened usercopy looks up the slab of any other buffer.
 */
static __always_inline bool output_marker(struct hit *hit, __u64 value_count, __u64 text)
{
    struct os_thread *thread = hit->thread;
    __u64 words[SHORT_TEXT_WORDS];
    long text_bytes = bpf_probe_read_user_str(words, sizeof(words), (void *)text);

    barrier_var(value_count);
    if (text_bytes <= 0 || text_bytes >= sizeof(words) || value_count > METER_MAX)
        return output_text(hit, value_count, text, RECORD_TEXT_MAX);
    for (int i = 0; i < SHORT_TEXT_WORDS; i++)
        thread->values[value_count + i] = words[i];
    thread->record.value_count = value_count;
    thread->record.text_bytes = text_bytes;
    return output(hit->process, thread->slot, &thread->record,
                  sizeof(struct record) + 8 * value_count + text_bytes);
}

static __always_inline void output_label(struct hit *hit, enum record_kind kind, __u64 thread,
                                         __u64 text, __u64 text_max)
{
    hit->thread->record = (struct record){.kind = kind, .thread = thread};
    if (!output_text(hit, 0, text, text_max))
        __sync_fetch_and_add(&hit->process->lost_records, 1);
}

struct usage_record {
    struct record record;
    __u64 values[USAGE_MAX];
};

static __always_inline struct usage_record slice_record(struct task_struct *task,
                                                        enum record_kind kind, __u32 tid,
                                                        __u64 time_ns, __u64 cpu_ns)
{
    return (struct usage_record){
        .record = {.kind = kind, .value_count = USAGE_MAX, .thread = tid},
        .values = {[USAGE_TIME] = time_ns,
                   [USAGE_CPU] = cpu_ns,
                   [USAGE_USER] = task->utime,
                   [USAGE_SYSTEM] = task->stime},
    };
}

static __always_inline void output_slice_record(struct process_state *process, __u32 slot,
                                                struct usage_record *slice)
{
    if (!output(process, slot, slice, sizeof(*slice))) {
        /* Every open window depends on this record. */
        __sync_fetch_and_add(&process->lost_records, 1);
        __sync_fetch_and_add(&process->gaps, 1);
    }
}

/* Says that the OS thread changes its work, with its own totals. */
static __noinline void output_slice(struct hit *hit, enum record_kind kind, const __u64 *meters,
                                    __u64 ghc_thread, __u64 alloc_bytes)
{
    struct usage_record slice =
        slice_record(hit->task, kind, hit->thread->tid, meters[METER_TIME], meters[METER_CPU]);

    slice.values[USAGE_OWNER] = hit->thread->ghc.owner;
    slice.values[USAGE_ALLOC] = alloc_bytes;
    slice.values[USAGE_GHC_THREAD] = ghc_thread;
    output_slice_record(hit->process, hit->thread->slot, &slice);
}

static __always_inline __u32 marker_value_count(const struct process_state *process, __u32 least)
{
    __u32 count = process->counter_count;

    return count ? METER_COUNTERS + 2 * count : least;
}
