#include "heap/tso.h"

#include <string.h>

#define CHUNKS_MAX 64
#define HIDDEN_FRAMES_MAX 4096 /* of those that are not shown, in one stack */
#define TAKE_FRAME_WORDS 2     /* that of putMVar holds the value too */
#define TSO_QUEUE_LINK 0       /* its first field, in every version */
#define LAST_CALLBACK_TABLE 31 /* an I/O manager has an array of them, from 0 */
#define MANAGER_STACK_WORDS 32 /* from the bottom; a manager's handler is among them */

struct decoder {
    struct heap_reader *reader;
    const struct heap_runtime *runtime;
    const struct heap_tso *tso;
    struct heap_decoded *out;
    uint64_t sp, top_words; /* the latter is 0 if the top frame is not readable */
};

static uint64_t tso_field(const struct heap_tso *tso, size_t offset, size_t bytes)
{
    uint64_t value = 0;

    memcpy(&value, tso->fields + offset, bytes);
    return value;
}

static bool is_in_call(uint64_t why_blocked)
{
    return why_blocked == GHC_ON_CALL || why_blocked == GHC_ON_INTERRUPTIBLE_CALL;
}

bool heap_tso_read(struct heap_reader *reader, const struct heap_runtime *runtime, uint64_t address,
                   struct heap_tso *tso)
{
    const struct ghc_tso_layout *layout = runtime->way.tso;

    *tso = (struct heap_tso){.address = address};
    if (address % GHC_WORD || !heap_holds(reader, address) ||
        heap_closure_info(reader, address).type != GHC_TSO ||
        !heap_read(reader, address + runtime->way.header, tso->fields, layout->bytes))
        return false;

    uint64_t what_next = tso_field(tso, GHC_TSO_WHAT_NEXT, 2);
    uint64_t capability = tso_field(tso, layout->capability, GHC_WORD);

    tso->id = tso_field(tso, layout->id, layout->id_bytes);
    tso->next = tso_field(tso, GHC_TSO_NEXT, GHC_WORD);
    tso->finished = what_next == GHC_THREAD_KILLED || what_next == GHC_THREAD_COMPLETE;
    /* A thread says why it blocks before it has saved its stack pointer. */
    tso->running = !tso->finished && !is_in_call(tso_field(tso, layout->why_blocked, 2)) &&
                   heap_word(reader, capability + GHC_CAPABILITY_CURRENT_TSO) == address;
    tso->progress = tso_field(tso, layout->bytes - GHC_WORD, GHC_WORD) << 8 ^
                    tso_field(tso, layout->why_blocked, 2);
    tso->subject = tso_field(tso, layout->block_info, GHC_WORD);
    tso->is_clean = !tso->running && !tso_field(tso, layout->dirty, 4);
    return what_next && what_next <= GHC_THREAD_COMPLETE;
}

static uint64_t field_address(const struct decoder *decoder, uint64_t closure, uint64_t index)
{
    return (closure & ~GHC_POINTER_TAG) + decoder->runtime->way.header + index * GHC_WORD;
}

static uint64_t field(const struct decoder *decoder, uint64_t closure, uint64_t index)
{
    return heap_word(decoder->reader, field_address(decoder, closure, index));
}

static uint32_t type_of(const struct decoder *decoder, uint64_t closure)
{
    return heap_closure_info(decoder->reader, closure).type;
}

static bool read_code(void *reader, uint64_t address, void *into, size_t bytes)
{
    return heap_read(reader, address, into, bytes);
}

/* The handler of the catch frame at an address, or 0. */
static uint64_t handler_at(const struct decoder *decoder, uint64_t frame)
{
    uint64_t code = heap_word(decoder->reader, frame);
    struct ghc_info info = heap_info(decoder->reader, code);

    if (info.type != GHC_CATCH_FRAME)
        return 0;
    return heap_word(decoder->reader,
                     frame + (ghc_frame_words(&info, code, 0, read_code, decoder->reader) - 1) *
                                 GHC_WORD);
}

static bool holds_eventfd(const struct decoder *decoder, uint64_t handler, struct ghc_info shape)
{
    const struct heap_source *source = decoder->reader->source;

    return source->is_eventfd(source->context, field(decoder, handler, shape.pointers));
}

/* Managers, and waits for them, are known by their handlers, as bpf/ghc/managers.h explains. */
static void note_role(const struct decoder *decoder, uint64_t frame)
{
    uint64_t handler = decoder->runtime->way.threaded ? handler_at(decoder, frame) : 0;
    struct ghc_info shape = heap_closure_info(decoder->reader, handler);

    if (shape.type == GHC_FUN && (shape.pointers == 5 || shape.pointers == 6) &&
        (shape.words == 2 || shape.words == 3) && holds_eventfd(decoder, handler, shape))
        decoder->out->thread.role = shape.pointers == 5 ? HEAP_TIMER_MANAGER : HEAP_IO_MANAGER;
}

