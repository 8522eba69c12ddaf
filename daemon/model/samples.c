#include "model/samples.h"

#include "lib/memory.h"
#include "model/earlier_waits.h"
#include "model/forks.h"
#include "model/sample_queue.h"

/* An OS thread that has not run since its last blocked sample. */
struct sleeper {
    uint64_t tid;
    uint64_t samples; /* since the queue was last taken */
    uint64_t time_ns;
    UT_hash_handle hh;
};

struct samples {
    struct sample_queue queue;
    uint32_t sampler;
    uint64_t blocks_from_ns; /* 0 unless they count */
    uint64_t until_ns;
    bool withholds;
    size_t *queued_bytes;
    size_t counted_bytes; /* our part of that */
    struct sleeper *sleepers;
    struct sample_block *blocks;
    size_t block_bytes;
    struct earlier_waits earlier;
    uint64_t lost;
};

struct samples *samples_new(struct model *model, uint32_t sampler, uint64_t interval_ns,
                            size_t *queued_bytes)
{
    struct samples *samples = memory_zeroed(1, sizeof(*samples));

    *samples = (struct samples){.queue = {.model = model, .interval_ns = interval_ns},
                                .earlier = {.queue = &samples->queue, .queued_bytes = queued_bytes},
                                .sampler = sampler,
                                .until_ns = UINT64_MAX,
                                .queued_bytes = queued_bytes};
    return samples;
}

void samples_free(struct samples *samples)
{
    *samples->queued_bytes -= samples->counted_bytes;
    HASH_RELEASE(samples->sleepers, free);
    HASH_RELEASE(samples->blocks, free);
    earlier_waits_clear(&samples->earlier);
    sample_queue_clear(&samples->queue);
    free(samples);
}

static bool has_room(struct samples *samples)
{
    size_t bytes =
        samples->queue.samples.bytes + samples->queue.earlier.bytes + samples->queue.closed.bytes;

    *samples->queued_bytes += bytes - samples->counted_bytes;
    samples->counted_bytes = bytes;
    return *samples->queued_bytes < SAMPLES_QUEUE_BYTES;
}

static bool may_queue(struct samples *samples, bool is_private)
{
    return !(is_private && samples->withholds) && has_room(samples);
}

static void write_repeats(struct samples *samples, struct sleeper *sleeper)
{
    if (sleeper->samples)
        sample_queue_again(&samples->queue, sleeper->tid, sleeper->time_ns, sleeper->samples, 0);
    sleeper->samples = 0;
}

static void forget_sleeper(struct samples *samples, struct sleeper *sleeper)
{
    write_repeats(samples, sleeper);
    HASH_DELETE(hh, samples->sleepers, sleeper);
    free(sleeper);
}

static void take_stack(struct samples *samples, const struct stack_record *stack)
{
    struct sleeper *sleeper = NULL;
    bool blocked = stack->flags & STACK_BLOCKED;

    if (blocked)
        HASH_FIND(hh, samples->sleepers, &stack->record.thread, sizeof(uint64_t), sleeper);
    if (sleeper && (stack->flags & STACK_AS_BEFORE)) {
        sleeper->samples += stack->samples;
        sleeper->time_ns = stack->time_ns;
        return;
    }
    if (sleeper)
        forget_sleeper(samples, sleeper);
    if ((stack->flags & STACK_AS_BEFORE) || !may_queue(samples, stack->flags & STACK_PRIVATE)) {
        samples->lost += stack->samples;
        return;
    }
    sample_queue_stack(&samples->queue, stack);
    if (!blocked)
        return;
    if (samples->sleepers && HASH_COUNT(samples->sleepers) >= SAMPLES_BLOCKED_MAX)
        forget_sleeper(samples, samples->sleepers);
    sleeper = memory_zeroed(1, sizeof(*sleeper));
    sleeper->tid = stack->record.thread;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a deletion moves the head */
    HASH_ADD(hh, samples->sleepers, tid, sizeof(sleeper->tid), sleeper);
}

static void forget_block(struct samples *samples, struct sample_block *block)
{
    samples->block_bytes -= block->bytes;
    HASH_DELETE(hh, samples->blocks, block);
    free(block);
}

static uint64_t within_profile(const struct samples *samples, uint64_t time_ns)
{
    return time_ns < samples->until_ns ? time_ns : samples->until_ns;
}

static void count_block(struct samples *samples, struct sample_block *block, uint64_t end_ns)
{
    uint64_t start_ns = block->written_ns, ticks;

    start_ns = start_ns > samples->blocks_from_ns ? start_ns : samples->blocks_from_ns;
    end_ns = within_profile(samples, end_ns);
    ticks = metric_gain(start_ns / samples->queue.interval_ns, end_ns / samples->queue.interval_ns);
    if (ticks && samples->blocks_from_ns && may_queue(samples, block->values[BLOCK_PRIVATE]))
        sample_queue_block(&samples->queue, block, end_ns, ticks);
    else if (samples->blocks_from_ns)
        samples->lost += ticks;
    block->written_ns = end_ns > start_ns ? end_ns : start_ns;
}

static void end_block(struct samples *samples, struct sample_block *block, uint64_t end_ns)
{
    count_block(samples, block, end_ns);
    forget_block(samples, block);
}

void samples_end_block(struct samples *samples, uint64_t id, uint64_t start_ns, uint64_t end_ns,
                       uint64_t meter)
{
    struct sample_block *block;

    HASH_FIND(hh, samples->blocks, &id, sizeof(id), block);
    if (block && block->values[BLOCK_START_NS] == start_ns) {
        block->values[BLOCK_METER] = meter ?: block->values[BLOCK_METER];
        end_block(samples, block, end_ns);
    } else if (end_ns != UINT64_MAX) {
        earlier_waits_ran(&samples->earlier, id, within_profile(samples, end_ns));
    }
}

