#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "census/holders.h"
#include "census/printers.h"
#include "census/words.h"
#include "html/parts.h"
#include "lib/memory.h"

/* page.css has a colour for each, and one for the rest. */
#define BANDS 10
#define WIDTH 1200
#define HEIGHT 320
#define LEFT 72
#define RIGHT 30
#define TOP 12
#define BOTTOM 26
#define TICKS 4

struct band {
    const char *name;
    int colour;
    double *bytes; /* in each census */
};

struct chart {
    const struct census *census;
    size_t censuses, count;
    struct band bands[BANDS + 1];
};

static const struct census_totals *totals_at(const struct census *census, size_t index)
{
    return census_is_series(census) ? census->series.items[index] : &census->last;
}

static double *add_band(struct chart *chart, const char *name, int colour)
{
    double *bytes = region_allocate(chart->census->region, chart->censuses * sizeof(*bytes));

    chart->bands[chart->count++] = (struct band){name, colour, bytes};
    return bytes;
}

static double stacked(const struct chart *chart, size_t bands, size_t index)
{
    double sum = 0;

    while (bands > 0)
        sum += chart->bands[--bands].bytes[index];
    return sum;
}

static void put_point(FILE *out, const struct chart *chart, size_t bands, size_t index, double top)
{
    const struct census *census = chart->census;
    double ns = number_get(totals_at(census, index)->elapsed_ns) -
                number_get(totals_at(census, 0)->elapsed_ns);

    fprintf(out, "%.1f,%.1f ", LEFT + (WIDTH - LEFT - RIGHT) * ns / census_span_ns(census),
            HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * stacked(chart, bands, index) / top);
}

/* The top of the scale, whose ticks are round in units of 1,024. */
static double scale_top(const struct chart *chart)
{
    double most = TICKS, step;

    for (size_t i = 0; i < chart->censuses; i++)
        most = fmax(most, stacked(chart, chart->count, i));
    step = exp2(fmax(floor(log2(most / TICKS)) - 2, 0));
    return TICKS * step * ceil(most / TICKS / step);
}

static void put_areas(FILE *out, const struct chart *chart)
{
    double top = scale_top(chart);

    fprintf(out, "<svg class=\"areas\" viewBox=\"0 0 %d %d\" role=\"img\">", WIDTH, HEIGHT);
    for (int tick = 0; tick <= TICKS; tick++) {
        int x = LEFT + (WIDTH - LEFT - RIGHT) * tick / TICKS;
        int y = HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * tick / TICKS;

        fprintf(out,
                "<path d=\"M%d %dH%d\"/><text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>"
                "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
                LEFT, y, WIDTH - RIGHT, LEFT - 8, y + 4, units_bytes(top * tick / TICKS).text, x,
                HEIGHT - 6,
                tick ? units_time(census_span_ns(chart->census) * tick / TICKS).text : "0");
    }
    for (size_t band = 0; band < chart->count; band++) {
        const double *bytes = chart->bands[band].bytes;

        fprintf(out, "<polygon class=\"band%d\" points=\"", chart->bands[band].colour);
        for (size_t i = 0; i < chart->censuses; i++)
            put_point(out, chart, band + 1, i, top);
        for (size_t i = chart->censuses; i-- > 0;)
            put_point(out, chart, band, i, top);
        fputs("\"><title>", out);
        markup_text(out, chart->bands[band].name);
        fprintf(out, ": from %s to %s</title></polygon>\n", units_bytes(bytes[0]).text,
                units_bytes(bytes[chart->censuses - 1]).text);
    }
    fputs("</svg>", out);
}

static void put_bar(FILE *out, const struct chart *chart)
{
    fputs("<div class=\"split whole\">", out);
    for (const struct band *band = chart->bands; band < chart->bands + chart->count; band++) {
        fprintf(out, "<span class=\"band%d\" style=\"width:%.3f%%\" title=\"", band->colour,
                100 * band->bytes[0] / fmax(stacked(chart, chart->count, 0), 1));
        markup_text(out, band->name);
        fputs("\"></span>", out);
    }
    fputs("</div>", out);
}

static void put_chart(FILE *out, const struct chart *chart, const char *id)
{
    fprintf(out, "<figure id=\"%s\">", id);
    (chart->censuses > 1 ? put_areas : put_bar)(out, chart);
    fputs("<div class=\"legend\">", out);
    for (const struct band *band = chart->bands; band < chart->bands + chart->count; band++) {
        fprintf(out, "<span><i class=\"band%d\"></i>", band->colour);
        markup_text(out, band->name);
        fputs("</span>", out);
    }
    fputs("</div></figure>\n", out);
}

static struct chart begin_chart(const struct census *census)
{
    return (struct chart){.census = census, .censuses = MAX(census->series.count, 1)};
}

static void chart_kinds(FILE *out, const struct census *census)
{
    struct census_kinds kinds = census_ranked(census, census_by_peak);
    struct chart chart = begin_chart(census);
    double *bytes;

    for (size_t band = 0; band < MIN(kinds.count, BANDS); band++) {
        const struct census_kind *kind = kinds.items[band];

        bytes = add_band(&chart, kind->name, (int)band);
        for (size_t i = 0; i < chart.censuses; i++)
            bytes[i] = chart.censuses > 1 ? census_bytes_at(kind, i) : number_get(kind->bytes);
    }
    if (kinds.count > BANDS || number_or_zero(census->omitted_kinds)) {
        bytes = add_band(&chart, "other kinds", BANDS);
        for (size_t i = 0; i < chart.censuses; i++)
            bytes[i] = fmax(number_get(totals_at(census, i)->total_bytes) -
                                stacked(&chart, chart.count - 1, i),
                            0);
    }
    put_chart(out, &chart, "kinds-chart");
}

