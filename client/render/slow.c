/* The slowest windows: for each tag, a line on each window, and a table with a column for each. */
#include "render/slow.h"

#include "lib/memory.h"
#include "render/parts.h"
#include "render/waits.h"
#include "report/forks.h"
#include "report/gaps.h"
#include "report/probes.h"
#include "report/slow.h"
#include "support/moment.h"
#include "support/text.h"

static const char *part_text(const struct report *report, const struct slow_one *window,
                             const struct named_numbers *median, const char *part)
{
    return region_format(report->region, "%s of %s (median %s)%s",
                         units_time(report_number(&window->metrics, part)).text,
                         units_time(report_number(&window->metrics, "wall_ns")).text,
                         units_time(report_number(median, part)).text,
                         waits_explain(report, window, part));
}

/* "30ms on a CPU, 20ms blocked". */
static const char *spread_text(struct region *region, const struct slow_one *window)
{
    const char *list = "";

    metrics_each_part(part, METRIC_WALL)
        if (report_number(&window->metrics, part->name) > 0)
            list = region_format(region, "%s%s%s %s", list, *list ? ", " : "",
                                 units_time(report_number(&window->metrics, part->name)).text,
                                 waits_cause_text(region, part->name));
    return list;
}

/* What sets the window apart from the median, or else where its time went. */
static const char *explain(const struct report *report, const struct slow_one *window,
                           const struct named_numbers *median)
{
    struct region *region = report->region;
    struct figure wall = units_time(report_number(&window->metrics, "wall_ns"));
    double median_ns = report_number(median, "wall_ns");

    if (window->cause)
        return region_format(region, "%s: %s", metric_table[metric_named(window->cause)].cause,
                             part_text(report, window, median, window->cause));
    if (window->shared)
        return region_format(region, "Not split, as no thread served it alone: %s (median %s)",
                             wall.text, units_time(median_ns).text);
    if (window->reduced.count)
        return region_format(region, "Not split, as probes were dropped: %s (median %s)", wall.text,
                             units_time(median_ns).text);
    if (!list_find(&window->metrics, "cpu_ns"))
        return region_format(region, "Closed on another thread, so its %s cannot be split",
                             wall.text);
    if (window->bulk)
        return region_format(region, "Mostly %s%s: %s", waits_cause_text(region, window->bulk),
                             report_number(median, window->bulk) > median_ns / 2 ? ", as usual"
                                                                                 : "",
                             part_text(report, window, median, window->bulk));
    return region_format(region, "No part is half of its %s (median %s): %s", wall.text,
                         units_time(median_ns).text, spread_text(region, window));
}

static bool was_queued(const struct named_numbers *metrics)
{
    return queue_matters(report_number(metrics, "queued_ns"), report_number(metrics, "wall_ns"));
}

static const char *children_text(struct region *region, const struct slow_children *children)
{
    const char *list = "";

    list_each(child, children)
        list = region_format(
            region, "%s%s%s %s%s", list, *list ? ", " : "", child->tag,
            units_time(number_get(child->wall_ns)).text,
            number_get(child->count) > 1
                ? region_format(region, " (%s times)", units_number(child->count).text)
                : "");
    return list;
}

static const char *alloc_text(struct region *region, double bytes)
{
    return isnan(bytes) ? "" : region_format(region, ", alloc %s", units_bytes(bytes).text);
}

static void print_fork(FILE *out, const struct report *report, const struct slow_fork *fork)
{
    struct region *region = report->region;

    text_paragraph(
        out, "      fork ", "%s: %s from +%s%s, cpu %s%s%s%s%s%s",
        columns_thread_name(report, &fork->thread, ""), units_time(number_get(fork->wall_ns)).text,
        units_time(number_get(fork->after_ns)).text,
        fork->unfinished.value ? " (unfinished)"
        : fork->last.value     ? " (last)"
                               : "",
        units_time(number_get(fork->cpu_ns)).text,
        alloc_text(region, number_get(fork->alloc_bytes)), fork->children.count ? "; inside: " : "",
        children_text(region, &fork->children), fork->waits.count ? "; " : "",
        fork->waits.count ? waits_text(report, fork->waits.items[0]) : "");
}

