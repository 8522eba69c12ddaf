/* The queue before the windows, which is shown only where it matters. */
#include "render/parts.h"
#include "report/reduced.h"
#include "report/stats.h"
#include "support/text.h"

/* Less than this is the ordinary delay of a wake-up. */
#define NOTABLE_NS 1e6
#define NOTABLE_SHARE 0.25 /* of the wall time */
/* Less than this in all is a hiccup, and no overload. */
#define OVERLOAD_TOTAL_NS 2e8

bool queue_matters(double queued_ns, double wall_ns)
{
    return queued_ns >= NOTABLE_NS && queued_ns >= NOTABLE_SHARE * wall_ns;
}

static bool is_overloaded(const struct row *row)
{
    return !reduced_too_few(row, "queued_ns") &&
           row_get(row, "queued_ns", STAT_TOTAL) >= OVERLOAD_TOTAL_NS &&
           queue_matters(row_get(row, "queued_ns", STAT_MEAN), row_get(row, "wall_ns", STAT_MEAN));
}

void queue_print(FILE *out, const struct report *report)
{
    static const enum stat_id each[] = {STAT_MEAN, STAT_P50, STAT_P99, STAT_MAX};
    const struct rows *rows = &report->windows;
    struct table *table;

    if (!list_any(row, rows, is_overloaded(row)))
        return;
    table = columns_start(out, report);
    for (size_t i = 0; i < sizeof(each) / sizeof(*each); i++)
        columns_stat(table, report, rows, "queued before it opened", NULL, "queued_ns", each[i]);
    table_finish(table, out);
}

void queue_print_overload(FILE *out, const char *gap, const struct report *report,
                          const struct rows *rows)
{
    const struct row *worst = NULL;

    list_each(row, rows)
        if (is_overloaded(row) && (!worst || row_get(row, "queued_ns", STAT_TOTAL) >
                                                 row_get(worst, "queued_ns", STAT_TOTAL)))
            worst = row;
    if (!worst)
        return;
    fputs(gap, out);
    text_paragraph(out, "",
                   "The process is overloaded: work waits for its turn to run. On average, %s "
                   "was queued for %s before it opened, on top of its wall time of %s.",
                   columns_row_name(report, worst),
                   units_time(row_get(worst, "queued_ns", STAT_MEAN)).text,
                   units_time(row_get(worst, "wall_ns", STAT_MEAN)).text);
}
