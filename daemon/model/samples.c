#include "model/samples.h"

#include <perfd/samples.h>

#include "lib/memory.h"
#include "model/forks.h"
#include "model/threads.h"

/* A window that some sample names. */
struct named_window {
    uint64_t serial;
    UT_hash_handle hh;
};

/* An OS thread that has not run since its last blocked sample. */
struct sleeper {
    uint64_t tid;
    uint64_t samples; /* since the queue was last taken */
    uint64_t time_ns;
    UT_hash_handle hh;
};

/* A Haskell thread that waits. */
struct block {
    uint64_t id;
    uint64_t values[BLOCK_VALUES];
    uint64_t written_ns; /* how far its samples are in the queue */
    size_t bytes;
    UT_hash_handle hh;
    char stack[];
};

struct samples {
    struct model *model;
    uint32_t sampler;
    uint64_t interval_ns;
    uint64_t blocks_from_ns; /* 0 unless they count */
    uint64_t until_ns;
    bool withholds;
    size_t *queued_bytes;
    size_t counted_bytes; /* our part of that */
    struct writer queue;
    struct writer closed;
    struct named_window *windows;
    struct sleeper *sleepers;
    struct block *blocks;
    size_t block_bytes;
    uint64_t lost;
};

struct listing {
    struct samples *samples;
    const struct tag *tags[SAMPLES_WINDOWS_MAX];
    size_t count;
};

struct samples *samples_new(struct model *model, uint32_t sampler, uint64_t interval_ns,
                            size_t *queued_bytes)
{
    struct samples *samples = memory_zeroed(1, sizeof(*samples));

    *samples = (struct samples){.model = model,
                                .sampler = sampler,
                                .interval_ns = interval_ns,
                                .until_ns = UINT64_MAX,
                                .queued_bytes = queued_bytes};
    return samples;
}

void samples_free(struct samples *samples)
{
    *samples->queued_bytes -= samples->counted_bytes;
    HASH_RELEASE(samples->windows, free);
    HASH_RELEASE(samples->sleepers, free);
    HASH_RELEASE(samples->blocks, free);
    free(samples->queue.text);
    free(samples->closed.text);
    free(samples);
}

static bool has_room(struct samples *samples)
{
    size_t bytes = samples->queue.bytes + samples->closed.bytes;

    *samples->queued_bytes += bytes - samples->counted_bytes;
    samples->counted_bytes = bytes;
    return *samples->queued_bytes < SAMPLES_QUEUE_BYTES;
}

static bool may_queue(struct samples *samples, bool is_private)
{
    return !(is_private && samples->withholds) && has_room(samples);
}

static void list_window(void *context, const struct window_view *window)
{
    struct listing *listing = context;
    struct samples *samples = listing->samples;
    struct named_window *named;

    for (size_t i = 0; i < listing->count; i++) {
        if (listing->tags[i] == window->tag)
            return;
    }
    if (listing->count == SAMPLES_WINDOWS_MAX)
        return;
    listing->tags[listing->count++] = window->tag;
    write_open(&samples->queue, NULL, '{');
    write_count(&samples->queue, "id", window->serial);
    write_name(&samples->queue, "tag", window->tag->text);
    write_count(&samples->queue, "start_ns", window->start_ns);
    write_close(&samples->queue, '}');
    HASH_FIND(hh, samples->windows, &window->serial, sizeof(window->serial), named);
    if (!named) {
        named = memory_zeroed(1, sizeof(*named));
        named->serial = window->serial;
        HASH_ADD(hh, samples->windows, serial, sizeof(named->serial), named);
    }
}

/* `seen` is the sample's own, or null. The model's name of an OS thread may be older or newer. */
static const char *label_of(struct model *model, struct thread_key key, const char *seen)
{
    const char *label = threads_label_of(model, key);
    const struct thread *thread = label ? threads_get_live(model, key) : NULL;

    if (key.kind != THREAD_OS)
        return !label && seen && seen[0] ? seen : label;
    return !label || (thread && thread->label_is_name) ? seen : label;
}

static void list_windows(struct listing *listing, struct thread_key key)
{
    model_served_windows(listing->samples->model, key, list_window, listing);
    model_open_windows(listing->samples->model, key, list_window, listing);
}

/* `stack` is null for a Haskell thread that is on no OS thread. */
static void write_thread(struct samples *samples, struct thread_key key,
                         const struct stack_record *stack, const char *seen_label)
{
    struct listing listing = {.samples = samples};
    struct writer *out = &samples->queue;

    write_text(out, "kind", thread_kind_name(key.kind));
    write_count(out, "id", key.id);
    write_name(out, "label", label_of(samples->model, key, seen_label));
    write_open(out, "windows", '[');
    for (size_t i = STACK_GHC_CALLERS; stack && i--;) {
        if (stack->ghc_callers[i])
            list_windows(&listing, (struct thread_key){stack->ghc_callers[i] - 1, THREAD_HASKELL});
    }
    if (key.kind == THREAD_HASKELL)
        list_windows(&listing, key);
    if (stack)
        list_windows(&listing, (struct thread_key){stack->record.thread, THREAD_OS});
    write_close(out, ']');
}

