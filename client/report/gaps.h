/* What a report lacks through perfd's doing, so that no sentence blames it on the program. */
#pragma once

#include "report/types.h"

/* Also if the report does not give its coverage. */
static inline bool gaps_cover_all(const struct report *report)
{
    return !(number_get(report->coverage) < 1);
}

static inline int64_t gaps_lost_markers(const struct report *report)
{
    return number_or_zero(report->anomalies.of[COUNT_LOST]);
}

/* Whether perfd saw a part of some windows and gave up on them. */
static inline bool gaps_dropped_windows(const struct counts *counts)
{
    return number_or_zero(counts->of[COUNT_CUT]) || number_or_zero(counts->of[COUNT_BROKEN]) ||
           number_or_zero(counts->of[COUNT_EVICTED]);
}

/* Whether windows of any tag may have passed unseen, in a pause or among lost markers. */
static inline bool gaps_hide_windows(const struct report *report)
{
    return report->biased || gaps_lost_markers(report);
}

/* Either of the two above. */
static inline bool gaps_missed_windows(const struct report *report)
{
    return gaps_hide_windows(report) || gaps_dropped_windows(&report->anomalies);
}
