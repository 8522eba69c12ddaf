#pragma once

#include "runtime/ghc/search/code.h"

/* Those that search/instruction.h has no name for. */
#define X86_RAX 0
#define X86_R15 15

bool instruction_decode(const struct code *code, uint64_t address, struct instruction *instruction);