static void write_piece(struct writer *out, const char *key, const struct stack_piece *piece,
                        const void *bytes)
{
    write_open(out, key, '{');
    write_count(out, "address", piece->address);
    write_count(out, "end", piece->chunk_end ?: piece->address + piece->bytes);
    write_base64(out, "bytes", bytes, piece->bytes);
    write_close(out, '}');
}

/* The instruction pointer, and then the registers by DWARF's numbers. */
static void write_registers(struct writer *out, const __u64 *saved)
{
#if defined(__x86_64__)
    static const uint8_t places[] = {16, 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};
    uint64_t words[ARRAY_LENGTH(places)];

    for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
        words[i] = saved[places[i]];
#else
    uint64_t words[STACK_REGISTER_WORDS] = {saved[STACK_REGISTER_WORDS - 1]};

    memcpy(words + 1, saved, sizeof(words) - sizeof(*words));
#endif
    write_base64(out, "registers", words, sizeof(words));
}

static void write_stack(struct samples *samples, const struct stack_record *stack)
{
    static const char *const flag_names[] = {"kernel", "blocked",   NULL, "worker",     "gc",
                                             NULL,     "safe_call", NULL, "after_break"};
    const char *bytes = (const char *)(stack + 1);
    struct thread_key key = {stack->record.thread, THREAD_OS};
    struct writer *out = &samples->queue;
    char label[STACK_LABEL_BYTES + 1] = "";

    if (stack->flags & STACK_HASKELL) {
        key = (struct thread_key){stack->ghc_thread, THREAD_HASKELL};
        memcpy(label, stack->ghc_label, STACK_LABEL_BYTES);
    } else {
        memcpy(label, stack->comm, STACK_COMM_BYTES);
    }
    write_open(out, NULL, '{');
    write_count(out, "time_ns", stack->time_ns);
    write_count(out, "count", stack->samples);
    write_count(out, "weight", stack->period ?: samples->interval_ns);
    write_count(out, "program", stack->program);
    write_count(out, "tid", stack->record.thread);
    write_thread(samples, key, stack, label);
    for (size_t bit = 0; bit < ARRAY_LENGTH(flag_names); bit++) {
        if (flag_names[bit] && (stack->flags >> bit & 1))
            write_bool(out, flag_names[bit], true);
    }
    write_registers(out, stack->registers);
    if (stack->pieces[0].bytes)
        write_piece(out, "native", &stack->pieces[0], bytes);
    bytes += stack->pieces[0].bytes;
    write_open(out, "chunks", '[');
    for (size_t i = 1; i < STACK_PIECES && stack->pieces[i].bytes; i++) {
        write_piece(out, NULL, &stack->pieces[i], bytes);
        bytes += stack->pieces[i].bytes;
    }
    write_close(out, ']');
    write_close(out, '}');
}

static void write_repeats(struct samples *samples, struct sleeper *sleeper)
{
    struct writer *out = &samples->queue;

    if (!sleeper->samples)
        return;
    write_open(out, NULL, '{');
    write_count(out, "time_ns", sleeper->time_ns);
    write_count(out, "count", sleeper->samples);
    write_count(out, "weight", samples->interval_ns);
    write_count(out, "tid", sleeper->tid);
    write_bool(out, "again", true);
    write_close(out, '}');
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
    write_stack(samples, stack);
    if (!blocked)
        return;
    if (samples->sleepers && HASH_COUNT(samples->sleepers) >= SAMPLES_BLOCKED_MAX)
        forget_sleeper(samples, samples->sleepers);
    sleeper = memory_zeroed(1, sizeof(*sleeper));
    sleeper->tid = stack->record.thread;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a deletion moves the head */
    HASH_ADD(hh, samples->sleepers, tid, sizeof(sleeper->tid), sleeper);
}

static void forget_block(struct samples *samples, struct block *block)
{
    samples->block_bytes -= block->bytes;
    HASH_DELETE(hh, samples->blocks, block);
    free(block);
}

static void write_block(struct samples *samples, const struct block *block, uint64_t end_ns,
                        uint64_t ticks)
{
    struct stack_piece piece = {block->values[BLOCK_SP], block->bytes,
                                block->values[BLOCK_CHUNK_END]};
    struct writer *out = &samples->queue;

    write_open(out, NULL, '{');
    write_count(out, "time_ns", end_ns);
    write_count(out, "count", ticks);
    write_count(out, "weight", samples->interval_ns);
    write_count(out, "program", block->values[BLOCK_PROGRAM]);
    write_thread(samples, (struct thread_key){block->id, THREAD_HASKELL}, NULL, NULL);
    write_bool(out, "blocked", true);
    write_text(out, "reason", metric_table[metric_of_wait(block->values[BLOCK_METER])].reason);
    write_open(out, "chunks", '[');
    if (piece.bytes)
        write_piece(out, NULL, &piece, block->stack);
    write_close(out, ']');
    write_close(out, '}');
}

