#include "export/prometheus.h"

#include <inttypes.h>
#include <string.h>

#include "export/labels.h"
#include "lib/memory.h"
#include "lib/metric.h"
#include "report/responses.h"
#include "report/stats.h"
#include "support/text.h"

#define NANO 9
#define DECADES 9
#define PAUSE_FIRST_BOUND_NS 1000

struct family {
    const char *name;
    int decimals; /* the field's unit is 10^-decimals of the base unit */
    const char *help;
};

/* clang-format off */
#define OF_SERVICE(field, type, ...) {offsetof(struct service_figures, field), type, {__VA_ARGS__}}
/* clang-format on */

static const struct service_family {
    size_t offset;
    const char *type;
    struct family family;
} service_families[] = {
    OF_SERVICE(processes, "gauge", "perfd_processes", 0, "Processes attached and running."),
    OF_SERVICE(reduced, "gauge", "perfd_reduced_processes", 0,
               "Those of the processes that are traced with less detail now."),
    OF_SERVICE(markers, "counter", "perfd_markers_total", 0, "Markers seen."),
    OF_SERVICE(lost, "counter", "perfd_lost_markers_total", 0, "Markers that perfd never saw."),
    OF_SERVICE(unmatched_end, "counter", "perfd_unmatched_ends_total", 0,
               "Closing markers with no opening."),
    OF_SERVICE(unclosed, "counter", "perfd_unclosed_windows_total", 0,
               "Windows that the program left without an end."),
    OF_SERVICE(cut, "counter", "perfd_cut_windows_total", 0,
               "Windows that reached into a pause of the probes."),
    OF_SERVICE(broken, "counter", "perfd_broken_windows_total", 0,
               "Windows of which perfd lost a record."),
    OF_SERVICE(evicted, "counter", "perfd_evicted_windows_total", 0,
               "Windows dropped because too many were open."),
    OF_SERVICE(traced_ns, "counter", "perfd_traced_seconds_total", NANO,
               "Time attached, summed over processes."),
    OF_SERVICE(covered_ns, "counter", "perfd_covered_seconds_total", NANO,
               "The part of the time attached for which the probes were live."),
    OF_SERVICE(probe_ns, "counter", "perfd_probe_seconds_total", NANO,
               "Estimated CPU time that the probes cost."),
    OF_SERVICE(health.threads, "gauge", "perfd_live_threads", 0,
               "Threads alive in the process that has the most."),
    OF_SERVICE(health.heap_bytes, "gauge", "perfd_heap_bytes", 0,
               "Memory held for the Haskell heap, in the process that holds the most."),
    OF_SERVICE(health.live_bytes, "gauge", "perfd_heap_live_bytes", 0,
               "Live data after the last major collection, in the process that has the most."),
    OF_SERVICE(health.live_age_ns, "gauge", "perfd_heap_live_age_seconds", NANO,
               "Time since that collection."),
    OF_SERVICE(health.open_uncertain, "gauge", "perfd_uncertain_windows", 0,
               "Windows that are open unless their end was lost."),
    OF_SERVICE(health.gc_lost, "counter", "perfd_lost_gc_pauses_total", 0,
               "GC pauses that perfd never saw."),
    OF_SERVICE(health.gc_unmeasured_ns, "counter", "perfd_gc_unmeasured_seconds_total", NANO,
               "The part of the time attached for which GC pauses were not measured."),
};

/* A decade's bounds, in hundredths. Hosts of all versions must agree, so these never change. */
static const int steps[] = {100, 125, 160, 200, 250, 320, 400, 500, 640, 800};

#define BOUNDS (DECADES * ARRAY_LENGTH(steps) + 1)

struct decimal {
    char text[32];
};

/* Exact, with no exponent and no trailing zero. */
static struct decimal decimal(int64_t value, int decimals)
{
    struct decimal result;
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%0*" PRId64, decimals + 1, value);
    int whole = length - decimals;

    while (length > whole && digits[length - 1] == '0')
        length--;
    snprintf(result.text, sizeof(result.text), "%.*s%s%.*s", whole, digits,
             length > whole ? "." : "", length - whole, digits + whole);
    return result;
}

static int64_t bound_at(int64_t first_bound, size_t index)
{
    int64_t bound = first_bound / 100 * steps[index % ARRAY_LENGTH(steps)];

    for (size_t decade = index / ARRAY_LENGTH(steps); decade > 0; decade--)
        bound *= 10;
    return bound;
}

static void print_heading(FILE *out, const struct family *family, const char *type)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name, type);
}

/* What is not known has no sample. */
static void print_sample(FILE *out, const struct family *family, const char *suffix,
                         const char *labels, struct number value)
{
    if (number_known(value))
        fprintf(out, "%s%s{%s} %s\n", family->name, suffix, labels,
                decimal(number_or_zero(value), family->decimals).text);
}

