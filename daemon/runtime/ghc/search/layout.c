/* The offsets in the runtime's structures, read from the code that uses them. */
#include "runtime/ghc/search/steps.h"
#include "runtime/ghc/sweep.h"

#define RESUME_BYTES_MAX 1024
#define FRAGMENT_BYTES_MAX 160
#define CREATE_THREAD_BYTES_MAX 2048
#define OFFSET_MAX 4096

#define THREAD_FINISHED 5
#define BLOCKED_ON_MVAR 1

/* One answer, on which all witnesses must agree. */
struct verdict {
    int32_t offset;
    bool disputed;
};

static void testify(struct verdict *verdict, int32_t offset)
{
    verdict->disputed |= offset <= 0 || (verdict->offset && verdict->offset != offset);
    verdict->offset = offset;
}

static bool conclude(const struct verdict *verdict, __u16 *offset)
{
    *offset = verdict->offset;
    return !verdict->disputed && verdict->offset > 0 && verdict->offset < OFFSET_MAX;
}

static struct value current_tso(const struct ghc_layout *layout)
{
    return value_field(value_entry(GHC_BASE), layout->reg_current_tso);
}

static bool loads_from(const struct flow *flow, struct value address)
{
    for (size_t i = 0; i < flow->count; i++) {
        if (flow->steps[i].effect.loads && value_equal(flow->steps[i].effect.address, address))
            return true;
    }
    return false;
}

/*
 * Sp = CurrentTSO->stackobj->sp; Hp = CurrentNursery->free - 8;
 * CurrentTSO->alloc_limit += CurrentNursery->free - CurrentNursery->start;
 */
static bool read_resume(struct analysis *analysis)
{
    SCOPED_FLOW flow =
        flow_procedure(analysis->code, analysis->entries[ROUTINE_RESUME], RESUME_BYTES_MAX);
    struct verdict tso = {0}, nursery = {0}, alloc_limit = {0};
    struct ghc_layout *layout = &analysis->result->layout;
    int32_t offset;

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        struct value sp = step->before.registers[GHC_SP], hp = step->before.registers[GHC_HP];

        if (step->instruction.operation != OP_JUMP || step->instruction.target)
            continue;
        if (sp.root != GHC_BASE || sp.loads != 3 || hp.root != GHC_BASE || hp.loads != 2 ||
            hp.offsets[2] != -8)
            return false;
        testify(&tso, sp.offsets[0]);
        testify(&nursery, hp.offsets[0]);
        analysis->tso_stack = sp.offsets[1];
    }
    if (!conclude(&tso, &layout->reg_current_tso) ||
        !conclude(&nursery, &layout->reg_current_nursery) ||
        !loads_from(&flow, value_field(value_entry(GHC_BASE), nursery.offset)))
        return false;
    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        if (step->effect.stores && step->effect.size == sizeof(int64_t) &&
            value_offset_from(step->effect.address, current_tso(layout), &offset) &&
            loads_from(&flow, step->effect.address))
            testify(&alloc_limit, offset);
    }
    return analysis->tso_stack >= 24 && analysis->tso_stack < OFFSET_MAX &&
           conclude(&alloc_limit, &layout->tso_alloc_limit);
}

/* Where a jump goes: directly, or through a pointer that the loader relocates. */
static uint64_t jump_target(const struct code *code, const struct flow_step *jump)
{
    Elf64_Rela relocation = {value_as_global(jump->effect.destination),
                             code->dialect->relative_relocation, 0};
    uint64_t address;

    if (!relocation.r_offset)
        return jump->instruction.target;
    if (code_spend(code, code->binary->size / 256) &&
        sweep_search(code->binary, SWEEP_DATA, &relocation, offsetof(Elf64_Rela, r_addend),
                     &address) == 1)
        binary_read(code->binary, address, &relocation, sizeof(relocation));
    return relocation.r_addend;
}

/* stg_threadFinished: BaseReg->rRet = ThreadFinished; R1 = BaseReg; jump StgReturn; */
static bool find_ret(struct analysis *analysis)
{
    const struct code *code = analysis->code;
    struct verdict ret = {0};
    int32_t offset;

    for (uint64_t at = 0; (at = code_find(code, at + 1, HINT_SETS_FIELD, THREAD_FINISHED));) {
        SCOPED_FLOW flow = flow_block(code, at, FRAGMENT_BYTES_MAX);
        const struct flow_step *last = flow.count ? &flow.steps[flow.count - 1] : NULL;

        if (!last || jump_target(code, last) != analysis->entries[ROUTINE_RETURN] ||
            !value_equal(last->before.registers[GHC_R1], value_entry(GHC_BASE)))
            continue;
        for (const struct flow_step *step = flow.steps; step < last; step++) {
            if (value_equal(step->effect.stored, value_number(THREAD_FINISHED)) &&
                value_offset_from(step->effect.address, value_entry(GHC_BASE), &offset))
                testify(&ret, offset);
        }
    }
    return conclude(&ret, &analysis->result->layout.reg_ret);
}

