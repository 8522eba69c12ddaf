#pragma once

#include "runtime/ghc/search/code.h"

#define ARM64_BYTES 4 /* of every instruction */

/* Fields of an instruction. */
#define ARM64_BITS(word, first, count) ((word) >> (first) & ((1U << (count)) - 1))
#define ARM64_RD(word) ARM64_BITS(word, 0, 5)
#define ARM64_RN(word) ARM64_BITS(word, 5, 5)

/*
 * A load or store of two registers decodes as two instructions of two bytes each, so that each has
 * one access. No probe can go on the second: see decoder_takes_probe.
 */
bool decoder_decode(const struct code *code, uint64_t address, struct instruction *instruction);

/* Whether every kernel takes a probe there and runs the instruction faithfully, and how. */
bool decoder_takes_probe(const struct code *code, uint64_t address, bool *emulated);

/* Where a direct call, jump or branch leads, or 0. */
uint64_t decoder_target(uint32_t word, uint64_t address);

/* The address that an adr makes, or the page that an adrp does. Else 0. */
uint64_t decoder_address(uint32_t word, uint64_t address);
