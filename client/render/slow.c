/* The slowest windows: for each tag, a line on each window, and a table with a column for each. */
#include "render/slow.h"

#include <stdlib.h>
#include <string.h>

#include "render/parts.h"
#include "report/slow.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/moment.h"
#include "support/text.h"

static const struct part {
    const char *metric;
    const char *title;
    const char *words;
} parts[] = {
    {"cpu_ns", "  cpu", "On a CPU"},
    {"runqueue_ns", "  runqueue", "Waiting for a CPU"},
    {"gc_ns", "  gc", "GC pause"},
    {"blocked_ns", "  blocked", "Blocked"},
    {"blocked_mvar_ns", "    mvar", "Blocked on an MVar"},
    {"blocked_stm_ns", "    stm", "Blocked in STM"},
    {"blocked_io_ns", "    io", "Blocked on I/O"},
    {"blocked_delay_ns", "    delay", "Blocked in threadDelay"},
    {"blocked_foreign_ns", "    foreign", "Blocked in a foreign call"},
    {"blocked_other_ns", "    other", "Blocked"},
    {NULL, NULL, NULL},
};

static const struct part *find_part(const char *metric)
{
    const struct part *part = parts;

    while (part->metric && strcmp(part->metric, metric) != 0)
        part++;
    return part->metric ? part : NULL;
}

static json_t *explain(const json_t *window, const json_t *median)
{
    const json_t *metrics = json_object_get(window, "metrics");
    const struct part *part = find_part(field_text(window, "cause"));
    struct figure wall = units_time(field_number(metrics, "wall_ns"));

    if (part)
        return json_sprintf("%s: %s of %s (median %s)", part->words,
                            units_time(field_number(metrics, part->metric)).text, wall.text,
                            units_time(field_number(median, part->metric)).text);
    if (!field_present(metrics, "cpu_ns"))
        return json_sprintf("Closed on another thread, so its %s cannot be split", wall.text);
    return json_sprintf("No part stands out: %s (median %s)", wall.text,
                        units_time(field_number(median, "wall_ns")).text);
}

static void print_window(FILE *out, const json_t *report, const json_t *window, size_t number)
{
    const json_t *children = json_object_get(window, "children"), *child;
    char *thread = columns_thread_name(json_object_get(window, "thread"), "");
    char *list = memory_format("%s", "");
    char lead[24], pid[32] = "";
    size_t i;

    snprintf(lead, sizeof(lead), "  #%-3zu", number);
    if (json_array_size(json_object_get(report, "processes")) > 1 ||
        field_present(report, "history"))
        snprintf(pid, sizeof(pid), "pid %lld, ", field_integer(window, "pid"));
    text_paragraph(out, lead, "%s", field_text(window, "difference"));
    text_paragraph(out, "      ", "at %s, %sthread %s",
                   moment_exact(field_integer(window, "start_unix_ns")).text, pid, thread);
    json_array_foreach(children, i, child) {
        json_int_t count = field_integer(child, "count");
        char times[64] = "", *longer;

        if (count > 1)
            snprintf(times, sizeof(times), " (%s times)", units_exact(count).text);
        longer = memory_format("%s%s %s%s, ", list, field_text(child, "tag"),
                               units_time(field_number(child, "wall_ns")).text, times);
        free(list);
        list = longer;
    }
    if (*list)
        text_paragraph(out, "      ", "inside: %sitself %s", list,
                       units_time(field_number(window, "self_wall_ns")).text);
    free(list);
    free(thread);
}

static bool is_scaled(const json_t *window, const char *metric)
{
    const json_t *name;
    size_t i;

    json_array_foreach(json_object_get(window, "scaled"), i, name)
        if (json_is_string(name) && strcmp(json_string_value(name), metric) == 0)
            return true;
    return false;
}

/* Adds a row to `titles`, unless no window has the metric, or it is a kind of wait that none had.
 */
static void choose_row(json_t *titles, const json_t *entry, const char *metric, const char *title)
{
    bool always = strncmp(metric, "blocked_", 8) != 0 || strcmp(metric, "blocked_ns") == 0;
    const json_t *window;
    size_t i;

    json_array_foreach(json_object_get(entry, "windows"), i, window) {
        const json_t *metrics = json_object_get(window, "metrics");

        if (field_present(metrics, metric) &&
            (always || field_number(metrics, metric) > 0 ||
             field_number(json_object_get(entry, "median"), metric) > 0))
            json_object_set_new(titles, metric, json_string(title));
    }
}

