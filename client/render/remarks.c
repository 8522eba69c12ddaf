#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "render/parts.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

/* Rows in a table of counts by tag. */
#define MAX_LISTED_TAGS 20

void remarks_print_counts(FILE *out, const json_t *entries, const char *title,
                          const char *const *columns)
{
    size_t size = json_array_size(entries), shown = size < MAX_LISTED_TAGS ? size : MAX_LISTED_TAGS;
    struct table *table;

    if (size == 0)
        return;
    table = table_new();
    table_column(table, TABLE_KEY, NULL, title);
    for (size_t i = 0; i < shown; i++)
        table_text(table, field_text(json_array_get(entries, i), "tag"));
    for (; *columns; columns += 2) {
        bool any = false;

        for (size_t i = 0; i < shown; i++)
            any |= field_integer(json_array_get(entries, i), columns[0]) != 0;
        if (!any)
            continue;
        table_column(table, TABLE_NUMBER, NULL, columns[1]);
        for (size_t i = 0; i < shown; i++)
            table_text(table,
                       units_exact(field_integer(json_array_get(entries, i), columns[0])).text);
    }
    fputc('\n', out);
    table_finish(table, out);
    if (shown < size)
        fprintf(out, "and %s more; --json lists all\n",
                units_exact((long long)(size - shown)).text);
}

void remarks_print_tags(FILE *out, const json_t *report)
{
    remarks_print_counts(out, json_object_get(report, "points"), "point",
                         (const char *const[]){"count", "count", NULL});
    remarks_print_counts(out, json_object_get(report, "tags"), "tag",
                         (const char *const[]){"open", "still open", "unmatched_end",
                                               "unmatched end", "unclosed", "unclosed", "cut",
                                               "cut", "crossed", "closed on another thread", NULL});
}

static void print_outside(FILE *out, const json_t *process)
{
    static const char *const shares[][3] = {{"cpu_ns", "cpu_in_windows_ns", "CPU time"},
                                            {"alloc_bytes", "alloc_in_windows_bytes", "allocated"}};
    char parts[2][96] = {"", ""};

    for (int i = 0; i < 2; i++) {
        double whole = field_number(process, shares[i][0]);

        if (whole > 0 && field_present(process, shares[i][1]))
            snprintf(parts[i], sizeof(parts[i]), "%s of %s %s",
                     units_share(fmax(0, 1 - field_number(process, shares[i][1]) / whole)).text,
                     (i ? units_bytes(whole) : units_time(whole)).text, shares[i][2]);
    }
    if (*parts[0] || *parts[1])
        text_paragraph(out, "", "Outside every window: %s%s%s.", parts[0],
                       *parts[0] && *parts[1] ? ", " : "", parts[1]);
}

void remarks_print_anomalies(FILE *out, const json_t *report)
{
    const json_t *anomalies = json_object_get(report, "anomalies");
    json_int_t lost = field_integer(anomalies, "lost");
    json_int_t unmatched = field_integer(anomalies, "unmatched_end");
    json_int_t unclosed = field_integer(anomalies, "unclosed");
    json_int_t cut = field_integer(anomalies, "cut");

    if (lost)
        text_paragraph(out, "", "%s marker%s lost; the windows that they touch are left out.",
                       units_exact(lost).text, lost == 1 ? " was" : "s were");
    if (unmatched)
        text_paragraph(out, "",
                       "%s unmatched end%s: no start was seen, as when a window opened before the "
                       "measurement.",
                       units_exact(unmatched).text, text_plural(unmatched));
    if (unclosed)
        text_paragraph(out, "",
                       "%s unclosed window%s: no end was seen, as when an exception skips it.",
                       units_exact(unclosed).text, text_plural(unclosed));
    if (cut)
        text_paragraph(out, "", "%s window%s cut by a pause of the probes.", units_exact(cut).text,
                       cut == 1 ? " was" : "s were");
}

struct inexact {
    const char *metric;
    double lowest, highest; /* of counted_share; highest is negative if there is none */
    json_int_t missing;
    bool estimated;
};

/* One for each of the report's `units`, which the caller frees. It takes a row at a time, since
 * the rows of a large report do not stay in the cache. */
static struct inexact *find_inexact(const json_t *report)
{
    json_t *units = json_object_get(report, "units"), *value;
    struct inexact *found = memory_zeroed(json_object_size(units), sizeof(*found)), *end = found;
    const char *metric;
    size_t i;

    json_object_foreach(units, metric, value)
        *end++ = (struct inexact){.metric = metric, .lowest = 2, .highest = -1};
    json_array_foreach(json_object_get(report, "windows"), i, value) {
        const json_t *metrics = json_object_get(value, "metrics");
        json_int_t count = field_integer(value, "count");

        for (struct inexact *each = found; each < end; each++) {
            const json_t *stats = json_object_get(metrics, each->metric);

            each->estimated |= field_true(stats, "estimated");
            if (stats)
                each->missing += count - field_integer(stats, "count");
            if (field_present(stats, "counted_share")) {
                each->lowest = fmin(each->lowest, field_number(stats, "counted_share"));
                each->highest = fmax(each->highest, field_number(stats, "counted_share"));
            }
        }
    }
    return found;
}

