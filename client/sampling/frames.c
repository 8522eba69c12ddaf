#include "sampling/frames.h"

#include <stdlib.h>
#include <string.h>

#include "heap/threads.h"
#include "lib/memory.h"
#include "lib/metric.h"
#include "sampling/ghc_stack.h"
#include "stacks/machine.h"
#include "stacks/unwind.h"

#define X86_RET 0xc3
#define MARKS_MAX 4 /* that can follow the last function */

/* The registers and memory of one sample, decoded from base64. */
struct sample {
    const struct sample_facts *facts;
    bool has_registers;
    struct stack_copy native;
    struct ghc_chunk chunks[GHC_CHUNKS_MAX];
    size_t chunk_count;
};

static const uint8_t *digit_values(void)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    static uint8_t values[256];

    for (size_t i = 0; !values['/'] && digits[i]; i++)
        values[(uint8_t)digits[i]] = i;
    return values;
}

/* The caller frees the result, which is aligned for words. */
static uint8_t *decode_base64(const char *string, size_t *size)
{
    const uint8_t *text = (const uint8_t *)string, *values = digit_values();
    size_t groups = string ? strlen(string) / 4 : 0;
    uint8_t *bytes = memory_allocate(3 * groups + 1), *out = bytes;

    for (size_t i = 0; i < groups; i++, text += 4) {
        uint32_t bits =
            values[text[0]] << 18 | values[text[1]] << 12 | values[text[2]] << 6 | values[text[3]];

        *out++ = bits >> 16;
        *out++ = bits >> 8;
        *out++ = bits;
    }
    *size = groups ? 3 * groups - (text[-1] == '=') - (text[-2] == '=') : 0;
    return bytes;
}

static void decode_registers(struct sample *sample)
{
    uint64_t words[1 + UNWIND_REGISTERS] = {0};
    size_t size;
    uint8_t *bytes = decode_base64(sample->facts->registers, &size);

    memcpy(words, bytes, size < sizeof(words) ? size : sizeof(words));
    free(bytes);
    sample->has_registers = size > 0;
    sample->native.ip = words[0];
    memcpy(sample->native.registers, words + 1, sizeof(sample->native.registers));
}

/* Whatever does not decode is left out. */
static void decode_sample(struct sample *sample, const struct sample_facts *facts)
{
    *sample = (struct sample){.facts = facts};
    decode_registers(sample);
    sample->native.address = facts->native.address;
    sample->native.bytes = decode_base64(facts->native.bytes, &sample->native.size);
    for (size_t i = 0; i < facts->chunks.count && i < GHC_CHUNKS_MAX; i++) {
        const struct piece *piece = facts->chunks.items[i];
        struct ghc_chunk *chunk = &sample->chunks[sample->chunk_count++];

        chunk->address = piece->address;
        chunk->end = piece->end;
        chunk->words = (const uint64_t *)decode_base64(piece->bytes, &chunk->word_count);
        chunk->word_count /= sizeof(uint64_t);
    }
}

static void add_mark(struct frames *frames, const char *name, enum frame_kind kind)
{
    if (frames->count < FRAMES_MAX)
        frames->items[frames->count++] = (struct frame){.name = name, .kind = kind};
}

static bool has_room(const struct frames *frames)
{
    return frames->count + FRAME_INLINED_MAX + MARKS_MAX <= FRAMES_MAX;
}

static bool same_text(const char *one, const char *other)
{
    return one && other && strcmp(one, other) == 0;
}

/* Unknown code, or code of which only the package, the module or the like is known. */
static bool is_nameless(const struct frame *frame)
{
    return frame->kind == FRAME_UNKNOWN || strncmp(frame->name, "[in ", 4) == 0;
}

static void add_address(struct frames *frames, struct space *space, uint64_t address,
                        enum address_role role)
{
    frames->count += space_name(space, address, role, frames->items + frames->count);
}

static const char *blocked_name(const char *reason)
{
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++)
        if (metric_table[metric].frame && strcmp(reason, metric_table[metric].reason) == 0)
            return metric_table[metric].frame;
    return "[blocked]";
}

