/* The C functions that start and end a collection, wake a thread and start an OS thread. */
#include <stdlib.h>

#include "lib/memory.h"
#include "runtime/ghc/search/steps.h"
#include "runtime/ghc/sweep.h"

#define SMALL_FUNCTION_BYTES_MAX 2048
#define SYNC_FLUSH_UPD_REM_SET 3

typedef bool function_test(const struct analysis *analysis, uint64_t entry, uint64_t subject);

/* The one function that names `subject` and passes the test, or 0. */
static uint64_t only_user(const struct analysis *analysis, uint64_t subject, function_test *test)
{
    const struct function *function = NULL;
    uint64_t found = 0;

    while (subject && (function = code_next_user(analysis->code, function, subject))) {
        if (!test(analysis, function->start, subject))
            continue;
        if (found)
            return 0;
        found = function->start;
    }
    return found;
}

static bool prints(const struct analysis *analysis, uint64_t entry, uint64_t format)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step_calls(step) && value_as_address(step_argument(step, 0)) == format)
            return true;
    }
    return false;
}

static bool calls(const struct analysis *analysis, uint64_t entry, uint64_t callee)
{
    const struct function *function = code_function_at(analysis->code, entry);
    struct instruction instruction;

    for (uint64_t at = entry; at < function->end && code_decode(analysis->code, at, &instruction);
         at = instruction_end(&instruction)) {
        if (instruction.target == callee)
            return true;
    }
    return false;
}

static bool is_small(const struct analysis *analysis, uint64_t entry)
{
    const struct function *function = code_function_at(analysis->code, entry);

    return function && function->start == entry &&
           function->end - entry <= SMALL_FUNCTION_BYTES_MAX;
}

/* stat_startGC rings the terminal's bell if +RTS -B is given. */
static bool rings_bell(const struct analysis *analysis, uint64_t entry)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step_calls(step) &&
            strings_is(analysis->binary, value_as_address(step_argument(step, 0)), "\a"))
            return true;
    }
    return false;
}

static uint64_t find_gc_start(const struct analysis *analysis, uint64_t collector)
{
    const struct function *function = code_function_at(analysis->code, collector);
    struct instruction instruction;
    uint64_t found = 0;

    for (uint64_t at = collector;
         at < function->end && code_decode(analysis->code, at, &instruction);
         at = instruction_end(&instruction)) {
        uint64_t callee = instruction.target;

        if (instruction.operation != OP_CALL || callee == found || !is_small(analysis, callee) ||
            !rings_bell(analysis, callee))
            continue;
        if (found)
            return 0;
        found = callee;
    }
    return found;
}

/* stat_endGC prints the line of +RTS -S. GarbageCollect, and nothing else, calls both. */
void scheduler_find_gc(struct analysis *analysis)
{
    uint64_t *start = &analysis->entries[ROUTINE_GC_START],
             *end = &analysis->entries[ROUTINE_GC_END];

    if (*start && *end)
        return;
    *end = only_user(analysis, strings_find(analysis->binary, "  (Gen: %2d)\n"), prints);

    uint64_t collector = only_user(analysis, *end, calls);

    *start = collector ? find_gc_start(analysis, collector) : 0;
    if (!*start || only_user(analysis, *start, calls) != collector)
        *start = *end = 0;
}

uint64_t scheduler_find_gc_request(const struct analysis *analysis)
{
    return only_user(analysis, only_user(analysis, analysis->entries[ROUTINE_GC_END], calls),
                     calls);
}

/* What the function calls just before stopAllCapabilitiesWith(NULL, its task, that reason), or 0.
 */
static uint64_t callee_before_sync(const struct analysis *analysis, uint64_t entry)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);
    uint64_t before = 0;

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step->instruction.operation != OP_CALL)
            continue;
        if (value_equal(step_argument(step, 0), value_number(0)) &&
            value_equal(step_argument(step, 1), flow_argument(0)) &&
            value_equal(step_argument(step, 2), value_number(SYNC_FLUSH_UPD_REM_SET)))
            return before;
        before = step->instruction.target;
    }
    return 0;
}

/* Whether `other` calls the function that this one calls first. */
static bool shares_first_callee(const struct analysis *analysis, uint64_t entry, uint64_t other)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step->instruction.operation == OP_CALL)
            return step->instruction.target && calls(analysis, other, step->instruction.target);
    }
    return false;
}

