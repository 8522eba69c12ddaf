#include "export/prometheus.h"

#include <stdlib.h>
#include <string.h>

#include "export/labels.h"
#include "report/rows.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/pairs.h"

#define NANO 9
#define DECADES 9

struct family {
    const char *field;
    const char *name;
    int decimals; /* the field's unit is 10^-decimals of the base unit */
    const char *help;
};

static const struct family service_counters[] = {
    {"markers", "perfd_markers_total", 0, "Markers seen."},
    {"lost", "perfd_lost_markers_total", 0, "Markers that perfd never saw."},
    {"unmatched_end", "perfd_unmatched_ends_total", 0, "Closing markers with no opening."},
    {"unclosed", "perfd_unclosed_windows_total", 0, "Windows given up on."},
    {"cut", "perfd_cut_windows_total", 0, "Windows that were open when the probes were paused."},
    {"traced_ns", "perfd_traced_seconds_total", NANO, "Time attached, summed over processes."},
    {"covered_ns", "perfd_covered_seconds_total", NANO,
     "The part of the time attached for which the probes were live."},
    {"probe_ns", "perfd_probe_seconds_total", NANO, "Estimated CPU time that the probes cost."},
};

static const struct histogram {
    struct family family;
    json_int_t first_bound;
} histograms[] = {
    {{"wall_ns", "perfd_window_wall_seconds", NANO, "Wall time per window."}, 1000},
    {{"cpu_ns", "perfd_window_cpu_seconds", NANO, "The thread's CPU time per window."}, 1000},
    {{"alloc_bytes", "perfd_window_alloc_bytes", 0, "The Haskell thread's allocation per window."},
     100},
};

/* A decade's bounds, in hundredths. Hosts of all versions must agree, so these never change. */
static const int steps[] = {100, 125, 160, 200, 250, 320, 400, 500, 640, 800};

#define LENGTH(array) (sizeof(array) / sizeof(*(array)))
#define BOUNDS (DECADES * LENGTH(steps) + 1)

struct decimal {
    char text[32];
};

/* Exact, with no exponent and no trailing zero. */
static struct decimal decimal(json_int_t value, int decimals)
{
    struct decimal result;
    char digits[24];
    int length = snprintf(digits, sizeof(digits), "%0*lld", decimals + 1, value);
    int whole = length - decimals;

    while (length > whole && digits[length - 1] == '0')
        length--;
    snprintf(result.text, sizeof(result.text), "%.*s%s%.*s", whole, digits,
             length > whole ? "." : "", length - whole, digits + whole);
    return result;
}

