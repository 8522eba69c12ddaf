#include "report/merge.h"

#include <sys/param.h>

#include <perfd/version.h>

#include "report/health.h"
#include "report/report.h"

static void add_missing(struct region *region, struct named_texts *to,
                        const struct named_texts *from)
{
    to->present = true;
    list_each(entry, from)
        if (!list_find(to, entry->name))
            list_add(region, to, entry);
}

static void add_reduced(struct report *to, const struct report *from)
{
    if (from->reduced.count)
        add_missing(to->region, &to->reduced, &from->reduced);
}

void merge_add_threads(struct report *report, const struct report *threads)
{
    report->threads = threads->threads;
    report->total = threads->total;
    report->gc = threads->gc;
    report->health = threads->health;
    add_missing(report->region, &report->unavailable, &threads->unavailable);
    add_reduced(report, threads);
    list_each(note, &threads->notes)
        report_note(report, "%s", note->text);
}

static void add_counts(struct counts *sum, const struct counts *part)
{
    for (enum count_id id = 0; id < COUNT_IDS; id++)
        number_add(&sum->of[id], part->of[id]);
}

static void add_lists(struct report *merged, const struct report *report)
{
    struct region *region = merged->region;
    struct report *process = region_copy(region, report, sizeof(*report));

    process->source = NULL;
    list_add(region, &merged->processes, process);
    list_each(row, &report->windows) {
        row->pid = report->pid;
        list_add(region, &merged->windows, row);
    }
    list_each(usage, &report->threads) {
        usage->pid = report->pid;
        list_add(region, &merged->threads, usage);
    }
    list_each(point, &report->points)
        add_counts(list_obtain(region, &merged->points, point->tag), point);
    list_each(tag, &report->tags)
        add_counts(list_obtain(region, &merged->tags, tag->tag), tag);
    list_each(entry, &report->slow)
        list_add(region, &merged->slow, entry);
    merged->slow.present |= report->slow.present;
    add_missing(region, &merged->units, &report->units);
    add_reduced(merged, report);
}

/* A sum that lacks some process's part is unknown, but a native process has no part in what only
 * Haskell has. */
static struct number sum_at(const struct reports *reports, size_t offset, bool haskell_only)
{
    struct number sum = {0};

    list_each(report, reports) {
        struct number part = *(const struct number *)((const char *)report + offset);

        if (!number_known(part) && !(haskell_only && report_has_runtime(report, "native")))
            return part;
        number_add(&sum, part);
    }
    return sum;
}

#define SUM(path, haskell_only)                                                                    \
    (merged->path = sum_at(reports, offsetof(struct report, path), haskell_only))

static void add_http(struct region *region, struct report_http *sum, const struct report_http *part)
{
    sum->present |= part->present;
    sum->connections.present |= part->connections.present;
    list_each(protocol, &part->connections)
        number_add(&list_obtain(region, &sum->connections, protocol->name)->value, protocol->value);
    number_add(&sum->opened_at_read, part->opened_at_read);
}

static void sum_totals(struct report *merged, const struct reports *reports)
{
    SUM(process.cpu_ns, false);
    SUM(process.cpu_in_windows_ns, false);
    SUM(process.alloc_bytes, true);
    SUM(process.alloc_in_windows_bytes, true);
    SUM(total.slices, false);
    SUM(total.cpu_ns, false);
    SUM(total.alloc_bytes, true);
    SUM(gc.count, true);
    SUM(gc.wall_ns, true);
    merged->process.present = merged->total.present = merged->anomalies.present = true;
    merged->gc.present = number_known(merged->gc.count);
    merged->markers = merged->anomalies.of[COUNT_LOST] = merged->anomalies.of[COUNT_UNCLOSED] =
        merged->anomalies.of[COUNT_UNMATCHED_END] = number_whole(0);
    list_each(report, reports) {
        number_add(&merged->markers, report->markers);
        add_counts(&merged->anomalies, &report->anomalies);
        add_http(merged->region, &merged->http, &report->http);
        merged->process.estimated |= report->process.estimated;
        merged->total.estimated |= report->total.estimated;
    }
}

/* Coverage and overhead are means by time, and unknown if that of some process is. The cost of a
 * marker is the mean over those that were seen. */
