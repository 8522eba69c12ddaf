#include <stdlib.h>
#include <string.h>

#include "html/page.h"
#include "html/parts.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

struct column {
    const char *metric, *stat;
};

struct layout {
    struct column *columns;
    size_t size;
    bool pid, thread, split;
};

static bool shows_pid(const json_t *report, const json_t *rows)
{
    return json_array_size(json_object_get(report, "processes")) > 1 && rows_any_has(rows, "pid");
}

static void put_id(FILE *out, const json_t *owner, const char *key)
{
    char text[24];

    snprintf(text, sizeof(text), "%lld", field_integer(owner, key));
    markup_number(out, json_object_get(owner, key), text);
}

static void put_thread(FILE *out, const json_t *row, const char *if_null)
{
    char *name = columns_thread_name(json_object_get(row, "thread"), if_null);

    markup_element(out, "td", name);
    free(name);
}

static void put_stat_heading(FILE *out, const json_t *report, const char *group, const char *stat)
{
    char title[16];

    snprintf(title, sizeof(title), "%s%s", strcmp(stat, "p999") == 0 ? "p99.9" : stat,
             field_true(report, "biased") && stat[0] == 'p' ? "*" : "");
    markup_heading(out, group, title, true);
}

static void put_stat(FILE *out, const json_t *report, const json_t *row, const char *metric,
                     const char *stat)
{
    markup_number(out, json_object_get(rows_stats(row, metric), stat),
                  columns_figure(report, row, metric, stat).text);
}

/* `stats` ends with NULL. */
static void add_columns(struct layout *layout, const json_t *rows, const char *metric,
                        const char *const *stats)
{
    for (; columns_measured(rows, metric) && *stats; stats++) {
        layout->columns = memory_resize(layout->columns, layout->size + 1, sizeof(struct column));
        layout->columns[layout->size++] = (struct column){metric, *stats};
    }
}

/* The columns of the terminal's first table. The caller frees them. */
static struct layout lay_out(const json_t *report, const struct view *view)
{
    const json_t *rows = json_object_get(report, "windows"), *row;
    struct layout layout = {.pid = shows_pid(report, rows), .thread = rows_any_has(rows, "thread")};
    const char *metric;
    json_t *unit;
    size_t i;

    json_array_foreach(rows, i, row)
        layout.split |= charts_has_split(row);
    if (view->metrics || view->narrowed) {
        json_object_foreach(json_object_get(report, "units"), metric, unit)
            add_columns(&layout, rows, metric,
                        (const char *const[]){"total", "mean", "p50", "p99", "max", NULL});
        return layout;
    }
    add_columns(&layout, rows, "cpu_ns", (const char *const[]){"total", "mean", NULL});
    add_columns(&layout, rows, "wall_ns", (const char *const[]){"mean", "p50", "p99", "max", NULL});
    add_columns(&layout, rows, "alloc_bytes", (const char *const[]){"mean", NULL});
    return layout;
}

static void put_window(FILE *out, const json_t *report, const struct layout *layout, size_t index)
{
    const json_t *row = json_array_get(json_object_get(report, "windows"), index);

    fputs("<tr><td class=\"name\">", out);
    if (index < PAGE_MAX_CARDS)
        fprintf(out, "<a href=\"#row-%zu\">", index + 1);
    markup_text(out, *field_text(row, "tag") ? field_text(row, "tag") : "(empty)");
    fputs(index < PAGE_MAX_CARDS ? "</a></td>" : "</td>", out);
    if (layout->pid)
        put_id(out, row, "pid");
    if (layout->thread)
        put_thread(out, row, "");
    markup_count(out, row, "count");
    for (size_t i = 0; i < layout->size; i++)
        put_stat(out, report, row, layout->columns[i].metric, layout->columns[i].stat);
    if (layout->split)
        charts_split_cell(out, row);
    fputs("</tr>\n", out);
}

