/* Chains of kinds from a root, with repeats folded, as the nodes of a tree. */
#pragma once

#include "heap/holding.h"

#define CHAINS_MAX (1U << 19) /* past this, the middle of a new chain is omitted */

struct chains *chains_new(void);
void chains_free(struct chains *chains);
size_t chains_bytes(const struct chains *chains);

/* Equal types and names give equal numbers. `name` may be NULL. */
uint32_t chains_kind(struct chains *chains, enum holder_type type, const char *name);

uint32_t chains_root(struct chains *chains, uint32_t kind);
uint32_t chains_extend(struct chains *chains, uint32_t chain, uint32_t kind);

/* A thread's stack has led here. */
void chains_note_thread(struct chains *chains, uint32_t chain, uint64_t id);

void chains_count(struct chains *chains, uint32_t chain, uint64_t bytes);

/* Fills in the chains, and what is left out of them. `name` is of the kind that was counted. */
void chains_hand_over(const struct chains *chains, const char *name, size_t count_max,
                      struct heap_holders *holders);
