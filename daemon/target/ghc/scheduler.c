/* The C functions that start and end a collection, and that wake a thread. */
#include <stdlib.h>

#include "support/memory.h"
#include "target/ghc/runtime.h"

#define SMALL_FUNCTION_BYTES_MAX 2048

typedef bool function_test(const struct runtime *runtime, uint64_t entry, uint64_t subject);

/* The one function that names `subject` and passes the test, or 0. */
static uint64_t only_user(const struct runtime *runtime, uint64_t subject, function_test *test)
{
    const struct function *function = NULL;
    uint64_t found = 0;

    while (subject && (function = code_next_user(&runtime->code, function, subject))) {
        if (!test(runtime, function->start, subject))
            continue;
        if (found)
            return 0;
        found = function->start;
    }
    return found;
}

static bool prints(const struct runtime *runtime, uint64_t entry, uint64_t format)
{
    SCOPED_FLOW flow = flow_function(&runtime->code, entry);

    for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step_calls(step) && value_as_address(step_argument(step, 0)) == format)
            return true;
    }
    return false;
}

static bool calls(const struct runtime *runtime, uint64_t entry, uint64_t callee)
{
    const struct function *function = code_function_at(&runtime->code, entry);
    struct instruction instruction;

    for (uint64_t at = entry; at < function->end && code_decode(&runtime->code, at, &instruction);
         at = instruction_end(&instruction)) {
        if (instruction.target == callee)
            return true;
    }
    return false;
}

static bool is_small(const struct runtime *runtime, uint64_t entry)
{
    const struct function *function = code_function_at(&runtime->code, entry);

    return function && function->start == entry &&
           function->end - entry <= SMALL_FUNCTION_BYTES_MAX;
}

/* stat_startGC rings the terminal's bell if +RTS -B is given. */
static bool rings_bell(const struct runtime *runtime, uint64_t entry)
{
    SCOPED_FLOW flow = flow_function(&runtime->code, entry);

    for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step_calls(step) &&
            strings_is(runtime->code.binary, value_as_address(step_argument(step, 0)), "\a"))
            return true;
    }
    return false;
}

static uint64_t find_gc_start(const struct runtime *runtime, uint64_t collector)
{
    const struct function *function = code_function_at(&runtime->code, collector);
    struct instruction instruction;
    uint64_t found = 0;

    for (uint64_t at = collector;
         at < function->end && code_decode(&runtime->code, at, &instruction);
         at = instruction_end(&instruction)) {
        uint64_t callee = instruction.target;

        if (instruction.operation != OP_CALL || callee == found || !is_small(runtime, callee) ||
            !rings_bell(runtime, callee))
            continue;
        if (found)
            return 0;
        found = callee;
    }
    return found;
}

/* stat_endGC prints the line of +RTS -S. GarbageCollect, and nothing else, calls both. */
void scheduler_find_gc(struct runtime *runtime)
{
    uint64_t *start = &runtime->entries[ROUTINE_GC_START], *end = &runtime->entries[ROUTINE_GC_END];

    if (*start && *end)
        return;
    *end = only_user(runtime, strings_find(runtime->code.binary, "  (Gen: %2d)\n"), prints);

    uint64_t collector = only_user(runtime, *end, calls);

    *start = collector ? find_gc_start(runtime, collector) : 0;
    if (!*start || only_user(runtime, *start, calls) != collector)
        *start = *end = 0;
}

static struct value why_blocked(const struct runtime *runtime)
{
    return value_plus(flow_argument(1), runtime->result->layout.tso_why_blocked);
}

/* Whether the function can make its second argument NotBlocked. */
static bool clears_why(const struct runtime *runtime, uint64_t entry)
{
    SCOPED_FLOW flow = flow_function(&runtime->code, entry);

    for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (value_equal(step->effect.address, why_blocked(runtime)) &&
            value_equal(step->effect.stored, value_number(0)))
            return true;
    }
    return false;
}

/* Whether it also looks first. The compiler may move the rest into a function of its own. */
static bool unblocks(const struct runtime *runtime, uint64_t entry)
{
    SCOPED_FLOW flow = flow_function(&runtime->code, entry);
    bool looks = false;

    for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++)
        looks |= step->effect.loads && !step->effect.stores &&
                 value_equal(step->effect.address, why_blocked(runtime));
    for (const struct step *step = flow.steps; looks && step < flow.steps + flow.count; step++) {
        if (step->instruction.operation == OP_JUMP && step_keeps(step, X86_RSI) &&
            clears_why(runtime, step->instruction.target))
            return true;
    }
    return looks && clears_why(runtime, entry);
}

/*
 * tryWakeupThread is the one function that unblocks a thread and that Cmm code, the MVar primops,
 * calls from several places. The calls only choose among functions, so they need no proof.
 */
void scheduler_find_wake(struct runtime *runtime)
{
    const struct code *code = &runtime->code;
    uint64_t *wake = &runtime->entries[ROUTINE_WAKE];
    size_t found = 0;

    if (*wake)
        return;

    uint32_t *callers = memory_zeroed(code->function_count, sizeof(*callers));

    for (uint64_t at = 0; (at = code_search(code, at + 1, "\xe8", 1));) {
        struct instruction call;

        if (code_function_at(code, at) || !code_decode(code, at, &call) ||
            !is_small(runtime, call.target))
            continue;
        if (++callers[code_function_at(code, call.target) - code->functions] == 2 &&
            unblocks(runtime, call.target)) {
            *wake = call.target;
            found++;
        }
    }
    free(callers);
    if (found != 1)
        *wake = 0;
}
