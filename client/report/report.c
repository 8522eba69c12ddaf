#include "report/report.h"

#include <stdarg.h>
#include <string.h>

#include <perfd/version.h>

#include "support/field.h"

static const char *const identity[] = {"pid",      "comm",    "exe",
                                       "build_id", "runtime", "runtime_version"};

void report_note(json_t *report, const char *format, ...)
{
    json_t *notes = field_array(report, "notes"), *note, *old;
    va_list arguments;
    size_t i;

    va_start(arguments, format);
    note = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_foreach(notes, i, old)
        if (json_equal(old, note)) {
            json_decref(note);
            return;
        }
    json_array_append_new(notes, note);
}

bool report_is_silent(const json_t *report)
{
    return field_integer(report, "markers") == 0 &&
           field_integer(json_object_get(report, "anomalies"), "lost") == 0 &&
           json_array_size(json_object_get(report, "windows")) == 0 &&
           json_array_size(json_object_get(report, "tags")) == 0;
}

void report_add_threads(json_t *report, const json_t *threads)
{
    const json_t *note;
    size_t i;

    field_copy(report, threads, "threads");
    field_copy(report, threads, "total");
    field_copy(report, threads, "gc");
    json_object_update_missing(field_object(report, "unavailable"),
                               json_object_get(threads, "unavailable"));
    json_array_foreach(json_object_get(threads, "notes"), i, note)
        if (json_is_string(note))
            report_note(report, "%s", json_string_value(note));
}

static void copy_identity(json_t *to, const json_t *from)
{
    for (size_t i = 0; i < sizeof(identity) / sizeof(*identity); i++) {
        json_object_set_new(to, identity[i], json_null());
        field_copy(to, from, identity[i]);
    }
}

static void add_numbers(json_t *to, json_t *from)
{
    const char *key;
    json_t *value;

    json_object_foreach(from, key, value)
        field_add(to, from, key);
}

/* Joins the reports' `windows` or `threads`. */
static json_t *join_rows(const json_t *reports, const char *key)
{
    json_t *rows = json_array(), *row;
    const json_t *report;
    size_t i, j;

    json_array_foreach(reports, i, report)
        json_array_foreach(json_object_get(report, key), j, row) {
            field_copy(row, report, "pid");
            json_array_append(rows, row);
        }
    return rows;
}

/* Sums the reports' `points` or `tags` by tag. */
static json_t *sum_by_tag(const json_t *reports, const char *key)
{
    json_t *seen = json_object(), *entries = json_array(), *entry;
    const json_t *report;
    size_t i, j;

    json_array_foreach(reports, i, report)
        json_array_foreach(json_object_get(report, key), j, entry) {
            json_t *sum = field_object(seen, field_text(entry, "tag"));

            if (json_object_size(sum) == 0) {
                field_copy(sum, entry, "tag");
                json_array_append(entries, sum);
            }
            add_numbers(sum, entry);
        }
    json_decref(seen);
    return entries;
}

/* Sums an object of totals. A sum that lacks some process's part is left out, but a native
 * process has no part in what only Haskell has. */
static json_t *sum_totals(const json_t *reports, const char *key)
{
    json_t *sum = json_object(), *value;
    const json_t *report;
    const char *name;
    void *next;
    size_t i;

    json_array_foreach(reports, i, report)
        add_numbers(sum, json_object_get(report, key));
    json_array_foreach(reports, i, report) {
        bool native = strcmp(field_text(report, "runtime"), "native") == 0;

        json_object_foreach_safe(sum, next, name, value)
            if (!field_present(json_object_get(report, key), name) &&
                !(native && (strncmp(name, "alloc_", 6) == 0 || strcmp(key, "gc") == 0)))
                json_object_del(sum, name);
    }
    return sum;
}

static void merge_span(json_t *merged, const json_t *reports)
{
    json_int_t start_ns = 0, end_ns = 0;
    double live_ns = 0, whole_ns = 0;
    const json_t *report;
    size_t i;

    json_array_foreach(reports, i, report) {
        const json_t *span = json_object_get(report, "span");
        json_int_t from_ns = field_integer(span, "start_unix_ns");
        json_int_t duration_ns = field_integer(span, "duration_ns");

        if (i == 0 || from_ns < start_ns)
            start_ns = from_ns;
        if (from_ns + duration_ns > end_ns)
            end_ns = from_ns + duration_ns;
        live_ns += field_number(report, "coverage") * (double)duration_ns;
        whole_ns += (double)duration_ns;
    }
    json_object_set_new(
        merged, "span",
        json_pack("{s:I,s:I}", "start_unix_ns", start_ns, "duration_ns", end_ns - start_ns));
    json_object_set_new(merged, "coverage", json_real(whole_ns > 0 ? live_ns / whole_ns : 1));
}

/* The overhead is a mean by time, and unknown if that of some process is. */
static void merge_guard(json_t *merged, const json_t *reports)
{
    double cost_ns = 0, whole_ns = 0;
    bool biased = false, known = true;
    const json_t *report;
    size_t i;

    json_array_foreach(reports, i, report) {
        double duration_ns = field_number(json_object_get(report, "span"), "duration_ns");

        biased |= field_true(report, "biased");
        known &= field_present(report, "overhead");
        cost_ns += field_number(report, "overhead") * duration_ns;
        whole_ns += duration_ns;
    }
    json_object_set_new(merged, "overhead",
                        known && whole_ns > 0 ? json_real(cost_ns / whole_ns) : json_null());
    json_object_set_new(merged, "biased", json_boolean(biased));
}