/* Says of each metric whether it was scaled or estimated, or missing from some windows. */
static void print_inexact(FILE *out, const json_t *report)
{
    struct inexact *found = find_inexact(report);
    bool estimated = false;

    for (size_t i = 0; i < json_object_size(json_object_get(report, "units")); i++) {
        const char *metric = found[i].metric;
        double lowest = found[i].lowest, highest = found[i].highest;
        json_int_t missing = found[i].missing;

        estimated |= found[i].estimated;
        if (highest >= 0)
            text_paragraph(out, "~ ",
                           "%s is scaled: it shared a counter, and counted for %s%s%s of "
                           "the CPU time.",
                           metric, units_share(lowest).text, highest > lowest ? " to " : "",
                           highest > lowest ? units_share(highest).text : "");
        if (missing > 0 && (!metrics_find_builtin(metric) || metrics_match("cpu", metric)))
            text_paragraph(out, "",
                           "%s was not measured in %s window%s; its figures cover the rest.",
                           metrics_title(metric), units_exact(missing).text, text_plural(missing));
    }
    free(found);
    if (estimated)
        text_paragraph(out, "~ ", "User and system time are estimated from the kernel's ticks.");
}

void remarks_print_windows(FILE *out, const json_t *report)
{
    json_int_t omitted = field_integer(report, "omitted_rows");

    if (omitted)
        fprintf(out, "%s more row%s left out by -n.\n", units_exact(omitted).text,
                omitted == 1 ? " is" : "s are");
    if (json_array_size(json_object_get(report, "windows")) > 0) {
        print_outside(out, json_object_get(report, "process"));
        if (field_present(report, "marker_cost_ns"))
            text_paragraph(out, "", "A marker costs %s%s",
                           units_time(field_number(report, "marker_cost_ns")).text,
                           field_true(report, "corrected")
                               ? "; wall and CPU times are corrected for that."
                               : ", which the times include; --corrected subtracts it.");
    }
    print_inexact(out, report);
    remarks_print_anomalies(out, report);
}

void remarks_print_bias(FILE *out, json_t *report)
{
    json_t *notes = json_object_get(report, "notes");
    bool explained = false;

    if (!field_true(report, "biased") || json_array_size(json_object_get(report, "windows")) == 0)
        return;
    for (size_t i = 0; i < json_array_size(notes);) {
        const char *note = json_string_value(json_array_get(notes, i));

        if (!note || !strstr(note, "biased")) {
            i++;
            continue;
        }
        text_paragraph(out, "* ", "Note: %s", note);
        json_array_remove(notes, i);
        explained = true;
    }
    if (!explained)
        text_paragraph(out, "* ", "The percentiles are biased low, as the probes were paused.");
}

json_t *remarks_group_unavailable(const json_t *report)
{
    json_t *unavailable = json_object_get(report, "unavailable"), *reasons = json_object(), *value;
    const char *key;

    json_object_foreach(unavailable, key, value) {
        const char *reason = field_text(unavailable, key), *names = field_text(reasons, reason);

        json_object_set_new(reasons, reason,
                            json_sprintf("%s%s%s", names, *names ? ", " : "", metrics_title(key)));
    }
    return reasons;
}

void remarks_print_common(FILE *out, const char *lead, const json_t *report)
{
    json_t *reasons = remarks_group_unavailable(report), *value;
    char indented[TEXT_COLUMNS];
    const char *key;
    size_t i;

    /* perfd's note says what the pauses mean. */
    if (field_true(report, "biased"))
        text_paragraph(out, lead, "Coverage is %s, and the estimated overhead %s.",
                       columns_share(report, "coverage").text,
                       columns_share(report, "overhead").text);
    else if (field_present(report, "coverage") && field_number(report, "coverage") < 1)
        text_paragraph(out, lead,
                       "Coverage is %s: the probes were not live for the rest of the time, and "
                       "the figures leave it out.",
                       units_share(field_number(report, "coverage")).text);
    snprintf(indented, sizeof(indented), "%s  ", lead);
    json_object_foreach(reasons, key, value) {
        const char *names = json_string_value(value);

        if (strlen(lead) + sizeof("Unavailable:  ().") + strlen(names) + strlen(key) <=
            TEXT_COLUMNS) {
            text_paragraph(out, lead, "Unavailable: %s (%s).", names, key);
        } else {
            text_paragraph(out, lead, "Unavailable: %s", names);
            text_paragraph(out, indented, "%s", key);
        }
    }
    json_decref(reasons);
    json_array_foreach(json_object_get(report, "notes"), i, value)
        if (json_is_string(value))
            text_paragraph(out, lead, "Note: %s", json_string_value(value));
}

void remarks_print_apart(FILE *out, json_t *report, void (*print)(FILE *out, json_t *report))
{
    char *text = NULL;
    size_t size = 0;
    FILE *buffer = memory_checked(open_memstream(&text, &size));

    print(buffer, report);
    fclose(buffer);
    if (size > 0)
        fprintf(out, "\n%s", text);
    free(text);
}
