/* Finds GHC's runtime in a file, and says what is missing of it. */
#include <stdio.h>
#include <string.h>

#include "binary/symbols.h"
#include "runtime/ghc/search/dialect.h"
#include "runtime/ghc/senders.h"
#include "runtime/ghc/strings.h"
#include "runtime/ghc/sweep.h"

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
    [ROUTINE_START_WORKER] = "startWorkerTask",
    [ROUTINE_FORK] = "stg_forkzh",
    [ROUTINE_FORK_ON] = "stg_forkOnzh",
    [ROUTINE_SYNC_START] = "stat_startNonmovingGcSync",
    [ROUTINE_SYNC_END] = "stat_endNonmovingGcSync",
    [ROUTINE_RESUME] = "stg_returnToStackTop",
    [ROUTINE_CREATE_THREAD] = "createThread",
    [ROUTINE_PACKAGE_FLAG_READER] = GHC_PACKAGE_FLAG_READER,
    [ROUTINE_SET_OTHER_COUNTER] = "stg_setOtherThreadAllocationCounterzh",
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

static void take_symbols(struct analysis *analysis, const struct binary *binary,
                         const struct binary *source, uint32_t table_type)
{
    struct symbol symbols[ROUTINE_COUNT];
    uint64_t offset;

    if (!source || analysis->has_all_symbols)
        return;
    for (size_t i = 0; i < ROUTINE_COUNT; i++)
        symbols[i].name = routine_names[i];
    symbols_find(source, table_type, symbols, ROUTINE_COUNT);
    for (size_t i = 0; i < ROUTINE_COUNT; i++) {
        if (symbols[i].address &&
            (i == ROUTINE_FLAGS || binary_code_offset(binary, symbols[i].address, &offset)))
            analysis->entries[i] = symbols[i].address;
    }
    if (symbols[ROUTINE_FLAGS].address)
        analysis->flags_size = symbols[ROUTINE_FLAGS].size;
    /* These two are hidden, and so the first to go when a table is thinned. */
    analysis->has_all_symbols = table_type == SHT_SYMTAB && symbols[ROUTINE_RESUME].address &&
                                symbols[ROUTINE_RUN].address && symbols[ROUTINE_GC_END].address;
}

static bool is_missing(const struct analysis *analysis, enum routine routine)
{
    return !analysis->entries[routine] && !analysis->absent[routine];
}

static void explain_gaps(const struct analysis *analysis)
{
    const uint64_t *entries = analysis->entries;
    struct ghc_facts *ghc = analysis->result;

    if (analysis->absent[ROUTINE_TRACE_EVENT] && analysis->absent[ROUTINE_TRACE_MARKER])
        SET_REASON(ghc->no_markers, "the program never calls traceEventIO or traceMarkerIO");
    else if (!entries[ROUTINE_TRACE_EVENT] && !entries[ROUTINE_TRACE_MARKER])
        SET_REASON(ghc->no_markers, "traceEvent# was not found in GHC's runtime, though the "
                                    "program may call it: " CURE);
    if (!entries[ROUTINE_GC_START])
        SET_REASON(ghc->no_gc, "the collector was not found in GHC's runtime: " CURE);
    if (is_missing(analysis, ROUTINE_LABEL))
        SET_REASON(ghc->no_labels, "labelThread# was not found in GHC's runtime: " CURE);
    if (!entries[ROUTINE_WAKE])
        SET_REASON(ghc->no_wakeups, "tryWakeupThread was not found in GHC's runtime: " CURE);
    if (is_missing(analysis, ROUTINE_SET_COUNTER))
        SET_REASON(ghc->no_alloc, "setAllocationCounter was not found in GHC's runtime, so a call "
                                  "to it would go unseen: " CURE);
    if (is_missing(analysis, ROUTINE_FORK) || is_missing(analysis, ROUTINE_FORK_ON))
        SET_REASON(ghc->no_forks, "the code of forkIO or forkOn was not recognised in GHC's "
                                  "runtime, so forks would go unseen");
    else if (is_missing(analysis, ROUTINE_START_WORKER))
        SET_REASON(ghc->no_forks, "startWorkerTask was not found in GHC's runtime, so its own OS "
                                  "threads would count as forks: " CURE);
}

/*
 * setOtherThreadAllocationCounter# stores R1 in the thread R2, and returns. That is too little code
 * to prove a site, and a probe could not keep step with a thread that runs on another capability.
 */
static bool may_have_other_setter(const struct analysis *analysis)
{
    const struct ghc_facts *ghc = analysis->result;
    unsigned offset = ghc->layout.tso_alloc_limit;
    /* mov %rbx, OFFSET(%r14); jmp *0(%rbp) */
    const uint8_t near[] = {0x49, 0x89, 0x5e, offset, 0xff, 0x65, 0};
    const uint8_t far[] = {0x49, 0x89, 0x9e, offset, offset >> 8, 0, 0, 0xff, 0x65, 0};
    uint64_t address;

    if (analysis->entries[ROUTINE_SET_OTHER_COUNTER] || analysis->has_all_symbols)
        return analysis->entries[ROUTINE_SET_OTHER_COUNTER];
    if (PROCESSOR.machine != EM_X86_64)
        return analysis->version->sets_other_counters;
    if (ghc->version[0] && !analysis->version->sets_other_counters)
        return false;
    return offset <= INT8_MAX
               ? sweep_search(analysis->binary, SWEEP_CODE, near, sizeof(near), &address)
               : sweep_search(analysis->binary, SWEEP_CODE, far, sizeof(far), &address);
}

/* Returns whether nothing is missing. */
static bool conclude(const struct analysis *analysis, struct findings *findings)
{
    struct ghc_file *file = findings->details;
    uint64_t run = analysis->entries[ROUTINE_RUN], offset = 0;
    bool complete = true;

    senders_locate_literals(analysis->binary, file);
    explain_gaps(analysis);
    analysis->result->has_other_setter = may_have_other_setter(analysis);
    if (!analysis->result->no_markers[0] &&
        (is_missing(analysis, ROUTINE_TRACE_EVENT) || is_missing(analysis, ROUTINE_TRACE_MARKER)))
        SET_REASON(findings->problem, "may call %s, which was not found and is not traced: " CURE,
                   analysis->entries[ROUTINE_TRACE_EVENT] ? "traceMarkerIO" : "traceEventIO");
    binary_code_offset(analysis->binary, run, &offset);
    file->code_shift = run - offset;
    for (enum routine i = ROUTINE_RUN; i <= ROUTINE_START_WORKER; i++)
        complete &= !is_missing(analysis, i);
    return complete;
}

void ghc_find(const struct finder_input *input, struct findings *findings)
{
    const struct binary *binary = input->binary;

    if (!has_runtime(binary)) {
        senders_find_imports(binary, findings);
        return;
    }

    struct ghc_file *file = findings_details(findings, sizeof(*file));
    struct analysis analysis = {.binary = binary,
                                .names = routine_names,
                                .result = &file->facts,
                                .exported = &file->exported};

    file->has_runtime = true;
    take_symbols(&analysis, binary, binary, SHT_SYMTAB);
    take_symbols(&analysis, binary, input->debug, SHT_SYMTAB);
    take_symbols(&analysis, binary, binary, SHT_DYNSYM);
    analyse(&analysis, PROCESSOR.machine == EM_X86_64 ? &dialect_x86_64 : &dialect_arm64,
            input->slow_sites, findings);

    bool complete = !file->facts.refused[0] && conclude(&analysis, findings);

    findings->wants_symbols = !complete && !analysis.has_all_symbols;
}
