#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "render/parts.h"
#include "report/forks.h"
#include "report/gaps.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/responses.h"
#include "support/text.h"

/* Rows in a table of counts by tag. */
#define MAX_LISTED_TAGS 20
/* Processes named under the heading of a merged report. */
#define MAX_NAMED_PROCESSES 8
/* With fewer, an estimate's standard error is over a fifth of it. */
#define FEW_SAMPLES 25

const struct count_column remarks_point_columns[] = {{COUNT_ALL, "count"}, {0}};
const struct count_column remarks_tag_columns[] = {{COUNT_OPEN, "still open"},
                                                   {COUNT_UNMATCHED_END, "unmatched end"},
                                                   {COUNT_UNCLOSED, "unclosed"},
                                                   {COUNT_HUNG_UP, "of those, hung up"},
                                                   {COUNT_CUT, "cut"},
                                                   {COUNT_BROKEN, "broken"},
                                                   {COUNT_EVICTED, "evicted"},
                                                   {COUNT_CROSSED, "closed on another thread"},
                                                   {0}};

static void print_processes(FILE *out, const struct report *report)
{
    struct report *const *processes = report->processes.items;
    size_t count = report->processes.count;
    const char *list = "";

    if (count == 0 || (count == 1 && number_get(processes[0]->pid) == number_get(report->pid)))
        return;
    for (size_t i = 0; i < count && i < MAX_NAMED_PROCESSES; i++)
        list = region_format(report->region, "%s%s%s (%s)", list, i ? ", " : "",
                             processes[i]->comm ?: "", units_id(processes[i]->pid, "").text);
    text_paragraph(out, "", "Figures of %zu process%s: %s%s", count, count == 1 ? "" : "es", list,
                   count > MAX_NAMED_PROCESSES ? ", ..." : "");
}

void remarks_print_heading(FILE *out, const struct report *report)
{
    double duration_ns = number_get(report->span.duration_ns);
    bool past = report->history.present;

    text_paragraph(out, "", "%s (%s%s%s%s), measured for %s%s", report->comm ?: "a process",
                   past ? "history" : "pid ", past ? "" : units_id(report->pid, "unknown").text,
                   report->runtime ? ", " : "",
                   columns_runtime(report->runtime, report->runtime_version).text,
                   isnan(duration_ns) ? "an unknown time" : units_time(duration_ns).text,
                   report->ended ? " until it ended" : "");
    print_processes(out, report);
}

void remarks_print_no_windows(FILE *out, const struct report *report, const struct view *view)
{
    if (gaps_missed_windows(report) && view->tag)
        text_paragraph(
            out, "",
            "No window whose tag matches '%s' was measured, but perfd missed some windows.",
            view->tag);
    else if (gaps_missed_windows(report))
        fputs("No window was measured, but perfd missed some that may have closed.\n", out);
    else if (report_is_silent(report) && report->http.present)
        fputs("No HTTP request was seen, and no marker.\n", out);
    else if (report_is_silent(report))
        fputs(report->ended || report->history.present
                  ? "No marker was seen.\n"
                  : "No marker seen yet: the probes are live, but no marked code has run.\n",
              out);
    else if (view->tag)
        text_paragraph(out, "", "No closed window has a tag that matches '%s'.", view->tag);
    else if (report->http.present)
        fputs("No response was completed, and no other window closed.\n", out);
    else
        fprintf(out, "%s marker%s seen, but no window closed.\n",
                units_number(report->markers).text, text_plural(number_or_zero(report->markers)));
}

void remarks_print_counts(FILE *out, const struct counts_list *entries, const char *title,
                          const struct count_column *columns)
{
    struct counts_list shown = {.items = entries->items,
                                .count = MIN(entries->count, MAX_LISTED_TAGS)};
    struct table *table;

    if (shown.count == 0)
        return;
    table = table_new();
    table_column(table, TABLE_KEY, NULL, title);
    list_each(entry, &shown)
        table_text(table, entry->tag);
    for (; columns->title; columns++) {
        if (!list_any(entry, &shown, number_or_zero(entry->of[columns->id])))
            continue;
        table_column(table, TABLE_NUMBER, NULL, columns->title);
        list_each(entry, &shown)
            table_text(table, units_exact(number_or_zero(entry->of[columns->id])).text);
    }
    fputc('\n', out);
    table_finish(table, out);
    if (shown.count < entries->count)
        fprintf(out, "and %s more; --json lists all\n",
                units_exact((long long)(entries->count - shown.count)).text);
}

