/* The finder for GHC's runtime: runs the steps in runtime.h, and words what they leave open. */
#include <stdio.h>
#include <string.h>

#include "support/memory.h"
#include "target/ghc/runtime.h"
#include "target/ghc/sweep.h"
#include "target/symbols.h"

#define SET_REASON(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)
#define CURE "install the program's debug symbols, or do not strip it"

static const char *const routine_names[ROUTINE_COUNT] = {
    [ROUTINE_RUN] = "StgRun",
    [ROUTINE_RETURN] = "StgReturn",
    [ROUTINE_TRACE_EVENT] = "stg_traceEventzh",
    [ROUTINE_TRACE_MARKER] = "stg_traceMarkerzh",
    [ROUTINE_LABEL] = "stg_labelThreadzh",
    [ROUTINE_SET_COUNTER] = "stg_setThreadAllocationCounterzh",
    [ROUTINE_WAKE] = "tryWakeupThread",
    [ROUTINE_GC_START] = "stat_startGC",
    [ROUTINE_GC_END] = "stat_endGC",
    [ROUTINE_RESUME] = "stg_returnToStackTop",
    [ROUTINE_CREATE_THREAD] = "createThread",
    [ROUTINE_FLAGS] = "RtsFlags",
};

/* Every runtime can print this. perfd's own copy lacks the line's end, so perfd is not taken. */
static bool has_runtime(const struct binary *binary)
{
    static const char message[] = "    (GHC version %s for %s)";
    uint64_t address;

    return sweep_search(binary, SWEEP_CONSTANTS, message, strlen(message), &address) &&
           strings_is(binary, address + strlen(message), "\n");
}

static void take_symbols(struct runtime *runtime, const struct binary *binary,
                         const struct binary *source, uint32_t table_type)
{
    struct symbol symbols[ROUTINE_COUNT];
    uint64_t offset;

    if (!source || runtime->has_all_symbols)
        return;
    for (size_t i = 0; i < ROUTINE_COUNT; i++)
        symbols[i].name = routine_names[i];
    symbols_find(source, table_type, symbols, ROUTINE_COUNT);
    for (size_t i = 0; i < ROUTINE_COUNT; i++) {
        if (symbols[i].address &&
            (i == ROUTINE_FLAGS || binary_code_offset(binary, symbols[i].address, &offset)))
            runtime->entries[i] = symbols[i].address;
    }
    if (symbols[ROUTINE_FLAGS].address)
        runtime->flags_size = symbols[ROUTINE_FLAGS].size;
    /* These two are hidden, and so the first to go when a table is thinned. */
    runtime->has_all_symbols = table_type == SHT_SYMTAB && symbols[ROUTINE_RESUME].address &&
                               symbols[ROUTINE_RUN].address && symbols[ROUTINE_GC_END].address;
}

/* Returns whether slices can be traced. If not, `refused` says why. */
static bool prove_core(struct runtime *runtime, const struct binary *binary)
{
    struct ghc_runtime *ghc = runtime->result;
    const char *reason = slices_locate(binary, runtime);

    if (!reason) {
        code_load(&runtime->code, binary, runtime->entries[ROUTINE_RUN]);
        version_find(runtime);
        reason = slices_prove(runtime);
    }
    if (reason) {
        SET_REASON(ghc->refused, "%s", reason);
        return false;
    }
    reason = layout_find(runtime);
    if (reason) {
        SET_REASON(ghc->refused,
                   "the code of this GHC runtime does not show where it keeps %s; GHC 8.10 to "
                   "9.12 are supported",
                   reason);
        ghc->layout = (struct ghc_layout){0};
    }
    return !reason;
}

static bool is_missing(const struct runtime *runtime, enum routine routine)
{
    return !runtime->entries[routine] && !runtime->absent[routine];
}

static void explain_gaps(const struct runtime *runtime)
{
    const uint64_t *entries = runtime->entries;
    struct ghc_runtime *ghc = runtime->result;

    if (runtime->absent[ROUTINE_TRACE_EVENT] && runtime->absent[ROUTINE_TRACE_MARKER])
        SET_REASON(ghc->no_markers, "the program never calls traceEventIO or traceMarkerIO");
    else if (!entries[ROUTINE_TRACE_EVENT] && !entries[ROUTINE_TRACE_MARKER])
        SET_REASON(ghc->no_markers, "traceEvent# was not found in GHC's runtime, though the "
                                    "program may call it: " CURE);
    if (!entries[ROUTINE_GC_START])
        SET_REASON(ghc->no_gc, "the collector was not found in GHC's runtime: " CURE);
    if (is_missing(runtime, ROUTINE_LABEL))
        SET_REASON(ghc->no_labels, "labelThread# was not found in GHC's runtime: " CURE);
    if (!entries[ROUTINE_WAKE])
        SET_REASON(ghc->no_wakeups, "tryWakeupThread was not found in GHC's runtime: " CURE);
    if (is_missing(runtime, ROUTINE_SET_COUNTER))
        SET_REASON(ghc->no_alloc, "setAllocationCounter was not found in GHC's runtime, so a call "
                                  "to it would go unseen: " CURE);
}

/* Returns whether nothing is missing. */
static bool find_rest(struct runtime *runtime, const struct finder_input *input,
                      struct findings *findings)
{
    uint64_t run = runtime->entries[ROUTINE_RUN], offset = 0;
    bool complete = true;

    primops_find(runtime);
    scheduler_find_gc(runtime);
    scheduler_find_wake(runtime);
    placement_add_sites(runtime, input->slow_sites, findings);
    gate_find(runtime);
    explain_gaps(runtime);
    if (!runtime->result->no_markers[0] &&
        (is_missing(runtime, ROUTINE_TRACE_EVENT) || is_missing(runtime, ROUTINE_TRACE_MARKER)))
        SET_REASON(findings->problem, "may call %s, which was not found and is not traced: " CURE,
                   runtime->entries[ROUTINE_TRACE_EVENT] ? "traceMarkerIO" : "traceEventIO");
    binary_code_offset(input->binary, run, &offset);
    findings->code_shift = run - offset;
    for (enum routine i = ROUTINE_RUN; i <= ROUTINE_GC_END; i++)
        complete &= !is_missing(runtime, i);
    return complete;
}

void ghc_find(const struct finder_input *input, struct findings *findings)
{
    const struct binary *binary = input->binary;

    if (!has_runtime(binary))
        return;
    findings->ghc = memory_zeroed(1, sizeof(*findings->ghc));
    if (binary->machine != EM_X86_64) {
        SET_REASON(findings->ghc->refused, "Haskell threads can be traced on x86-64 only");
        return;
    }

    struct runtime runtime = {.result = findings->ghc};
    size_t other_sites = findings->site_count;

    take_symbols(&runtime, binary, binary, SHT_SYMTAB);
    take_symbols(&runtime, binary, input->debug, SHT_SYMTAB);
    take_symbols(&runtime, binary, binary, SHT_DYNSYM);

    bool complete = prove_core(&runtime, binary) && find_rest(&runtime, input, findings);

    if (runtime.code.binary && !code_spend(&runtime.code, 0)) {
        *findings->ghc = (struct ghc_runtime){
            .refused = "the code around GHC's runtime is too complex to search"};
        findings->site_count = other_sites;
    }
    findings->wants_symbols = !complete && !runtime.has_all_symbols;
    code_clear(&runtime.code);
}
