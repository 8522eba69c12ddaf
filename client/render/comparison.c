#include "render/comparison.h"

#include <math.h>
#include <string.h>

#include "render/parts.h"
#include "support/colour.h"
#include "support/field.h"
#include "support/text.h"

/* Of warnings, and of failures. */
#define MAX_LISTED 20

static bool has_verdict(const json_t *entry, const char *verdict)
{
    return strcmp(field_text(entry, "verdict"), verdict) == 0;
}

/* A change that is null has no bound. */
static struct figure format_change(const json_t *entry, const char *key)
{
    double change = field_number(entry, key);
    struct figure figure = {"0.0%"};

    if (!field_present(entry, key))
        return (struct figure){"+inf"};
    if (change >= 9)
        snprintf(figure.text, sizeof(figure.text), "%sx", units_count(change + 1).text);
    else if (fabs(change) >= 0.0005)
        snprintf(figure.text, sizeof(figure.text), "%+.*f%%", fabs(change) < 0.9995, change * 100);
    return figure;
}

static void add_entry(struct table *table, const json_t *entry, bool same_tag)
{
    const json_t *old = json_object_get(entry, "old"), *new = json_object_get(entry, "new");
    const char *unit = field_text(entry, "unit"), *tag = field_text(entry, "tag");
    bool known = !has_verdict(entry, "too_few") && !has_verdict(entry, "unknown");
    bool valued = field_present(old, "value") && field_present(new, "value");
    const char *cells[] = {
        same_tag ? ""
        : *tag   ? tag
                 : "(empty)",
        metrics_title(field_text(entry, "metric")),
    };
    const struct figure figures[] = {
        units_exact(field_integer(old, "count")),
        units_exact(field_integer(new, "count")),
        units_value(json_object_get(old, "value"), unit),
        units_value(json_object_get(new, "value"), unit),
        valued ? format_change(entry, "change") : (struct figure){UNITS_MISSING},
        known ? format_change(entry, "low") : (struct figure){UNITS_MISSING},
        known ? format_change(entry, "high") : (struct figure){UNITS_MISSING},
    };
    size_t count = sizeof(figures) / sizeof(*figures);

    table_text_back(table, count + 2, cells[0]);
    table_text_back(table, count + 1, cells[1]);
    for (size_t i = 0; i < count; i++)
        table_text_back(table, count - i, figures[i].text);
    table_text(table, has_verdict(entry, "too_few") ? "too few"
                      : has_verdict(entry, "worse") && field_true(entry, "gated")
                          ? "WORSE"
                          : field_text(entry, "verdict"));
}

static struct table *start_table(const json_t *result)
{
    struct table *table = table_new();

    table_column(table, TABLE_KEY, NULL, "tag");
    table_column(table, TABLE_KEY, NULL, "metric");
    table_column(table, TABLE_NUMBER, "windows", "old");
    table_column(table, TABLE_NUMBER, "windows", "new");
    table_column(table, TABLE_NUMBER, field_text(result, "stat"), "old");
    table_column(table, TABLE_NUMBER, field_text(result, "stat"), "new");
    table_column(table, TABLE_NUMBER, NULL, "change");
    table_column(table, TABLE_NUMBER, "interval", "from");
    table_column(table, TABLE_NUMBER, "interval", "to");
    table_column(table, TABLE_TEXT, NULL, "verdict");
    return table;
}

/* Every gated metric, or those of the others that changed. */
static void print_changes(FILE *out, const json_t *result, bool gated)
{
    struct table *table = NULL;
    const json_t *entry;
    const char *tag = NULL;
    size_t i;

    json_array_foreach(json_object_get(result, "changes"), i, entry) {
        if (field_true(entry, "gated") != gated ||
            !(gated || has_verdict(entry, "worse") || has_verdict(entry, "better")))
            continue;
        if (!table)
            table = start_table(result);
        add_entry(table, entry, tag && strcmp(tag, field_text(entry, "tag")) == 0);
        tag = field_text(entry, "tag");
    }
    if (!table)
        return;
    fputs(gated
              ? "\n"
              : "\nOther metrics that changed, which fail nothing unless --metric names them:\n\n",
          out);
    table_finish(table, out);
}

static void print_tags(FILE *out, const json_t *tags, const char *title)
{
    remarks_print_counts(out, tags, title, (const char *const[]){"count", "windows", NULL});
}

static void print_side(FILE *out, const char *lead, const json_t *files)
{
    size_t count = json_array_size(files);
    const char *first = field_text(json_array_get(files, 0), "file");

    if (count == 1)
        text_paragraph(out, lead, "%s", first);
    else
        text_paragraph(out, lead, "%zu runs, %s to %s", count, first,
                       field_text(json_array_get(files, count - 1), "file"));
}

static void print_verdict(FILE *out, const json_t *result)
{
    double percent = 100 * field_number(result, "threshold");
    bool colour = colour_wanted(out), passed = strcmp(field_text(result, "result"), "pass") == 0;
    size_t worse = 0, unclear = 0, i;
    const json_t *entry;

    json_array_foreach(json_object_get(result, "changes"), i, entry) {
        worse += field_true(entry, "gated") && has_verdict(entry, "worse");
        unclear += field_true(entry, "gated") && has_verdict(entry, "unclear");
    }
    fputc('\n', out);
    if (unclear)
        text_paragraph(out, "",
                       "%zu figure%s unclear: noise could hide more than %g%%. More runs or longer "
                       "ones narrow the intervals.",
                       unclear, unclear == 1 ? " is" : "s are", percent);
    if (colour)
        fputs(worse ? COLOUR_RED : passed ? COLOUR_GREEN : COLOUR_YELLOW, out);
    if (worse)
        fprintf(out, "Regression: %zu figure%s worse by more than %g%% and beyond noise.", worse,
                worse == 1 ? " is" : "s are", percent);
    else if (passed)
        fprintf(out, "Pass: no gated figure is worse by more than %g%% and beyond noise.", percent);
    else
        fputs("Undecided: not all that is gated could be compared.", out);
    fprintf(out, "%s\n", colour ? COLOUR_RESET : "");
}

void comparison_print(FILE *out, const json_t *result)
{
    print_side(out, "Old: ", json_object_get(result, "old"));
    print_side(out, "New: ", json_object_get(result, "new"));
    fprintf(out, "Figures are per window. The intervals hold together with %g%% confidence.\n",
            100 * field_number(result, "confidence"));
    print_changes(out, result, true);
    print_changes(out, result, false);
    print_tags(out, json_object_get(result, "new_tags"), "new tag");
    print_tags(out, json_object_get(result, "gone_tags"), "tag that has gone");
    print_verdict(out, result);
}

static void say_each(const json_t *sentences, const char *lead)
{
    size_t size = json_array_size(sentences);

    for (size_t i = 0; i < size && i < MAX_LISTED; i++)
        text_say("%s%s", lead, json_string_value(json_array_get(sentences, i)));
    if (size > MAX_LISTED)
        text_say("%sand %zu more; --json lists all", lead, size - MAX_LISTED);
}

void comparison_say(const json_t *result)
{
    say_each(json_object_get(result, "warnings"), "warning: ");
    say_each(json_object_get(result, "failures"), "");
}
