/*
 * The instructions that control reaches from an entry, each with what the registers hold there on
 * every path. Routines are recognised by what they do, so the compiler's choices do not matter.
 */
#pragma once

#include "runtime/ghc/search/code.h"
#include "runtime/ghc/search/machine.h"

#define FLOW_STEPS_MAX 4096
#define FLOW_BYTES_MAX 32768

struct flow_step {
    struct instruction instruction;
    struct machine before;
    struct effect effect;
    bool reached;
    bool is_target; /* of a jump or branch in this flow */
};

/* Empty if the code does not decode, jumps into an instruction, or is over the limits. */
struct flow {
    struct flow_step *steps; /* the entry is first */
    size_t count;
};

/* Up to and with the first jump, branch or return, which must come within `size` bytes. */
struct flow flow_block(const struct code *code, uint64_t entry, size_t size);

/* Follows jumps that stay within `size` bytes. For Haskell and Cmm code, which lies among data. */
struct flow flow_procedure(const struct code *code, uint64_t entry, size_t size);

/* The whole of the C function that starts at `entry`, in order of address. */
struct flow flow_function(const struct code *code, uint64_t entry);

/* Its `steps` is not null, so that `steps + count` is defined. */
struct flow flow_empty(void);

void flow_clear(struct flow *flow);

/* Declares a flow that is cleared when it goes out of scope. */
#define SCOPED_FLOW __attribute__((cleanup(flow_clear))) struct flow

/* The step that starts at `address`, or null. */
const struct flow_step *flow_step_at(const struct flow *flow, uint64_t address);

/* Argument `index`, from 0 to 5, of a call made at this step. */
struct value step_argument(const struct flow_step *step, size_t index);

/* The same argument of the function itself. */
struct value flow_argument(size_t index);

/* Whether the step is a call, or a jump such as ends a function with a call. */
bool step_calls(const struct flow_step *step);

/* Whether the register still holds what it held at the entry. */
bool step_keeps(const struct flow_step *step, enum register_name name);
