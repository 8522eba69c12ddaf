/* The drawings of --histogram, one per row and metric. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "render/parts.h"
#include "report/bins.h"
#include "support/colour.h"
#include "support/text.h"

#define MAX_LINES 16
#define BAR_COLUMNS 48

struct pen {
    FILE *out;
    bool colour;
    bool blocks; /* Unicode's, in eighths of a column; or else # */
};

/* perfctl's own locale is always UTF-8, so this asks what the user's is. */
static bool locale_is_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
        const char *value = getenv(names[i]);

        if (value && *value)
            return strcasestr(value, "utf-8") || strcasestr(value, "utf8");
    }
    return false;
}

/* Makes one bin of each run of empty ones. */
static void join_gaps(struct bins *bins)
{
    size_t size = 0;

    for (size_t i = 0; i < bins->size; i++)
        if (size > 0 && !bins->items[i].count && !bins->items[size - 1].count)
            bins->items[size - 1].high = bins->items[i].high;
        else
            bins->items[size++] = bins->items[i];
    bins->size = size;
}

/* The finest bins that fit, so that a far outlier does not squeeze the rest into one line. */
static void choose_bins(struct bins *bins, const struct stats *stats)
{
    size_t wanted = BINS_MAX;

    do {
        bins_make(bins, stats, wanted);
        join_gaps(bins);
        wanted -= 4;
    } while (bins->size > MAX_LINES);
}

/* A bin that holds anything has a bar that can be seen. Returns the columns taken. */
static int put_bar(const struct pen *pen, double share, const char *colour)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    int steps = pen->blocks ? 8 : 1, length = (int)fmax(1, round(share * BAR_COLUMNS * steps));

    fprintf(pen->out, "  %s", pen->colour ? colour : "");
    for (int i = 0; i < length / steps; i++)
        fputs(pen->blocks ? "█" : "#", pen->out);
    fprintf(pen->out, "%s%s", eighths[length % steps], pen->colour ? COLOUR_RESET : "");
    return (length + steps - 1) / steps;
}

static void draw(const struct pen *pen, const struct bins *bins, const char *unit, bool biased)
{
    size_t median = bins_find(bins, 500), tail = bins_find(bins, 990);
    int digits = (int)strlen(units_exact(bins->tallest).text);
    const char *star = biased ? "*" : "";

    for (size_t i = 0; i < bins->size; i++) {
        const struct bin *bin = &bins->items[i];
        struct figure low = units_amount(bin->low, unit), high = units_amount(bin->high, unit);
        bool range = strcmp(low.text, high.text) != 0;
        int taken = 0;

        fprintf(pen->out, "  %8s %s %-8s %*s", low.text, range ? "-" : " ", range ? high.text : "",
                digits, units_exact(bin->count).text);
        if (bin->count) {
            fprintf(pen->out, " %6s", units_share((double)bin->count / (double)bins->count).text);
            taken = put_bar(pen, (double)bin->count / (double)bins->tallest,
                            i > tail ? COLOUR_YELLOW : COLOUR_CYAN);
        }
        if (i == median || i == tail)
            fprintf(pen->out, "%*s", BAR_COLUMNS - taken, "");
        if (i == median)
            fprintf(pen->out, " p50%s", star);
        if (i == tail)
            fprintf(pen->out, " p99%s", star);
        fputc('\n', pen->out);
    }
}

static void print_metric(const struct pen *pen, const struct report *report, const struct row *row,
                         const struct stats *stats)
{
    const char *metric = stats->metric, *name = columns_row_name(report, row);
    int64_t count = number_or_zero(stats->of[STAT_COUNT]);
    struct bins bins;

    choose_bins(&bins, stats);
    fputc('\n', pen->out);
    if (bins.size == 0) {
        text_paragraph(pen->out, "", "%s: %s %shas no histogram", name, metrics_title(metric),
                       number_known(stats->samples) ? "is estimated, so it " : "");
    } else {
        text_paragraph(pen->out, "", "%s: %s%s, %s window%s", name, metrics_title(metric),
                       number_known(stats->of[STAT_COUNTED_SHARE]) ? " (scaled)" : "",
                       units_exact(count).text, text_plural(count));
        draw(pen, &bins, report_text(&report->units, metric), report->biased);
    }
}

bool histogram_wanted(const struct view *view, const char *metric)
{
    return view->metrics || view->narrowed || strcmp(metric, "wall_ns") == 0;
}

void histogram_print(FILE *out, const struct report *report, const struct view *view)
{
    const struct pen pen = {out, colour_wanted(out), locale_is_utf8()};

    list_each(row, &report->windows)
        list_each(stats, &row->metrics)
            if (histogram_wanted(view, stats->metric))
                print_metric(&pen, report, row, stats);
}
