/* Walks a native stack of which only the stack pointer and the instruction pointer are known. */
#pragma once

#include "stacks/unwind.h"

/* As unwind_stack. It sets the other registers of `stack`. */
struct unwound recover_stack(struct space *space, struct stack_copy *stack,
                             struct unwind_step *steps, size_t capacity);
