#include "html/parts.h"
#include "report/responses.h"
#include "support/text.h"

/* Rows that get charts and a table of all their metrics. */
#define PAGE_MAX_CARDS 100

/* The columns of the terminal's first table. */
struct layout {
    struct stat_columns columns;
    bool pid, thread, statuses, probes, split;
};

static void put_id(FILE *out, struct number id)
{
    markup_number(out, number_get(id), units_id(id, "").text);
}

static void put_stat(FILE *out, const struct report *report, const struct row *row,
                     const char *metric, enum stat_id stat)
{
    markup_number(out, row_get(row, metric, stat), columns_figure(report, row, metric, stat).text);
}

/* It sorts by the number of 5xx. */
static void put_statuses(FILE *out, const struct report *report, const struct row *row)
{
    struct named_numbers listed = responses_listed(report->region, &row->statuses);

    fprintf(out, "<td class=\"number\" data-value=\"%lld\">",
            (long long)responses_count(&listed, RESPONSES_SERVER_ERROR));
    list_each(status, &listed) {
        fprintf(out, "<span class=\"status s%d\"><b>", responses_class(status->name));
        markup_text(out, status->name);
        fprintf(out, "</b> %s</span> ", units_number(status->value).text);
    }
    fputs("</td>", out);
}

static void put_window(FILE *out, const struct report *report, const struct layout *layout,
                       size_t index)
{
    const struct row *row = report->windows.items[index];

    fputs("<tr><td class=\"name\">", out);
    if (index < PAGE_MAX_CARDS)
        fprintf(out, "<a href=\"#row-%zu\">", index + 1);
    markup_text(out, columns_tag(row->tag));
    fputs(index < PAGE_MAX_CARDS ? "</a></td>" : "</td>", out);
    if (layout->pid)
        put_id(out, row->pid);
    if (layout->thread)
        markup_element(out, "td", columns_thread_name(report, &row->thread, ""));
    markup_count(out, row->count);
    if (layout->statuses)
        put_statuses(out, report, row);
    list_each(column, &layout->columns)
        put_stat(out, report, row, column->metric, column->stat);
    if (layout->probes)
        markup_number(out, number_get(row->probes.share[TIMED_WALL]),
                      columns_probe_share(&row->probes).text);
    if (layout->split)
        charts_split_cell(out, row);
    fputs("</tr>\n", out);
}

void tables_windows(FILE *out, const struct report *report, const struct view *view)
{
    const struct rows *rows = &report->windows;
    const struct layout layout = {.columns = columns_choose(report, view),
                                  .pid = columns_show_pid(report, rows),
                                  .thread = list_any(row, rows, row->thread.present),
                                  .statuses = list_any(row, rows, row->statuses.count),
                                  .probes = columns_any_probes(rows),
                                  .split = list_any(row, rows, charts_has_split(row))};

    if (rows->count == 0)
        return;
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
    if (layout.statuses)
        markup_heading(out, NULL, "statuses", true);
    list_each(column, &layout.columns)
        markup_heading(out, columns_metric_title(report, column->metric),
                       columns_stat_title(report, column->stat).text, true);
    if (layout.probes)
        markup_heading(out, NULL, "probes", true);
    if (layout.split)
        markup_heading(out, "wall", "where it went", false);
    markup_body(out);
    for (size_t i = 0; i < rows->count; i++)
        put_window(out, report, &layout, i);
    markup_end(out);
    fputs("</section>\n", out);
}

static void put_metrics(FILE *out, const struct report *report, const struct row *row, bool open)
{
    static const enum stat_id shown[] = {STAT_TOTAL, STAT_MEAN, STAT_MIN, STAT_P50,   STAT_P90,
                                         STAT_P99,   STAT_P999, STAT_MAX, STAT_STDDEV};

    fprintf(out, "<details%s><summary>All metrics</summary>", open ? " open" : "");
    markup_table(out, NULL);
    markup_heading(out, NULL, "metric", false);
    markup_heading(out, NULL, "count", true);
    for (size_t i = 0; i < sizeof(shown) / sizeof(*shown); i++)
        markup_heading(out, NULL, columns_stat_title(report, shown[i]).text, true);
    markup_heading(out, NULL, "self", true);
    markup_body(out);
    list_each(stats, &row->metrics) {
        fputs("<tr>", out);
        markup_element(out, "td", metrics_title(stats->metric));
        markup_count(out, stats->of[STAT_COUNT]);
        for (size_t i = 0; i < sizeof(shown) / sizeof(*shown); i++)
            put_stat(out, report, row, stats->metric, shown[i]);
        markup_number(out, number_get(rows_self(row, stats->metric)),
                      columns_self_figure(row, stats->metric).text);
        fputs("</tr>\n", out);
    }
    markup_end(out);
    list_each(ratio, &row->ratios) {
        fputs("<p class=\"hint\">", out);
        markup_text(out, ratio->name);
        fprintf(out, ": %.3g</p>", number_get(ratio->value));
    }
    fputs("</details>\n", out);
}

