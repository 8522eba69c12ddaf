/* CSV with fixed columns, so that a script need not know which metrics a host has. */
#include <stdlib.h>
#include <string.h>

#include "render/format.h"
#include "render/parts.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/responses.h"
#include "report/stats.h"
#include "support/text.h"

/* A spreadsheet runs a cell that starts with = + - or @ as a formula, unless ' comes first. */
static void put_text(FILE *out, const char *text)
{
    char *escaped = text_escape(text);
    char first = escaped[strspn(escaped, " ")];
    bool quoted = strpbrk(escaped, ",;\"") != NULL;

    fputs(quoted ? ",\"" : ",", out);
    if (first && strchr("=+-@", first))
        fputc('\'', out);
    for (const char *letter = escaped; *letter; letter++) {
        if (*letter == '"')
            fputc('"', out);
        fputc(*letter, out);
    }
    if (quoted)
        fputc('"', out);
    free(escaped);
}

static void put_number(FILE *out, struct number number)
{
    fputc(',', out);
    if (number.kind == NUMBER_WHOLE)
        fputs(units_id(number, "").text, out);
    else if (number_known(number))
        fprintf(out, "%.15g", number_get(number));
}

/* Starts a line. A row that merges several processes has no pid. */
static void put_pid(FILE *out, const struct report *report, struct number of_row)
{
    fputs(units_id(report->processes.present ? of_row : report->pid, "").text, out);
}

static void put_thread(FILE *out, const struct row_thread *thread)
{
    put_text(out, thread->kind ?: "");
    put_number(out, thread->id);
    put_text(out, thread->label ?: "");
}

static void put_metric(FILE *out, const struct report *report, const struct row *row,
                       const char *unit, const struct stats *stats)
{
    put_pid(out, report, row->pid);
    put_text(out, row->tag);
    put_thread(out, &row->thread);
    put_number(out, row->count);
    put_text(out, stats->metric);
    put_text(out, unit ?: "");
    for (enum stat_id stat = 0; stat <= STAT_COUNTED_SHARE; stat++)
        put_number(out, stats->of[stat]);
    put_number(out, rows_self(row, stats->metric));
    fputc('\n', out);
}

static void put_ratio(FILE *out, const struct report *report, const struct row *row,
                      const char *name, struct number ratio)
{
    put_metric(out, report, row, "ratio", &(struct stats){name, .of[STAT_MEAN] = ratio});
}

static void put_statuses(FILE *out, const struct report *report, const struct row *row)
{
    struct number responses = number_whole(responses_count(&row->statuses, 0));

    list_each(status, &row->statuses)
        put_metric(out, report, row, "count",
                   &(struct stats){region_format(report->region, "status_%s", status->name),
                                   .of = {[STAT_COUNT] = responses,
                                          [STAT_TOTAL] = status->value,
                                          [STAT_MEAN] = number_real(number_get(status->value) /
                                                                    number_get(responses))}});
    if (number_get(row->shared) > 0)
        put_ratio(out, report, row, "shared_thread_share",
                  number_real(number_get(row->shared) / number_get(row->count)));
}

static void print_windows(FILE *out, const struct report *report, const struct view *view)
{
    (void)view;
    fputs("pid,tag,thread_kind,thread_id,thread_label,windows,metric,unit", out);
    for (enum stat_id stat = 0; stat <= STAT_COUNTED_SHARE; stat++)
        fprintf(out, ",%s", stats_names[stat]);
    fputs(",self\n", out);
    list_each(row, &report->windows) {
        list_each(stats, &row->metrics)
            put_metric(out, report, row, report_text(&report->units, stats->metric), stats);
        list_each(ratio, &row->ratios)
            put_ratio(out, report, row, ratio->name, ratio->value);
        put_statuses(out, report, row);
        if (reduced_row(row))
            put_ratio(out, report, row, "reduced_share",
                      number_real(number_get(row->reduced.count) / number_get(row->count)));
        if (list_any(stats, &row->metrics, reduced_sampled(stats)))
            put_ratio(out, report, row, "cpu_estimated_share",
                      number_real(number_get(row->reduced.slices) / number_get(row->count)));
        if (probes_notable(&row->probes)) {
            put_ratio(out, report, row, "probe_wall_share", row->probes.share[TIMED_WALL]);
            put_ratio(out, report, row, "probe_cpu_share", row->probes.share[TIMED_CPU]);
        }
    }
}

static void print_threads(FILE *out, const struct report *report)
{
    fputs("pid,thread_kind,thread_id,thread_label,slices,cpu_ns,alloc_bytes\n", out);
    list_each(usage, &report->threads) {
        put_pid(out, report, usage->pid);
        put_thread(out, &usage->thread);
        put_number(out, usage->slices);
        put_number(out, usage->cpu_ns);
        put_number(out, usage->alloc_bytes);
        fputc('\n', out);
    }
}

const struct report_format format_csv = {print_windows, print_threads, .holds_remarks = false};