static void count_block(struct samples *samples, struct block *block, uint64_t end_ns)
{
    uint64_t start_ns = block->written_ns, ticks;

    start_ns = start_ns > samples->blocks_from_ns ? start_ns : samples->blocks_from_ns;
    end_ns = end_ns < samples->until_ns ? end_ns : samples->until_ns;
    ticks = metric_gain(start_ns / samples->interval_ns, end_ns / samples->interval_ns);
    if (ticks && samples->blocks_from_ns && may_queue(samples, block->values[BLOCK_PRIVATE]))
        write_block(samples, block, end_ns, ticks);
    else if (samples->blocks_from_ns)
        samples->lost += ticks;
    block->written_ns = end_ns > start_ns ? end_ns : start_ns;
}

static void end_block(struct samples *samples, struct block *block, uint64_t end_ns)
{
    count_block(samples, block, end_ns);
    forget_block(samples, block);
}

void samples_end_block(struct samples *samples, uint64_t id, uint64_t start_ns, uint64_t end_ns,
                       uint64_t meter)
{
    struct block *block;

    HASH_FIND(hh, samples->blocks, &id, sizeof(id), block);
    if (!block || block->values[BLOCK_START_NS] != start_ns)
        return;
    block->values[BLOCK_METER] = meter ?: block->values[BLOCK_METER];
    end_block(samples, block, end_ns);
}

void samples_end_blocks(struct samples *samples)
{
    struct block *block, *next;

    HASH_ITER(hh, samples->blocks, block, next)
        end_block(samples, block, UINT64_MAX);
}

static void begin_block(struct samples *samples, const struct record *record)
{
    size_t bytes = samples->block_bytes < SAMPLES_BLOCKED_BYTES ? record->text_bytes : 0;
    const uint64_t *values = (const uint64_t *)(record + 1);
    struct block *block;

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
    struct writer *out = &samples->queue;
    struct sleeper *sleeper = NULL;
    struct block *block = NULL;

    if (thread.kind == THREAD_OS)
        HASH_FIND(hh, samples->sleepers, &thread.id, sizeof(thread.id), sleeper);
    else
        HASH_FIND(hh, samples->blocks, &thread.id, sizeof(thread.id), block);
    if (block)
        count_block(samples, block, closing->end_ns);
    if (!sleeper)
        return;
    write_repeats(samples, sleeper);
    write_open(out, NULL, '{');
    write_count(out, "time_ns", closing->end_ns);
    write_count(out, "count", 0);
    write_count(out, "weight", samples->interval_ns);
    write_count(out, "tid", sleeper->tid);
    write_bool(out, "again", true);
    write_count(out, "left", closing->serial);
    write_close(out, '}');
}

/* Each follows from a sample in the queue or from an open window, so these are bounded too. */
void samples_window_closed(struct samples *samples, const struct window_view *window,
                           const struct measurement *measured)
{
    struct closing closing = {samples, window->serial,
                              measured ? window->start_ns + measured->values[METRIC_WALL] : 0};
    struct named_window *named;

    forks_visit_workers(window->crew, split_wait, &closing);
    HASH_FIND(hh, samples->windows, &window->serial, sizeof(window->serial), named);
    if (!named)
        return;
    HASH_DELETE(hh, samples->windows, named);
    free(named);
    write_open(&samples->closed, NULL, '{');
    write_count(&samples->closed, "id", window->serial);
    if (measured)
        write_count(&samples->closed, "wall_ns", measured->values[METRIC_WALL]);
    write_close(&samples->closed, '}');
}

void samples_count_blocks(struct samples *samples, uint64_t from_ns)
{
    HASH_RELEASE(samples->blocks, free);
    samples->block_bytes = 0;
    samples->blocks_from_ns = from_ns;
}

void samples_withhold_private(struct samples *samples)
{
    samples->withholds = true;
}

void samples_stop_at(struct samples *samples, uint64_t until_ns)
{
    samples->until_ns = until_ns;
}

static void take_list(struct writer *out, const char *key, struct writer *list)
{
    write_open(out, key, '[');
    if (list->bytes)
        write_raw(out, list->text, list->bytes);
    write_close(out, ']');
    free(list->text);
    *list = (struct writer){0};
}

void samples_take(struct samples *samples, struct writer *out)
{
    for (struct sleeper *sleeper = samples->sleepers; sleeper; sleeper = sleeper->hh.next)
        write_repeats(samples, sleeper);
    take_list(out, "samples", &samples->queue);
    take_list(out, "closed", &samples->closed);
    has_room(samples);
}

uint64_t samples_lost(const struct samples *samples)
{
    return samples->lost;
}
