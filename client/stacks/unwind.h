/* Walks a copy of a native stack. */
#pragma once

#include "stacks/registers.h"
#include "stacks/space.h"

enum unwind_end {
    UNWIND_WHOLE,
    UNWIND_HASKELL,   /* the next address is CODE_HASKELL */
    UNWIND_TOO_DEEP,  /* there is no more room in `steps` */
    UNWIND_COPY_ENDS, /* the stack goes on beyond the copy */
    UNWIND_NO_RULE,   /* nothing says where the last frame's caller is */
};

struct unwind_step {
    uint64_t address;
    enum address_role role;
};

struct unwound {
    size_t count;
    enum unwind_end end;
    uint64_t last_sp; /* in the last step's frame */
    /* With UNWIND_HASKELL: that address, which is not among the steps, and rbp there, or 0. */
    uint64_t haskell_ip;
    uint64_t haskell_sp;
};

/* Writes up to `capacity` steps, innermost first. */
struct unwound unwind_stack(struct space *space, const struct stack_copy *stack,
                            struct unwind_step *steps, size_t capacity);
