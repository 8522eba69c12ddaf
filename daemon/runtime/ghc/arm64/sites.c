/*
 * Chooses the instructions to probe on arm64. The kernel emulates every kind of jump here, so each
 * routine is probed inside itself, and no caller can get around that.
 */
#include "runtime/ghc/arm64/sites.h"

#include <string.h>

#include "binary/frames.h"
#include "lib/memory.h"
#include "runtime/ghc/arm64/decoder.h"
#include "runtime/ghc/search/roles.h"
#include "runtime/ghc/search/steps.h"
#include "runtime/ghc/senders.h"
#include "runtime/ghc/sweep.h"

#define BLOCK_BYTES_MAX 160
#define ARGUMENTS 6

static bool takes_probe(const struct analysis *analysis, uint64_t address)
{
    bool emulated;

    return decoder_takes_probe(analysis->code, address, &emulated);
}

static bool add_site(const struct analysis *analysis, struct findings *findings, uint64_t address,
                     unsigned kind, unsigned operand)
{
    bool emulated;

    return decoder_takes_probe(analysis->code, address, &emulated) &&
           findings_add_site(findings, analysis->binary, address,
                             (struct site){.kind = kind, .operand = operand, .stepped = !emulated});
}

static bool keeps_arguments(const struct flow_step *step)
{
    for (size_t i = 0; i < ARGUMENTS; i++) {
        if (!value_equal(step_argument(step, i), flow_argument(i)))
            return false;
    }
    return step_keeps(step, GHC_HP);
}

/* An instruction that runs once per call, with the arguments intact; if it can, an emulated one. */
static uint64_t early_in_function(const struct analysis *analysis, uint64_t entry, bool slow_sites)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);
    uint64_t first = 0;

    for (const struct flow_step *step = flow.steps;
         step < flow.steps + flow.count && !step->is_target && keeps_arguments(step); step++) {
        const struct instruction *instruction = &step->instruction;

        if (instruction->emulated && !slow_sites)
            return instruction->address;
        if (!first && takes_probe(analysis, instruction->address))
            first = instruction->address;
        if (step_calls(step) || instruction->operation == OP_BRANCH ||
            instruction->operation == OP_STOP)
            break;
    }
    return first;
}

static uint64_t end_of_block(const struct analysis *analysis, uint64_t entry)
{
    SCOPED_FLOW flow = flow_block(analysis->code, entry, BLOCK_BYTES_MAX);

    return flow.count ? flow.steps[flow.count - 1].instruction.address : 0;
}

static bool add_routine(const struct analysis *analysis, const struct role *role, bool slow_sites,
                        struct findings *findings)
{
    uint64_t address = analysis->entries[role->routine];
    unsigned operand = role->operand;
    struct wrapper wrapper;

    if (role->style == STYLE_C) {
        address = early_in_function(analysis, address, slow_sites);
    } else if (role->style == STYLE_ASSEMBLY && !slow_sites) {
        /* slices_prove has shown where the register table is at the end of each. */
        address = end_of_block(analysis, address);
        operand = role->routine == ROUTINE_RUN ? OPERAND_BASE : OPERAND_ARG1;
    } else if (!slow_sites && primops_wrapper(analysis, address, &wrapper) &&
               wrapper.call_is_site) {
        address = wrapper.call;
        operand = OPERAND_ARG2;
    }
    return add_site(analysis, findings, address, role->kind, operand);
}

/* One end of a pause is of no use without the other. */
static void drop_pair(struct analysis *analysis, struct findings *findings, enum routine start,
                      unsigned start_kind)
{
    size_t kept = 0;

    if (analysis->entries[start] && analysis->entries[start + 1])
        return;
    analysis->entries[start] = analysis->entries[start + 1] = 0;
    for (size_t i = 0; i < findings->site_count; i++) {
        if (findings->sites[i].kind - start_kind > 1)
            findings->sites[kept++] = findings->sites[i];
    }
    findings->site_count = kept;
}

/* Info tables can look like jumps, so what this finds outside a C function is never probed. */
struct callers {
    uint64_t event, marker, requested;
    bool of_markers;
    uint64_t requests[REQUESTS_MAX];
    size_t request_count; /* may be over the limit */
};

