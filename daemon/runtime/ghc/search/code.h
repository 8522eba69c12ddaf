/*
 * The code of a file that holds GHC's runtime. Linkers keep a library together, so only the part
 * around one address in the runtime, the neighbourhood, is held in memory and searched.
 */
#pragma once

#include "binary/binary.h"
#include "runtime/ghc/search/dialect.h"

/* Instructions decoded or run, per file. Real programs take about a hundredth of this. */
#define CODE_WORK_MAX 10000000
#define CODE_REACH_BYTES (2 << 20) /* each way; the largest runtime has under 1 MiB of code */
#define CODE_SLOTS_BYTES_MAX (16 << 20)

struct function {
    uint64_t start, end;
};

struct code {
    const struct binary *binary;
    uint64_t start, end; /* the neighbourhood */
    uint8_t *bytes;
    struct function *functions; /* those in the neighbourhood, in order, without overlap */
    size_t function_count;
    uint64_t *work_left;
    const struct dialect *dialect;
    /* The global offset table, if the dialect follows it. A slot is 0 unless it leads into this
     * file. */
    uint64_t slots_start, *slots;
    size_t slot_count;
};

void code_load(struct code *code, const struct binary *binary, const struct dialect *dialect,
               uint64_t centre);
void code_clear(struct code *code);

/* Counts work. Once that returns false nothing decodes, and no result can be trusted. */
bool code_spend(const struct code *code, uint64_t work);

/* Reads at any address in the file's code, and returns how many bytes. */
size_t code_read(const struct code *code, uint64_t address, void *bytes, size_t size);

/* What that slot of the global offset table leads to, or 0. */
uint64_t code_slot(const struct code *code, uint64_t address);

/* Decodes at any address in the file's code. */
bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction);

/* The function that holds `address`, or null. */
const struct function *code_function_at(const struct code *code, uint64_t address);

/* The first address from `from` on where the neighbourhood holds these bytes, or 0. */
uint64_t code_search(const struct code *code, uint64_t from, const void *bytes, size_t size);

/* The first instruction from `from` on that may be of that kind, or 0. */
uint64_t code_find(const struct code *code, uint64_t from, enum hint hint, int32_t number);

/* Whether the neighbourhood holds these bytes at `address`. */
bool code_holds(const struct code *code, uint64_t address, const void *bytes, size_t size);

/*
 * The next function after `previous`, which may be null, whose bytes could name `address`.
 * This only narrows a search: the match need not be an operand.
 */
const struct function *code_next_user(const struct code *code, const struct function *previous,
                                      uint64_t address);