static void put_others(FILE *out, const struct report *report, const struct row *row, bool open)
{
    bool allocates = list_any(other, &row->others, number_known(other->alloc_bytes));

    if (row->others.count == 0)
        return;
    fprintf(out, "<details%s><summary>Other threads that ran meanwhile</summary>",
            open ? " open" : "");
    markup_table(out, NULL);
    markup_heading(out, NULL, "thread", false);
    markup_heading(out, "cpu", "total", true);
    if (allocates)
        markup_heading(out, "alloc", "total", true);
    markup_body(out);
    list_each(other, &row->others) {
        fputs("<tr>", out);
        markup_element(out, "td", columns_thread_name(report, &other->thread, "(the rest)"));
        markup_amount(out, other->cpu_ns, "ns");
        if (allocates)
            markup_amount(out, other->alloc_bytes, "bytes");
        fputs("</tr>\n", out);
    }
    markup_end(out);
    if (flag_is_false(row->others_complete))
        fprintf(out, "<p class=\"hint\">%s</p>", others_why_incomplete(row));
    fputs("</details>\n", out);
}

void tables_cards(FILE *out, const struct report *report, const struct view *view)
{
    const struct rows *rows = &report->windows;
    size_t count = rows->count;

    if (count == 0)
        return;
    fputs("<section><div class=\"title\"><h2>Distributions</h2><p class=\"hint\">Windows by value, "
          "on a logarithmic axis.</p></div><div class=\"cards\">\n",
          out);
    for (size_t i = 0; i < count && i < PAGE_MAX_CARDS; i++) {
        const struct row *row = rows->items[i];

        fprintf(out, "<article id=\"row-%zu\"><div class=\"title\">", i + 1);
        markup_element(out, "h3", columns_row_name(report, row));
        fprintf(out, "<p class=\"hint\">%s window%s</p></div>", units_number(row->count).text,
                text_plural(number_or_zero(row->count)));
        list_each(stats, &row->metrics)
            if (histogram_wanted(view, stats->metric))
                charts_distribution(out, report, row, stats->metric);
        charts_split_list(out, row);
        put_metrics(out, report, row, view->detail);
        put_others(out, report, row, view->others);
        fputs("</article>\n", out);
    }
    fputs("</div>", out);
    if (count > PAGE_MAX_CARDS)
        fprintf(out,
                "<p class=\"hint\">These are the first %d of %zu rows; --sort and --tag choose "
                "others.</p>",
                PAGE_MAX_CARDS, count);
    fputs("</section>\n", out);
}

static void put_usage(FILE *out, const struct usage *usage, bool allocates)
{
    markup_count(out, usage->slices);
    markup_number(out, number_get(usage->cpu_ns),
                  units_rough(usage->estimated, units_time(number_get(usage->cpu_ns))).text);
    if (allocates)
        markup_amount(out, usage->alloc_bytes, "bytes");
    fputs("</tr>\n", out);
}

void tables_threads(FILE *out, const struct report *report)
{
    const struct usages *rows = &report->threads;
    bool pid = columns_show_pid(report, rows);
    bool allocates = list_any(row, rows, number_known(row->alloc_bytes));

    if (rows->count == 0)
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
    list_each(row, rows) {
        fputs("<tr>", out);
        markup_element(out, "td", row->thread.label ?: "(no label)");
        if (pid)
            put_id(out, row->pid);
        put_id(out, row->thread.id);
        put_usage(out, row, allocates);
    }
    fprintf(out, "</tbody><tbody class=\"total\"><tr><td colspan=\"%d\">total</td>", 2 + pid);
    put_usage(out, &report->total, allocates);
    markup_end(out);
    fputs("</section>\n", out);
}

static void put_counts(FILE *out, const struct counts_list *entries, const char *id,
                       const char *title, const struct count_column *columns)
{
    bool shown[COUNT_IDS];

    if (entries->count == 0)
        return;
    fprintf(out, "<section><h2>%s</h2>", title);
    markup_table(out, id);
    markup_heading(out, NULL, "tag", false);
    for (const struct count_column *column = columns; column->title; column++) {
        shown[column->id] = list_any(entry, entries, number_known(entry->of[column->id]));
        if (shown[column->id])
            markup_heading(out, NULL, column->title, true);
    }
    markup_body(out);
    list_each(entry, entries) {
        fputs("<tr>", out);
        markup_element(out, "td", entry->tag);
        for (const struct count_column *column = columns; column->title; column++)
            if (shown[column->id])
                markup_count(out, entry->of[column->id]);
        fputs("</tr>\n", out);
    }
    markup_end(out);
    fputs("</section>\n", out);
}

void tables_markers(FILE *out, const struct report *report)
{
    put_counts(out, &report->points, "points", "Points", remarks_point_columns);
    put_counts(out, &report->tags, "tags", "Unpaired markers", remarks_tag_columns);
}
