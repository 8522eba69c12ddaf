/* A tag's figures as JSON, whether a span, the ledger or the history kept them. */
#pragma once

#include "lib/writer.h"
#include "model/figures.h"

/* What to write beside each metric's count and total. */
enum report_detail {
    REPORT_STATISTICS = 1 << 0, /* of those metrics that have them */
    REPORT_HISTOGRAMS = 1 << 1, /* likewise */
    REPORT_UNITS = 1 << 2,
    REPORT_CORRECTED = 1 << 3, /* a row's field "corrected" */
    REPORT_PACKED = 1 << 4,    /* as lib/packed.h has it, where that form holds everything */
};

void report_histogram(struct writer *out, const struct stat_summary *stat, bool packed);

/* As a metric of a row, with its histogram. One that is empty has only its count and total. */
void report_stat(struct writer *out, const char *name, const struct stat_summary *stat,
                 bool packed);

/* The fields "metrics", "reduced", "shared" and "statuses". */
void report_metrics(struct writer *out, const struct figures *figures, const struct legend *legend,
                    unsigned detail);

/* The fields of a row of "windows" that follow its tag and thread. */
void report_row(struct writer *out, const struct figures *figures, const struct legend *legend,
                unsigned detail);

/* The entries of "units" for user and system time, which report_row has if there were ticks. */
void report_estimate_units(struct writer *out);

/* Whether some of its windows have a sampled estimate of that metric. */
bool report_has_samples(const struct figures *figures, enum metric metric);

/* These write an entry of "points" or "tags", unless it has nothing to say. */
void report_point(struct writer *out, const char *tag, const uint64_t sums[TAG_MARKER_SUMS]);
void report_tag(struct writer *out, const char *tag, const uint64_t sums[TAG_MARKER_SUMS],
                uint64_t open);

/* `sums` are those of all tags together. */
void report_anomalies(struct writer *out, const uint64_t sums[TAG_MARKER_SUMS], uint64_t lost);
