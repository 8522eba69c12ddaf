/* The health of a process, as docs/reports.md describes it. */
#pragma once

#include "report/types.h"

/* That of several processes: their pauses and open windows together, and each other figure of the
 * running process in which it is largest. What one of them lacks is unknown, with the reason. */
struct health health_merge(struct region *region, const struct reports *reports);

/* A copy that shares no memory with the JSON. */
struct health health_copy(struct region *region, const struct health *health);

/* Whether a tag that `open` does not list has no open window. */
bool health_knows_open(const struct health *health);