static void print_per_service(const struct metrics_page *page, const struct service_family *row)
{
    print_heading(page->out, &row->family, row->type);
    list_each(series, &page->services)
        print_sample(page->out, &row->family, "", series->labels,
                     *(const struct number *)((const char *)series->service + row->offset));
}

static void print_points(const struct metrics_page *page)
{
    static const struct family family = {"perfd_points_total", 0,
                                         "Markers that neither open nor close a window."};

    print_heading(page->out, &family, "counter");
    list_each(series, &page->tags)
        if (number_get(series->tag->points) > 0)
            print_sample(page->out, &family, "", series->labels, series->tag->points);
}

/* The usual classes start at zero, since rate() misses the rise of a series that has just begun. */
static void print_responses(const struct metrics_page *page)
{
    static const struct family family = {"perfd_http_responses_total", 0,
                                         "HTTP responses, by the class of their status."};

    print_heading(page->out, &family, "counter");
    list_each(series, &page->tags)
        for (int digit = 1; series->tag->statuses.count && digit < RESPONSES_CLASSES; digit++) {
            int64_t count = responses_count(&series->tag->statuses, digit);

            if (count || (digit >= 2 && digit <= RESPONSES_SERVER_ERROR))
                print_sample(page->out, &family, "",
                             region_format(page->region, "%s,class=\"%s\"", series->labels,
                                           responses_class_name(digit)),
                             number_whole(count));
        }
}

/* Goes by the middles of perfd's buckets alone: clamping them to the minimum and maximum, which
 * move, could make a count fall. */
static void print_distribution(FILE *out, const struct family *family, int64_t first_bound,
                               const char *labels, const struct stats *stats)
{
    const struct buckets *buckets = &stats->histogram;
    int64_t count = number_or_zero(stats->of[STAT_COUNT]);
    uint64_t below = 0;

    for (size_t i = 0, next = 0; i < BOUNDS; i++) {
        int64_t bound = bound_at(first_bound, i);

        for (; next < buckets->count && buckets->items[next].value <= (uint64_t)bound; next++)
            below += buckets->items[next].count;
        fprintf(out, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", family->name, labels,
                decimal(bound, family->decimals).text, below);
    }
    fprintf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRId64 "\n", family->name, labels, count);
    print_sample(out, family, "_sum", labels, stats->of[STAT_TOTAL]);
    fprintf(out, "%s_count{%s} %" PRId64 "\n", family->name, labels, count);
}

static void print_histogram(const struct metrics_page *page, const struct metric_info *metric)
{
    const struct family family = {metric->exported.name, strcmp(metric->unit, "ns") == 0 ? NANO : 0,
                                  metric->exported.help};

    print_heading(page->out, &family, "histogram");
    list_each(series, &page->tags) {
        const struct stats *stats = list_find(&series->tag->metrics, metric->name);
        struct stats exact = stats ? stats_exact(stats) : (struct stats){0};

        if (exact.present)
            print_distribution(page->out, &family, metric->exported.first_bound, series->labels,
                               &exact);
    }
}

static void print_pauses(const struct metrics_page *page)
{
    static const struct family family = {"perfd_gc_pause_seconds", NANO,
                                         "Pauses of the garbage collector."};

    print_heading(page->out, &family, "histogram");
    list_each(series, &page->services) {
        const struct health *health = &series->service->health;

        for (int major = 0; major < 2 && health->gc_minor_ns.present; major++)
            print_distribution(page->out, &family, PAUSE_FIRST_BOUND_NS,
                               region_format(page->region, "%s,collection=\"%s\"", series->labels,
                                             major ? "major" : "minor"),
                               major ? &health->gc_major_ns : &health->gc_minor_ns);
    }
}

static void print_open(const struct metrics_page *page)
{
    static const struct family count = {"perfd_open_windows", 0, "Windows that are open now."};
    static const struct family oldest = {"perfd_oldest_open_window_seconds", NANO,
                                         "The age of the oldest of them."};

    print_heading(page->out, &count, "gauge");
    list_each(series, &page->open)
        print_sample(page->out, &count, "", series->labels, series->open->count);
    print_heading(page->out, &oldest, "gauge");
    list_each(series, &page->open)
        print_sample(page->out, &oldest, "", series->labels, series->open->oldest_ns);
}

/* Comments, for whoever looks for a missing series. */
static void print_reasons(const struct metrics_page *page)
{
    list_each(series, &page->services)
        list_each(reason, &series->service->health.unavailable)
            fprintf(page->out, "# Not known for %s: %s (%s)\n", series->labels,
                    text_escape_in(page->region, reason->name),
                    text_escape_in(page->region, reason->text));
}

static bool has_histogram(const struct stats *stats)
{
    enum metric metric = metric_named(stats->metric);

    return metric != METRIC_NONE && metric_table[metric].exported.name;
}

