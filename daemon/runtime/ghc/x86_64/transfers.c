#include "runtime/ghc/x86_64/transfers.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "runtime/ghc/search/steps.h"

#define PROCEDURE_BYTES_MAX 4096 /* from an entry to the transfer */

/* The entries from which transfers might decode: every aligned address shortly before one. */
struct entries {
    struct referent *items;
    size_t count;
};

static uint64_t last_entry_before(uint64_t address)
{
    return address - address % GHC_PROCEDURE_ALIGNMENT;
}

static int compare_addresses(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

static void collect_entries(const struct code *code, const struct referent *referents, size_t count,
                            struct entries *entries)
{
    uint64_t *transfers = memory_zeroed(count * REFERENCES_TRANSFERS_MAX, sizeof(*transfers));
    size_t total = 0;
    uint64_t next = GHC_PROCEDURE_ALIGNMENT;

    for (const struct referent *referent = referents; referent < referents + count; referent++) {
        for (size_t i = 0; !referent->escapes && i < referent->transfer_count; i++) {
            if (!code_function_at(code, referent->transfers[i]))
                transfers[total++] = referent->transfers[i];
        }
    }
    qsort(transfers, total, sizeof(*transfers), compare_addresses);
    entries->items = memory_zeroed(total * (PROCEDURE_BYTES_MAX / GHC_PROCEDURE_ALIGNMENT + 1),
                                   sizeof(*entries->items));
    for (size_t i = 0; i < total; i++) {
        if (transfers[i] > next + PROCEDURE_BYTES_MAX)
            next = last_entry_before(transfers[i] - PROCEDURE_BYTES_MAX);
        for (; next <= transfers[i]; next += GHC_PROCEDURE_ALIGNMENT)
            entries->items[entries->count++].address = next;
    }
    free(transfers);
}

static bool straddles(const struct flow *flow, uint64_t address)
{
    for (size_t i = 0; i < flow->count; i++) {
        const struct instruction *instruction = &flow->steps[i].instruction;

        if (instruction->address < address && address < instruction_end(instruction))
            return true;
    }
    return false;
}

/*
 * The flow that holds the transfer: of its C function, or from the nearest entry that the file
 * refers to and that reaches it. Empty if there is none, or a nearer entry decodes across it.
 */
static struct flow flow_holding(const struct code *code, const struct entries *entries,
                                uint64_t transfer)
{
    const struct function *function = code_function_at(code, transfer);
    const struct referent *entry =
        references_to(entries->items, entries->count, last_entry_before(transfer));

    if (function)
        return flow_function(code, function->start);
    for (size_t left = entry ? entry - entries->items + 1 : 0; left > 0; left--) {
        entry = &entries->items[left - 1];
        if (transfer - entry->address > PROCEDURE_BYTES_MAX)
            break;
        if (!entry->escapes && !entry->transfer_count)
            continue;

        struct flow flow = flow_procedure(code, entry->address, 2 * PROCEDURE_BYTES_MAX);

        if (flow_step_at(&flow, transfer))
            return flow;

        bool contradicts = straddles(&flow, transfer);

        flow_clear(&flow);
        if (contradicts)
            break;
    }
    return flow_empty();
}

/*
 * A probe on a branch fires whether or not it is taken. That is right only where the other way
 * leads straight to a jump to the same place, which nothing else leads to, and R1 stays as it is.
 * Gives that jump, or 0.
 */
static uint64_t twin_jump(const struct flow *flow, const struct flow_step *branch)
{
    const struct flow_step *step = branch;

    while ((step = flow_step_at(flow, instruction_end(&step->instruction))) && !step->is_target) {
        const struct instruction *instruction = &step->instruction;

        if (instruction->operation == OP_JUMP && instruction->target == branch->instruction.target)
            return instruction->address;
        if (instruction->operation != OP_MOVE ||
            (instruction->registers_written &
             (1U << GHC_R1 | 1U << GHC_HP | 1U << GHC_R2 | 1U << GHC_BASE | 1U << C_ARG2)))
            break;
    }
    return 0;
}

static bool prove_transfers(const struct code *code, const struct entries *entries,
                            struct referent *referent)
{
    uint64_t twin = 0;
    size_t kept = 0;

    for (size_t i = 0; i < referent->transfer_count; i++) {
        uint64_t transfer = referent->transfers[i];

        if (transfer == twin)
            continue;

        SCOPED_FLOW flow = flow_holding(code, entries, transfer);
        const struct flow_step *step = flow_step_at(&flow, transfer);

        if (!step || step->instruction.target != referent->address || !step->instruction.emulated)
            return false;
        if (step->instruction.operation == OP_BRANCH) {
            twin = twin_jump(&flow, step);
            if (i + 1 == referent->transfer_count || referent->transfers[i + 1] != twin)
                return false;
        }
        referent->transfers[kept++] = transfer;
    }
    referent->transfer_count = kept;
    return true;
}

static bool is_inside_c_instruction(const struct code *code, uint64_t address)
{
    const struct function *function = code_function_at(code, address);
    struct instruction instruction;
    uint64_t at = function ? function->start : address;

    while (at < address && code_decode(code, at, &instruction))
        at = instruction_end(&instruction);
    return at > address;
}

/* Whether any two bytes nearby could be a jump there with an 8-bit distance. */
static bool has_short_jump(const struct code *code, uint64_t target)
{
    uint8_t bytes[2 * SHORT_JUMP_REACH];
    uint64_t start = target - SHORT_JUMP_REACH;

    if (binary_read(code->binary, start, bytes, sizeof(bytes)) != sizeof(bytes))
        return true;
    for (size_t i = 0; i + 1 < sizeof(bytes); i++) {
        if ((bytes[i] == 0xeb || (bytes[i] & 0xf0) == 0x70) &&
            start + i + 2 + (int8_t)bytes[i + 1] == target &&
            !is_inside_c_instruction(code, start + i))
            return true;
    }
    return false;
}

void transfers_prove(const struct code *code, struct referent *referents, size_t count)
{
    struct entries entries = {0};

    for (size_t i = 0; i < count; i++)
        referents[i].escapes |= has_short_jump(code, referents[i].address);
    collect_entries(code, referents, count, &entries);

    bool complete = references_find(code->binary, entries.items, entries.count);

    for (size_t i = 0; i < count; i++) {
        if (!referents[i].escapes)
            referents[i].escapes = !complete || !prove_transfers(code, &entries, &referents[i]);
    }
    references_clear(entries.items, entries.count);
    free(entries.items);
}