void samples_end_blocks(struct samples *samples)
{
    struct sample_block *block, *next;

    HASH_ITER(hh, samples->blocks, block, next)
        end_block(samples, block, UINT64_MAX);
}

static void begin_block(struct samples *samples, const struct record *record)
{
    size_t bytes = samples->block_bytes < SAMPLES_BLOCKED_BYTES ? record->text_bytes : 0;
    const uint64_t *values = (const uint64_t *)(record + 1);
    struct sample_block *block;

    earlier_waits_blocked(&samples->earlier, record->thread,
                          within_profile(samples, values[BLOCK_START_NS]));
    HASH_FIND(hh, samples->blocks, &record->thread, sizeof(uint64_t), block);
    if (block)
        forget_block(samples, block);
    if (HASH_COUNT(samples->blocks) >= SAMPLES_BLOCKED_MAX) {
        samples->lost++;
        return;
    }
    block = memory_zeroed(1, sizeof(*block) + bytes);
    block->id = record->thread;
    block->bytes = bytes;
    block->written_ns = values[BLOCK_START_NS];
    memcpy(block->values, values, sizeof(block->values));
    memcpy(block->stack, values + BLOCK_VALUES, bytes);
    samples->block_bytes += bytes;
    HASH_ADD(hh, samples->blocks, id, sizeof(block->id), block);
}

static bool is_whole(const struct stack_record *stack, size_t bytes)
{
    if (bytes < sizeof(*stack))
        return false;
    bytes -= sizeof(*stack);
    for (size_t i = 0; i < STACK_PIECES; i++) {
        if (stack->pieces[i].bytes > bytes)
            return false;
        bytes -= stack->pieces[i].bytes;
    }
    return true;
}

void samples_record(struct samples *samples, const struct record *record, size_t bytes)
{
    const struct stack_record *stack = (const struct stack_record *)record;
    const uint64_t *values = (const uint64_t *)(record + 1);

    if (record->kind == RECORD_STACK && is_whole(stack, bytes) &&
        stack->sampler == samples->sampler)
        take_stack(samples, stack);
    else if (record->kind == RECORD_GHC_BLOCKED && record->value_count == BLOCK_VALUES &&
             samples->blocks_from_ns)
        begin_block(samples, record);
    else if (record->kind == RECORD_GHC_UNBLOCKED && record->value_count >= UNBLOCK_VALUES)
        samples_end_block(samples, record->thread, values[BLOCK_START_NS], values[BLOCK_END_NS],
                          values[BLOCK_METER]);
    has_room(samples);
}

struct closing {
    struct samples *samples;
    uint64_t serial;
    uint64_t end_ns; /* 0 if the window was given up on */
};

/* A thread that waits as its window closes has waited for that window so far, and no further. */
static void split_wait(void *context, struct thread_key thread)
{
    const struct closing *closing = context;
    struct samples *samples = closing->samples;
    struct sleeper *sleeper = NULL;
    struct sample_block *block = NULL;

    if (thread.kind == THREAD_OS)
        HASH_FIND(hh, samples->sleepers, &thread.id, sizeof(thread.id), sleeper);
    else
        HASH_FIND(hh, samples->blocks, &thread.id, sizeof(thread.id), block);
    if (block)
        count_block(samples, block, closing->end_ns);
    else if (thread.kind == THREAD_HASKELL && closing->end_ns)
        earlier_waits_split(&samples->earlier, thread.id, within_profile(samples, closing->end_ns));
    if (!sleeper)
        return;
    write_repeats(samples, sleeper);
    sample_queue_again(&samples->queue, sleeper->tid, closing->end_ns, 0, closing->serial);
}

/* Each follows from a sample in the queue or from an open window, so these are bounded too. */
void samples_window_closed(struct samples *samples, const struct window_view *window,
                           const struct measurement *measured)
{
    struct closing closing = {samples, window->serial,
                              measured ? window->start_ns + measured->values[METRIC_WALL] : 0};

    forks_visit_workers(window->crew, split_wait, &closing);
    sample_queue_closed(&samples->queue, window, measured);
}

void samples_count_blocks(struct samples *samples, uint64_t from_ns)
{
    HASH_RELEASE(samples->blocks, free);
    samples->block_bytes = 0;
    samples->blocks_from_ns = from_ns;
}

void samples_watch_earlier(struct samples *samples, uint64_t from_ns)
{
    if (samples->earlier.watching || !samples->blocks_from_ns)
        return;
    earlier_waits_begin(&samples->earlier, from_ns);
    for (const struct sample_block *block = samples->blocks; block; block = block->hh.next)
        earlier_waits_blocked(&samples->earlier, block->id, from_ns);
}

void samples_end_earlier(struct samples *samples, uint64_t end_ns)
{
    earlier_waits_end(&samples->earlier, within_profile(samples, end_ns));
}

void samples_withhold_private(struct samples *samples)
{
    samples->withholds = true;
}

void samples_stop_at(struct samples *samples, uint64_t until_ns)
{
    samples->until_ns = until_ns;
}

void samples_take(struct samples *samples, struct writer *out)
{
    for (struct sleeper *sleeper = samples->sleepers; sleeper; sleeper = sleeper->hh.next)
        write_repeats(samples, sleeper);
    sample_queue_take(&samples->queue, out);
    earlier_waits_taken(&samples->earlier);
    has_room(samples);
}

uint64_t samples_lost(const struct samples *samples)
{
    return samples->lost;
}
