/* A span's figures as JSON, in the formats of docs/reports.md. Both write the field "report". */
#pragma once

#include "model/stat.h"
#include "session/span.h"
#include "support/writer.h"

enum grouping {
    BY_THREAD,
    BY_LABEL,
    BY_TAG,
};

struct report_shape {
    enum grouping by;
    bool histograms;
    bool corrected;
    bool slowest; /* needs BY_TAG: the windows that closed in this range, where 0 is no bound */
    uint64_t since_unix_ns;
    uint64_t until_unix_ns;
};

void report_windows(struct writer *out, const struct span *span, struct report_shape shape);
void report_threads(struct writer *out, const struct span *span);

/* The estimates process_user_ns and process_system_ns, if there were ticks. */
void report_user_and_system(struct writer *out, const struct stat_summary *cpu,
                            uint64_t user_ticked_ns, uint64_t system_ticked_ns);

void report_stat_fields(struct writer *out, const struct stat_summary *stat, bool histogram);
void report_histogram(struct writer *out, const struct stat_bucket *buckets, size_t count);