static json_int_t bound_at(const struct histogram *histogram, size_t index)
{
    json_int_t bound = histogram->first_bound / 100 * steps[index % LENGTH(steps)];

    for (size_t decade = index / LENGTH(steps); decade > 0; decade--)
        bound *= 10;
    return bound;
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Gives each service and tag its `labels`, and returns a new array of all the tags. */
static json_t *label_all(json_t *services)
{
    json_t *all = json_array(), *names = json_object(), *service, *tag;
    size_t i, j;

    json_array_foreach(services, i, service) {
        char *name = labels_unique(names, field_text(service, "name"));
        json_t *texts = json_object();

        json_object_set_new(service, "labels", json_sprintf("service=\"%s\"", name));
        json_array_foreach(json_object_get(service, "tags"), j, tag) {
            char *text = labels_unique(texts, field_text(tag, "tag"));

            json_object_set_new(tag, "labels",
                                json_sprintf("service=\"%s\",tag=\"%s\"", name, text));
            json_array_append(all, tag);
            free(text);
        }
        json_decref(texts);
        free(name);
    }
    json_decref(names);
    return all;
}

/* `source` is `owner` or a part of it. */
static void print_sample(FILE *out, const struct family *family, const json_t *owner,
                         const json_t *source)
{
    fprintf(out, "%s{%s} %s\n", family->name, field_text(owner, "labels"),
            decimal(field_integer(source, family->field), family->decimals).text);
}

static void print_per_service(FILE *out, const struct family *family, const char *type,
                              const json_t *services)
{
    const json_t *service;
    size_t i;

    print_heading(out, family->name, type, family->help);
    json_array_foreach(services, i, service)
        print_sample(out, family, service, service);
}

static void print_points(FILE *out, const json_t *tags)
{
    static const struct family family = {"points", "perfd_points_total", 0,
                                         "Markers that neither open nor close a window."};
    const json_t *tag;
    size_t i;

    print_heading(out, family.name, "counter", family.help);
    json_array_foreach(tags, i, tag)
        if (field_integer(tag, family.field) > 0)
            print_sample(out, &family, tag, tag);
}

/* Goes by the middles of perfd's buckets alone: clamping them to the minimum and maximum, which
 * move, could make a count fall. */
static void print_distribution(FILE *out, const struct histogram *histogram, const char *labels,
                               const json_t *stats)
{
    const struct family *family = &histogram->family;
    struct pairs pairs = pairs_start(json_object_get(stats, "histogram"));
    json_int_t count = field_integer(stats, "count"), below = 0;
    bool more = pairs_next(&pairs);

    for (size_t i = 0; i < BOUNDS; i++) {
        json_int_t bound = bound_at(histogram, i);

        for (; more && pairs.value <= (double)bound; more = pairs_next(&pairs))
            below += pairs.count;
        fprintf(out, "%s_bucket{%s,le=\"%s\"} %lld\n", family->name, labels,
                decimal(bound, family->decimals).text, below);
    }
    fprintf(out, "%s_bucket{%s,le=\"+Inf\"} %lld\n", family->name, labels, count);
    fprintf(out, "%s_sum{%s} %s\n", family->name, labels,
            decimal(field_integer(stats, "total"), family->decimals).text);
    fprintf(out, "%s_count{%s} %lld\n", family->name, labels, count);
}

static void print_histogram(FILE *out, const struct histogram *histogram, const json_t *tags)
{
    const json_t *tag;
    size_t i;

    print_heading(out, histogram->family.name, "histogram", histogram->family.help);
    json_array_foreach(tags, i, tag) {
        const json_t *stats = rows_stats(tag, histogram->family.field);

        if (stats)
            print_distribution(out, histogram, field_text(tag, "labels"), stats);
    }
}

static bool has_histogram(const char *metric)
{
    for (size_t i = 0; i < LENGTH(histograms); i++)
        if (strcmp(metric, histograms[i].family.field) == 0)
            return true;
    return false;
}

/* perfd's own times have names such as blocked_io_ns. The rest are counters, named by perf. */
static bool is_time(const char *metric, const json_t *stats)
{
    size_t length = strspn(metric, "abcdefghijklmnopqrstuvwxyz_");

    return !metric[length] && length > 3 && strcmp(metric + length - 3, "_ns") == 0 &&
           strcmp(field_text(stats, "unit"), "ns") == 0;
}

static void print_time(FILE *out, const char *metric, const json_t *tags)
{
    char *name = memory_format("perfd_window_%.*s_seconds_total", (int)strlen(metric) - 3, metric);
    char *help = memory_format("The sum of %s over all windows, in seconds.", metric);
    const struct family family = {"total", name, NANO, help};
    const json_t *tag;
    size_t i;

    print_heading(out, name, "counter", help);
    json_array_foreach(tags, i, tag)
        if (rows_stats(tag, metric))
            print_sample(out, &family, tag, rows_stats(tag, metric));
    free(help);
    free(name);
}

static void print_times(FILE *out, const json_t *tags)
{
    json_t *printed = json_object(), *stats;
    const char *metric;
    const json_t *tag;
    size_t i;

    json_array_foreach(tags, i, tag)
        json_object_foreach(json_object_get(tag, "metrics"), metric, stats)
            if (!field_true(printed, metric) && !has_histogram(metric) && is_time(metric, stats)) {
                json_object_set_new(printed, metric, json_true());
                print_time(out, metric, tags);
            }
    json_decref(printed);
}

/* A field of each counter that has this unit, or with NULL any unit. */
static void print_events(FILE *out, const struct family *family, const char *unit,
                         const json_t *tags)
{
    const char *metric;
    const json_t *tag;
    json_t *stats;
    size_t i;

    print_heading(out, family->name, "counter", family->help);
    json_array_foreach(tags, i, tag)
        json_object_foreach(json_object_get(tag, "metrics"), metric, stats) {
            char *event;

            if (has_histogram(metric) || is_time(metric, stats) ||
                (unit && strcmp(unit, field_text(stats, "unit")) != 0))
                continue;
            event = labels_escape(metric);
            fprintf(out, "%s{%s,event=\"%s\"} %s\n", family->name, field_text(tag, "labels"), event,
                    decimal(field_integer(stats, family->field), family->decimals).text);
            free(event);
        }
}

void prometheus_print(FILE *out, json_t *services)
{
    json_t *tags = label_all(services);

    print_per_service(
        out, &(struct family){"processes", "perfd_processes", 0, "Processes attached and running."},
        "gauge", services);
    for (size_t i = 0; i < LENGTH(service_counters); i++)
        print_per_service(out, &service_counters[i], "counter", services);
    print_points(out, tags);
    for (size_t i = 0; i < LENGTH(histograms); i++)
        print_histogram(out, &histograms[i], tags);
    print_times(out, tags);
    print_events(
        out, &(struct family){"total", "perfd_window_events_total", 0, "Events inside windows."},
        "count", tags);
    print_events(out,
                 &(struct family){"total", "perfd_window_event_seconds_total", NANO,
                                  "Events that are clocks, inside windows."},
                 "ns", tags);
    print_events(out,
                 &(struct family){"count", "perfd_counted_windows_total", 0,
                                  "Windows in which the event was counted."},
                 NULL, tags);
    json_decref(tags);
}
