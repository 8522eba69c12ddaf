#include "query/fetch.h"

#include <string.h>

#include "query/range.h"
#include "report/report.h"
#include "support/moment.h"

static struct report *ask(const struct query *query, enum rows_by by, bool histograms)
{
    json_t *request = json_pack("{s:I,s:s,s:b,s:b}", query->key, query->value, "by",
                                rows_by_names[by], "histograms", histograms, "corrected",
                                histograms || query->options->view.corrected);

    return connection_read_report(query->connection, "Windows", request, query->region);
}

/* Without histograms only perfd can fold, so the rows of crowded tags come from a second report. */
static bool fold(const struct query *query, struct report *report)
{
    struct report *labelled;

    view_keep_tags(&query->options->view, report);
    if (!rows_crowded(report))
        return true;
    labelled = ask(query, ROWS_BY_LABEL, false);
    if (labelled)
        rows_fold(report, &labelled->windows);
    return labelled;
}

struct report *fetch_windows(const struct query *query, struct view *view)
{
    const struct options *options = query->options;
    const struct view *wanted = &options->view;
    bool folds = wanted->fold && wanted->by == ROWS_BY_THREAD;
    /* A span's rows must all cover the same time, which those of two reports would not. */
    bool histograms = options->format == RENDER_JSON || wanted->detail || wanted->others ||
                      wanted->histogram || !options->pid ||
                      (folds && strcmp(query->key, "span") == 0);
    struct report *report = ask(query, wanted->by, histograms);

    if (!report || !options->pid)
        return report;
    if (folds && !histograms && !fold(query, report))
        return NULL;
    view->by = ROWS_BY_THREAD;
    view->fold = folds && histograms;
    return report;
}

struct report *fetch_slow(const struct query *query)
{
    json_t *request = json_pack("{s:I}", query->key, query->value);
    struct report *report;
    int64_t asked_ns, kept_ns;

    range_add(query->options, request);
    asked_ns = json_integer_value(json_object_get(request, "since_unix_ns"));
    report = connection_read_report(query->connection, "Slow", request, query->region);
    kept_ns = report ? number_or_zero(report->range.since_unix_ns) : 0;
    if (report && (query->options->given & OPTIONS_RANGE) && asked_ns < kept_ns)
        report_note(report,
                    "nothing before %s was searched, as --pid looks back for an hour at most, and "
                    "not past an attach or reset; --unit and --comm read the history",
                    moment_text(kept_ns).text);
    return report;
}

struct report *fetch_threads(const struct query *query)
{
    return connection_read_report(query->connection, "Threads",
                                  json_pack("{s:I}", query->key, query->value), query->region);
}