static bool has_unit(const struct stats *stats, const char *unit)
{
    return stats->unit && strcmp(stats->unit, unit) == 0;
}

/* The rest are counters, named by perf. */
static bool is_own(const struct stats *stats)
{
    return metric_named(stats->metric) != METRIC_NONE;
}

static void print_total(const struct metrics_page *page, const struct stats *first)
{
    const char *metric = first->metric, *title = metric_table[metric_named(metric)].title;
    const char *unit = has_unit(first, "ns")      ? "seconds"
                       : has_unit(first, "bytes") ? "bytes"
                                                  : NULL;
    const struct family family = {region_format(page->region, "perfd_window_%s%s%s_total", title,
                                                unit ? "_" : "", unit ?: ""),
                                  has_unit(first, "ns") ? NANO : 0,
                                  region_format(page->region,
                                                "The sum of %s over the windows that have it%s%s.",
                                                metric, unit ? ", in " : "", unit ?: "")};

    print_heading(page->out, &family, "counter");
    list_each(series, &page->tags) {
        const struct stats *stats = list_find(&series->tag->metrics, metric);

        if (stats)
            print_sample(page->out, &family, "", series->labels, stats->of[STAT_TOTAL]);
    }
}

static void print_totals(const struct metrics_page *page)
{
    struct stats_list printed = {0};

    list_each(series, &page->tags)
        list_each(stats, &series->tag->metrics)
            if (!list_find(&printed, stats->metric) && !has_histogram(stats) && is_own(stats)) {
                list_add(page->region, &printed, stats);
                print_total(page, stats);
            }
}

static const char *metric_labels(const struct metrics_page *page, const struct series *series,
                                 const struct stats *stats)
{
    return region_format(page->region, "%s,metric=\"%s\"", series->labels,
                         metric_table[metric_named(stats->metric)].title);
}

/* What to divide each of those sums by. */
static void print_measured(const struct metrics_page *page)
{
    static const struct family family = {"perfd_measured_windows_total", 0,
                                         "Windows in which the metric was measured."};

    print_heading(page->out, &family, "counter");
    list_each(series, &page->tags)
        list_each(stats, &series->tag->metrics)
            if (!has_histogram(stats) && is_own(stats))
                print_sample(page->out, &family, "", metric_labels(page, series, stats),
                             stats->of[STAT_COUNT]);
}

/* What the histograms leave out, since no single window has an estimate. */
static void print_estimates(const struct metrics_page *page, enum stat_id stat,
                            struct family family)
{
    print_heading(page->out, &family, "counter");
    list_each(series, &page->tags)
        list_each(stats, &series->tag->metrics)
            if (number_known(stats->samples) && is_own(stats))
                print_sample(page->out, &family, "", metric_labels(page, series, stats),
                             number_whole(number_or_zero(stats->of[stat]) -
                                          number_or_zero(stats->measured.of[stat])));
}

/* A statistic of each counter that has this unit, or with NULL any unit. */
static void print_events(const struct metrics_page *page, enum stat_id stat, const char *unit,
                         struct family family)
{
    print_heading(page->out, &family, "counter");
    list_each(series, &page->tags)
        list_each(stats, &series->tag->metrics)
            if (!has_histogram(stats) && !is_own(stats) && (!unit || has_unit(stats, unit)))
                print_sample(page->out, &family, "",
                             region_format(page->region, "%s,event=\"%s\"", series->labels,
                                           labels_escape(page->region, stats->metric)),
                             stats->of[stat]);
}

void prometheus_print(FILE *out, const struct services *reply)
{
    struct region region = {0};
    struct metrics_page page = {.out = out, .region = &region};

    labels_assign(&page, reply);
    for (size_t i = 0; i < ARRAY_LENGTH(service_families); i++)
        print_per_service(&page, &service_families[i]);
    print_pauses(&page);
    print_open(&page);
    print_reasons(&page);
    print_points(&page);
    print_responses(&page);
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++)
        if (metric_table[metric].exported.name)
            print_histogram(&page, &metric_table[metric]);
    print_totals(&page);
    print_measured(&page);
    print_estimates(&page, STAT_TOTAL,
                    (struct family){"perfd_window_estimated_seconds_total", NANO,
                                    "CPU time of the windows for which it is estimated."});
    print_estimates(&page, STAT_COUNT,
                    (struct family){"perfd_estimated_windows_total", 0,
                                    "Windows for which the metric is estimated."});
    print_events(&page, STAT_TOTAL, "count",
                 (struct family){"perfd_window_events_total", 0, "Events inside windows."});
    print_events(&page, STAT_TOTAL, "ns",
                 (struct family){"perfd_window_event_seconds_total", NANO,
                                 "Events that are clocks, inside windows."});
    print_events(&page, STAT_COUNT, NULL,
                 (struct family){"perfd_counted_windows_total", 0,
                                 "Windows in which the event was counted."});
    region_free(&region);
}
