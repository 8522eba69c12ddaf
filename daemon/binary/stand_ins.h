/* Emulated jumps that stand in for a function's returns, which the kernel would single-step. */
#pragma once

#include "binary/body_exit.h"
#include "binary/piece.h"

#define STAND_IN_TAIL_STEPS_MAX 16 /* between a stand-in and its return */
#define STAND_INS_MAX 16           /* of one return */
/* Of one function, besides its entry. A call can hit them all, and must not cost more for it. */
#define STAND_IN_BRANCHES_MAX 3

/*
 * Gives stand-ins to the returns that can have them. The function must begin the first piece, and
 * direct jumps must be the only paths in its pieces. Returns the number of steps that it visited.
 */
uint64_t stand_ins_find(const struct piece *pieces, size_t piece_count, uint64_t entry_site,
                        struct body_exit *exits, size_t exit_count);
