#include "render/waits.h"

#include <ctype.h>
#include <string.h>

#include "lib/memory.h"
#include "render/parts.h"
#include "support/text.h"

#define NOTABLE_SHARE 0.01 /* of the wall time */

const char *waits_cause_text(struct region *region, const char *metric)
{
    enum metric known = metric_named(metric);
    const char *text = known == METRIC_NONE ? metric : metric_table[known].cause ?: metric;

    if (strcmp(metric, "ready_ns") == 0)
        return "waiting for a CPU or the collector";
    if (known == METRIC_GC)
        return "in GC pauses";
    return *text ? region_format(region, "%c%s", tolower((unsigned char)*text), text + 1) : "";
}

static const char *object_text(struct region *region, const struct slow_wait *wait)
{
    static const struct {
        const char *object, *named, *unnamed;
    } words[] = {{"tcp", "TCP", "a TCP socket with no peer"},
                 {"udp", "UDP", "a UDP socket with no peer"},
                 {"unix", "the UNIX socket", "a UNIX socket"},
                 {"socket", "the socket", "a socket"},
                 {"pipe", "the pipe", "a pipe"},
                 {"file", "the file", "a file"},
                 {"black_hole", "the black hole", "a black hole"}};
    const char *name = wait->peer ?: wait->name;

    for (size_t i = 0; wait->object && i < ARRAY_LENGTH(words); i++) {
        if (strcmp(wait->object, words[i].object) == 0)
            return name ? region_format(region, " on %s %s", words[i].named, name)
                        : region_format(region, " on %s", words[i].unnamed);
    }
    return "";
}

/* ", in poll on TCP 127.0.0.1:5432", ", woken by thread 7 pool" or "". */
static const char *what_text(const struct report *report, const struct slow_wait *wait)
{
    const char *text = region_format(report->region, "%s%s%s", wait->system_call ? " in " : "",
                                     wait->system_call ?: "", object_text(report->region, wait));

    return region_format(report->region, "%s%s%s%s", *text ? "," : "", text,
                         wait->waker.present ? ", woken by thread " : "",
                         columns_thread_name(report, &wait->waker, ""));
}

const char *waits_text(const struct report *report, const struct slow_wait *wait)
{
    struct region *region = report->region;
    const char *more = "";

    if (number_known(wait->descriptor))
        more = region_format(region, ", descriptor %s", units_id(wait->descriptor, "").text);
    if (number_get(wait->count) > 1)
        more = region_format(region, "%s, %s times", more, units_number(wait->count).text);
    if (number_get(wait->paused_ns) >= NOTABLE_SHARE * number_get(wait->wall_ns))
        more = region_format(region, "%s, overlapping %s of GC pauses", more,
                             units_time(number_get(wait->paused_ns)).text);
    return region_format(region, "%s %s%s%s", units_time(number_get(wait->wall_ns)).text,
                         waits_cause_text(region, wait->cause), what_text(report, wait),
                         *more ? region_format(region, " (%s)", more + 2) : "");
}

static const char *explain_awaited(const struct report *report, const struct slow_fork *fork)
{
    bool waited = fork->waits.count && fork->cause == fork->waits.items[0]->cause;

    if (strcmp(fork->cause, "queued_ns") == 0)
        return region_format(report->region, "; its job waited %s for a worker",
                             units_time(number_get(fork->queued_ns)).text);
    return region_format(report->region, "; thread %s was %s%s",
                         columns_thread_name(report, &fork->thread, ""),
                         waits_cause_text(report->region, fork->cause),
                         waited ? what_text(report, fork->waits.items[0]) : "");
}

const char *waits_explain(const struct report *report, const struct slow_one *window,
                          const char *part)
{
    double half_ns = report_number(&window->metrics, part) / 2;
    enum metric cause = metric_named(part);

    if (cause == METRIC_BLOCKED_FORKS && window->awaited.present)
        return explain_awaited(report, &window->awaited);
    if (cause == METRIC_RUNQUEUE && number_get(window->throttled_ns) >= half_ns)
        return ", throttled by a cgroup's CPU limit";
    list_each(wait, &window->waits)
        if (strcmp(wait->cause, part) == 0 && number_get(wait->wall_ns) >= half_ns)
            return what_text(report, wait);
    return "";
}

static void print_awaited(FILE *out, const struct report *report, const struct slow_fork *fork)
{
    const char *queued = "";

    if (number_get(fork->queued_ns) > 0)
        queued = region_format(report->region, "its job waited %s for a worker, then took ",
                               units_time(number_get(fork->queued_ns)).text);
    text_paragraph(out, "      awaited ", "thread %s: %s%s, cpu %s, ready to run %s%s%s",
                   columns_thread_name(report, &fork->thread, ""), queued,
                   units_time(number_get(fork->wall_ns)).text,
                   units_time(number_get(fork->cpu_ns)).text,
                   units_time(number_get(fork->ready_ns)).text, fork->waits.count ? "; " : "",
                   fork->waits.count ? waits_text(report, fork->waits.items[0]) : "");
}

void waits_print(FILE *out, const struct report *report, const struct slow_one *window)
{
    double least_ns = NOTABLE_SHARE * report_number(&window->metrics, "wall_ns");

    if (number_get(window->throttled_ns) > 0)
        text_paragraph(out, "      ", "a cgroup's CPU limit throttled the process for %s meanwhile",
                       units_time(number_get(window->throttled_ns)).text);
    list_each(wait, &window->waits)
        if (number_get(wait->wall_ns) >= least_ns)
            text_paragraph(out, "      ", "%s", waits_text(report, wait));
    if (window->awaited.present && report_number(&window->metrics, "blocked_forks_ns") >= least_ns)
        print_awaited(out, report, &window->awaited);
}