void remarks_print_tags(FILE *out, const struct report *report)
{
    remarks_print_counts(out, &report->points, "point", remarks_point_columns);
    remarks_print_counts(out, &report->tags, "tag", remarks_tag_columns);
    if (!report->history.present && !report->ended &&
        list_any(entry, &report->tags, number_or_zero(entry->of[COUNT_OPEN])))
        fprintf(out, "\n'perfctl dump --pid %s' shows what the open windows wait for.\n",
                report->processes.count > 1 ? "N" : units_id(report->pid, "N").text);
}

/* "" if it is not known. */
static const char *share_outside(struct region *region, struct number whole, struct number inside,
                                 const char *unit, const char *what)
{
    if (!(number_get(whole) > 0) || !number_known(inside))
        return "";
    return region_format(region, "%s of %s %s",
                         units_share(fmax(0, 1 - number_get(inside) / number_get(whole))).text,
                         units_amount(number_get(whole), unit).text, what);
}

static void print_outside(FILE *out, const struct report *report)
{
    const struct process_usage *process = &report->process;
    const char *cpu = share_outside(report->region, process->cpu_ns, process->cpu_in_windows_ns,
                                    "ns", "CPU time");
    const char *alloc = share_outside(report->region, process->alloc_bytes,
                                      process->alloc_in_windows_bytes, "bytes", "allocated");
    bool missed = gaps_missed_windows(report);

    if (*cpu || *alloc)
        text_paragraph(out, "", "Outside every window: %s%s%s%s%s.",
                       missed               ? "at most "
                       : process->estimated ? "about "
                                            : "",
                       cpu, *cpu && *alloc ? ", " : "", alloc,
                       missed ? "; that includes the windows that perfd missed" : "");
    else if (number_known(process->cpu_ns) &&
             99 * gaps_lost_markers(report) > number_or_zero(report->markers))
        fputs("Outside every window: not known, as too many markers were lost.\n", out);
}

void remarks_print_anomalies(FILE *out, const struct report *report)
{
    const struct number *counts = report->anomalies.of;
    int64_t lost = number_or_zero(counts[COUNT_LOST]), cut = number_or_zero(counts[COUNT_CUT]);
    int64_t unmatched = number_or_zero(counts[COUNT_UNMATCHED_END]);
    int64_t hung_up = number_or_zero(counts[COUNT_HUNG_UP]);
    int64_t unclosed = MAX(number_or_zero(counts[COUNT_UNCLOSED]) - hung_up, 0);
    int64_t broken = number_or_zero(counts[COUNT_BROKEN]);
    int64_t evicted = number_or_zero(counts[COUNT_EVICTED]);

    if (lost)
        text_paragraph(out, "", "%s marker%s lost; the windows that they touch are left out.",
                       units_exact(lost).text, lost == 1 ? " was" : "s were");
    if (unmatched)
        text_paragraph(out, "",
                       "%s unmatched end%s: no start was seen, as when a window opened before the "
                       "measurement%s.",
                       units_exact(unmatched).text, text_plural(unmatched),
                       gaps_cover_all(report) ? "" : " or in one of its gaps");
    if (unclosed)
        text_paragraph(out, "",
                       "%s unclosed window%s: no end was seen, as when an exception skips it.",
                       units_exact(unclosed).text, text_plural(unclosed));
    if (hung_up)
        text_paragraph(
            out, "", "%s request%s left out: the connection closed before the response was whole.",
            units_exact(hung_up).text, hung_up == 1 ? " is" : "s are");
    if (cut)
        text_paragraph(out, "", "%s window%s cut by a pause of the probes.", units_exact(cut).text,
                       cut == 1 ? " was" : "s were");
    if (broken)
        text_paragraph(
            out, "", "%s window%s broken: perfd missed a marker or another record in %s.",
            units_exact(broken).text, broken == 1 ? " was" : "s were", broken == 1 ? "it" : "each");
    if (evicted)
        text_paragraph(
            out, "",
            "%s window%s evicted unmeasured: more were open at once than perfd's limit of "
            "4,096 in a thread or 65,536 in a process.",
            units_exact(evicted).text, evicted == 1 ? " was" : "s were");
}

