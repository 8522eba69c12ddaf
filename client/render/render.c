#include "render/render.h"

#include "render/parts.h"
#include "report/forks.h"
#include "report/reduced.h"

static void print_windows(FILE *out, const struct report *report, const struct view *view)
{
    remarks_print_heading(out, report);
    if (!report->windows.count) {
        fputc('\n', out);
        remarks_print_no_windows(out, report, view);
    } else if (view->detail) {
        detail_print(out, report);
    } else {
        summary_print(out, report, view);
    }
    responses_print(out, report);
    if (view->histogram)
        histogram_print(out, report, view);
    if (view->others)
        others_print(out, report);
    remarks_print_tags(out, report);
    if (report->history.present)
        remarks_print_apart(out, report, health_print);
    remarks_print_apart(out, report, remarks_print_all);
}

static void print_threads(FILE *out, const struct report *report)
{
    remarks_print_heading(out, report);
    threads_print(out, report);
    remarks_print_common(out, "", report);
    remarks_print_tags(out, report);
    remarks_print_anomalies(out, report);
}

static const struct report_format table = {print_windows, print_threads, .holds_remarks = true};

#define ADDRESS_OF(id, format) &(format),
static const struct report_format *const formats[] = {&table, RENDER_FORMATS(ADDRESS_OF)};

void render_windows(FILE *out, struct report *report, const struct view *view,
                    enum render_format format)
{
    view_windows(view, report);
    /* These tables do not give the count behind each figure. */
    if (format == RENDER_TABLE && !view->detail && !view->metrics && !view->narrowed)
        list_each(row, &report->windows)
            list_keep(stats, &row->metrics, !reduced_too_few(row, stats->metric));
    if (format == RENDER_TABLE)
        forks_fit(report, view->metrics || view->narrowed);
    if (format != RENDER_TABLE && !report->windows.count)
        remarks_print_no_windows(stderr, report, view);
    formats[format]->print_windows(out, report, view);
    if (!formats[format]->holds_remarks) {
        fflush(out);
        remarks_print_windows(stderr, report);
        remarks_print_common(stderr, "", report);
    }
}

void render_threads(FILE *out, struct report *report, const struct view *view,
                    enum render_format format)
{
    view_threads(view, report);
    /* Threads have no counters, so that one is unavailable is beside the point. */
    if (format != RENDER_JSON)
        list_keep(reason, &report->unavailable, metrics_find_builtin(reason->name));
    formats[format]->print_threads(out, report);
    if (!formats[format]->holds_remarks) {
        fflush(out);
        remarks_print_common(stderr, "", report);
        remarks_print_anomalies(stderr, report);
    }
}