/* Returns whether some figure is scaled. */
static bool print_table(FILE *out, const json_t *report, const json_t *entry)
{
    json_t *units = json_object_get(report, "units"), *titles = json_object(), *value;
    struct table *table = table_new();
    const json_t *window;
    const char *metric;
    bool scaled = false;
    size_t i;

    choose_row(titles, entry, "wall_ns", "wall");
    for (const struct part *part = parts; part->metric; part++)
        choose_row(titles, entry, part->metric, part->title);
    json_object_foreach(units, metric, value)
        if (!find_part(metric))
            choose_row(titles, entry, metric, metrics_title(metric));
    table_column(table, TABLE_KEY, NULL, "");
    json_object_foreach(titles, metric, value)
        table_cell(table, "  %s", json_string_value(value));
    table_column(table, TABLE_NUMBER, NULL, "median");
    json_object_foreach(titles, metric, value)
        table_text(table, units_value(json_object_get(json_object_get(entry, "median"), metric),
                                      field_text(units, metric))
                              .text);
    json_array_foreach(json_object_get(entry, "windows"), i, window) {
        char title[24];

        snprintf(title, sizeof(title), "#%zu", i + 1);
        table_column(table, TABLE_NUMBER, NULL, title);
        json_object_foreach(titles, metric, value) {
            scaled |= is_scaled(window, metric);
            table_cell(table, "%s%s", is_scaled(window, metric) ? "~" : "",
                       units_value(json_object_get(json_object_get(window, "metrics"), metric),
                                   field_text(units, metric))
                           .text);
        }
    }
    fputc('\n', out);
    table_finish(table, out);
    json_decref(titles);
    return scaled;
}

static void print_tag(FILE *out, const json_t *report, const json_t *entry)
{
    const json_t *windows = json_object_get(entry, "windows"), *window;
    json_int_t count = field_integer(entry, "count");
    size_t i;

    fputc('\n', out);
    text_paragraph(out, "", "%s: the median of %s window%s is %s",
                   *field_text(entry, "tag") ? field_text(entry, "tag") : "(empty)",
                   units_exact(count).text, text_plural(count),
                   units_time(field_number(json_object_get(entry, "median"), "wall_ns")).text);
    json_array_foreach(windows, i, window)
        print_window(out, report, window, i + 1);
    if (json_array_size(windows) > 0 && print_table(out, report, entry))
        text_paragraph(out, "  ~ ", "Scaled: it shared a counter.");
    if (!field_true(entry, "complete"))
        text_paragraph(out, "  ",
                       "Windows of up to %s may be missing: perfd keeps only the slowest.",
                       units_time(field_number(entry, "dropped_ns")).text);
}

static bool searched_some_time(const json_t *report)
{
    const json_t *range = json_object_get(report, "range");

    return field_integer(range, "since_unix_ns") < field_integer(range, "until_unix_ns");
}

static void print_heading(FILE *out, const json_t *report)
{
    const json_t *range = json_object_get(report, "range");
    json_int_t since_ns = field_integer(range, "since_unix_ns");
    json_int_t until_ns = field_integer(range, "until_unix_ns");
    size_t processes = json_array_size(json_object_get(report, "processes"));
    char who[48];

    if (field_present(report, "history"))
        snprintf(who, sizeof(who), "history");
    else if (processes > 1)
        snprintf(who, sizeof(who), "%zu processes", processes);
    else
        snprintf(who, sizeof(who), "pid %lld", field_integer(report, "pid"));
    if (searched_some_time(report))
        text_paragraph(out, "", "%s (%s, %s), slowest windows from %s to %s",
                       field_text(report, "comm"), who, columns_runtime(report).text,
                       moment_text(since_ns).text, moment_text(until_ns).text);
    else
        text_paragraph(out, "", "%s (%s, %s): no window from before %s is kept",
                       field_text(report, "comm"), who, columns_runtime(report).text,
                       moment_text(since_ns).text);
}

static void print_none(FILE *out, const struct view *view)
{
    if (view->tag)
        text_paragraph(out, "", "No window whose tag matches '%s' closed in that time.", view->tag);
    else
        fputs("No window closed in that time.\n", out);
}

static void print_remarks(FILE *out, json_t *report)
{
    remarks_print_anomalies(out, report);
    remarks_print_common(out, "", report);
}

void render_slow(FILE *out, json_t *report, const struct view *view, enum render_format format)
{
    json_t *entries, *entry, *window;
    size_t i, j;

    slow_view(view, report);
    entries = json_object_get(report, "slow");
    json_array_foreach(entries, i, entry)
        json_array_foreach(json_object_get(entry, "windows"), j, window)
            json_object_set_new(window, "difference",
                                explain(window, json_object_get(entry, "median")));
    if (format == RENDER_JSON)
        render_json(out, report);
    else
        print_heading(out, report);
    if (json_array_size(entries) == 0 && searched_some_time(report))
        print_none(format == RENDER_JSON ? stderr : out, view);
    if (format == RENDER_JSON)
        return;
    json_array_foreach(entries, i, entry)
        print_tag(out, report, entry);
    remarks_print_apart(out, report, print_remarks);
}