static enum heap_state cause_of_mvar_wait(const struct decoder *decoder)
{
    uint64_t frame = decoder->sp + TAKE_FRAME_WORDS * GHC_WORD;
    uint32_t type = type_of(decoder, frame);

    if (!decoder->runtime->way.threaded || decoder->top_words > TAKE_FRAME_WORDS ||
        (type && type != GHC_CATCH_FRAME))
        return HEAP_MVAR;

    uint64_t handler = handler_at(decoder, frame);
    struct ghc_info shape = heap_closure_info(decoder->reader, handler);

    if (shape.type != GHC_FUN)
        return shape.type ? HEAP_MVAR : HEAP_OTHER;
    if (shape.pointers + shape.words == 4 && (shape.words == 1 || shape.words == 2) &&
        holds_eventfd(decoder, handler, shape))
        return HEAP_DELAY;
    if (shape.words == 4 && field(decoder, handler, shape.pointers) == 0 &&
        field(decoder, handler, shape.pointers + 1ULL) == LAST_CALLBACK_TABLE) {
        decoder->out->thread.descriptor = (int32_t)field(decoder, handler, shape.pointers + 2ULL);
        return HEAP_IO;
    }
    return HEAP_MVAR;
}

/* Gives the end of a stack's chunk, or 0. */
static uint64_t read_chunk(const struct decoder *decoder, uint64_t chunk,
                           struct ghc_stack_head *head)
{
    uint64_t start = field_address(decoder, chunk, 0) + sizeof(*head);

    if (type_of(decoder, chunk) != GHC_STACK ||
        !heap_read(decoder->reader, start - sizeof(*head), head, sizeof(*head)) ||
        head->sp < start || head->sp - start > head->words * GHC_WORD)
        return 0;
    return start + head->words * GHC_WORD;
}

/* A walk counts only if its frames fill each chunk exactly. */
static enum heap_stack_end walk_stack(struct decoder *decoder, uint64_t chunk)
{
    struct heap_decoded *out = decoder->out;
    struct heap_reader *reader = decoder->reader;
    struct ghc_stack_head head;
    uint64_t end = read_chunk(decoder, chunk, &head), at = end ? head.sp : 0;

    decoder->sp = at;
    for (size_t frames = 0; at < end; frames++) {
        uint64_t code = heap_word(reader, at);
        struct ghc_info info = heap_info(reader, code);
        uint64_t second = info.type == GHC_RET_FUN ? heap_word(reader, at + GHC_WORD) : 0;
        uint64_t words = ghc_frame_words(&info, code, second, read_code, reader);

        out->is_clean &= !head.dirty;
        if (!words)
            break;
        if (!frames)
            decoder->top_words = words;
        if (frames == HEAP_FRAMES_MAX + HIDDEN_FRAMES_MAX ||
            (ghc_frame_is_shown(&info) && out->frame_count == HEAP_FRAMES_MAX))
            return HEAP_STACK_CUT;
        if (ghc_frame_is_shown(&info))
            out->frames[out->frame_count++] = code;
        if (info.type == GHC_CATCH_FRAME && end - at <= MANAGER_STACK_WORDS * GHC_WORD)
            note_role(decoder, at);
        at += words * GHC_WORD;
        if (info.type != GHC_STOP_FRAME && info.type != GHC_UNDERFLOW_FRAME)
            continue;
        if (at != end)
            break;
        if (info.type == GHC_STOP_FRAME)
            return HEAP_STACK_WHOLE;
        end = read_chunk(decoder, heap_word(reader, end - GHC_WORD), &head);
        at = end ? head.sp : 0;
    }
    out->frame_count = 0;
    return HEAP_STACK_UNREAD;
}

/* Only the bottom of a running thread's stack is certain. */
static void note_role_of_running(const struct decoder *decoder, uint64_t chunk)
{
    struct ghc_stack_head head;
    uint64_t end = read_chunk(decoder, chunk, &head);

    for (size_t i = 1; end && i <= MANAGER_STACK_WORDS && i <= head.words; i++)
        note_role(decoder, end - i * GHC_WORD);
}

/* Keeps the lowest addresses, in order. */
static void add_tvar(struct heap_decoded *out, uint64_t tvar)
{
    uint32_t *count = &out->thread.tvar_count, at = 0;

    while (at < *count && out->tvars[at] < tvar)
        at++;
    if (at == HEAP_TVARS_MAX || (at < *count && out->tvars[at] == tvar))
        return;
    *count += *count < HEAP_TVARS_MAX;
    memmove(out->tvars + at + 1, out->tvars + at, (*count - at - 1) * sizeof(tvar));
    out->tvars[at] = tvar;
}

