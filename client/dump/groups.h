/* The threads of a dump that are alike, and those that wait for the same thing. */
#pragma once

#include "dump/dump.h"

struct group {
    struct LIST_OF(const struct dump_thread) threads; /* by id, but the oldest window's first */
    uint64_t object;                                  /* that all of them wait for; or 0 */
    bool same_descriptor, same_awaited;
    int64_t oldest_window_ns;                /* or DUMP_UNKNOWN */
    int64_t least_waited_ns, most_waited_ns; /* of the `timed` ones */
    size_t timed;
};

struct groups LIST_OF(struct group);

/* Both leave out hidden threads, and the runtime's unless `with_runtime`. */

/* By state and stack: those with the oldest windows first, and then the largest. */
struct groups groups_by_stack(struct dump *dump, bool with_runtime);

/* By MVar, TVar, black hole or futex, where several wait for it: the largest first. */
struct groups groups_by_object(struct dump *dump, bool with_runtime);
