#include <sys/param.h>

#include "census/printers.h"
#include "census/words.h"
#include "render/table.h"
#include "support/text.h"

#define NS_PER_MINUTE 60e9

static void print_memory(FILE *out, const struct census *census)
{
    const struct census_memory *memory = &census->last.memory;
    struct table *table = table_new();

    table_column(table, TABLE_KEY, NULL, "memory");
    for (int part = 0; part < CENSUS_PARTS; part++)
        table_text(table, census_part_words[part].name);
    if (census_is_series(census)) {
        table_column(table, TABLE_NUMBER, NULL, "growth");
        for (int part = 0; part < CENSUS_PARTS; part++)
            table_text(table, census_growth(census_part_growth(census, part)).text);
    }
    table_column(table, TABLE_NUMBER, NULL, "resident");
    for (int part = 0; part < CENSUS_PARTS; part++)
        table_text(table, units_bytes(number_get(memory->bytes[part])).text);
    table_column(table, TABLE_NUMBER, NULL, "share");
    for (int part = 0; part < CENSUS_PARTS; part++)
        table_text(
            table,
            units_share(number_get(memory->bytes[part]) / number_get(memory->rss_bytes)).text);
    table_column(table, TABLE_TEXT, NULL, "");
    for (int part = 0; part < CENSUS_PARTS; part++)
        table_text(table, census_part_words[part].meaning);
    table_finish(table, out);
}

static double by_change(const void *kind, const void *unused)
{
    (void)unused;
    return fabs(number_get(((const struct census_kind *)kind)->growth_bytes));
}

/* A comparison is as much about what shrank. */
static struct census_kinds choose_kinds(const struct census *census, size_t limit, bool timed)
{
    struct census chosen = *census;

    if (!timed) {
        chosen.kinds = census_ranked(census, by_change);
        chosen.kinds.count = MIN(chosen.kinds.count, limit);
    }
    chosen.kinds = census_ranked(&chosen, NULL);
    if (census_is_series(census))
        list_keep(kind, &chosen.kinds, number_get(kind->growth_bytes) != 0);
    chosen.kinds.count = MIN(chosen.kinds.count, limit);
    return chosen.kinds;
}

static void add_growth(struct table *table, const struct census *census,
                       const struct census_kinds *kinds, bool timed)
{
    table_column(table, TABLE_NUMBER, NULL, "growth");
    list_each(kind, kinds)
        table_text(table, census_growth(number_get(kind->growth_bytes)).text);
    if (!timed) {
        table_column(table, TABLE_NUMBER, NULL, "before");
        list_each(kind, kinds)
            table_text(table, units_bytes(census_bytes_at(kind, 0)).text);
        return;
    }
    table_column(table, TABLE_NUMBER, NULL, "a minute");
    list_each(kind, kinds)
        table_text(table, census_growth(round(number_get(kind->growth_bytes) * NS_PER_MINUTE /
                                              census_span_ns(census)))
                              .text);
    table_column(table, TABLE_NUMBER, NULL, "rose");
    list_each(kind, kinds)
        table_cell(table, "%zu/%zu", census_rises(kind), census->series.count - 1);
}

static void print_kinds(FILE *out, const struct census *census, const struct census_kinds *kinds,
                        bool timed)
{
    struct table *table = table_new();
    bool series = census_is_series(census);

    table_column(table, TABLE_KEY, NULL, "kind");
    list_each(kind, kinds)
        table_text(table, kind->name);
    table_column(table, TABLE_TEXT, NULL, "type");
    list_each(kind, kinds)
        table_text(table, kind->type);
    if (series)
        add_growth(table, census, kinds, timed);
    table_column(table, TABLE_NUMBER, NULL, "bytes");
    list_each(kind, kinds)
        table_text(table, units_bytes(number_get(kind->bytes)).text);
    if (!series) {
        table_column(table, TABLE_NUMBER, NULL, "share");
        list_each(kind, kinds)
            table_text(
                table,
                units_share(number_get(kind->bytes) / number_get(census->last.total_bytes)).text);
    }
    table_column(table, TABLE_NUMBER, NULL, "count");
    list_each(kind, kinds)
        table_text(table, units_number(kind->count).text);
    if (!series) {
        table_column(table, TABLE_TEXT, NULL, "package");
        list_each(kind, kinds)
            table_text(table, kind->package ?: "");
    }
    table_finish(table, out);
}

static void print_rest(FILE *out, const struct census *census, const struct census_kinds *shown)
{
    int64_t count = (int64_t)(census->kinds.count - shown->count);
    double bytes = number_get(census->last.total_bytes);
    double growth =
        census->series.count ? bytes - number_get(census->series.items[0]->total_bytes) : 0;

    count += number_or_zero(census->omitted_kinds);
    list_each(kind, shown) {
        bytes -= number_get(kind->bytes);
        growth -= number_get(kind->growth_bytes);
    }
    if (!count)
        return;
    fprintf(out, "%s %skind%s: %s", units_exact(count).text, shown->count ? "more " : "",
            text_plural(count), units_bytes(bytes).text);
    if (census_is_series(census))
        fprintf(out, ", with a growth of %s", census_growth(growth).text);
    fputc('\n', out);
}

void census_print_tables(FILE *out, const struct census *census, size_t limit, bool timed)
{
    struct census_kinds kinds = choose_kinds(census, limit, timed);
    struct strings findings = census_findings(census), remarks = census_remarks(census);
    const char *types = census_types(census);

    fputc('\n', out);
    print_memory(out, census);
    fputc('\n', out);
    if (kinds.count)
        print_kinds(out, census, &kinds, timed);
    print_rest(out, census, &kinds);
    if (types || findings.count || remarks.count)
        fputc('\n', out);
    if (types)
        text_paragraph(out, "", "%s", types);
    list_each(finding, &findings)
        text_paragraph(out, "", "%s", finding->text);
    list_each(remark, &remarks)
        text_paragraph(out, "note: ", "%s", remark->text);
}

void census_print_text(FILE *out, const struct census *census, size_t limit)
{
    text_paragraph(out, "", "%s", census_heading(census));
    census_print_tables(out, census, limit, true);
}