/* Says whether a metric was scaled, or missing from some windows. Returns if it is estimated. */
static bool print_inexact(FILE *out, const struct rows *rows, const char *metric)
{
    double lowest = NAN, highest = NAN; /* of counted_share */
    bool estimated = false;
    int64_t missing = 0;

    list_each(row, rows) {
        const struct stats *stats = row_stats(row, metric);

        if (!stats)
            continue;
        estimated |= stats->estimated && !reduced_sampled(stats);
        if (!reduced_row(row))
            missing += number_or_zero(row->count) - number_or_zero(stats->of[STAT_COUNT]) -
                       (responses_lack(row, metric) ? number_or_zero(row->shared) : 0);
        lowest = fmin(lowest, stats_get(stats, STAT_COUNTED_SHARE));
        highest = fmax(highest, stats_get(stats, STAT_COUNTED_SHARE));
    }
    if (highest >= 0)
        text_paragraph(out, "~ ",
                       "%s is scaled: it shared a counter, and counted for %s%s%s of the CPU time.",
                       metric, units_share(lowest).text, highest > lowest ? " to " : "",
                       highest > lowest ? units_share(highest).text : "");
    if (metrics_find_builtin(metric) && !metrics_match("cpu", metric))
        missing = reduced_any(rows) ? 0 : forks_missing(rows, metric);
    if (missing > 0)
        text_paragraph(out, "", "%s was not measured in %s window%s; its figures cover the rest.",
                       metrics_title(metric), units_exact(missing).text, text_plural(missing));
    return estimated;
}

/* A window that outlived the one that it was part of has no record of its waits. */
static void print_unsplit(FILE *out, const struct rows *rows)
{
    double unsplit = 0;

    list_each(row, rows)
        if (!reduced_row(row))
            unsplit += fmax(
                row_get(row, "cpu_ns", STAT_COUNT) - row_get(row, "blocked_ns", STAT_COUNT), 0);
    if (unsplit > 0)
        text_paragraph(out, "",
                       "The waits of %s window%s were not measured, so the parts of the wall time "
                       "add up to less than the whole.",
                       units_count(unsplit).text, text_plural(llround(unsplit)));
}

/* The marks. perfd's note says what was dropped, why, and the cure. */
static void print_reduced(FILE *out, const struct report *report)
{
    const struct rows *rows = &report->windows;
    double windows = 0, reduced = 0;
    bool sampled = false, partial = false, few = false;

    list_each(row, rows) {
        windows += number_get(row->count);
        reduced += (double)number_or_zero(row->reduced.count);
        list_each(stats, &row->metrics) {
            sampled |= reduced_sampled(stats);
            few |= number_get(stats->samples) < FEW_SAMPLES;
            partial |= reduced_lacks(row, stats->metric);
        }
    }
    if (sampled || partial)
        text_paragraph(
            out, "~ ", "Probes were dropped for %s of the windows.%s%s%s",
            units_share(reduced / windows).text,
            sampled ? " CPU time is estimated from samples, so it has no percentiles." : "",
            few ? " Some rows have so few that they may be far off; measure for longer." : "",
            partial ? " What only the other windows have is marked too, and its total with >."
                    : "");
}

/* Whether it may do so for a notable part of its time. */
static bool waits_for_os_threads(const struct row *row)
{
    const struct stats *blocked =
        row_stats(row, "blocked_foreign_ns") ?: row_stats(row, "blocked_ns");

    return stats_get(blocked, STAT_TOTAL) > PROBES_NOTABLE_SHARE * rows_split_wall_ns(row);
}

static void print_probes(FILE *out, const struct report *report)
{
    const struct rows *rows = &report->windows;
    bool corrected = report->corrected.value;
    char marker[64] = "";

    if (number_known(report->marker_cost_ns))
        snprintf(marker, sizeof(marker), "A marker costs %s. ",
                 units_time(number_get(report->marker_cost_ns)).text);
    if (corrected)
        text_paragraph(out, "",
                       "%sWall and CPU times are corrected for the cost of the probes; the other "
                       "figures, and where the time went, are as measured.",
                       marker);
    else if (*marker || list_any(row, rows, row->probes.present))
        text_paragraph(out, "", "%sThe times include the cost of the probes%s.", marker,
                       reduced_any(rows) ? "" : "; --corrected subtracts it");
    if (corrected && rows_measured(rows, "cpu_with_forks_ns"))
        text_paragraph(out, "", "cpu_with_forks is not corrected.");
    if (corrected && list_any(row, rows, waits_for_os_threads(row)))
        text_paragraph(out, "",
                       "A wait for another OS thread still includes that thread's probes.");
    if (columns_any_probes(rows))
        text_paragraph(
            out, "",
            "Where the probes were over %.0f%% of a row's measured time, their share is beside it.",
            100 * PROBES_NOTABLE_SHARE);
    if (list_any(row, rows, row->probes.rough.value))
        text_paragraph(
            out, "~ ",
            "The correction cannot be trusted where the probes were over %.0f%% of the time: "
            "it can be off by a quarter of what it subtracts.",
            100 * PROBES_CORRECTABLE_SHARE);
}