static void read_tvars(const struct decoder *decoder)
{
    uint64_t record = tso_field(decoder->tso, decoder->runtime->way.tso->transaction, GHC_WORD);
    uint64_t chunk = field(decoder, record, GHC_TRANSACTION_CHUNK);
    size_t entry_words = ghc_transaction_entry_words(&decoder->runtime->way);
    struct heap_decoded *out = decoder->out;

    for (size_t i = 0; i < CHUNKS_MAX && type_of(decoder, chunk) == GHC_TREC_CHUNK; i++) {
        uint64_t used = field(decoder, chunk, GHC_CHUNK_USED);

        for (size_t entry = 0; entry < used && entry < GHC_TRANSACTION_CHUNK_ENTRIES; entry++) {
            uint64_t tvar = field(decoder, chunk, GHC_CHUNK_ENTRIES + entry * entry_words);

            if (type_of(decoder, tvar) == GHC_TVAR)
                add_tvar(out, tvar);
        }
        chunk = field(decoder, chunk, GHC_CHUNK_PREVIOUS);
    }
    out->thread.object = out->thread.tvar_count ? out->tvars[0] : 0;
}

static uint64_t id_of(const struct decoder *decoder, uint64_t address)
{
    struct heap_tso other;

    return heap_tso_read(decoder->reader, decoder->runtime, address, &other) ? other.id : 0;
}

/* A black hole points to its owner, or to the queue of those that wait, which does. */
static void read_black_hole(const struct decoder *decoder, uint64_t hole)
{
    uint64_t owner = field(decoder, hole, 0);

    if (type_of(decoder, hole) != GHC_BLACKHOLE)
        return;
    if (type_of(decoder, owner) == GHC_BLOCKING_QUEUE)
        owner = field(decoder, owner, GHC_BLOCKING_QUEUE_OWNER);
    decoder->out->thread.object = hole & ~GHC_POINTER_TAG;
    decoder->out->thread.other_id = id_of(decoder, owner);
}

static enum heap_state read_wait(const struct decoder *decoder)
{
    const struct ghc_tso_layout *layout = decoder->runtime->way.tso;
    uint64_t subject = decoder->tso->subject;
    struct heap_decoded *out = decoder->out;
    enum heap_state state;

    switch (tso_field(decoder->tso, layout->why_blocked, 2)) {
    case GHC_NOT_BLOCKED:
        return HEAP_RUNNABLE;
    case GHC_ON_MVAR:
    case GHC_ON_MVAR_READ:
        /* Another capability has served it, and its own has yet to read the message. */
        if (heap_is_list_end(decoder->reader, tso_field(decoder->tso, TSO_QUEUE_LINK, GHC_WORD)))
            return HEAP_RUNNABLE;
        state = cause_of_mvar_wait(decoder);
        if (state == HEAP_MVAR && heap_holds(decoder->reader, subject))
            out->thread.object = subject;
        return state;
    case GHC_ON_READ:
    case GHC_ON_WRITE:
        out->thread.descriptor = (int32_t)subject;
        return HEAP_IO;
    case GHC_ON_DELAY:
        return HEAP_DELAY;
    case GHC_ON_CALL:
    case GHC_ON_INTERRUPTIBLE_CALL:
        return HEAP_FOREIGN;
    case GHC_ON_STM:
        out->is_shallow = false;
        read_tvars(decoder);
        return HEAP_STM;
    case GHC_ON_BLACK_HOLE:
        out->is_shallow = false;
        read_black_hole(decoder, field(decoder, subject, GHC_MESSAGE_SUBJECT));
        return HEAP_BLACKHOLE;
    case GHC_ON_THROW:
        out->is_shallow = false;
        out->thread.other_id = id_of(decoder, field(decoder, subject, GHC_MESSAGE_SUBJECT));
        return HEAP_OTHER;
    default:
        return HEAP_OTHER;
    }
}

static void read_label(const struct decoder *decoder)
{
    size_t offset = decoder->runtime->way.tso->label;
    uint64_t array = offset ? tso_field(decoder->tso, offset, GHC_WORD) : 0;
    struct heap_decoded *out = decoder->out;

    if (!array || type_of(decoder, array) != GHC_ARR_WORDS)
        return;

    uint64_t bytes = field(decoder, array, 0);

    out->label_bytes = bytes < HEAP_LABEL_MAX ? bytes : HEAP_LABEL_MAX;
    out->has_label =
        heap_read(decoder->reader, field_address(decoder, array, 1), out->label, out->label_bytes);
}

void heap_tso_decode(struct heap_reader *reader, const struct heap_runtime *runtime,
                     const struct heap_tso *tso, struct heap_decoded *decoded)
{
    struct decoder decoder = {reader, runtime, tso, decoded, 0, 0};
    uint64_t stack = tso_field(tso, GHC_TSO_STACK, GHC_WORD);

    decoded->thread = (struct heap_thread){.id = tso->id, .descriptor = -1};
    decoded->frame_count = 0;
    decoded->has_label = false;
    decoded->is_clean = tso->is_clean;
    decoded->is_shallow = true;
    read_label(&decoder);
    if (tso->running) {
        note_role_of_running(&decoder, stack);
        decoded->end = HEAP_STACK_RUNNING;
        decoded->thread.state = HEAP_RUNNING;
    } else {
        decoded->end = walk_stack(&decoder, stack);
        decoded->thread.state = read_wait(&decoder);
    }
}
