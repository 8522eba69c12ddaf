/* What the method Slow adds to a report of windows: the fields "range" and "slow". */
#pragma once

#include "session/caveats.h"
#include "support/writer.h"

/* A bound of 0 is none. */
void report_slow(struct writer *out, const struct span *span, const struct caveats *caveats,
                 uint64_t since_unix_ns, uint64_t until_unix_ns);
