#include "sampling/frames.h"

#include <string.h>

#include "support/field.h"

#define DWARF_RBP 6
#define X86_RET 0xc3
#define MARKS_MAX 4 /* that can follow the last function */

static void add_mark(struct frames *frames, const char *name, enum frame_kind kind)
{
    if (frames->count < FRAMES_MAX)
        frames->items[frames->count++] = (struct frame){.name = name, .kind = kind};
}

static bool has_room(const struct frames *frames)
{
    return frames->count + SPACE_INLINED_MAX + MARKS_MAX <= FRAMES_MAX;
}

static void add_address(struct frames *frames, struct space *space, uint64_t address,
                        enum address_role role)
{
    frames->count += space_name(space, address, role, frames->items + frames->count);
}

static const char *blocked_name(const char *reason)
{
    static const char *const names[][2] = {{"mvar", "[blocked on MVar]"},
                                           {"stm", "[blocked on STM]"},
                                           {"io", "[blocked on I/O]"},
                                           {"delay", "[blocked on delay]"}};

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        if (strcmp(reason, names[i][0]) == 0)
            return names[i][1];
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
    if (field_true(sample->fields, "after_break") &&
        space_read_code(space, stack.ip - 1, &probed, 1) && probed == X86_RET)
        stack.ip--;
    unwound = unwind_stack(space, &stack, steps, FRAMES_DEPTH_MAX);
    for (size_t i = 0; i < unwound.count; i++) {
        if (frames->count >= FRAMES_DEPTH_MAX) {
            unwound.end = UNWIND_TOO_DEEP;
            break;
        }
        add_address(frames, space, steps[i].address, steps[i].role);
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

    for (size_t i = 0; i < sizeof(beginnings) / sizeof(*beginnings); i++)
        if (strncmp(name, beginnings[i], strlen(beginnings[i])) == 0)
            return true;
    return false;
}

static bool same_text(const char *one, const char *other)
{
    return one && other && strcmp(one, other) == 0;
}

/* Marks the step from Haskell into C. `caller` is NULL if it is not known. */
static void add_border(struct frames *frames, const struct sample *sample,
                       const struct frame *caller)
{
    const struct frame *callee = &frames->items[frames->count - 1];
    bool safe = field_true(sample->fields, "safe_call");

    if (is_runtime_entry(callee->name) || (caller && caller->kind == FRAME_RUNTIME))
        add_mark(frames, "[runtime]", FRAME_RUNTIME);
    else if (!safe && (!caller || (callee->kind == FRAME_UNKNOWN && caller->kind == FRAME_UNKNOWN &&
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
static void add_haskell_callers(struct frames *frames, struct space *space,
                                const struct sample *sample, uint64_t sp)
{
    struct ghc_stack stack = {sample->chunks, sample->chunk_count, read_code, space};
    uint64_t addresses[FRAMES_DEPTH_MAX];
    size_t count, i;
    enum ghc_end end = ghc_stack_walk(&stack, sp, addresses, FRAMES_DEPTH_MAX, &count);

    for (i = 0; i < count && has_room(frames); i++) {
        size_t before = frames->count;
        const struct frame *added = &frames->items[before];

        add_address(frames, space, addresses[i], ADDRESS_HASKELL_FRAME);
        /* A function that has been returned to still has its frame on top. */
        if (added->kind == FRAME_RUNTIME ||
            (before && (i == 0 || added->kind == FRAME_UNKNOWN) &&
             same_text(frames->items[frames->count - 1].name, added[-1].name)))
            frames->count = before;
    }
    if (end == GHC_BROKEN)
        add_mark(frames, FRAME_NO_CALLERS, FRAME_UNKNOWN);
    else if (end == GHC_TOO_DEEP || i < count)
        add_mark(frames, FRAME_TOO_DEEP, FRAME_UNKNOWN);
}

static void add_haskell(struct frames *frames, struct space *space, const struct sample *sample,
                        const struct unwound *native)
{
    uint64_t sp = native->haskell_sp;

    if (native->end == UNWIND_HASKELL) {
        struct frame caller[SPACE_INLINED_MAX];
        size_t count = space_name(space, native->haskell_ip,
                                  native->count ? ADDRESS_RETURN : ADDRESS_RUNNING, caller);

        if (native->count) {
            frames->from_haskell = frames->count - 1;
            add_border(frames, sample, caller);
        }
        memcpy(frames->items + frames->count, caller, count * sizeof(*caller));
        frames->count += count;
    } else {
        add_border(frames, sample, NULL);
        sp = sample->native.registers[DWARF_RBP];
    }
    if (field_true(sample->fields, "safe_call"))
        sp = sample->chunks[0].address;
    add_haskell_callers(frames, space, sample, sp);
}

/*
 * A blocked sample stands until its thread next runs, which can be long after the collection. A
 * foreign call that began before the attach is in no known slice, and runs beside the collector.
 */
static bool is_collecting(const json_t *fields, const struct unwound *native)
{
    return field_true(fields, "gc") && !field_true(fields, "blocked") &&
           (native->end != UNWIND_HASKELL || field_true(fields, "worker"));
}

void frames_find(struct frames *frames, struct space *space, const struct sample *sample,
                 bool of_runtime)
{
    const json_t *fields = sample->fields;
    bool haskell = strcmp(field_text(fields, "kind"), "haskell") == 0;
    struct unwound native;

    frames->count = frames->from_haskell = 0;
    if (field_true(fields, "blocked"))
        add_mark(frames, blocked_name(field_text(fields, "reason")), FRAME_BLOCKED);
    else if (field_true(fields, "kernel"))
        add_mark(frames, "[kernel]", FRAME_KERNEL);
    if (!sample->has_registers) {
        add_haskell_callers(frames, space, sample, sample->chunks[0].address);
        return;
    }
    native = add_native(frames, space, sample);
    /* A slice begins and ends in the scheduler, where the native stack is whole. */
    if (of_runtime && is_collecting(fields, &native))
        add_mark(frames, "[GC]", FRAME_GC);
    else if (native.end == UNWIND_HASKELL || (haskell && native.end != UNWIND_WHOLE))
        add_haskell(frames, space, sample, &native);
    else if (of_runtime || haskell)
        add_mark(frames, "[runtime]", FRAME_RUNTIME);
}
