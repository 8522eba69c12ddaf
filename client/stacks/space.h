/* The code that a process has mapped: its files, and the names of their addresses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/failure.h"
#include "report/types.h"
#include "stacks/address.h"
#include "stacks/frame.h"

struct space;

/* One program of a process. Its files stay open, so it outlasts them and the process. With
 * `haskell`, the process is known to have GHC's runtime. Returns 0 or a negative errno. */
int space_open(pid_t pid, bool haskell, struct space **result);
void space_close(struct space *space);

/* Takes the names of one mapped file from an unstripped copy of it, unless `path` is NULL. Call it
 * before any look-up. Returns 0 or a negative errno. */
int space_use_debug_file(struct space *space, const char *path, struct failure *failure);

/* Its names hold only for samples whose `program` is this. */
uint64_t space_program(const struct space *space);

/* Takes up what has been mapped since, and new lines of the perf map. Quick if nothing is new. */
void space_refresh(struct space *space);

/*
 * The kernel's record of new mappings, each a line as in /proc/PID/maps. It must have begun before
 * the space was opened. A gap is a time of which some may be missing.
 */
void space_add_mapping(struct space *space, const char *line, uint64_t time_ns);
void space_add_gap(struct space *space, uint64_t from_ns, uint64_t until_ns);
void space_set_recorded_until(struct space *space, uint64_t time_ns);

/* Moves that record to a later space of the same process. */
void space_hand_over(struct space *from, struct space *to);

/* Look-ups are about that time from now on. Without a record, they are about the last refresh. */
void space_set_time(struct space *space, uint64_t time_ns);

struct code_facts space_facts(struct space *space, uint64_t address);

/* Reads mapped code, such as an info table, from its file. */
bool space_read_code(struct space *space, uint64_t address, void *into, size_t bytes);

/* Writes at least one frame, innermost first, and returns how many: more where calls were
 * inlined. Their texts live as long as the space. */
size_t space_name(struct space *space, uint64_t address, enum address_role role,
                  struct frame frames[FRAME_INLINED_MAX]);

/* Adds sentences on the unknown frames that space_name has given, each with what would name them.
 */
void space_advise(const struct space *space, struct region *region, struct strings *notes);
