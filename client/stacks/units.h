/*
 * Where the units of one kind, packages or modules, lie in a program's code. A linker keeps each
 * unit in one piece, so what lies between two places of a unit is that unit's too.
 */
#pragma once

#include <stdbool.h>

#include "stacks/ranges.h"

#define UNITS_MAX (1 << 18)
#define UNITS_TIES_MAX (1 << 22)

/* It starts as all zeroes. Mark, then seal, then tie, then settle. */
struct units {
    struct unit *table;
    struct ranges places; /* to their unit */
    struct ranges ties;
    bool is_scattered;      /* the marks of two units are interleaved, so none is placed */
    bool has_crossing_ties; /* which were left out */
};

/*
 * Code from `from` on is of that unit or a later one, and code up to and with `to` is of that unit
 * or an earlier one. Either may be the other way round, or say nothing as UINT64_MAX and 0.
 */
void units_mark(struct units *units, const char *name, uint64_t from, uint64_t to);
void units_seal(struct units *units);

/* Those two addresses are in the same unit, whichever it is. */
void units_tie(struct units *units, uint64_t one, uint64_t other);

/* Widens each unit by the ties, if they are trusted. */
void units_settle(struct units *units, bool trusts_ties);

/* The name of the unit that certainly holds the address; or NULL. */
const char *units_find(const struct units *units, uint64_t address);

void units_clear(struct units *units);