/* The mean over the markers that were seen. */
static json_t *merge_marker_cost(const json_t *reports)
{
    double cost_ns = 0, markers = 0;
    const json_t *report;
    size_t i;

    json_array_foreach(reports, i, report)
        if (field_present(report, "marker_cost_ns")) {
            cost_ns += field_number(report, "marker_cost_ns") * field_number(report, "markers");
            markers += field_number(report, "markers");
        }
    return markers > 0 ? json_integer((json_int_t)(cost_ns / markers + 0.5)) : json_null();
}

static bool all_lack(const json_t *reports, const char *metric)
{
    const json_t *report;
    size_t i;

    json_array_foreach(reports, i, report)
        if (!json_object_get(json_object_get(report, "unavailable"), metric))
            return false;
    return true;
}

/* Reasons and notes, with the name of their process where there could be doubt. */
static void merge_remarks(json_t *merged, const json_t *reports)
{
    json_t *unavailable = field_object(merged, "unavailable"), *value;
    bool several = json_array_size(reports) > 1;
    const json_t *report;
    const char *metric;
    size_t i, j;

    field_array(merged, "notes");
    json_array_foreach(reports, i, report) {
        const json_t *reasons = json_object_get(report, "unavailable");
        const char *comm = field_text(report, "comm");

        json_object_foreach(json_object_get(report, "unavailable"), metric, value)
            if (!json_object_get(unavailable, metric))
                json_object_set_new(
                    unavailable, metric,
                    all_lack(reports, metric)
                        ? json_incref(value)
                        : json_sprintf("in %s: %s", comm, field_text(reasons, metric)));
        json_array_foreach(json_object_get(report, "notes"), j, value)
            if (json_is_string(value))
                report_note(merged, "%s%s%s", several ? comm : "", several ? ": " : "",
                            json_string_value(value));
    }
}

json_t *report_merge(json_t *head, const json_t *reports)
{
    json_t *merged = json_pack("{s:i}", "schema", PERFD_REPORT_SCHEMA), *report,
           *gc = sum_totals(reports, "gc");
    json_t *processes = json_array(), *anomalies;
    bool ended = true;
    size_t i;

    copy_identity(merged, head);
    merge_span(merged, reports);
    merge_guard(merged, reports);
    json_object_set_new(merged, "processes", processes);
    json_object_set_new(merged, "windows", join_rows(reports, "windows"));
    json_object_set_new(merged, "points", sum_by_tag(reports, "points"));
    json_object_set_new(merged, "tags", sum_by_tag(reports, "tags"));
    json_object_set_new(merged, "markers", json_integer(0));
    json_object_set_new(merged, "marker_cost_ns", merge_marker_cost(reports));
    json_object_set_new(merged, "process", sum_totals(reports, "process"));
    json_object_set_new(merged, "threads", join_rows(reports, "threads"));
    json_object_set_new(merged, "total", sum_totals(reports, "total"));
    json_object_set(merged, "gc", json_object_size(gc) ? gc : json_null());
    json_decref(gc);
    anomalies = json_pack("{s:i,s:i,s:i}", "lost", 0, "unmatched_end", 0, "unclosed", 0);
    json_object_set_new(merged, "anomalies", anomalies);
    field_object(merged, "units");
    json_array_foreach(reports, i, report) {
        json_t *process = json_object();

        copy_identity(process, report);
        field_copy(process, report, "ended");
        field_copy(process, report, "span");
        field_copy(process, report, "markers");
        field_copy(process, report, "coverage");
        field_copy(process, report, "overhead");
        field_copy(process, report, "biased");
        json_array_append_new(processes, process);
        ended &= field_true(report, "ended");
        field_add(merged, report, "markers");
        add_numbers(anomalies, json_object_get(report, "anomalies"));
        json_object_update_missing(field_object(merged, "units"), json_object_get(report, "units"));
    }
    json_object_set_new(merged, "ended", json_boolean(ended));
    merge_remarks(merged, reports);
    if (field_present(head, "schema"))
        json_object_update_missing(merged, head);
    json_array_foreach(reports, i, report)
        json_object_update_missing(merged, report);
    return merged;
}

json_t *report_merge_matches(const json_t *reports)
{
    static const char *const of_windows[] = {"windows",        "points",    "tags",  "markers",
                                             "marker_cost_ns", "anomalies", "units", NULL};
    static const char *const of_threads[] = {"threads", "total", "gc", NULL};
    json_t *head = NULL, *report, *merged;
    size_t i;

    json_array_foreach(reports, i, report)
        if (!head || field_true(head, "ended"))
            head = report;
    merged = report_merge(head, reports);
    for (const char *const *key = field_present(head, "windows") ? of_threads : of_windows; *key;
         key++)
        json_object_del(merged, *key);
    if (!field_present(merged, "gc"))
        json_object_del(merged, "gc");
    return merged;
}
