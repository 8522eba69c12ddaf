/* How to get from a frame's registers to its caller's: one row of call frame information. */
#pragma once

#include <elfutils/libdw.h>

#include "stacks/registers.h"

/* Rules are released with free(). */
struct rule;

/* NULL if `cfi`, which may be NULL, says nothing of the address. */
struct rule *rule_from_cfi(Dwarf_CFI *cfi, uint64_t address);

/* For code that has lowered the stack pointer by so much since its call, and saved nothing. */
struct rule *rule_for_leaf(uint64_t pushed_bytes);

/* Whether the caller was interrupted, and so has made no call. */
bool rule_is_signal(const struct rule *rule);

/* Each turns `registers` into the caller's, if it returns RULE_DONE. */
enum rule_result rule_apply(const struct rule *rule, const struct stack_copy *stack,
                            struct registers *registers);
enum rule_result rule_follow_frame_pointer(const struct stack_copy *stack,
                                           struct registers *registers);
enum rule_result rule_leave_signal(const struct stack_copy *stack, struct registers *registers);
