/* Runs one instruction on values instead of numbers. What it cannot follow becomes unknown. */
#pragma once

#include "runtime/ghc/search/value.h"

#define MACHINE_SLOTS 16

struct machine {
    struct value registers[REGISTER_COUNT];
    /* Some of the C stack, by offset from the stack pointer at the entry. */
    struct {
        int32_t offset;
        struct value value;
    } slots[MACHINE_SLOTS];
};

/* What an instruction does beside changing registers. */
struct effect {
    struct value address; /* of its memory operand */
    struct value stored;
    struct value destination; /* of a call, jump or branch */
    uint8_t size;
    bool loads, stores;
};

void machine_start(struct machine *machine);

/* `result_root` stands for what a call returns. */
void machine_run(struct machine *machine, const struct instruction *instruction,
                 int32_t result_root, struct effect *effect);

/* Keeps what holds on both paths. Returns whether `machine` changed. */
bool machine_merge(struct machine *machine, const struct machine *other);
