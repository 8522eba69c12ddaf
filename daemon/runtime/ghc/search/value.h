/*
 * What is known about a register at some instruction: a root, and a path from it through memory.
 * With two loads it is  *(*(root + offsets[0]) + offsets[1]) + offsets[2].
 */
#pragma once

#include "runtime/ghc/search/instruction.h"

#define VALUE_LOADS_MAX 3

/* Below these, a root is a register as it was at the entry. */
enum {
    ROOT_ZERO = REGISTER_COUNT,
    ROOT_UNKNOWN,
    ROOT_RESULT, /* plus the index of the step that made the call */
};

struct value {
    int32_t root;
    int32_t offsets[VALUE_LOADS_MAX + 1];
    uint8_t loads;
    uint8_t load_size; /* of the last load, in bytes */
    uint32_t inputs;   /* the registers at the entry that it derives from, even if unknown */
};

struct value value_entry(enum register_name name);
struct value value_number(int64_t number);
struct value value_unknown(uint32_t inputs);
struct value value_plus(struct value value, int64_t offset);
struct value value_load(struct value address, uint8_t size);

/* The word at `base` + `offset`. */
struct value value_field(struct value base, int64_t offset);

/* False if either is unknown. The sizes of loads do not count. */
bool value_equal(struct value left, struct value right);

/* Whether `value` is `base` plus some number, and which. */
bool value_offset_from(struct value value, struct value base, int32_t *offset);

/* The number, or 0 if it is none. */
uint64_t value_as_address(struct value value);

/* The address, if the value is just what a fixed address holds. Else 0. */
uint64_t value_as_global(struct value value);
