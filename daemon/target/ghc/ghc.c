/* GHC's runtime, by its symbols. */
#include <stdio.h>
#include <string.h>

#include "support/memory.h"
#include "target/findings.h"
#include "target/symbols.h"

static const struct {
    const char *name;
    enum site_kind kind;
    enum site_operand operand;
} entries[] = {
    {"StgRun", SITE_GHC_RUN, OPERAND_ARG2},
    {"StgReturn", SITE_GHC_RETURN, OPERAND_R1},
    {"stg_traceEventzh", SITE_GHC_EVENT, OPERAND_R1},
    {"stg_traceMarkerzh", SITE_GHC_MARKER, OPERAND_R1},
    {"stg_labelThreadzh", SITE_GHC_LABEL, OPERAND_R1},
    {"stg_setThreadAllocationCounterzh", SITE_GHC_SET_COUNTER, OPERAND_R1},
    {"tryWakeupThread", SITE_GHC_WAKE, OPERAND_ARG2},
    {"stat_startGC", SITE_GHC_GC_START, OPERAND_ARG1},
    {"stat_endGC", SITE_GHC_GC_END, OPERAND_ARG1},
};

/* Loads of rCurrentTSO and its stack, then a store to alloc_limit, as 9.0 and 9.2 have them. */
static bool has_known_layout(const struct binary *binary, uint64_t return_to_stack_top)
{
    char code[96] = {0};

    binary_read(binary, return_to_stack_top, code, sizeof(code));
    return memcmp(code, "\x49\x8b\x85\x68\x03\x00\x00\x48\x8b\x58\x18", 11) == 0 &&
           memmem(code, sizeof(code), "\x48\x89\x58\x68\xff\x65\x00", 7);
}

void ghc_find(const struct finder_input *input, struct findings *findings)
{
    struct symbol symbols[ARRAY_LENGTH(entries) + 1] = {{.name = "stg_returnToStackTop"}};

    for (size_t i = 0; i < ARRAY_LENGTH(entries); i++)
        symbols[i + 1].name = entries[i].name;
    symbols_find(input->binary, SHT_SYMTAB, symbols, ARRAY_LENGTH(symbols));
    if (!symbols[0].address)
        return;
    findings->ghc = memory_zeroed(1, sizeof(*findings->ghc));
    if (!has_known_layout(input->binary, symbols[0].address)) {
        strcpy(findings->ghc->refused, "the layout of this GHC runtime is not known");
        return;
    }
    findings->ghc->layout = (struct ghc_layout){872, 888, 912, 34, 48, 104, 0, 8, 8};
    for (size_t i = 0; i < ARRAY_LENGTH(entries); i++) {
        struct site site = {0, entries[i].kind, entries[i].operand, true};

        if (symbols[i + 1].address)
            findings_add_site(findings, input->binary, symbols[i + 1].address, site);
    }
}