static void print_window(FILE *out, const struct report *report, const struct slow_one *window,
                         size_t number)
{
    struct region *region = report->region;
    double with_forks_ns = report_number(&window->metrics, "cpu_with_forks_ns");
    const char *pid = "", *status = "";

    if (report->processes.count > 1 || report->history.present)
        pid = region_format(region, "pid %s, ", units_id(window->pid, "").text);
    text_paragraph(out, region_format(region, "  #%-3zu", number), "%s", window->difference);
    if (number_known(window->status))
        status = region_format(region, "status %s, ", units_id(window->status, "").text);
    text_paragraph(out, "      ", "%sat %s, %sthread %s", status,
                   moment_exact(number_or_zero(window->start_unix_ns)).text, pid,
                   columns_thread_name(report, &window->thread, ""));
    if (was_queued(&window->metrics))
        text_paragraph(out, "      ", "queued for %s before it opened",
                       units_time(report_number(&window->metrics, "queued_ns")).text);
    if (window->slowed_by_probes)
        text_paragraph(out, "      ", "slowed by the probes, which took %s of it",
                       units_time(report_number(&window->metrics, "probe_ns")).text);
    else if (window->reduced.count)
        text_paragraph(out, "      ", "the probes' share of it is not known");
    if (report_number(&window->metrics, "forks") > 0)
        text_paragraph(
            out, "      ", "with %s fork%s%s%s",
            units_count(report_number(&window->metrics, "forks")).text,
            text_plural((long long)report_number(&window->metrics, "forks")),
            isnan(with_forks_ns)
                ? ""
                : region_format(region, ": cpu %s", units_time(with_forks_ns).text),
            alloc_text(region, report_number(&window->metrics, "alloc_with_forks_bytes")));
    if (window->children.count)
        text_paragraph(out, "      ", "inside: %s, itself %s",
                       children_text(region, &window->children),
                       units_time(number_get(window->self_wall_ns)).text);
    waits_print(out, report, window);
    list_each(fork, &window->forks)
        print_fork(out, report, fork);
}

static bool any_has(const struct slow_entry *entry, const char *metric)
{
    return list_any(window, &entry->windows, list_find(&window->metrics, metric));
}

/* A line for a part of the wall time, and one for each of its own parts that is not always 0. */
static void add_part(struct region *region, struct named_texts *lines,
                     const struct slow_entry *entry, const struct metric_info *part)
{
    if (any_has(entry, part->name))
        LIST_ADD_NEW(region, lines, part->name, region_format(region, "  %s", part->title));
    metrics_each_part(inner, part - metric_table)
        if (list_any(window, &entry->windows, report_number(&window->metrics, inner->name) > 0) ||
            (any_has(entry, inner->name) && report_number(&entry->median, inner->name) > 0))
            LIST_ADD_NEW(region, lines, inner->name,
                         region_format(region, "    %s", inner->reason ?: inner->part_title));
}

/* The title of each line of the table, by metric. */
static struct named_texts choose_lines(const struct report *report, const struct slow_entry *entry)
{
    static const char *const with_forks[] = {"cpu_with_forks_ns", "alloc_with_forks_bytes",
                                             "forks"};
    bool forked = report_number(&entry->median, "forks") > 0 ||
                  list_any(window, &entry->windows, report_number(&window->metrics, "forks") > 0);
    bool own = report->reduced.count && (forked || list_find(&report->reduced, "forks"));
    struct named_texts lines = {0};

    LIST_ADD_NEW(report->region, &lines, "wall_ns", "wall");
    for (int divided = 0; divided < 2; divided++)
        metrics_each_part(part, METRIC_WALL)
            if (divided == (metrics_next_part(part - metric_table, NULL) != NULL))
                add_part(report->region, &lines, entry, part);
    for (size_t i = 0; forked && i < ARRAY_LENGTH(with_forks); i++)
        if (any_has(entry, with_forks[i]))
            LIST_ADD_NEW(report->region, &lines, with_forks[i], metrics_title(with_forks[i]));
    list_each(unit, &report->units) {
        const struct metric_info *known = metrics_find_builtin(unit->name);

        if (known == &metric_table[METRIC_QUEUED] && !was_queued(&entry->median) &&
            !list_any(window, &entry->windows, was_queued(&window->metrics)))
            continue;
        if (!list_find(&lines, unit->name) &&
            !(known && (known->cause || (known->needs & NEEDS_FORKS))) &&
            any_has(entry, unit->name))
            LIST_ADD_NEW(report->region, &lines, unit->name,
                         region_format(report->region, "%s%s",
                                       own && forks_leader(unit->name) ? "own " : "",
                                       metrics_title(unit->name)));
    }
    return lines;
}

static void print_table(FILE *out, const struct report *report, const struct slow_entry *entry)
{
    struct named_texts lines = choose_lines(report, entry);
    struct table *table = table_new();
    size_t number = 0;
    bool any_scaled = false;

    table_column(table, TABLE_KEY, NULL, "");
    list_each(line, &lines)
        table_cell(table, "  %s", line->text);
    table_column(table, TABLE_NUMBER, NULL, "median");
    list_each(line, &lines)
        table_text(table, units_amount(report_number(&entry->median, line->name),
                                       report_text(&report->units, line->name))
                              .text);
    list_each(window, &entry->windows) {
        table_column(table, TABLE_NUMBER, NULL, region_format(report->region, "#%zu", ++number));
        list_each(line, &lines) {
            bool scaled = list_find(&window->scaled, line->name);

            any_scaled |= scaled;
            table_cell(table, "%s%s", scaled ? "~" : "",
                       units_amount(report_number(&window->metrics, line->name),
                                    report_text(&report->units, line->name))
                           .text);
        }
    }
    fputc('\n', out);
    table_finish(table, out);
    if (any_scaled)
        text_paragraph(out, "  ~ ", "Scaled: it shared a counter.");
    if (report->reduced.count && any_has(entry, "cpu_ns"))
        text_paragraph(out, "  ", "Each median is of the windows in which that was measured.");
}

