/* A span's figures as JSON, in the formats of docs/reports.md. Both write the field "report". */
#pragma once

#include "lib/writer.h"
#include "model/tally.h"
#include "observe/span.h"

/* With a smaller share of the markers seen, the part of a process's cost in windows is unknown. */
#define REPORT_SEEN_MIN 0.99

enum grouping {
    BY_THREAD,
    BY_LABEL,
    BY_TAG,
};

struct report_shape {
    bool threads; /* the report of threads, to which the rest does not apply */
    enum grouping by;
    bool histograms;
    bool corrected;
    bool packed;
    bool slowest; /* needs BY_TAG: the windows that closed in this range, where 0 is no bound */
    uint64_t since_unix_ns;
    uint64_t until_unix_ns;
};

void report_windows(struct writer *out, const struct span *span, struct report_shape shape);
void report_threads(struct writer *out, const struct span *span);
