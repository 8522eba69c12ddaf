/* Chooses the instructions to probe for each routine: emulated ones, wherever that is proven. */
#include "runtime/ghc/x86_64/placement.h"

#include "lib/memory.h"
#include "runtime/ghc/search/roles.h"
#include "runtime/ghc/search/steps.h"
#include "runtime/ghc/senders.h"
#include "runtime/ghc/x86_64/instruction.h"
#include "runtime/ghc/x86_64/linker.h"
#include "runtime/ghc/x86_64/transfers.h"

#define BLOCK_BYTES_MAX 128

static void add_site(const struct analysis *analysis, struct findings *findings, uint64_t address,
                     unsigned kind, unsigned operand)
{
    struct instruction instruction;

    if (code_decode(analysis->code, address, &instruction))
        findings_add_site(
            findings, analysis->binary, address,
            (struct site){.kind = kind, .operand = operand, .stepped = !instruction.emulated});
}

/* An emulated instruction that runs once per call, before any other path joins. Else 0. */
static uint64_t early_in_function(const struct analysis *analysis, const struct role *role)
{
    SCOPED_FLOW flow = flow_function(analysis->code, analysis->entries[role->routine]);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        enum operation operation = step->instruction.operation;

        if (step->is_target || (role->operand == OPERAND_ARG2 &&
                                !(step_keeps(step, C_ARG2) && step_keeps(step, C_ARG1))))
            break;
        if (step->instruction.emulated)
            return step->instruction.address;
        if (step_calls(step) || operation == OP_BRANCH || operation == OP_STOP)
            break;
    }
    return 0;
}

/* Probes inside the routine itself, which no caller can get around. */
static bool add_inner_site(const struct analysis *analysis, const struct role *role,
                           struct findings *findings)
{
    struct wrapper wrapper;

    if (role->style == STYLE_PRIMOP &&
        primops_wrapper(analysis, analysis->entries[role->routine], &wrapper) &&
        wrapper.call_is_site) {
        add_site(analysis, findings, wrapper.call, role->kind, OPERAND_ARG2);
        return true;
    }

    uint64_t address = role->style == STYLE_C ? early_in_function(analysis, role) : 0;

    if (address)
        add_site(analysis, findings, address, role->kind, role->operand);
    return address != 0;
}

/* Some kernels refuse a probe on endbr64, which does nothing that matters here. */
static void add_entry_site(const struct analysis *analysis, const struct role *role,
                           struct findings *findings)
{
    uint64_t entry = analysis->entries[role->routine];

    if (binary_holds(analysis->binary, entry, &processor_x86_64.landing))
        entry += processor_x86_64.landing.size;
    add_site(analysis, findings, entry, role->kind, role->operand);
}

static void keep_exported_entry(const struct analysis *analysis, const struct role *role)
{
    struct exported_entries *exported = analysis->exported;
    struct findings entry = {0};

    add_entry_site(analysis, role, &entry);
    if (entry.site_count && exported->count < EXPORTED_ENTRIES_MAX)
        exported->sites[exported->count++] = entry.sites[0];
    findings_clear(&entry);
}

static void add_outer_sites(struct analysis *analysis, const struct role *role,
                            const struct referent *referent, struct findings *findings)
{
    if (referent->escapes ||
        (!referent->transfer_count && (role->style != STYLE_PRIMOP || referent->is_exported))) {
        add_entry_site(analysis, role, findings);
        return;
    }
    if (referent->is_exported)
        keep_exported_entry(analysis, role);
    for (size_t i = 0; i < referent->transfer_count; i++)
        add_site(analysis, findings, referent->transfers[i], role->kind, role->operand);
    if (!referent->transfer_count) {
        analysis->entries[role->routine] = 0;
        analysis->absent[role->routine] = true;
    }
}

static int saved_register_with(const struct flow_step *step, struct value wanted, uint8_t bytes)
{
    static const enum register_name saved[SAVED_REGISTERS] = {GHC_R1,   GHC_SP, GHC_HP,
                                                              GHC_BASE, GHC_R2, X86_R15};

    for (int i = 0; i < SAVED_REGISTERS; i++) {
        struct value held = step->before.registers[saved[i]];

        if (value_equal(held, wanted) && held.load_size >= bytes)
            return i;
    }
    return -1;
}

/*
 * The first emulated instruction after this call of StgRun, if the thread and its reason to return
 * are then in saved registers, which `operand` names. Else 0. The scheduler's paths for killed and
 * interpreted threads may join before it, with the same two variables in the same registers.
 */
static uint64_t site_after_run(const struct analysis *analysis, uint64_t call, unsigned *operand)
{
    const struct ghc_layout *layout = &analysis->result->layout;
    struct value table = value_entry(X86_RAX);
    struct instruction instruction;

    if (!code_decode(analysis->code, call, &instruction) || instruction.operation != OP_CALL)
        return 0;

    SCOPED_FLOW flow = flow_block(analysis->code, instruction_end(&instruction), BLOCK_BYTES_MAX);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        int tso = saved_register_with(step, value_field(table, layout->reg_current_tso), 8);
        int reason = saved_register_with(step, value_field(table, layout->reg_ret), 4);

        if (step->instruction.emulated && tso >= 0 && reason >= 0) {
            *operand = OPERAND_OF_SAVED(tso, reason);
            return step->instruction.address;
        }
        if (step_calls(step))
            break;
    }
    return 0;
}

