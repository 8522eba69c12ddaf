/* Rows with windows for which perfd had dropped some classes of probes. */
#pragma once

#include "report/types.h"

#define REDUCED_TELLING_SHARE 0.1

static inline bool reduced_row(const struct row *row)
{
    return number_get(row->reduced.count) > 0;
}

static inline bool reduced_any(const struct rows *rows)
{
    return list_any(row, rows, reduced_row(row));
}

/* Whether that left some of the row's windows, or all, without the metric. */
static inline bool reduced_lacks(const struct row *row, const char *metric)
{
    return reduced_row(row) && !(row_get(row, metric, STAT_COUNT) >= number_get(row->count));
}

/* Whether so few windows have it that it says nothing of the row. They are those from before the
 * probes were dropped, which the probes slowed most. */
static inline bool reduced_too_few(const struct row *row, const char *metric)
{
    return reduced_row(row) &&
           row_get(row, metric, STAT_COUNT) < REDUCED_TELLING_SHARE * number_get(row->count);
}

/* Whether they are an estimate from samples, which stands in for dropped probes. */
static inline bool reduced_sampled(const struct stats *stats)
{
    return stats && number_known(stats->samples);
}

static inline void reduced_add(struct reduced *sum, const struct reduced *part)
{
    sum->present |= part->present;
    number_add(&sum->count, part->count);
    number_add(&sum->wakeups, part->wakeups);
    number_add(&sum->slices, part->slices);
    number_add(&sum->collections, part->collections);
    number_add(&sum->forks, part->forks);
    number_add(&sum->switches, part->switches);
}
