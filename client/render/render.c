#include "render/render.h"

#include <stdlib.h>

#include "render/parts.h"
#include "report/report.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/printer.h"
#include "support/text.h"

/* Processes named under the heading of a merged report. */
#define MAX_NAMED_PROCESSES 8

void render_json(FILE *out, const json_t *value)
{
    printer_print(out, value);
    fputc('\n', out);
}

static void print_processes(FILE *out, const json_t *report)
{
    const json_t *processes = json_object_get(report, "processes");
    size_t count = json_array_size(processes);
    char *list;

    if (count == 0 || (count == 1 && field_integer(json_array_get(processes, 0), "pid") ==
                                         field_integer(report, "pid")))
        return;
    list = memory_format("%s", "");
    for (size_t i = 0; i < count && i < MAX_NAMED_PROCESSES; i++) {
        const json_t *process = json_array_get(processes, i);
        char *longer = memory_format("%s%s%s (%lld)", list, i ? ", " : "",
                                     field_text(process, "comm"), field_integer(process, "pid"));

        free(list);
        list = longer;
    }
    text_paragraph(out, "", "Figures of %zu process%s: %s%s", count, count == 1 ? "" : "es", list,
                   count > MAX_NAMED_PROCESSES ? ", ..." : "");
    free(list);
}

static struct figure pid_of(const json_t *report)
{
    struct figure figure = {"unknown"};

    if (field_present(report, "pid"))
        snprintf(figure.text, sizeof(figure.text), "%lld", field_integer(report, "pid"));
    return figure;
}

void render_heading(FILE *out, const json_t *report)
{
    const json_t *span = json_object_get(report, "span");
    bool past = field_present(report, "history");

    text_paragraph(out, "", "%s (%s%s%s%s), measured for %s%s",
                   field_present(report, "comm") ? field_text(report, "comm") : "a process",
                   past ? "history" : "pid ", past ? "" : pid_of(report).text,
                   field_present(report, "runtime") ? ", " : "", columns_runtime(report).text,
                   field_present(span, "duration_ns")
                       ? units_time(field_number(span, "duration_ns")).text
                       : "an unknown time",
                   field_true(report, "ended") ? " until it ended" : "");
    print_processes(out, report);
}

void render_no_windows(FILE *out, const json_t *report, const struct view *view)
{
    json_int_t markers = field_integer(report, "markers");

    if (report_is_silent(report))
        fputs(field_true(report, "ended") || field_present(report, "history")
                  ? "No marker was seen.\n"
                  : "No marker seen yet: the probes are live, but no marked code has run.\n",
              out);
    else if (view->tag)
        text_paragraph(out, "", "No closed window has a tag that matches '%s'.", view->tag);
    else
        fprintf(out, "%s marker%s seen, but no window closed.\n", units_exact(markers).text,
                text_plural(markers));
}

static void print_remarks(FILE *out, json_t *report)
{
    remarks_print_bias(out, report);
    remarks_print_windows(out, report);
    remarks_print_common(out, "", report);
}

void render_windows(FILE *out, json_t *report, const struct view *view, enum render_format format)
{
    bool empty;

    view_windows(view, report);
    empty = json_array_size(json_object_get(report, "windows")) == 0;
    if (format != RENDER_TABLE && empty)
        render_no_windows(stderr, report, view);
    if (format == RENDER_JSON) {
        render_json(out, report);
        return;
    }
    if (format == RENDER_CSV) {
        csv_print_windows(out, report);
        fflush(out);
        remarks_print_windows(stderr, report);
        remarks_print_common(stderr, "", report);
        return;
    }
    render_heading(out, report);
    if (empty) {
        fputc('\n', out);
        render_no_windows(out, report, view);
    } else if (view->detail) {
        detail_print(out, report);
    } else {
        summary_print(out, report, view);
    }
    if (view->histogram)
        histogram_print(out, report, view);
    if (view->others)
        others_print(out, report);
    remarks_print_tags(out, report);
    remarks_print_apart(out, report, print_remarks);
}

/* Threads have no counters, so that one is unavailable is beside the point. */
static void forget_counters(json_t *report)
{
    json_t *unavailable = json_object_get(report, "unavailable"), *reason;
    const char *metric;
    void *next;

    json_object_foreach_safe(unavailable, next, metric, reason)
        if (!metrics_find_builtin(metric))
            json_object_del(unavailable, metric);
}

void render_threads(FILE *out, json_t *report, const struct view *view, enum render_format format)
{
    view_threads(view, report);
    if (format != RENDER_JSON)
        forget_counters(report);
    if (format == RENDER_JSON) {
        render_json(out, report);
    } else if (format == RENDER_CSV) {
        csv_print_threads(out, report);
        fflush(out);
        remarks_print_common(stderr, "", report);
    } else {
        render_heading(out, report);
        threads_print(out, report);
        remarks_print_common(out, "", report);
    }
}
