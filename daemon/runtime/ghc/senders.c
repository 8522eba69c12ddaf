#include "runtime/ghc/senders.h"

#include <string.h>

#include "binary/symbols.h"
#include "lib/memory.h"

#define NAMES_CHUNK_BYTES 16384
#define NAME_PART_BYTES_MAX 32

enum import {
    IMPORT_HASKELL = 1 << 0,
    IMPORT_MARKERS = 1 << 1,
    IMPORT_PACKAGE = 1 << 2,
    DEFINES_MARKERS = 1 << 3,
    IMPORT_ENTRIES = 1 << 4,
    IMPORT_OTHER_SETTER = 1 << 5,
};

static const struct {
    const char *text;
    unsigned import;
} name_parts[] = {
    {"libHSbase-", IMPORT_HASKELL},
    {"libHSghc-internal-", IMPORT_HASKELL},
    {"DebugziTrace_zdtrModule", DEFINES_MARKERS},
    {"DebugziTrace_traceEvent", IMPORT_MARKERS},
    {"DebugziTrace_traceMarker", IMPORT_MARKERS},
    {"stg_traceEventzh", IMPORT_MARKERS | IMPORT_ENTRIES},
    {"stg_traceMarkerzh", IMPORT_MARKERS | IMPORT_ENTRIES},
    {"stg_labelThreadzh", IMPORT_ENTRIES},
    {"stg_setThreadAllocationCounterzh", IMPORT_ENTRIES},
    {"setOtherThreadAllocationCounter", IMPORT_OTHER_SETTER},
    {"setAllocationCounterFor", IMPORT_OTHER_SETTER},
    {"StgReturn", IMPORT_ENTRIES},
    {GHC_LINKER_START, IMPORT_ENTRIES},
    {GHC_PACKAGE_FLAG_READER, IMPORT_PACKAGE},
};

/* Chunks overlap, so that no part is cut in two. */
static unsigned search_dynamic_names(const struct binary *binary)
{
    const struct binary_section *names = binary_section_named(binary, ".dynstr");
    char chunk[NAMES_CHUNK_BYTES + NAME_PART_BYTES_MAX];
    unsigned found = 0;
    size_t size;

    for (uint64_t at = 0;
         names && (size = binary_read_section(binary, names, at, chunk, sizeof(chunk)));
         at += NAMES_CHUNK_BYTES) {
        for (size_t i = 0; i < ARRAY_LENGTH(name_parts); i++) {
            if (memmem(chunk, size, name_parts[i].text, strlen(name_parts[i].text)))
                found |= name_parts[i].import;
        }
    }
    return found;
}

void senders_locate_literals(const struct binary *binary, struct ghc_file *file)
{
    const struct binary_section *constants = binary_section_named(binary, ".rodata");

    if (constants && constants->type == SHT_PROGBITS && !(constants->flags & SHF_WRITE))
        file->literals = (struct literals){
            .address = constants->address, .offset = constants->offset, .size = constants->size};
}

void senders_find_imports(const struct binary *binary, struct findings *findings)
{
    const struct binary_section *code = binary_section_named(binary, ".text");
    unsigned imports = search_dynamic_names(binary);

    /* A file without sections does not show what it imports. */
    if ((imports & IMPORT_ENTRIES) || !binary->section_count)
        ((struct ghc_file *)findings_details(findings, sizeof(struct ghc_file)))->imports_entries =
            true;
    /* base and the libraries below it hold these names whatever the program does. */
    if (!(imports & IMPORT_HASKELL) || (imports & DEFINES_MARKERS) || !code)
        return;

    struct ghc_file *file = findings_details(findings, sizeof(*file));

    file->imports_markers = imports & IMPORT_MARKERS;
    file->imports_trace_events = imports & IMPORT_PACKAGE;
    file->imports_other_setter = imports & IMPORT_OTHER_SETTER;
    file->code_shift = code->address - code->offset;
    senders_locate_literals(binary, file);
}

enum marker_use senders_judge(const struct analysis *analysis, bool has_callers)
{
    struct symbol exported = {.name = "stg_traceEventzh"};

    if (!has_callers)
        return MARKERS_UNUSED;
    /* A linker that exports everything keeps the callers in base, used or not. */
    symbols_find(analysis->binary, SHT_DYNSYM, &exported, 1);
    return exported.address ? MARKERS_POSSIBLE : MARKERS_USED;
}