static void print_statuses(FILE *out, struct region *region, const struct slow_entry *entry)
{
    struct named_numbers listed = responses_listed(region, &entry->statuses);
    const char *list = "";

    list_each(status, &listed)
        list = region_format(region, "%s%s%s (%s)", list, *list ? ", " : "", status->name,
                             units_number(status->value).text);
    if (entry->statuses.count > 1)
        text_paragraph(out, "  ", "Their statuses are %s.", list);
}

static void print_tag(FILE *out, const struct report *report, const struct slow_entry *entry)
{
    fputc('\n', out);
    text_paragraph(out, "", "%s: the median of %s window%s is %s", columns_tag(entry->tag),
                   units_number(entry->count).text, text_plural(number_or_zero(entry->count)),
                   units_time(report_number(&entry->median, "wall_ns")).text);
    print_statuses(out, report->region, entry);
    if (probes_notable(&entry->probes))
        text_paragraph(out, "  ", "The probes' share of these windows is %s.",
                       columns_probe_share(&entry->probes).text);
    for (size_t i = 0; i < entry->windows.count; i++)
        print_window(out, report, entry->windows.items[i], i + 1);
    if (entry->windows.count)
        print_table(out, report, entry);
    if (entry->missed)
        text_paragraph(out, "  ", "Slower ones may be among the windows that perfd missed.");
    else if (!entry->complete.value)
        text_paragraph(out, "  ",
                       "Windows of up to %s may be missing: perfd keeps only the slowest.",
                       units_time(number_get(entry->dropped_ns)).text);
}

static bool searched_some_time(const struct report *report)
{
    return number_or_zero(report->range.since_unix_ns) <
           number_or_zero(report->range.until_unix_ns);
}

static void print_heading(FILE *out, const struct report *report)
{
    struct moment since = moment_text(number_or_zero(report->range.since_unix_ns));
    struct figure runtime = columns_runtime(report->runtime, report->runtime_version);
    const char *who = "history";

    if (report->processes.count > 1)
        who = region_format(report->region, "%zu processes", report->processes.count);
    else if (!report->history.present)
        who = region_format(report->region, "pid %s", units_id(report->pid, "unknown").text);
    if (searched_some_time(report))
        text_paragraph(out, "", "%s (%s, %s), slowest windows from %s to %s", report->comm ?: "",
                       who, runtime.text, since.text,
                       moment_text(number_or_zero(report->range.until_unix_ns)).text);
    else
        text_paragraph(out, "", "%s (%s, %s): no window from before %s is kept", report->comm ?: "",
                       who, runtime.text, since.text);
}

static void print_none(FILE *out, const struct report *report, const struct view *view)
{
    if (gaps_missed_windows(report) || !gaps_cover_all(report))
        text_paragraph(out, "",
                       "No window%s%s%s was measured in that time, but some may have closed that "
                       "perfd missed.",
                       view->tag ? " whose tag matches '" : "", view->tag ? view->tag : "",
                       view->tag ? "'" : "");
    else if (view->tag)
        text_paragraph(out, "", "No window whose tag matches '%s' closed in that time.", view->tag);
    else
        fputs("No window closed in that time.\n", out);
}

static void print_remarks(FILE *out, const struct report *report)
{
    remarks_print_anomalies(out, report);
    remarks_print_common(out, "", report);
}

void render_slow(FILE *out, struct report *report, const struct view *view,
                 enum render_format format)
{
    static const struct count_column dropped[] = {
        {COUNT_CUT, "cut"}, {COUNT_BROKEN, "broken"}, {COUNT_EVICTED, "evicted"}, {0}};
    struct rows rows = rows_group(report->region, &report->windows, ROWS_BY_TAG);

    list_keep(row, &rows, view_wants_tag(view, row->tag));
    slow_view(view, report);
    list_each(entry, &report->slow)
        list_each(window, &entry->windows)
            window->difference = explain(report, window, &entry->median);
    if (format == RENDER_JSON)
        format_json.print_windows(out, report, view);
    else
        print_heading(out, report);
    if (!report->slow.count && searched_some_time(report))
        print_none(format == RENDER_JSON ? stderr : out, report, view);
    if (format == RENDER_JSON)
        return;
    list_each(entry, &report->slow)
        print_tag(out, report, entry);
    queue_print_overload(out, "\n", report, &rows);
    /* The tags that perfd saw a part of may be just those that the user looks for. */
    list_keep(tag, &report->tags, gaps_dropped_windows(tag) && view_wants_tag(view, tag->tag));
    remarks_print_counts(out, &report->tags, "not measured", dropped);
    remarks_print_apart(out, report, print_remarks);
}