void tables_windows(FILE *out, const json_t *report, const struct view *view)
{
    const json_t *rows = json_object_get(report, "windows");
    struct layout layout;

    if (json_array_size(rows) == 0)
        return;
    layout = lay_out(report, view);
    fputs("<section><div class=\"title\"><h2>Windows</h2>", out);
    if (layout.split)
        charts_split_legend(out, rows);
    fputs("</div>", out);
    markup_table(out, "windows");
    markup_heading(out, NULL, "tag", false);
    if (layout.pid)
        markup_heading(out, NULL, "pid", true);
    if (layout.thread)
        markup_heading(out, NULL, "thread", false);
    markup_heading(out, NULL, "count", true);
    for (size_t i = 0; i < layout.size; i++)
        put_stat_heading(out, report, metrics_title(layout.columns[i].metric),
                         layout.columns[i].stat);
    if (layout.split)
        markup_heading(out, "wall", "where it went", false);
    markup_body(out);
    for (size_t i = 0; i < json_array_size(rows); i++)
        put_window(out, report, &layout, i);
    markup_end(out);
    fputs("</section>\n", out);
    free(layout.columns);
}

static void put_ratios(FILE *out, const json_t *row)
{
    const char *name;
    json_t *ratio;

    json_object_foreach(json_object_get(row, "ratios"), name, ratio) {
        fputs("<p class=\"hint\">", out);
        markup_text(out, name);
        fprintf(out, ": %.3g</p>", json_number_value(ratio));
    }
}

static void put_metrics(FILE *out, const json_t *report, const json_t *row, bool open)
{
    static const char *const stats[] = {"total", "mean", "min", "p50",   "p90",
                                        "p99",   "p999", "max", "stddev"};
    const char *metric;
    json_t *figures;

    fprintf(out, "<details%s><summary>All metrics</summary>", open ? " open" : "");
    markup_table(out, NULL);
    markup_heading(out, NULL, "metric", false);
    markup_heading(out, NULL, "count", true);
    for (size_t i = 0; i < sizeof(stats) / sizeof(*stats); i++)
        put_stat_heading(out, report, NULL, stats[i]);
    markup_heading(out, NULL, "self", true);
    markup_body(out);
    json_object_foreach(json_object_get(row, "metrics"), metric, figures) {
        fputs("<tr>", out);
        markup_element(out, "td", metrics_title(metric));
        markup_count(out, figures, "count");
        for (size_t i = 0; i < sizeof(stats) / sizeof(*stats); i++)
            put_stat(out, report, row, metric, stats[i]);
        markup_amount(out, json_object_get(row, "self"), metric, "ns");
        fputs("</tr>\n", out);
    }
    markup_end(out);
    put_ratios(out, row);
    fputs("</details>\n", out);
}

static void put_others(FILE *out, const json_t *row, bool open)
{
    const json_t *others = json_object_get(row, "others"), *other;
    bool allocates = rows_any_has(others, "alloc_bytes");
    size_t i;

    if (json_array_size(others) == 0)
        return;
    fprintf(out, "<details%s><summary>Other threads that ran meanwhile</summary>",
            open ? " open" : "");
    markup_table(out, NULL);
    markup_heading(out, NULL, "thread", false);
    markup_heading(out, "cpu", "total", true);
    if (allocates)
        markup_heading(out, "alloc", "total", true);
    markup_body(out);
    json_array_foreach(others, i, other) {
        fputs("<tr>", out);
        put_thread(out, other, "(the rest)");
        markup_amount(out, other, "cpu_ns", "ns");
        if (allocates)
            markup_amount(out, other, "alloc_bytes", "bytes");
        fputs("</tr>\n", out);
    }
    markup_end(out);
    if (json_is_false(json_object_get(row, "others_complete")))
        fputs("<p class=\"hint\">These are lower bounds: some windows outlasted the record of "
              "slices.</p>",
              out);
    fputs("</details>\n", out);
}