/*
 * With one call of StgRun and no other way in, every slice also ends just after that call. Returns
 * that site's address, or 0.
 */
static uint64_t add_return_site(const struct analysis *analysis, const struct referent *run,
                                struct findings *findings)
{
    unsigned operand;
    uint64_t address = run && !run->escapes && run->transfer_count == 1
                           ? site_after_run(analysis, run->transfers[0], &operand)
                           : 0;

    if (address)
        add_site(analysis, findings, address, SITE_GHC_RETURN, operand);
    return address;
}

static void add_interpreter_sites(const struct analysis *analysis, uint64_t return_site,
                                  struct findings *findings)
{
    uint64_t entry, exit;

    if (!interpreter_find(analysis, return_site, &entry, &exit))
        return;
    add_site(analysis, findings, entry, SITE_GHC_RUN, OPERAND_CAPABILITY_ARG1);
    if (exit)
        add_site(analysis, findings, exit, SITE_GHC_RETURN, OPERAND_CAPABILITY_RESULT);
}

static void add_request_sites(const struct analysis *analysis, const struct referent *requested,
                              struct findings *findings)
{
    uint64_t calls[REQUESTS_MAX];
    size_t count =
        requested && !requested->escapes
            ? requests_find(analysis, requested->transfers, requested->transfer_count, calls)
            : 0;

    for (size_t i = 0; i < count; i++)
        add_site(analysis, findings, calls[i], SITE_GHC_GC_REQUEST, OPERAND_ARG1);
    for (size_t i = 0; count && i < findings->site_count; i++)
        findings->sites[i].spare |= findings->sites[i].kind == SITE_GHC_GC_START;
}

static bool is_marker(const struct role *role)
{
    return role->kind == SITE_GHC_EVENT || role->kind == SITE_GHC_MARKER;
}

static bool markers_have_callers(const struct analysis *analysis, struct referent *referents,
                                 size_t count)
{
    for (enum routine i = ROUTINE_TRACE_EVENT; i <= ROUTINE_TRACE_MARKER; i++) {
        const struct referent *primop = references_to(referents, count, analysis->entries[i]);

        if (primop && primop->transfer_count)
            return true;
    }
    return false;
}

/*
 * Adds the linker's functions to the referents, and returns their new number. What the linker lists
 * is as open to other code as the linker is.
 */
static size_t find_references(const struct analysis *analysis, struct referent *referents,
                              size_t count)
{
    struct linker linker = {0};

    if (analysis->binary->fixed_address)
        linker_find(analysis->code, &linker);
    for (size_t i = 0; i < linker.count; i++)
        referents[count++] =
            (struct referent){.address = linker.entries[i], .name = GHC_LINKER_START};

    bool complete = references_find(analysis->binary, referents, count);
    enum linker_use use = linker_judge(analysis->code, &linker, referents, count);

    for (struct referent *referent = referents; referent < referents + count; referent++) {
        referent->escapes |= !complete || (referent->is_listed && use == LINKER_MAY_RUN);
        referent->is_exported |= referent->is_listed && use == LINKER_EXPORTED;
    }
    return count;
}

void placement_add_sites(struct analysis *analysis, bool slow_sites, struct findings *findings)
{
    const struct role *pending[ARRAY_LENGTH(roles)];
    struct referent referents[ARRAY_LENGTH(roles) + 1 + LINKER_FUNCTIONS_MAX];
    size_t count = 0, pending_count = 0;
    uint64_t return_site = 0, requested = scheduler_find_gc_request(analysis);

    for (const struct role *role = roles; role < roles + ARRAY_LENGTH(roles); role++) {
        uint64_t entry = analysis->entries[role->routine];

        if (!entry)
            continue;

        bool is_inside = !slow_sites && add_inner_site(analysis, role, findings);
        bool is_pending = !is_inside && !slow_sites && role->style != STYLE_C;

        if (is_pending)
            pending[pending_count++] = role;
        else if (!is_inside)
            add_entry_site(analysis, role, findings);
        /* The sites of other routines rest on StgRun's having no other way in. */
        if (is_pending || is_marker(role))
            referents[count++] = (struct referent){
                .address = entry,
                .name = role->routine == ROUTINE_RUN ? NULL : analysis->names[role->routine]};
    }
    if (requested)
        referents[count++] = (struct referent){.address = requested};
    count = find_references(analysis, referents, count);
    analysis->result->marker_use =
        senders_judge(analysis, markers_have_callers(analysis, referents, count));
    transfers_prove(analysis->code, referents, count);
    for (size_t i = 0; i < pending_count; i++) {
        uint64_t entry = analysis->entries[pending[i]->routine];

        if (pending[i]->routine == ROUTINE_RETURN) {
            return_site = add_return_site(
                analysis, references_to(referents, count, analysis->entries[ROUTINE_RUN]),
                findings);
            if (return_site)
                continue;
        }
        add_outer_sites(analysis, pending[i], references_to(referents, count, entry), findings);
    }
    add_request_sites(analysis, references_to(referents, count, requested), findings);
    references_clear(referents, count);
    add_interpreter_sites(analysis, return_site, findings);
    for (enum routine i = ROUTINE_FORK; i <= ROUTINE_FORK_ON; i++) {
        if (analysis->entries[i])
            add_site(analysis, findings, analysis->entries[i], SITE_GHC_FORK,
                     i == ROUTINE_FORK ? OPERAND_ARG2 : OPERAND_ARG3);
    }
}
