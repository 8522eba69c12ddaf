/* The sentences about a report's `health`. */
#include <string.h>

#include "render/parts.h"
#include "support/text.h"

#define MAX_LISTED_TAGS 5
/* perfd reads the heap and the threads about once a second, unless that takes long. */
#define FRESH_NS 3e9

static const char *title_of(const char *name)
{
    static const struct named_text titles[] = {{"gc_pauses", "GC pauses"},
                                               {"heap_bytes", "heap size"},
                                               {"live_bytes", "live bytes"},
                                               {"threads", "threads alive"},
                                               {"open", "open windows"}};

    for (size_t i = 0; i < sizeof(titles) / sizeof(*titles); i++)
        if (strcmp(titles[i].name, name) == 0)
            return titles[i].text;
    return name;
}

/* Which process and moment the threads and the heap are of. */
static const char *scope_of(const struct report *report)
{
    if (report->history.present)
        return ", at most, in one process";
    return report->processes.count > 1 ? ", in the process with the most" : "";
}

static const char *staleness(const struct report *report, struct number age_ns)
{
    return number_get(age_ns) > FRESH_NS ? region_format(report->region, ", as read %s ago",
                                                         units_time(number_get(age_ns)).text)
                                         : "";
}

static void print_pauses(FILE *out, const char *kind, const struct stats *pauses)
{
    int64_t count = number_or_zero(pauses->of[STAT_COUNT]);

    if (count == 1)
        fprintf(out, "%s GC: 1 pause of %s.\n", kind,
                units_time(stats_get(pauses, STAT_TOTAL)).text);
    else if (count > 1)
        fprintf(out, "%s GC: %s pauses, %s in all; p50 %s, p99 %s, longest %s.\n", kind,
                units_exact(count).text, units_time(stats_get(pauses, STAT_TOTAL)).text,
                units_time(stats_get(pauses, STAT_P50)).text,
                units_time(stats_get(pauses, STAT_P99)).text,
                units_time(stats_get(pauses, STAT_MAX)).text);
}

static void print_heap(FILE *out, const struct report *report)
{
    const struct health *health = &report->health;
    bool aged = number_known(health->live_age_ns);

    if (number_known(health->heap_bytes))
        fprintf(out, "Heap%s: %s%s.\n", scope_of(report),
                units_bytes(number_get(health->heap_bytes)).text,
                staleness(report, health->heap_age_ns));
    if (number_known(health->live_bytes))
        fprintf(out, "Live data%s: %s after a major collection%s%s%s.\n", scope_of(report),
                units_bytes(number_get(health->live_bytes)).text, aged ? " " : "",
                aged ? units_time(number_get(health->live_age_ns)).text : "", aged ? " ago" : "");
}

static double age_rank(const void *open, const void *context)
{
    (void)context;
    return number_get(((const struct open_tag *)open)->oldest_ns);
}

static void print_open(FILE *out, const struct report *report)
{
    struct open_tags sorted = {0};

    list_each(open, &report->health.open)
        list_add(report->region, &sorted, open);
    list_sort(&sorted, age_rank, NULL, NULL);
    for (size_t i = 0; i < sorted.count && i < MAX_LISTED_TAGS; i++) {
        const struct open_tag *open = sorted.items[i];

        text_paragraph(out, "", "Open%s: %s of '%s', the oldest for %s.",
                       report->history.present ? scope_of(report) : "",
                       units_number(open->count).text, open->tag,
                       units_time(number_get(open->oldest_ns)).text);
    }
    if (sorted.count > MAX_LISTED_TAGS)
        fprintf(out, "Open: younger windows of %zu more tag%s; --json lists all.\n",
                sorted.count - MAX_LISTED_TAGS,
                text_plural((long long)(sorted.count - MAX_LISTED_TAGS)));
}

static void print_unavailable(FILE *out, const struct report *report)
{
    struct named_texts by_reason = {0};

    list_each(reason, &report->health.unavailable) {
        struct named_text *names = list_obtain(report->region, &by_reason, reason->text);

        names->text = region_format(report->region, "%s%s%s", names->text ?: "",
                                    names->text ? ", " : "", title_of(reason->name));
    }
    list_each(names, &by_reason)
        text_paragraph(out, "", "Not known: %s (%s).", names->text, names->name);
}

void health_print(FILE *out, const struct report *report)
{
    const struct health *health = &report->health;

    print_pauses(out, "Minor", &health->gc_minor_ns);
    print_pauses(out, "Major", &health->gc_major_ns);
    if (number_get(health->gc_unmeasured_ns) > 0)
        fprintf(out, "GC pauses were not measured for %s of the traced time.\n",
                units_time(number_get(health->gc_unmeasured_ns)).text);
    if (number_get(health->gc_lost) > 0)
        fprintf(out, "GC pauses that were lost, and are left out: %s.\n",
                units_number(health->gc_lost).text);
    print_heap(out, report);
    if (number_known(health->threads))
        fprintf(out, "Threads alive%s: %s%s.\n", scope_of(report),
                units_number(health->threads).text, staleness(report, health->threads_age_ns));
    print_open(out, report);
    if (number_get(health->open_uncertain) > 0)
        fprintf(out, "Windows that may be open, unless their end was among the lost markers: %s.\n",
                units_number(health->open_uncertain).text);
    print_unavailable(out, report);
}