void tables_cards(FILE *out, const json_t *report, const struct view *view)
{
    const json_t *rows = json_object_get(report, "windows");
    size_t count = json_array_size(rows);

    if (count == 0)
        return;
    fputs("<section><div class=\"title\"><h2>Distributions</h2><p class=\"hint\">Windows by value, "
          "on a logarithmic axis.</p></div><div class=\"cards\">\n",
          out);
    for (size_t i = 0; i < count && i < PAGE_MAX_CARDS; i++) {
        const json_t *row = json_array_get(rows, i);
        char *name = columns_row_name(report, row);
        const char *metric;
        json_t *stats;

        fprintf(out, "<article id=\"row-%zu\"><div class=\"title\">", i + 1);
        markup_element(out, "h3", name);
        fprintf(out, "<p class=\"hint\">%s window%s</p></div>",
                units_exact(field_integer(row, "count")).text,
                text_plural(field_integer(row, "count")));
        json_object_foreach(json_object_get(row, "metrics"), metric, stats)
            if (histogram_wanted(view, metric))
                charts_distribution(out, report, row, metric);
        charts_split_list(out, row);
        put_metrics(out, report, row, view->detail);
        put_others(out, row, view->others);
        fputs("</article>\n", out);
        free(name);
    }
    fputs("</div>", out);
    if (count > PAGE_MAX_CARDS)
        fprintf(out,
                "<p class=\"hint\">These are the first %d of %zu rows; --sort and --tag choose "
                "others.</p>",
                PAGE_MAX_CARDS, count);
    fputs("</section>\n", out);
}

static void put_usage(FILE *out, const json_t *usage, bool allocates)
{
    markup_count(out, usage, "slices");
    markup_amount(out, usage, "cpu_ns", "ns");
    if (allocates)
        markup_amount(out, usage, "alloc_bytes", "bytes");
    fputs("</tr>\n", out);
}

void tables_threads(FILE *out, const json_t *report)
{
    const json_t *rows = json_object_get(report, "threads"), *row;
    bool pid = shows_pid(report, rows), allocates = rows_any_has(rows, "alloc_bytes");
    size_t i;

    if (json_array_size(rows) == 0)
        return;
    fputs("<section><div class=\"title\"><h2>Threads</h2><p class=\"hint\">Totals, in or out of "
          "windows.</p></div>",
          out);
    markup_table(out, "threads");
    markup_heading(out, NULL, "label", false);
    if (pid)
        markup_heading(out, NULL, "pid", true);
    markup_heading(out, NULL, "thread", true);
    markup_heading(out, NULL, "slices", true);
    markup_heading(out, NULL, "cpu", true);
    if (allocates)
        markup_heading(out, NULL, "alloc", true);
    markup_body(out);
    json_array_foreach(rows, i, row) {
        fputs("<tr>", out);
        markup_element(out, "td",
                       field_present(row, "label") ? field_text(row, "label") : "(no label)");
        if (pid)
            put_id(out, row, "pid");
        put_id(out, row, "id");
        put_usage(out, row, allocates);
    }
    fprintf(out, "</tbody><tbody class=\"total\"><tr><td colspan=\"%d\">total</td>", 2 + pid);
    put_usage(out, json_object_get(report, "total"), allocates);
    markup_end(out);
    fputs("</section>\n", out);
}

/* `columns` holds keys and titles in turn, and ends with NULL. */
static void put_counts(FILE *out, const json_t *report, const char *key, const char *title,
                       const char *const *columns)
{
    const json_t *entries = json_object_get(report, key), *entry;
    size_t i;

    if (json_array_size(entries) == 0)
        return;
    fprintf(out, "<section><h2>%s</h2>", title);
    markup_table(out, key);
    markup_heading(out, NULL, "tag", false);
    for (const char *const *column = columns; *column; column += 2)
        if (rows_any_has(entries, column[0]))
            markup_heading(out, NULL, column[1], true);
    markup_body(out);
    json_array_foreach(entries, i, entry) {
        fputs("<tr>", out);
        markup_element(out, "td", field_text(entry, "tag"));
        for (const char *const *column = columns; *column; column += 2)
            if (rows_any_has(entries, column[0]))
                markup_count(out, entry, column[0]);
        fputs("</tr>\n", out);
    }
    markup_end(out);
    fputs("</section>\n", out);
}

void tables_markers(FILE *out, const json_t *report)
{
    put_counts(out, report, "points", "Points", (const char *const[]){"count", "count", NULL});
    put_counts(out, report, "tags", "Unpaired markers",
               (const char *const[]){"open", "still open", "unmatched_end", "unmatched end",
                                     "unclosed", "unclosed", "cut", "cut", "crossed",
                                     "closed on another thread", NULL});
}