static struct unwound add_native(struct frames *frames, struct space *space,
                                 const struct sample *sample)
{
    struct unwind_step steps[FRAMES_DEPTH_MAX];
    struct stack_copy stack = sample->native;
    struct unwound unwound;
    uint8_t probed;

    /* A trap leaves the instruction pointer past a probed return, and so in the next function. */
    if (sample->facts->after_break && space_read_code(space, stack.ip - 1, &probed, 1) &&
        probed == X86_RET)
        stack.ip--;
    unwound = unwind_stack(space, &stack, steps, FRAMES_DEPTH_MAX);
    for (size_t i = 0; i < unwound.count; i++) {
        if (frames->count >= FRAMES_DEPTH_MAX) {
            unwound.end = UNWIND_TOO_DEEP;
            break;
        }
        add_address(frames, space, steps[i].address, steps[i].role);

        const struct frame *added = &frames->items[frames->count - 1];

        frames->count -=
            i && added->kind == FRAME_RUNTIME && same_text(added->name, added[-1].name);
    }
    /* A thread that woke as it was sampled has no copy. */
    if (unwound.end == UNWIND_TOO_DEEP || (unwound.end == UNWIND_COPY_ENDS && sample->native.size))
        add_mark(frames, FRAME_TOO_DEEP, FRAME_UNKNOWN);
    else if (unwound.end != UNWIND_WHOLE && unwound.end != UNWIND_HASKELL)
        add_mark(frames, FRAME_NO_CALLERS, FRAME_UNKNOWN);
    return unwound;
}

/* The runtime's functions that compiled Haskell code calls itself, and not through a primop. */
static bool is_runtime_entry(const char *name)
{
    static const char *const beginnings[] = {"dirty_",       "newCAF", "suspendThread",
                                             "resumeThread", "stg_",   "updateRemembSet",
                                             "hs_",          "__int_", "__word_"};

    for (size_t i = 0; i < ARRAY_LENGTH(beginnings); i++)
        if (strncmp(name, beginnings[i], strlen(beginnings[i])) == 0)
            return true;
    return false;
}

/* Marks the step from Haskell into C. `caller` is NULL if it is not known. */
static void add_border(struct frames *frames, const struct sample *sample,
                       const struct frame *caller)
{
    const struct frame *callee = &frames->items[frames->count - 1];
    bool safe = sample->facts->safe_call;

    if (is_runtime_entry(callee->name) || callee->kind == FRAME_RUNTIME ||
        (caller && caller->kind == FRAME_RUNTIME))
        add_mark(frames, "[runtime]", FRAME_RUNTIME);
    else if (!safe && (!caller || (callee->kind == FRAME_UNKNOWN && is_nameless(caller) &&
                                   same_text(callee->object, caller->object))))
        add_mark(frames, "[runtime or foreign call]", FRAME_RUNTIME);
    else
        add_mark(frames, "[foreign call]", FRAME_NATIVE);
}

static bool read_code(void *space, uint64_t address, void *into, size_t bytes)
{
    return space_read_code(space, address, into, bytes);
}

/* The runtime's frames apply a function or restore registers, and say nothing about a caller. */
static void add_continuations(struct frames *frames, struct space *space, const uint64_t *addresses,
                              size_t count, enum ghc_end end)
{
    size_t i;

    for (i = 0; i < count && has_room(frames); i++) {
        size_t before = frames->count;
        const struct frame *added = &frames->items[before];

        add_address(frames, space, addresses[i], ADDRESS_HASKELL_FRAME);
        /* A function that has been returned to still has its frame on top. */
        if (added->kind == FRAME_RUNTIME ||
            (before && (i == 0 || is_nameless(added)) &&
             same_text(frames->items[frames->count - 1].name, added[-1].name)))
            frames->count = before;
    }
    if (end == GHC_BROKEN)
        add_mark(frames, FRAME_NO_CALLERS, FRAME_UNKNOWN);
    else if (end == GHC_TOO_DEEP || i < count)
        add_mark(frames, FRAME_TOO_DEEP, FRAME_UNKNOWN);
}

static void add_haskell_callers(struct frames *frames, struct space *space,
                                const struct sample *sample, uint64_t sp)
{
    struct ghc_stack stack = {sample->chunks, sample->chunk_count, read_code, space};
    uint64_t addresses[FRAMES_DEPTH_MAX];
    size_t count;
    enum ghc_end end = ghc_stack_walk(&stack, sp, addresses, FRAMES_DEPTH_MAX, &count);

    add_continuations(frames, space, addresses, count, end);
}

/* Glue, such as stg_BLACKHOLE_info or stg_ap_p_fast. A primop is work that the program asked for.
 */
static bool is_stub(const struct frame *frame)
{
    const char *name = frame->name;

    return frame->kind == FRAME_RUNTIME && !strstr(name, "zh") &&
           (strncmp(name, "stg_", 4) == 0 || strncmp(name, "__stg_", 6) == 0);
}

/* A stub stays if there is no caller to bill. */
static void bill_stub_to_caller(struct frames *frames, size_t index)
{
    struct frame *stub = &frames->items[index];

    if (index + 1 >= frames->count || !is_stub(stub) || same_text(stub[1].name, FRAME_NO_CALLERS))
        return;
    memmove(stub, stub + 1, (--frames->count - index) * sizeof(*stub));
}