static void put_growth(FILE *out, const struct census *census, double bytes)
{
    if (census_is_series(census))
        markup_number(out, bytes, census_growth(bytes).text);
}

static void put_size(FILE *out, struct number bytes, struct number whole)
{
    double share = number_get(bytes) / number_get(whole);

    markup_amount(out, bytes, "bytes");
    markup_number(out, share, units_share(share).text);
}

static void put_size_headings(FILE *out, const struct census *census)
{
    if (census_is_series(census))
        markup_heading(out, NULL, "growth", true);
    markup_heading(out, NULL, "bytes", true);
    markup_heading(out, NULL, "share", true);
}

static void put_memory(FILE *out, const struct census *census)
{
    struct chart chart = begin_chart(census);

    for (int part = 0; part < CENSUS_PARTS; part++) {
        double *bytes = add_band(&chart, census_part_words[part].name, part);

        for (size_t i = 0; i < chart.censuses; i++)
            bytes[i] = number_get(totals_at(census, i)->memory.bytes[part]);
    }
    fputs("<section><h2>Where the memory is</h2>", out);
    put_chart(out, &chart, "memory-chart");
    markup_table(out, "memory");
    markup_heading(out, NULL, "part", false);
    markup_heading(out, NULL, "holds", false);
    put_size_headings(out, census);
    markup_body(out);
    for (int part = 0; part < CENSUS_PARTS; part++) {
        fputs("<tr>", out);
        markup_element(out, "td", census_part_words[part].name);
        markup_element(out, "td", census_part_words[part].meaning);
        put_growth(out, census, census_is_series(census) ? census_part_growth(census, part) : 0);
        put_size(out, census->last.memory.bytes[part], census->last.memory.rss_bytes);
        fputs("</tr>\n", out);
    }
    markup_end(out);
    fputs("</section>\n", out);
}

static void put_kinds(FILE *out, const struct census *census, size_t limit)
{
    struct census_kinds kinds = census_ranked(census, NULL);
    int64_t all = (int64_t)kinds.count + number_or_zero(census->omitted_kinds);

    kinds.count = MIN(kinds.count, limit);
    fputs("<section><h2>Kinds</h2>", out);
    markup_table(out, "kinds");
    markup_heading(out, NULL, "kind", false);
    markup_heading(out, NULL, "type", false);
    markup_heading(out, NULL, "package", false);
    put_size_headings(out, census);
    markup_heading(out, NULL, "count", true);
    markup_body(out);
    list_each(kind, &kinds) {
        fputs("<tr>", out);
        markup_element(out, "td", kind->name);
        markup_element(out, "td", kind->type);
        markup_element(out, "td", kind->package ?: "");
        put_growth(out, census, number_get(kind->growth_bytes));
        put_size(out, kind->bytes, census->last.total_bytes);
        markup_count(out, kind->count);
        fputs("</tr>\n", out);
    }
    markup_end(out);
    if (all > (int64_t)kinds.count)
        fprintf(out, "<p class=\"hint\">These are the first %zu of %s kinds.</p>", kinds.count,
                units_exact(all).text);
    fputs("</section>\n", out);
}

static void put_sentences(FILE *out, const char *title, const char *id, struct strings sentences)
{
    if (!sentences.count)
        return;
    fprintf(out, "<section><h2>%s</h2><ul id=\"%s\">", title, id);
    list_each(sentence, &sentences)
        markup_element(out, "li", sentence->text);
    fputs("</ul></section>\n", out);
}

static void put_holders(FILE *out, const struct census *census, size_t limit)
{
    char *text;
    size_t bytes;
    FILE *stream = memory_checked(open_memstream(&text, &bytes));

    census_print_holders(stream, census, limit);
    fclose(stream);
    fputs("<section id=\"holders\"><h2>Who holds it</h2><pre>", out);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        markup_text(out, line);
        fputc('\n', out);
    }
    fputs("</pre></section>\n", out);
    free(text);
}

void census_print_page(FILE *out, const struct census *census, size_t limit)
{
    page_begin(out, census->comm ?: "");
    fputs("<header>", out);
    markup_element(out, "h1", census->comm && *census->comm ? census->comm : "Heap");
    markup_element(out, "p", census_heading(census));
    fputs("<dl>", out);
    page_fact(out, "started", page_time(totals_at(census, 0)->unix_ns).text);
    page_fact(out, "unit", census->unit);
    page_fact(out, "executable", census->exe);
    fputs("</dl></header>\n<main>\n", out);
    put_sentences(out, "What stands out", "findings", census_findings(census));
    if (census->holders.present)
        put_holders(out, census, limit < CENSUS_KINDS_SHOWN ? limit : CENSUS_KINDS_SHOWN);
    fputs("<section><h2>What the data is</h2>", out);
    markup_element(out, "p", census_types(census) ?: "");
    chart_kinds(out, census);
    fputs("</section>\n", out);
    put_memory(out, census);
    put_sentences(out, "Remarks", "remarks", census_remarks(census));
    put_kinds(out, census, limit);
    page_end(out);
}
