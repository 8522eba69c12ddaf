#include "model/sample_queue.h"

#include "lib/memory.h"
#include "model/threads.h"

/* A window that some sample names. */
struct named_window {
    uint64_t serial;
    UT_hash_handle hh;
};

struct listing {
    struct sample_queue *queue;
    struct writer *out;
    const struct tag *tags[SAMPLES_WINDOWS_MAX];
    size_t count;
};

void sample_queue_clear(struct sample_queue *queue)
{
    HASH_RELEASE(queue->windows, free);
    free(queue->samples.text);
    free(queue->earlier.text);
    free(queue->closed.text);
}

static void list_window(void *context, const struct window_view *window)
{
    struct listing *listing = context;
    struct sample_queue *queue = listing->queue;
    struct named_window *named;

    for (size_t i = 0; i < listing->count; i++) {
        if (listing->tags[i] == window->tag)
            return;
    }
    if (listing->count == SAMPLES_WINDOWS_MAX)
        return;
    listing->tags[listing->count++] = window->tag;
    write_open(listing->out, NULL, '{');
    write_count(listing->out, "id", window->serial);
    write_name(listing->out, "tag", window->name);
    write_count(listing->out, "start_ns", window->start_ns);
    write_close(listing->out, '}');
    HASH_FIND(hh, queue->windows, &window->serial, sizeof(window->serial), named);
    if (!named) {
        named = memory_zeroed(1, sizeof(*named));
        named->serial = window->serial;
        HASH_ADD(hh, queue->windows, serial, sizeof(named->serial), named);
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
    model_served_windows(listing->queue->model, key, list_window, listing);
    model_open_windows(listing->queue->model, key, list_window, listing);
}

/* `stack` is null for a Haskell thread that is on no OS thread. */
static void write_thread(struct sample_queue *queue, struct writer *out, struct thread_key key,
                         const struct stack_record *stack, const char *seen_label)
{
    struct listing listing = {.queue = queue, .out = out};

    write_text(out, "kind", thread_kind_name(key.kind));
    write_count(out, "id", key.id);
    write_name(out, "label", label_of(queue->model, key, seen_label));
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

void sample_queue_stack(struct sample_queue *queue, const struct stack_record *stack)
{
    static const char *const flag_names[] = {"kernel", "blocked",   NULL, "worker",     "gc",
                                             NULL,     "safe_call", NULL, "after_break"};
    const char *bytes = (const char *)(stack + 1);
    struct thread_key key = {stack->record.thread, THREAD_OS};
    struct writer *out = &queue->samples;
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
    write_count(out, "weight", stack->period ?: queue->interval_ns);
    write_count(out, "program", stack->program);
    write_count(out, "tid", stack->record.thread);
    write_thread(queue, out, key, stack, label);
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

void sample_queue_block(struct sample_queue *queue, const struct sample_block *block,
                        uint64_t end_ns, uint64_t ticks)
{
    struct stack_piece piece = {block->values[BLOCK_SP], block->bytes,
                                block->values[BLOCK_CHUNK_END]};
    struct writer *out = &queue->samples;

    write_open(out, NULL, '{');
    write_count(out, "time_ns", end_ns);
    write_count(out, "count", ticks);
    write_count(out, "weight", queue->interval_ns);
    write_count(out, "program", block->values[BLOCK_PROGRAM]);
    write_thread(queue, out, (struct thread_key){block->id, THREAD_HASKELL}, NULL, NULL);
    write_bool(out, "blocked", true);
    write_text(out, "reason", metric_table[metric_of_wait(block->values[BLOCK_METER])].reason);
    write_open(out, "chunks", '[');
    if (piece.bytes)
        write_piece(out, NULL, &piece, block->stack);
    write_close(out, ']');
    write_close(out, '}');
}

void sample_queue_again(struct sample_queue *queue, uint64_t tid, uint64_t time_ns, uint64_t count,
                        uint64_t left)
{
    struct writer *out = &queue->samples;

    write_open(out, NULL, '{');
    write_count(out, "time_ns", time_ns);
    write_count(out, "count", count);
    write_count(out, "weight", queue->interval_ns);
    write_count(out, "tid", tid);
    write_bool(out, "again", true);
    if (left)
        write_count(out, "left", left);
    write_close(out, '}');
}

void sample_queue_earlier(struct sample_queue *queue, const char *news, uint64_t time_ns,
                          const uint64_t *id)
{
    struct writer *out = &queue->earlier;

    write_open(out, NULL, '{');
    write_text(out, "news", news);
    write_count(out, "time_ns", time_ns);
    if (id)
        write_thread(queue, out, (struct thread_key){*id, THREAD_HASKELL}, NULL, NULL);
    write_close(out, '}');
}

void sample_queue_closed(struct sample_queue *queue, const struct window_view *window,
                         const struct measurement *measured)
{
    struct named_window *named;

    HASH_FIND(hh, queue->windows, &window->serial, sizeof(window->serial), named);
    if (!named)
        return;
    HASH_DELETE(hh, queue->windows, named);
    free(named);
    write_open(&queue->closed, NULL, '{');
    write_count(&queue->closed, "id", window->serial);
    if (measured)
        write_count(&queue->closed, "wall_ns", measured->values[METRIC_WALL]);
    write_close(&queue->closed, '}');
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

void sample_queue_take(struct sample_queue *queue, struct writer *out)
{
    take_list(out, "samples", &queue->samples);
    take_list(out, "earlier", &queue->earlier);
    take_list(out, "closed", &queue->closed);
}