/*
 * The non-moving collector calls stat_startNonmovingGcSync as it stops the threads.
 * stat_endNonmovingGcSync comes next in the file, and begins by reading the same clock. The
 * non-threaded runtime has both, and calls neither.
 */
void scheduler_find_sync(struct analysis *analysis)
{
    const struct code *code = analysis->code;
    uint64_t *start = &analysis->entries[ROUTINE_SYNC_START],
             *end = &analysis->entries[ROUTINE_SYNC_END];

    if (analysis->absent[ROUTINE_START_WORKER] || !analysis->entries[ROUTINE_GC_START]) {
        *start = *end = 0;
        return;
    }
    for (uint64_t at = 0; !(*start && *end);) {
        *start = *end = 0;
        at = code_find(code, at + 1, HINT_THIRD_ARGUMENT, SYNC_FLUSH_UPD_REM_SET);
        if (!at)
            return;

        const struct function *function = code_function_at(code, at);

        if (function && is_small(analysis, function->start))
            *start = callee_before_sync(analysis, function->start);
        if (!is_small(analysis, *start))
            continue;
        function = code_function_at(code, *start) + 1;
        if (function < code->functions + code->function_count &&
            shares_first_callee(analysis, function->start, *start))
            *end = function->start;
    }
}

static struct value why_blocked(const struct analysis *analysis)
{
    return value_plus(flow_argument(1), analysis->result->layout.tso_why_blocked);
}

/* Whether the function can make its second argument NotBlocked. */
static bool clears_why(const struct analysis *analysis, uint64_t entry)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (value_equal(step->effect.address, why_blocked(analysis)) &&
            value_equal(step->effect.stored, value_number(0)))
            return true;
    }
    return false;
}

/* Whether it also looks first. The compiler may move the rest into a function of its own. */
static bool unblocks(const struct analysis *analysis, uint64_t entry)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);
    bool looks = false;

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++)
        looks |= step->effect.loads && !step->effect.stores &&
                 value_equal(step->effect.address, why_blocked(analysis));
    for (const struct flow_step *step = flow.steps; looks && step < flow.steps + flow.count;
         step++) {
        if (step->instruction.operation == OP_JUMP && step_keeps(step, C_ARG2) &&
            clears_why(analysis, step->instruction.target))
            return true;
    }
    return looks && clears_why(analysis, entry);
}

/*
 * tryWakeupThread is the one function that unblocks a thread and that Cmm code, the MVar primops,
 * calls from several places. The calls only choose among functions, so they need no proof.
 */
void scheduler_find_wake(struct analysis *analysis)
{
    const struct code *code = analysis->code;
    uint64_t *wake = &analysis->entries[ROUTINE_WAKE];
    size_t found = 0;

    if (*wake)
        return;

    uint32_t *callers = memory_zeroed(code->function_count, sizeof(*callers));

    for (uint64_t at = 0; (at = code_find(code, at + 1, HINT_CALL, 0));) {
        struct instruction call;

        if (code_function_at(code, at) || !code_decode(code, at, &call) ||
            !is_small(analysis, call.target))
            continue;
        if (++callers[code_function_at(code, call.target) - code->functions] == 2 &&
            unblocks(analysis, call.target)) {
            *wake = call.target;
            found++;
        }
    }
    free(callers);
    if (found != 1)
        *wake = 0;
}

/* cap->running_task = newTask(...), in the function that complains if no thread can be made. */
static bool starts_worker(const struct analysis *analysis, uint64_t entry, uint64_t complaint)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);
    int32_t offset;

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step->effect.stores && step->effect.stored.root >= ROOT_RESULT &&
            value_offset_from(step->effect.address, flow_argument(0), &offset))
            return prints(analysis, entry, complaint);
    }
    return false;
}

/* Only the threaded runtime has startWorkerTask. */
void scheduler_find_worker_start(struct analysis *analysis)
{
    static const char complaint[] = "failed to create OS thread";
    uint64_t *entry = &analysis->entries[ROUTINE_START_WORKER], address;

    if (*entry)
        return;

    size_t found =
        sweep_search(analysis->binary, SWEEP_CONSTANTS, complaint, sizeof(complaint), &address);

    analysis->absent[ROUTINE_START_WORKER] = analysis->has_all_symbols || !found;
    if (found == 1)
        *entry = only_user(analysis, address, starts_worker);
}
