#include "compare/print.h"

#include "render/parts.h"
#include "support/colour.h"
#include "support/text.h"

/* Of warnings, and of failures. */
#define MAX_LISTED 20

const char *const comparison_verdict_names[] = {
    [VERDICT_OK] = "ok",          [VERDICT_UNCLEAR] = "unclear", [VERDICT_BETTER] = "better",
    [VERDICT_UNLIKE] = "unlike",  [VERDICT_WORSE] = "worse",     [VERDICT_TOO_FEW] = "too_few",
    [VERDICT_UNKNOWN] = "unknown"};

static struct figure format_ratio(double ratio)
{
    double change = ratio - 1;
    struct figure figure = {"0.0%"};

    if (!isfinite(ratio))
        return isnan(ratio) ? (struct figure){UNITS_MISSING} : (struct figure){"+inf"};
    if (change >= 9)
        snprintf(figure.text, sizeof(figure.text), "%sx", units_count(ratio).text);
    else if (fabs(change) >= 0.0005)
        snprintf(figure.text, sizeof(figure.text), "%+.*f%%", fabs(change) < 0.9995, change * 100);
    return figure;
}

static struct figure format_value(const struct finding *finding, double value)
{
    return finding->of_responses ? units_share(value) : units_amount(value, finding->unit);
}

static void add_finding(struct table *table, const struct finding *finding, bool same_tag)
{
    const struct change *change = &finding->change;
    const struct figure figures[] = {
        units_exact(llround(change->old_count)),
        units_exact(llround(change->new_count)),
        format_value(finding, change->old),
        format_value(finding, change->new),
        format_ratio(change_ratio(change)),
        format_ratio(change->low),
        format_ratio(change->high),
    };
    size_t count = sizeof(figures) / sizeof(*figures);

    table_text_back(table, count + 2, same_tag ? "" : columns_tag(finding->tag));
    table_text_back(table, count + 1, metrics_title(finding->metric));
    for (size_t i = 0; i < count; i++)
        table_text_back(table, count - i, figures[i].text);
    table_text(table, finding->verdict == VERDICT_TOO_FEW ? "too few"
                      : finding->verdict == VERDICT_WORSE && finding->gated
                          ? "WORSE"
                          : comparison_verdict_names[finding->verdict]);
}

static struct table *start_table(const char *stat)
{
    struct table *table = table_new();

    table_column(table, TABLE_KEY, NULL, "tag");
    table_column(table, TABLE_KEY, NULL, "metric");
    table_column(table, TABLE_NUMBER, "windows", "old");
    table_column(table, TABLE_NUMBER, "windows", "new");
    table_column(table, TABLE_NUMBER, stat, "old");
    table_column(table, TABLE_NUMBER, stat, "new");
    table_column(table, TABLE_NUMBER, NULL, "change");
    table_column(table, TABLE_NUMBER, "interval", "from");
    table_column(table, TABLE_NUMBER, "interval", "to");
    table_column(table, TABLE_TEXT, NULL, "verdict");
    return table;
}

/* Every gated metric, or those of the others that changed. */
static void print_changes(FILE *out, const struct comparison *result, bool gated)
{
    struct table *table = NULL;
    const char *tag = NULL;

    list_each(finding, &result->changes) {
        if (finding->outside || finding->gated != gated ||
            !(gated || finding->verdict == VERDICT_WORSE || finding->verdict == VERDICT_BETTER))
            continue;
        table = table ?: start_table(stats_names[result->gate.stat]);
        add_finding(table, finding, tag == finding->tag);
        tag = finding->tag;
    }
    if (!table)
        return;
    fputs(gated
              ? "\n"
              : "\nOther metrics that changed, which fail nothing unless --metric names them:\n\n",
          out);
    table_finish(table, out);
}

static void print_outside(FILE *out, const struct comparison *result)
{
    struct table *table = NULL;

    list_each(finding, &result->changes) {
        bool first = !table;

        if (!finding->outside)
            continue;
        table = table ?: start_table(stats_names[STAT_MEAN]);
        add_finding(table, finding, !first);
    }
    if (!table)
        return;
    fputs(
        "\nThe rest of the process's work, divided by all windows; its CPU time fails nothing:\n\n",
        out);
    table_finish(table, out);
}

static void print_side(FILE *out, const char *lead, const struct side_files *files)
{
    if (files->count == 1)
        text_paragraph(out, lead, "%s", files->items[0]->name);
    else
        text_paragraph(out, lead, "%zu runs, %s to %s", files->count, files->items[0]->name,
                       files->items[files->count - 1]->name);
}

static void print_verdict(FILE *out, const struct comparison *result)
{
    double percent = 100 * result->gate.threshold;
    bool colour = colour_wanted(out), passed = result->outcome == OUTCOME_PASS;
    size_t worse = 0, unclear = 0;

    list_each(finding, &result->changes) {
        worse += finding->gated && finding->verdict == VERDICT_WORSE;
        unclear += finding->gated && !finding->outside && finding->verdict == VERDICT_UNCLEAR;
    }
    fputc('\n', out);
    if (unclear)
        text_paragraph(out, "",
                       "%zu figure%s unclear: noise could hide more than %g%%. More runs or longer "
                       "ones narrow the intervals.",
                       unclear, unclear == 1 ? " is" : "s are", percent);
    if (list_any(finding, &result->changes, finding->gated && finding->verdict == VERDICT_UNLIKE))
        text_paragraph(
            out, "",
            "A figure that is unlike fell while the statuses changed, so it shows no gain.");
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

void comparison_print(FILE *out, const struct comparison *result)
{
    static const struct count_column windows[] = {{COUNT_ALL, "windows"}, {0}};

    print_side(out, "Old: ", &result->old->files);
    print_side(out, "New: ", &result->new->files);
    fprintf(out, "Figures are per window. The intervals hold together with %g%% confidence.\n",
            100 * COMPARE_CONFIDENCE);
    print_changes(out, result, true);
    print_outside(out, result);
    print_changes(out, result, false);
    remarks_print_counts(out, &result->new_tags, "new tag", windows);
    remarks_print_counts(out, &result->gone_tags, "tag that has gone", windows);
    print_verdict(out, result);
}

static void say_each(const struct strings *sentences, const char *lead)
{
    for (size_t i = 0; i < sentences->count && i < MAX_LISTED; i++)
        text_say("%s%s", lead, sentences->items[i]->text);
    if (sentences->count > MAX_LISTED)
        text_say("%sand %zu more; --json lists all", lead, sentences->count - MAX_LISTED);
}

void comparison_say(const struct comparison *result)
{
    say_each(&result->warnings, "warning: ");
    say_each(&result->failures, "");
}