/* Leaves out the C code and the primop through which Haskell code has allocated, if that is known.
 */
static void bill_to_haskell(struct frames *frames, size_t first)
{
    if (first < frames->count && frames->items[first].kind == FRAME_RUNTIME)
        first++;
    if (first >= frames->count || same_text(frames->items[first].name, FRAME_NO_CALLERS))
        return;
    frames->count -= first;
    frames->from_haskell = 0;
    memmove(frames->items, frames->items + first, frames->count * sizeof(*frames->items));
}

static void add_haskell(struct frames *frames, struct space *space, const struct sample *sample,
                        const struct unwound *native)
{
    uint64_t sp = native->haskell_sp;
    size_t innermost = FRAMES_MAX;

    if (native->end == UNWIND_HASKELL) {
        struct frame caller[FRAME_INLINED_MAX];
        size_t count = space_name(space, native->haskell_ip,
                                  native->count ? ADDRESS_RETURN : ADDRESS_RUNNING, caller);

        if (native->count) {
            frames->from_haskell = frames->count - 1;
            add_border(frames, sample, caller);
        }
        innermost = frames->count;
        memcpy(frames->items + frames->count, caller, count * sizeof(*caller));
        frames->count += count;
    } else {
        add_border(frames, sample, NULL);
        sp = sample->native.registers[MACHINE_GHC_SP];
    }
    if (sample->facts->safe_call)
        sp = sample->chunks[0].address;
    add_haskell_callers(frames, space, sample, sp);
    if (frames->starts_in_haskell)
        bill_to_haskell(frames, innermost);
    else if (!frames->keeps_stubs)
        bill_stub_to_caller(frames, innermost);
}

/*
 * A blocked sample stands until its thread next runs, which can be long after the collection. A
 * foreign call that began before the attach is in no known slice, and runs beside the collector.
 */
static bool is_collecting(const struct sample_facts *facts, const struct unwound *native)
{
    return facts->gc && !facts->blocked && (native->end != UNWIND_HASKELL || facts->worker);
}

/* What the scheduler has called during a collection. */
static void name_collector(struct frames *frames)
{
    for (size_t i = 0; i < frames->count && !same_text(frames->items[i].name, FRAME_IN_SCHEDULER);
         i++) {
        struct frame *frame = &frames->items[i];

        if (same_text(frame->name, FRAME_IN_RUNTIME)) {
            *frame = (struct frame){FRAME_IN_COLLECTOR, frame->object, .kind = FRAME_GC};
            return;
        }
    }
}

static void add_sample(struct frames *frames, struct space *space, const struct sample *sample,
                       bool of_runtime)
{
    const struct sample_facts *facts = sample->facts;
    bool haskell = sample_is_haskell(facts);
    struct unwound native;

    frames->count = frames->from_haskell = 0;
    if (facts->blocked)
        add_mark(frames, blocked_name(facts->reason ?: ""), FRAME_BLOCKED);
    else if (facts->kernel)
        add_mark(frames, "[kernel]", FRAME_KERNEL);
    if (!sample->has_registers) {
        add_haskell_callers(frames, space, sample, sample->chunks[0].address);
        return;
    }
    native = add_native(frames, space, sample);
    /* A slice begins and ends in the scheduler, where the native stack is whole. */
    if (of_runtime && is_collecting(facts, &native)) {
        name_collector(frames);
        add_mark(frames, "[GC]", FRAME_GC);
    } else if (native.end == UNWIND_HASKELL || (haskell && native.end != UNWIND_WHOLE)) {
        add_haskell(frames, space, sample, &native);
    } else if (of_runtime || haskell) {
        add_mark(frames, "[runtime]", FRAME_RUNTIME);
    }
}

void frames_find(struct frames *frames, struct space *space, const struct sample_facts *facts,
                 bool of_runtime)
{
    struct sample sample;

    decode_sample(&sample, facts);
    add_sample(frames, space, &sample, of_runtime);
    free((void *)sample.native.bytes);
    for (size_t i = 0; i < sample.chunk_count; i++)
        free((void *)sample.chunks[i].words);
}

void frames_of_waiting(struct frames *frames, struct space *space, const struct heap_thread *thread)
{
    const struct heap_stack *stack = thread->stack;

    frames->count = frames->from_haskell = 0;
    add_mark(
        frames,
        blocked_name(thread->state == HEAP_BLACKHOLE ? "other" : heap_state_name(thread->state)),
        FRAME_BLOCKED);
    add_continuations(frames, space, stack->addresses, stack->count,
                      stack->end == HEAP_STACK_WHOLE ? GHC_WHOLE
                      : stack->end == HEAP_STACK_CUT ? GHC_TOO_DEEP
                                                     : GHC_BROKEN);
}
