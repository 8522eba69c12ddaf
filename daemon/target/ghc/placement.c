/* Chooses the instructions to probe for each routine: emulated ones, wherever that is proven. */
#include "support/memory.h"
#include "target/ghc/runtime.h"
#include "target/ghc/transfers.h"

struct role {
    enum routine routine;
    enum site_kind kind;
    enum site_operand operand; /* at the entry */
    enum {
        STYLE_ASSEMBLY,
        STYLE_PRIMOP,
        STYLE_C,
    } style;
};

static const struct role roles[] = {
    {ROUTINE_RUN, SITE_GHC_RUN, OPERAND_ARG2, STYLE_ASSEMBLY},
    {ROUTINE_RETURN, SITE_GHC_RETURN, OPERAND_R1, STYLE_ASSEMBLY},
    {ROUTINE_TRACE_EVENT, SITE_GHC_EVENT, OPERAND_R1, STYLE_PRIMOP},
    {ROUTINE_TRACE_MARKER, SITE_GHC_MARKER, OPERAND_R1, STYLE_PRIMOP},
    {ROUTINE_LABEL, SITE_GHC_LABEL, OPERAND_R1, STYLE_PRIMOP},
    {ROUTINE_SET_COUNTER, SITE_GHC_SET_COUNTER, OPERAND_R1, STYLE_PRIMOP},
    {ROUTINE_WAKE, SITE_GHC_WAKE, OPERAND_ARG2, STYLE_C},
    {ROUTINE_GC_START, SITE_GHC_GC_START, OPERAND_ARG1, STYLE_C},
    {ROUTINE_GC_END, SITE_GHC_GC_END, OPERAND_ARG1, STYLE_C},
};

static void add_site(const struct runtime *runtime, struct findings *findings, uint64_t address,
                     enum site_kind kind, enum site_operand operand)
{
    struct instruction instruction;

    if (code_decode(&runtime->code, address, &instruction))
        findings_add_site(
            findings, runtime->code.binary, address,
            (struct site){.kind = kind, .operand = operand, .stepped = !instruction.emulated});
}

/* An emulated instruction that runs once per call, before any other path joins. Else 0. */
static uint64_t early_in_function(const struct runtime *runtime, const struct role *role)
{
    SCOPED_FLOW flow = flow_function(&runtime->code, runtime->entries[role->routine]);

    for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++) {
        enum operation operation = step->instruction.operation;

        if (step->is_target || (role->operand == OPERAND_ARG2 && !step_keeps(step, X86_RSI)))
            break;
        if (step->instruction.emulated)
            return step->instruction.address;
        if (step_calls(step) || operation == OP_BRANCH || operation == OP_STOP)
            break;
    }
    return 0;
}

/* Probes inside the routine itself, which no caller can get around. */
static bool add_inner_site(const struct runtime *runtime, const struct role *role,
                           struct findings *findings)
{
    struct wrapper wrapper;

    if (role->style == STYLE_PRIMOP &&
        primops_wrapper(runtime, runtime->entries[role->routine], &wrapper) &&
        wrapper.call_is_site) {
        add_site(runtime, findings, wrapper.call, role->kind, OPERAND_ARG2);
        return true;
    }

    uint64_t address = role->style == STYLE_C ? early_in_function(runtime, role) : 0;

    if (address)
        add_site(runtime, findings, address, role->kind, role->operand);
    return address != 0;
}

/* Some kernels refuse a probe on endbr64, which does nothing that matters here. */
static void add_entry_site(const struct runtime *runtime, const struct role *role,
                           struct findings *findings)
{
    uint64_t entry = runtime->entries[role->routine];

    if (code_holds(&runtime->code, entry, "\xf3\x0f\x1e\xfa", 4))
        entry += 4;
    add_site(runtime, findings, entry, role->kind, role->operand);
}

static void add_outer_sites(struct runtime *runtime, const struct role *role,
                            const struct referent *referent, struct findings *findings)
{
    if (referent->escapes || (!referent->transfer_count && role->style != STYLE_PRIMOP)) {
        add_entry_site(runtime, role, findings);
        return;
    }
    for (size_t i = 0; i < referent->transfer_count; i++)
        add_site(runtime, findings, referent->transfers[i], role->kind, role->operand);
    if (!referent->transfer_count) {
        runtime->entries[role->routine] = 0;
        runtime->absent[role->routine] = true;
    }
}

/* With one call of StgRun and no other way in, every slice also ends just after that call. */
static bool add_return_site(const struct runtime *runtime, const struct referent *run,
                            struct findings *findings)
{
    enum site_operand operand;
    uint64_t address = run && !run->escapes && run->transfer_count == 1
                           ? slices_after_call(runtime, run->transfers[0], &operand)
                           : 0;

    if (address)
        add_site(runtime, findings, address, SITE_GHC_RETURN, operand);
    return address != 0;
}

void placement_add_sites(struct runtime *runtime, bool slow_sites, struct findings *findings)
{
    const struct role *pending[ARRAY_LENGTH(roles)];
    struct referent referents[ARRAY_LENGTH(roles)];
    size_t count = 0;

    for (const struct role *role = roles; role < roles + ARRAY_LENGTH(roles); role++) {
        uint64_t entry = runtime->entries[role->routine];

        if (!entry || (!slow_sites && add_inner_site(runtime, role, findings)))
            continue;
        if (slow_sites || role->style == STYLE_C) {
            add_entry_site(runtime, role, findings);
            continue;
        }
        pending[count] = role;
        referents[count++] = (struct referent){.address = entry};
    }

    bool complete = references_find(runtime->code.binary, referents, count);

    for (size_t i = 0; i < count; i++)
        referents[i].escapes |= !complete;
    transfers_prove(&runtime->code, referents, count);
    for (size_t i = 0; i < count; i++) {
        uint64_t entry = runtime->entries[pending[i]->routine];

        if (pending[i]->routine == ROUTINE_RETURN &&
            add_return_site(runtime, references_to(referents, count, runtime->entries[ROUTINE_RUN]),
                            findings))
            continue;
        add_outer_sites(runtime, pending[i], references_to(referents, count, entry), findings);
    }
    references_clear(referents, count);
}
