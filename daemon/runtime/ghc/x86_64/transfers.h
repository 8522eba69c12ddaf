/*
 * The direct calls and jumps through which alone control reaches a routine. The kernel emulates
 * them, so probes there replace one on the routine's first instruction, which it single-steps.
 */
#pragma once

#include "runtime/ghc/search/code.h"
#include "runtime/ghc/x86_64/references.h"

/*
 * Proves the transfers that references_find gave. Afterwards a referent either `escapes`, and must
 * be probed itself, or exactly one of its `transfers` runs each time that control goes to it.
 */
void transfers_prove(const struct code *code, struct referent *referents, size_t count);