/*
 * takeMVar# and putMVar#: CurrentTSO->why_blocked = BlockedOnMVar. The one other field narrower
 * than a word that Cmm code sets to 1 is what_next, which follows stackobj.
 */
static bool find_why_blocked(struct analysis *analysis)
{
    struct ghc_layout *layout = &analysis->result->layout;
    const struct code *code = analysis->code;
    int32_t offset;
    struct verdict why = {0};

    for (uint64_t at = 0;
         (at = code_find(code, at + 1, HINT_LOADS_FIELD, layout->reg_current_tso));) {
        SCOPED_FLOW flow = flow_block(code, at, FRAGMENT_BYTES_MAX);

        for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
            const struct effect *effect = &step->effect;

            if (effect->stores && (effect->size == 2 || effect->size == 4) &&
                value_equal(effect->stored, value_number(BLOCKED_ON_MVAR)) &&
                value_offset_from(effect->address, current_tso(layout), &offset) &&
                offset != analysis->tso_stack + 8)
                testify(&why, offset);
        }
    }
    return conclude(&why, &layout->tso_why_blocked);
}

static const struct effect *find_store(const struct flow *flow, struct value address)
{
    for (size_t i = 0; i < flow->count; i++) {
        if (flow->steps[i].effect.stores && value_equal(flow->steps[i].effect.address, address))
            return &flow->steps[i].effect;
    }
    return NULL;
}

/* createThread: tso = allocate(...); tso->id = next_thread_id++; with a counter that starts at 1.
 */
static void read_create_thread(struct analysis *analysis, uint64_t entry, struct verdict *id)
{
    SCOPED_FLOW flow = flow_function(analysis->code, entry);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        const struct effect *effect = &step->effect;
        uint64_t counter = value_as_global(effect->stored), initial = 0;

        if (!counter || effect->address.root < ROOT_RESULT || effect->address.loads ||
            (effect->size != 4 && effect->size != 8))
            continue;

        const struct effect *update = find_store(&flow, value_number((int64_t)counter));

        binary_read(analysis->binary, counter, &initial, effect->size);
        if (initial == 1 && update && value_equal(update->stored, value_plus(effect->stored, 1))) {
            testify(id, effect->address.offsets[0]);
            analysis->result->layout.tso_id_bytes = effect->size;
            analysis->create_thread = entry;
        }
    }
}

/* A TSO ends a few words after alloc_limit, and createThread passes its size to allocate. */
static void search_create_thread(struct analysis *analysis, struct verdict *id)
{
    const struct code *code = analysis->code;
    int32_t least = analysis->result->layout.tso_alloc_limit / 8 + 1;

    for (int32_t words = least; words < least + 8; words++) {
        for (uint64_t at = 0; (at = code_find(code, at + 1, HINT_SECOND_ARGUMENT, words));) {
            const struct function *function = code_function_at(code, at);

            if (function && function->end - function->start <= CREATE_THREAD_BYTES_MAX)
                read_create_thread(analysis, function->start, id);
        }
    }
}

static bool find_id(struct analysis *analysis)
{
    struct ghc_layout *layout = &analysis->result->layout;
    uint64_t known = analysis->entries[ROUTINE_CREATE_THREAD];
    struct verdict id = {0};

    if (known)
        read_create_thread(analysis, known, &id);
    else
        search_create_thread(analysis, &id);
    return conclude(&id, &layout->tso_id) && layout->tso_id > layout->tso_why_blocked &&
           layout->tso_id < layout->tso_alloc_limit;
}

static bool within_words(unsigned offset, unsigned last, unsigned count)
{
    return last % 8 == 0 && last / 8 + 1 >= count && offset <= last &&
           last / 8 - offset / 8 < count;
}

/* BPF reads each structure in one piece. */
static bool is_readable(const struct ghc_layout *layout)
{
    return within_words(layout->tso_why_blocked, layout->tso_alloc_limit, GHC_TSO_WORDS) &&
           within_words(layout->tso_id, layout->tso_alloc_limit, GHC_TSO_WORDS) &&
           within_words(layout->reg_current_tso, layout->reg_ret, GHC_TABLE_WORDS) &&
           within_words(layout->reg_current_nursery, layout->reg_ret, GHC_TABLE_WORDS);
}

const char *layout_find(struct analysis *analysis)
{
    if (!read_resume(analysis))
        return "the current thread and its allocation";
    if (!find_ret(analysis))
        return "why a thread stopped";
    if (!find_why_blocked(analysis))
        return "why a thread blocks";
    if (!find_id(analysis))
        return "a thread's id";
    if (!is_readable(&analysis->result->layout))
        return "a thread's fields, near enough to each other";
    /* Every object starts with the same header, and a TSO has two links before its stack. */
    analysis->result->layout.array_length = analysis->tso_stack - 2 * sizeof(uint64_t);
    return NULL;
}