void remarks_print_windows(FILE *out, const struct report *report)
{
    int64_t omitted = number_or_zero(report->omitted_rows);
    bool estimated = false;

    if (omitted)
        fprintf(out, "%s more row%s left out by -n.\n", units_exact(omitted).text,
                omitted == 1 ? " is" : "s are");
    if (report->windows.count) {
        queue_print_overload(out, "", report, &report->windows);
        print_outside(out, report);
        print_probes(out, report);
    }
    list_each(unit, &report->units)
        estimated |= print_inexact(out, &report->windows, unit->name);
    print_unsplit(out, &report->windows);
    print_reduced(out, report);
    if (list_any(row, &report->windows, number_get(row->shared) > 0 && row->metrics.count > 1))
        text_paragraph(out, "~ ",
                       "Of only the requests that had their thread to themselves; a total has >.");
    if (estimated)
        text_paragraph(out, "~ ", "User and system time are estimated from the kernel's ticks.");
    remarks_print_anomalies(out, report);
}

struct named_texts remarks_group_unavailable(const struct report *report)
{
    struct LIST_OF(struct {
        const char *reason;
        struct named_texts metrics;
    }) groups = {0};
    struct named_texts titles = {0};

    list_each(entry, &report->unavailable)
        list_add(report->region, &list_obtain(report->region, &groups, entry->text)->metrics,
                 entry);
    list_each(group, &groups)
        LIST_ADD_NEW(report->region, &titles, group->reason,
                     metrics_titles(report->region, &group->metrics));
    return titles;
}

void remarks_print_common(FILE *out, const char *lead, const struct report *report)
{
    struct named_texts reasons = remarks_group_unavailable(report);

    /* perfd's note says what the pauses mean. */
    if (report->biased)
        text_paragraph(out, lead, "Coverage is %s, and the estimated overhead %s.",
                       units_share(number_get(report->coverage)).text,
                       units_overhead(number_get(report->overhead)).text);
    else if (!gaps_cover_all(report))
        text_paragraph(out, lead, "Coverage is %s: %s, and the figures leave %s out.",
                       units_share(number_get(report->coverage)).text,
                       gaps_lost_markers(report) ? "perfd missed the other markers"
                       : report->history.present
                           ? "the rest of the time was not recorded"
                           : "the probes were not live for the rest of the time",
                       gaps_lost_markers(report) ? "them" : "it");
    list_each(reason, &reasons) {
        const char *names = reason->text, *key = reason->name;

        if (strlen(lead) + sizeof("Unavailable:  ().") + strlen(names) + strlen(key) <=
            TEXT_COLUMNS) {
            text_paragraph(out, lead, "Unavailable: %s (%s).", names, key);
        } else {
            text_paragraph(out, lead, "Unavailable: %s", names);
            text_paragraph(out, region_format(report->region, "%s  ", lead), "%s", key);
        }
    }
    list_each(note, &report->notes)
        text_paragraph(out, lead, "Note: %s", note->text);
}

void remarks_print_all(FILE *out, const struct report *report)
{
    bool starred = report->biased && report->windows.count;
    struct report rest = *report;

    rest.notes = (struct strings){0};
    list_each(note, &report->notes)
        if (starred && strstr(note->text, "biased"))
            text_paragraph(out, "* ", "Note: %s", note->text);
        else
            list_add(report->region, &rest.notes, note);
    if (starred && rest.notes.count == report->notes.count)
        text_paragraph(out, "* ",
                       "The percentiles are biased, as the probes were live only in bursts.");
    remarks_print_windows(out, report);
    remarks_print_common(out, "", &rest);
}

void remarks_print_apart(FILE *out, const struct report *report,
                         void (*print)(FILE *out, const struct report *report))
{
    char *text = NULL;
    size_t size = 0;
    FILE *buffer = memory_checked(open_memstream(&text, &size));

    print(buffer, report);
    fclose(buffer);
    if (size > 0)
        fprintf(out, "\n%s", text);
    free(text);
}