static void search_callers(void *context, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct callers *callers = context;
    uint32_t word;

    for (size_t i = -address % sizeof(word); i < size; i += sizeof(word)) {
        memcpy(&word, bytes + i, sizeof(word));

        uint64_t target = decoder_target(word, address + i);

        if (!target)
            continue;
        callers->of_markers |= target == callers->event || target == callers->marker;
        if (target == callers->requested && callers->request_count++ < REQUESTS_MAX)
            callers->requests[callers->request_count - 1] = address + i;
    }
}

static bool is_in_function(const struct binary *binary, struct frames *frames, uint64_t address)
{
    if (!frames->loaded)
        frames_load(frames, binary);
    return frames_find(frames, address);
}

static void add_request_sites(const struct analysis *analysis, const struct callers *callers,
                              struct findings *findings)
{
    uint64_t calls[REQUESTS_MAX];
    size_t count = requests_find(analysis, callers->requests, callers->request_count, calls);
    struct frames frames = {0};

    /* A linker may put exitScheduler outside the neighbourhood. */
    for (size_t i = 0; i < count; i++) {
        if (!takes_probe(analysis, calls[i]) ||
            (!code_function_at(analysis->code, calls[i]) &&
             !is_in_function(analysis->binary, &frames, calls[i])))
            count = 0;
    }
    frames_clear(&frames);
    for (size_t i = 0; i < count; i++)
        add_site(analysis, findings, calls[i], SITE_GHC_GC_REQUEST, OPERAND_ARG1);
    for (size_t i = 0; count && i < findings->site_count; i++)
        findings->sites[i].spare |= findings->sites[i].kind == SITE_GHC_GC_START;
}

static void add_interpreter_sites(const struct analysis *analysis, struct findings *findings)
{
    uint64_t entry, exit;

    if (!interpreter_find(analysis, 0, &entry, &exit))
        return;

    SCOPED_FLOW flow =
        flow_function(analysis->code, code_function_at(analysis->code, entry)->start);
    const struct flow_step *after = flow_step_at(&flow, exit);

    if (after && !after->is_target && takes_probe(analysis, exit) &&
        add_site(analysis, findings, entry, SITE_GHC_RUN, OPERAND_CAPABILITY_ARG1))
        add_site(analysis, findings, exit, SITE_GHC_RETURN, OPERAND_CAPABILITY_RESULT);
}

void sites_add(struct analysis *analysis, bool slow_sites, struct findings *findings)
{
    uint64_t *entries = analysis->entries;

    for (const struct role *role = roles; role < roles + ARRAY_LENGTH(roles); role++) {
        if (entries[role->routine] && !add_routine(analysis, role, slow_sites, findings))
            entries[role->routine] = 0;
    }
    if (!entries[ROUTINE_RUN] || !entries[ROUTINE_RETURN]) {
        *analysis->result =
            (struct ghc_facts){.refused = "StgRun or StgReturn in this GHC runtime takes no probe"};
        findings->site_count = 0;
        return;
    }
    drop_pair(analysis, findings, ROUTINE_GC_START, SITE_GHC_GC_START);
    drop_pair(analysis, findings, ROUTINE_SYNC_START, SITE_GHC_SYNC_START);
    for (enum routine i = ROUTINE_FORK; i <= ROUTINE_FORK_ON; i++) {
        if (entries[i] && !add_site(analysis, findings, entries[i], SITE_GHC_FORK,
                                    i == ROUTINE_FORK ? OPERAND_ARG2 : OPERAND_ARG3))
            entries[i] = 0;
    }

    struct callers callers = {.event = entries[ROUTINE_TRACE_EVENT],
                              .marker = entries[ROUTINE_TRACE_MARKER],
                              .requested = scheduler_find_gc_request(analysis)};

    if (sweep(analysis->binary, SWEEP_CODE, search_callers, &callers))
        add_request_sites(analysis, &callers, findings);
    analysis->result->marker_use = senders_judge(analysis, callers.of_markers);
    add_interpreter_sites(analysis, findings);
}
