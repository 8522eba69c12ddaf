#include "runtime/ghc/x86_64/linker.h"

#include "runtime/ghc/strings.h"

static bool holds(const struct linker *linker, const struct function *function)
{
    for (size_t i = 0; function && i < linker->count; i++) {
        if (linker->entries[i] == function->start)
            return true;
    }
    return false;
}

/* False if there is no room. */
static bool add(struct linker *linker, const struct function *function)
{
    if (holds(linker, function))
        return true;
    if (linker->count == LINKER_FUNCTIONS_MAX)
        return false;
    linker->entries[linker->count++] = function->start;
    return true;
}

static bool add_users(const struct code *code, uint64_t address, struct linker *linker)
{
    for (const struct function *user = NULL; (user = code_next_user(code, user, address));) {
        if (!add(linker, user))
            return false;
    }
    return true;
}

/* Those that could get there by a short jump, which no search for the address finds. */
static bool add_near_callers(const struct code *code, uint64_t entry, struct linker *linker)
{
    struct instruction instruction;

    for (size_t i = 0; i < code->function_count; i++) {
        const struct function *function = &code->functions[i];

        if (function->end + SHORT_JUMP_REACH < entry || function->start > entry + SHORT_JUMP_REACH)
            continue;
        for (uint64_t at = function->start; at < function->end;
             at = instruction_end(&instruction)) {
            if (!code_decode(code, at, &instruction) ||
                (instruction.target == entry && !add(linker, function)))
                return false;
        }
    }
    return true;
}

void linker_find(const struct code *code, struct linker *linker)
{
    uint64_t complaint = strings_find(code->binary, "ghciInsertSymbolTable failed");

    *linker = (struct linker){0};

    bool fits = complaint && add_users(code, complaint, linker);

    for (size_t i = 0; fits && i < linker->count; i++)
        fits = add_users(code, linker->entries[i], linker) &&
               add_near_callers(code, linker->entries[i], linker);
    if (!fits)
        linker->count = 0;
}

enum linker_use linker_judge(const struct code *code, const struct linker *linker,
                             struct referent *referents, size_t count)
{
    bool is_listed = false, is_exported = false;

    for (size_t i = 0; i < linker->count; i++) {
        const struct referent *entry = references_to(referents, count, linker->entries[i]);

        if (entry->escapes)
            return LINKER_MAY_RUN;
        for (size_t j = 0; j < entry->transfer_count; j++) {
            if (!holds(linker, code_function_at(code, entry->transfers[j])))
                return LINKER_MAY_RUN;
        }
        is_listed |= entry->is_listed;
        is_exported |= entry->is_exported;
    }
    /* The table lists initLinker too, which shows that these are the right functions. */
    return !is_listed ? LINKER_MAY_RUN : is_exported ? LINKER_EXPORTED : LINKER_UNUSED;
}
