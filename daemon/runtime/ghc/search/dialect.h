/* What the search needs to know of one processor's code. x86_64/ and arm64/ fill in one each. */
#pragma once

#include "binary/processor.h"
#include "runtime/ghc/search/instruction.h"

struct analysis;
struct code;
struct findings;
struct function;

/* Kinds of instruction that narrow a search. A match proves nothing. */
enum hint {
    HINT_USES_FIELD,      /* the field of the register table at offset `number` */
    HINT_LOADS_FIELD,     /* likewise; it may be the making of a number just before */
    HINT_LOWERS_HP,       /* by that field */
    HINT_SETS_FIELD,      /* the first of those that store `number` in some such field */
    HINT_CAPABILITY,      /* works out the capability's address from its register table's */
    HINT_SECOND_ARGUMENT, /* makes `number` that argument of a C function */
    HINT_THIRD_ARGUMENT,
    HINT_CALL,
    HINT_COUNT,
};

#define LARGE_SITES_MAX 8 /* the compiler may copy the function into its callers */

/* An emulated instruction on allocateMightFail's way to a large object. */
struct large_site {
    uint64_t address;
    unsigned operand; /* see OPERAND_SAVED */
    int64_t total;    /* the offset from BaseReg of total_allocated, which has yet to grow */
};

struct dialect {
    struct code_bytes in_run; /* what StgRun holds, and no other code */
    bool run_has_prologue;    /* that is inline assembly, and the compiler's code comes first */
    const char *oldest;       /* the version of GHC whose code it is known to follow */
    uint8_t result;           /* the register in which a C function returns its value */
    uint32_t relative_relocation;
    bool follows_slots; /* even a static program takes addresses from its global offset table */
    /* These are behind code_decode, code_find and code_next_user. */
    bool (*decode)(const struct code *code, uint64_t address, struct instruction *instruction);
    uint64_t (*find)(const struct code *code, uint64_t from, enum hint hint, int32_t number);
    bool (*could_name)(const struct code *code, const struct function *function, uint64_t address);
    /* Whether some function in the file just returns one of the bytes from `start` on. */
    bool (*returns_byte)(const struct code *code, uint64_t start, uint64_t size);
    /* Returns how many there are, or 0 unless all are understood. */
    size_t (*find_large)(const struct analysis *analysis, struct large_site *sites);
    /* Chooses the instructions to probe, for the routines that were found. */
    void (*add_sites)(struct analysis *analysis, bool slow_sites, struct findings *findings);
};

extern const struct dialect dialect_x86_64, dialect_arm64;
