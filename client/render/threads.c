/* The table of `threads`. */
#include "render/parts.h"
#include "report/gaps.h"
#include "support/text.h"

static double amount_of(const struct usage *usage, enum metric metric)
{
    return number_get(metric == METRIC_CPU ? usage->cpu_ns : usage->alloc_bytes);
}

static struct figure figure_of(const struct usage *usage, enum metric metric)
{
    return units_rough(usage->estimated && metric == METRIC_CPU,
                       units_amount(amount_of(usage, metric), metric_table[metric].unit));
}

static void add_amount(struct table *table, const struct report *report, enum metric metric)
{
    double whole = amount_of(&report->total, metric);

    table_column(table, TABLE_NUMBER, NULL, metric_table[metric].title);
    list_each(usage, &report->threads)
        table_text(table, figure_of(usage, metric).text);
    table_text(table, figure_of(&report->total, metric).text);
    table_column(table, TABLE_NUMBER, NULL, "share");
    list_each(usage, &report->threads)
        table_text(table, units_share(amount_of(usage, metric) / whole).text);
}

static void print_table(FILE *out, const struct report *report)
{
    const struct usages *threads = &report->threads;
    bool by_label = report_threads_by_label(report);
    struct table *table = table_new();

    columns_pid(table, report, threads);
    if (!by_label) {
        table_column(table, TABLE_KEY, NULL, "thread");
        list_each(usage, threads)
            table_text(table, units_id(usage->thread.id, "(folded)").text);
        table_text(table, "total");
    }
    table_column(table, TABLE_KEY, NULL, "label");
    list_each(usage, threads)
        table_text(table, usage->thread.label ?: by_label ? "(no label)" : "");
    if (by_label)
        table_text(table, "total");
    if (list_any(usage, threads, !usage->estimated)) {
        table_column(table, TABLE_NUMBER, NULL, "slices");
        list_each(usage, threads)
            table_text(table, units_number(usage->slices).text);
        table_text(table, units_number(report->total.slices).text);
    }
    add_amount(table, report, METRIC_CPU);
    if (list_any(usage, threads, number_known(usage->alloc_bytes)))
        add_amount(table, report, METRIC_ALLOC);
    table_finish(table, out);
}

static void print_idle(FILE *out, const struct report *report)
{
    struct number alive = report->health.threads;

    fputs(gaps_cover_all(report) && !report->total.estimated ? "No thread ran"
                                                             : "No thread was seen to run",
          out);
    if (number_get(alive) > 0 && report->processes.count <= 1)
        fprintf(out, ", of %s alive. 'perfctl dump --pid %s' shows what each waits for",
                units_number(alive).text, units_id(report->pid, "N").text);
    else if (number_get(alive) > 0)
        fputs(". 'perfctl dump --pid N' shows what those of a process wait for", out);
    fputs(".\n", out);
}

void threads_print(FILE *out, const struct report *report)
{
    fputc('\n', out);
    if (report->threads.count)
        print_table(out, report);
    else
        print_idle(out, report);
    fputc('\n', out);
    threads_print_remarks(out, report);
}

void threads_print_remarks(FILE *out, const struct report *report)
{
    const struct report_gc *gc = &report->gc;
    int64_t omitted = number_or_zero(report->omitted_rows);

    if (omitted)
        fprintf(out, "%s more %s%s in the total.\n", units_exact(omitted).text,
                report_threads_by_label(report) ? "label" : "thread",
                omitted == 1 ? " is" : "s are");
    if (report->total.estimated)
        text_paragraph(out, "~ ",
                       "CPU time is estimated from samples, which can miss a brief thread.");
    if (number_known(gc->count))
        fprintf(out, "GC: %s collection%s, %s with the world stopped.\n",
                units_number(gc->count).text, text_plural(number_or_zero(gc->count)),
                units_time(number_get(gc->wall_ns)).text);
    health_print(out, report);
    if (number_known(report->process.cpu_ns))
        fprintf(out, "CPU time of the whole process%s%s: %s.\n",
                report->biased ? " during the bursts" : "",
                number_known(gc->count) ? ", with GC and the runtime" : "",
                units_time(number_get(report->process.cpu_ns)).text);
}
