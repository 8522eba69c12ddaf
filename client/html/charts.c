/* The split of the wall time as a bar, and distributions as columns. */
#include <math.h>

#include "html/parts.h"
#include "report/bins.h"
#include "report/reduced.h"
#include "support/text.h"

#define COLUMNS 48
#define AXIS_LABELS 4

static double share_of(const struct row *row, const char *metric)
{
    double share = rows_part_ns(row, metric) / rows_split_wall_ns(row);

    return share > 1 ? 1 : share;
}

/* After --metric, the parts that are left may not tell what they are parts of. */
bool charts_has_split(const struct row *row)
{
    const struct stats *wall = row_stats(row, "wall_ns"), *cpu = row_stats(row, "cpu_ns");

    return wall && cpu && rows_split_wall_ns(row) > 0 &&
           (stats_get(wall, STAT_COUNT) == stats_get(cpu, STAT_COUNT) ||
            (row_stats(row, "runqueue_ns") && row_stats(row, "blocked_ns")));
}

static void put_bar(FILE *out, const struct row *row)
{
    fputs("<div class=\"split\">", out);
    metrics_each_part(part, METRIC_WALL) {
        double share = share_of(row, part->name);

        if (!(share > 0))
            continue;
        fprintf(out, "<i class=\"%s\" style=\"width:%.2f%%\" title=\"%s: ", part->title,
                100 * share, part->part_title);
        markup_text(out, units_share(share).text);
        fputs("\"></i>", out);
    }
    fputs("</div>", out);
}

void charts_split_cell(FILE *out, const struct row *row)
{
    if (!charts_has_split(row)) {
        fputs("<td>" UNITS_MISSING "</td>", out);
        return;
    }
    fprintf(out, "<td data-value=\"%.4f\">", share_of(row, "cpu_ns"));
    put_bar(out, row);
    fputs("</td>", out);
}

void charts_split_legend(FILE *out, const struct rows *rows)
{
    fputs("<p class=\"legend\">", out);
    metrics_each_part(part, METRIC_WALL)
        if (rows_measured(rows, part->name))
            fprintf(out, "<span><i class=\"%s\"></i>%s</span> ", part->title, part->part_title);
    fputs("</p>\n", out);
}

void charts_split_list(FILE *out, const struct row *row)
{
    if (!charts_has_split(row))
        return;
    put_bar(out, row);
    fputs("<p class=\"legend\">", out);
    metrics_each_part(part, METRIC_WALL) {
        if (!row_stats(row, part->name))
            continue;
        fprintf(out, "<span><i class=\"%s\"></i>%s ", part->title, part->part_title);
        markup_element(out, "b",
                       units_rough(reduced_row(row), units_share(share_of(row, part->name))).text);
        fputs("</span> ", out);
    }
    fputs("</p>\n", out);
}

/* A column's area is its count, so that a broader bin does not look like a peak. */
static double density(const struct bin *bin)
{
    return (double)bin->count / bin->breadth;
}

static void put_columns(FILE *out, const struct bins *bins, const char *unit)
{
    size_t median = bins_find(bins, 500), tail = bins_find(bins, 990);
    double densest = 0;

    for (size_t i = 0; i < bins->size; i++)
        densest = fmax(densest, density(&bins->items[i]));
    fputs("<div class=\"columns\">", out);
    for (size_t i = 0; i < bins->size; i++) {
        const struct bin *bin = &bins->items[i];
        const char *mark = i == median && i == tail ? "p50 p99"
                           : i == median            ? "p50"
                           : i == tail              ? "p99"
                                                    : NULL;

        fprintf(out, "<div style=\"flex:%.2f\" title=\"%s to %s: %s window%s\"", bin->breadth,
                units_amount(bin->low, unit).text, units_amount(bin->high, unit).text,
                units_exact(bin->count).text, text_plural(bin->count));
        if (mark)
            fprintf(out, " data-mark=\"%s\"%s", mark,
                    i == median && i != tail ? " class=\"median\"" : "");
        fputc('>', out);
        if (bin->count)
            fprintf(out, "<i style=\"height:%.1f%%\"></i>", 100 * density(bin) / densest);
        fputs("</div>", out);
    }
    fputs("</div>", out);
}

static double breadth_before(const struct bins *bins, size_t index)
{
    double breadth = 0;

    while (index > 0)
        breadth += bins->items[--index].breadth;
    return breadth;
}

static void put_axis(FILE *out, const struct bins *bins, const char *unit)
{
    size_t labels = bins->size < AXIS_LABELS ? bins->size : AXIS_LABELS;

    fputs("<div class=\"axis\">", out);
    for (size_t label = 0; label <= labels; label++) {
        size_t i = label * bins->size / labels;

        fprintf(out, "<span style=\"left:%.1f%%\">",
                100 * breadth_before(bins, i) / breadth_before(bins, bins->size));
        markup_text(
            out,
            units_amount(i < bins->size ? bins->items[i].low : bins->items[i - 1].high, unit).text);
        fputs("</span>", out);
    }
    fputs("</div>", out);
}

void charts_distribution(FILE *out, const struct report *report, const struct row *row,
                         const char *metric)
{
    static const enum stat_id stats[] = {STAT_MEAN, STAT_P50, STAT_P99, STAT_MAX};
    const char *unit = report_text(&report->units, metric);
    struct bins bins;

    bins_make(&bins, row_stats(row, metric), COLUMNS);
    fputs("<figure><figcaption>", out);
    markup_element(out, "strong", metrics_title(metric));
    for (size_t i = 0; i < sizeof(stats) / sizeof(*stats); i++) {
        fprintf(out, " <span>%s ", columns_stat_title(report, stats[i]).text);
        markup_element(out, "b", columns_figure(report, row, metric, stats[i]).text);
        fputs("</span>", out);
    }
    fputs("</figcaption>", out);
    if (bins.tallest > 0) {
        put_columns(out, &bins, unit);
        put_axis(out, &bins, unit);
    } else {
        fputs("<p class=\"hint\">The report has no histogram of it.</p>", out);
    }
    fputs("</figure>\n", out);
}
