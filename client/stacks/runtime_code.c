#include "stacks/runtime_code.h"

#include <sys/param.h>

#include "stacks/instructions.h"
#include "stacks/machine.h"
#include "stacks/units.h"

#define MOVED_ROUNDS 4 /* calls from one moved function to another that are followed */

enum {
    IS_CALLED = 1,
    CALLS_BACK = 2,
    IS_MOVED = IS_CALLED | CALLS_BACK
};

static bool is_function(const struct sections *sections, uint64_t address)
{
    uint64_t next;

    return address && sections_function(sections, address, &next) == address;
}

static struct range *function_of(struct ranges *functions, uint64_t address)
{
    return (struct range *)ranges_find(functions, address);
}

/* Hot and cold functions of every library precede _start. The runtime's are those that it calls
 * and that call it in turn. */
static void find_moved(struct runtime_code *runtime, const struct sections *sections,
                       uint64_t entry)
{
    const struct section *text = &sections->text;
    struct ranges early = {0};
    struct range *caller, *callee;
    uint64_t target, next;

    for (uint64_t at = text->start; at < entry && early.count < RUNTIME_MOVED_MAX; at = next) {
        uint64_t start = sections_function(sections, at, &next);

        if (next <= at || next > entry)
            break;
        if (start == at)
            ranges_add(&early, start, next, 0);
    }
    ranges_sort(&early);
    for (uint64_t at = runtime->start; instructions_next_call(text, runtime->end, &at, &target);)
        if ((callee = function_of(&early, target)) && callee->start == target)
            callee->value |= IS_CALLED;
    for (int round = 0; round < MOVED_ROUNDS && early.count; round++) {
        for (uint64_t at = text->start; instructions_next_call(text, entry, &at, &target);) {
            if (!(caller = function_of(&early, at)) || !is_function(sections, target))
                continue;
            if (target >= runtime->start && target < runtime->end) {
                caller->value |= CALLS_BACK;
            } else if ((callee = function_of(&early, target))) {
                caller->value |= callee->value & CALLS_BACK;
                callee->value |= caller->value & IS_CALLED;
            }
        }
    }
    for (size_t i = 0; i < early.count; i++)
        if (early.items[i].value == IS_MOVED)
            ranges_add(&runtime->moved, early.items[i].start, early.items[i].end, 0);
    ranges_sort(&runtime->moved);
    ranges_clear(&early);
}

/* It holds StgRun, which only the scheduler calls, and reaches as far as its backward calls tie it.
 */
void runtime_code_find(struct runtime_code *runtime, const struct sections *sections,
                       uint64_t haskell_end, uint64_t entry)
{
    const struct section *text = &sections->text;
    uint64_t after = MAX(haskell_end, text->start), run = 0, target;
    struct units calls = {0};

    for (uint64_t at = after; !run && section_holds(text, at, STG_RUN_HEAD_BYTES); at++)
        if (machine_is_stg_run(text->bytes + (at - text->start)))
            run = instructions_run_entry(sections, at);
    if (!run)
        return;
    units_mark(&calls, "", run, run);
    for (uint64_t at = after; instructions_next_call(text, UINT64_MAX, &at, &target);) {
        if (target == run) {
            runtime->scheduler_start = sections_function(sections, at, &runtime->scheduler_end);
            units_mark(&calls, "", at, at);
        }
        if (target > after && target < at && is_function(sections, target))
            units_tie(&calls, target, at);
    }
    if (runtime->scheduler_start <= after)
        runtime->scheduler_end = 0;
    units_settle(&calls, true);
    if (calls.places.count) {
        runtime->start = calls.places.items[0].start;
        runtime->end = calls.places.items[0].end;
        find_moved(runtime, sections, entry);
    }
    units_clear(&calls);
}

void runtime_code_clear(struct runtime_code *runtime)
{
    ranges_clear(&runtime->moved);
}