static void merge_means(struct report *merged, const struct reports *reports)
{
    double live_ns = 0, cost_ns = 0, whole_ns = 0, markers_ns = 0, markers = 0;

    list_each(report, reports) {
        double duration_ns = number_get(report->span.duration_ns);

        live_ns += number_get(report->coverage) * duration_ns;
        cost_ns += number_get(report->overhead) * duration_ns;
        whole_ns += duration_ns;
        if (number_known(report->marker_cost_ns)) {
            markers_ns += number_get(report->marker_cost_ns) * number_get(report->markers);
            markers += number_get(report->markers);
        }
    }
    merged->coverage = number_real(whole_ns == 0 ? 1 : live_ns / whole_ns);
    merged->overhead = number_real(cost_ns / whole_ns);
    if (markers > 0)
        merged->marker_cost_ns = number_whole(llround(markers_ns / markers));
}

static void merge_times(struct report *merged, const struct reports *reports)
{
    int64_t start_ns = reports->count ? INT64_MAX : 0, end_ns = 0;
    int64_t since_ns = INT64_MAX, until_ns = 0;

    list_each(report, reports) {
        int64_t from_ns = number_or_zero(report->span.start_unix_ns);

        start_ns = MIN(start_ns, from_ns);
        end_ns = MAX(end_ns, from_ns + number_or_zero(report->span.duration_ns));
        since_ns = MIN(since_ns, number_or_zero(report->range.since_unix_ns));
        until_ns = MAX(until_ns, number_or_zero(report->range.until_unix_ns));
    }
    merged->span = (struct report_span){number_whole(start_ns), number_whole(end_ns - start_ns),
                                        .present = true};
    merged->range = (struct report_range){number_whole(since_ns), number_whole(until_ns),
                                          .present = merged->slow.present};
}

/* Reasons and notes, with the name of their process where there could be doubt. */
static void add_remarks(struct report *merged, const struct report *report,
                        const struct reports *all)
{
    const char *named = region_format(merged->region, "%s: ", report->comm ?: "");

    list_each(reason, &report->unavailable)
        if (!list_find(&merged->unavailable, reason->name))
            LIST_ADD_NEW(merged->region, &merged->unavailable, reason->name,
                         list_any(other, all, !list_find(&other->unavailable, reason->name))
                             ? region_format(merged->region, "in %s%s", named, reason->text)
                             : reason->text);
    list_each(note, &report->notes)
        report_note(merged, "%s%s", all->count > 1 ? named : "", note->text);
}

struct report *merge_reports(const struct report *head, const struct reports *reports)
{
    const struct report *host =
        number_known(head->schema) || !reports->count ? head : reports->items[0];
    struct report *merged = REGION_NEW(
        head->region, struct report, .schema = number_whole(PERFD_REPORT_SCHEMA), .pid = head->pid,
        .comm = head->comm, .exe = head->exe, .build_id = head->build_id, .runtime = head->runtime,
        .runtime_version = head->runtime_version, .unit = host->unit, .cpu_model = host->cpu_model,
        .governor = host->governor, .inherited = reports->count ? host->source : NULL,
        .ended = !list_any(running, reports, !running->ended),
        .biased = list_any(paused, reports, paused->biased), .region = head->region);

    merged->processes.present = merged->windows.present = merged->threads.present = true;
    merged->points.present = merged->tags.present = merged->units.present = true;
    merged->unavailable.present = merged->notes.present = true;
    list_each(report, reports) {
        add_lists(merged, report);
        add_remarks(merged, report, reports);
    }
    sum_totals(merged, reports);
    merged->health = health_merge(merged->region, reports);
    merge_means(merged, reports);
    merge_times(merged, reports);
    return merged;
}

struct report *merge_matches(const struct reports *reports)
{
    const struct report *head = reports->items[0];
    struct report *merged;

    list_each(report, reports)
        if (head->ended)
            head = report;
    merged = merge_reports(head, reports);
    merged->threads.present = merged->total.present = !head->windows.present;
    merged->windows.present = merged->points.present = merged->tags.present =
        merged->units.present = merged->anomalies.present = head->windows.present;
    if (!head->windows.present)
        merged->markers = (struct number){0};
    return merged;
}
