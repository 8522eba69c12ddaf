#include "runtime/costs.h"

#include "binary/processor.h"

/* Whether there is a site of one of `count` kinds that is single-stepped, or that is not. */
static bool has_site(const struct target *target, unsigned first, unsigned count, bool stepped)
{
    for (size_t i = 0; i < target->image_count; i++) {
        const struct image *image = &target->images[i];

        for (const struct site *site = image->sites; site < image->sites + image->site_count;
             site++) {
            if (site->kind - first < count && site->kind != SITE_LOADER && site->stepped == stepped)
                return true;
        }
    }
    return false;
}

static struct marker_cost price(struct calibration *calibration, const struct process_state *state,
                                const struct runtime *runtime, bool stepped)
{
    return calibration_marker(calibration, state, runtime->number, runtime->ops->stand_in, stepped);
}

/* Where only some markers are single-stepped, no one cost holds, and none is given. */
static uint64_t marker_ns(const struct target *target, struct calibration *calibration,
                          const struct process_state *state, const struct runtime *runtime)
{
    unsigned first = runtime->number * RUNTIME_SITE_KINDS, count = runtime->ops->marker_kinds;
    bool stepped = has_site(target, first, count, true);

    if (target->call_count && runtime->number == RUNTIME_OF_KIND(SITE_CALL))
        return state->trap_ns[false] ? price(calibration, state, runtime, false).whole_ns : 0;
    if (stepped == has_site(target, first, count, false))
        return 0;
    return price(calibration, state, runtime, stepped).whole_ns;
}

/* The guard takes every hit to cost what a marker of the program's runtime does. */
struct costs costs_measure(const struct target *target, struct calibration *calibration,
                           struct process_state *state)
{
    bool has_stepped = has_site(target, 0, RUNTIME_COUNT * RUNTIME_SITE_KINDS, true), priced;
    bool has_runtime[THREAD_KIND_COUNT] = {0};
    struct marker_cost hits[2] = {{0}};
    struct costs costs = {0};

    for (int stepped = false; stepped <= has_stepped; stepped++) {
        hits[stepped] = price(calibration, state, target_traced_runtime(target), stepped);
        costs.hit_ns[stepped] = hits[stepped].whole_ns;
    }
    state->program_ns = state->program_ns ?: hits[false].whole_ns - hits[false].trap_ns;
    priced = !(PROCESSOR.emulates_returns && target->function_count) && hits[false].trap_ns &&
             hits[has_stepped].trap_ns;
    state->trap_ns[false] = priced ? hits[false].trap_ns : 0;
    state->trap_ns[true] = priced ? hits[has_stepped].trap_ns : 0;
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        enum thread_kind kind = runtime->ops->thread_kind;

        if (!runtime->traceable)
            continue;
        /* Nor does one cost hold for the markers of two runtimes. */
        costs.marker_ns[kind] =
            has_runtime[kind] ? 0 : marker_ns(target, calibration, state, runtime);
        has_runtime[kind] = true;
    }
    return costs;
}
