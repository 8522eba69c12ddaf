/* One slow window as JSON, for replies and for the history. docs/slow.md has the fields. */
#pragma once

#include "lib/writer.h"
#include "model/slow.h"
#include "observe/caveats.h"

/* All its fields but its time of day. */
void slowest_write_fields(struct writer *out, const struct slow_window *window, pid_t pid,
                          const struct caveats *caveats);

/* What to add to a time of CLOCK_MONOTONIC to get the time since 1970. */
int64_t slowest_clock_offset_ns(void);
