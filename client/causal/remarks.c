#include <math.h>
#include <stdlib.h>

#include "causal/conduct.h"
#include "render/units.h"
#include "report/report.h"
#include "support/clock.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

#define FORGIVEN_SHARE_MAX 0.1
#define THROTTLED_SHARE_MAX 0.05
#define COLLECTOR_SHARE_MAX 0.1 /* the error is about half of the share */
#define CROWDED_SHARE_MAX 0.2
#define COMPLETION_NS_MIN 50000

static double cpu_per_completion_ns(const json_t *seen)
{
    double completions = 0;
    const json_t *tag;
    size_t i;

    json_array_foreach(json_object_get(seen, "tags"), i, tag)
        completions += field_number(tag, "completions");
    return completions ? (field_number(seen, "ticks") + 1) * DELAY_TICK_NS / completions : INFINITY;
}

static double collector_share(const json_t *seen)
{
    return field_number(seen, "collector_ticks") / fmax(1, field_number(seen, "ticks"));
}

static double crowded_share(const json_t *seen)
{
    double crowded_ns = field_number(seen, "crowded_ns");

    return crowded_ns / (crowded_ns + (field_number(seen, "ticks") + 1) * DELAY_TICK_NS);
}

const char *conduct_unseen_windows(const struct conduct *conduct)
{
    const json_t *process = json_object_get(conduct->opened, "process");

    if (!json_array_size(json_object_get(process, "functions")) &&
        !json_array_size(json_object_get(process, "usdt")))
        return NULL;
    return "a causal profile does not see the windows of --func and --usdt that this process is "
           "traced with, only those of markers";
}

void conduct_add_notes(const struct conduct *conduct)
{
    const struct study *study = conduct->study;
    const struct candidates *candidates = &study->candidates;
    json_t *remarks = study->remarks;

    if (conduct->broken)
        report_note(remarks, "perfd stopped answering, so the experiments ended early");
    if (field_true(conduct->seen, "ended"))
        report_note(remarks, "the program ended, and the experiments with it");
    if (conduct->stalled)
        report_note(remarks, "%u experiment%s saw too little progress to count", conduct->stalled,
                    text_plural(conduct->stalled));
    if (conduct->blind)
        report_note(remarks, "%u experiment%s did not count, since the probes were not live",
                    conduct->blind, text_plural(conduct->blind));
    if (!study->latency && conduct->outside_wakes > conduct->progress / 2)
        report_note(remarks, "the program often waits for timers or for input; if those set its "
                             "pace, no speed-up adds progress, and --latency is the question");
    if (conduct->forgiven_ns > FORGIVEN_SHARE_MAX * (double)study->delay_ns)
        report_note(remarks, "there was no idle CPU on which to lengthen waits for timers and "
                             "input; the gains are too high if those hold the program up");
    if (crowded_share(conduct->seen) > CROWDED_SHARE_MAX)
        report_note(remarks,
                    "other processes compete for the CPUs, and its threads waited for those %s of "
                    "the time that they could run; the gains can be far off",
                    units_share(crowded_share(conduct->seen)).text);
    if (conduct->throttled > THROTTLED_SHARE_MAX * (double)study->trial_count)
        report_note(remarks,
                    "the program ran into its cgroup's CPU quota in %u experiment%s; pauses use "
                    "that up as work does, so the gains can be far too low",
                    conduct->throttled, text_plural(conduct->throttled));
    if (field_true(conduct->seen, "realtime_spared") &&
        !field_true(conduct->seen, "realtime_marked"))
        report_note(remarks, "real-time threads are never delayed; the gains are too high if the "
                             "others depend on them");
    if (collector_share(conduct->seen) > COLLECTOR_SHARE_MAX)
        report_note(remarks,
                    "collections take %s of the CPU time; each stops all capabilities together, "
                    "which undoes their delays, so the gains can be far too low. A larger +RTS -A "
                    "makes them rarer",
                    units_share(collector_share(conduct->seen)).text);
    if (cpu_per_completion_ns(conduct->seen) < COMPLETION_NS_MIN)
        report_note(remarks,
                    "a window or point ends every %s of CPU time; at that rate probes and wake-ups "
                    "are much of the work, and the gains can be far off",
                    units_time(cpu_per_completion_ns(conduct->seen)).text);
    if (conduct_unseen_windows(conduct))
        report_note(remarks, "%s", conduct_unseen_windows(conduct));
    if (field_true(conduct->seen, "tags_missed"))
        report_note(remarks, "there are too many tags, and the later ones were not tried");
    if (field_true(conduct->seen, "threads_missed"))
        report_note(remarks, "there are too many threads, and some were not delayed");
    if (candidates->lines_left_out)
        report_note(remarks, "only %d lines are tried, and %zu more are busy", CANDIDATES_MAX,
                    candidates->lines_left_out);
    if (candidates->lineless_ticks > candidates->ticks / 20)
        report_note(
            remarks, "%s of the CPU time is in code without line information",
            units_share((double)candidates->lineless_ticks / (double)candidates->ticks).text);
    if (field_integer(conduct->seen, "lost_ticks"))
        report_note(remarks, "the program runs too many addresses, and some count for no line");
}

static void say_no_progress(const struct conduct *conduct)
{
    const json_t *tags = json_object_get(conduct->seen, "tags"), *note;
    char *others = memory_format("%s", "");
    size_t i;

    for (i = 1; i < json_array_size(tags) && i <= CANDIDATES_MAX; i++) {
        char *longer = memory_format("%s%s'%s'", others, i == 1 ? "; seen were " : ", ",
                                     field_text(json_array_get(tags, i), "tag"));

        free(others);
        others = longer;
    }
    text_say("too little data: %s passed no point and ended no window '%s' in %s%s",
             conduct->study->subject, conduct->study->tag,
             units_time((double)(clock_read_ns(CLOCK_MONOTONIC) - conduct->start_ns)).text, others);
    json_array_foreach(json_object_get(json_object_get(conduct->opened, "process"), "notes"), i,
                       note)
        text_say("%s", json_string_value(note));
    free(others);
}

bool conduct_can_experiment(const struct conduct *conduct)
{
    const struct study *study = conduct->study;

    if (conduct->broken)
        return false;
    if (!field_integer(conduct_progress(conduct), "completions"))
        say_no_progress(conduct);
    else if (study->latency && !field_true(conduct_progress(conduct), "window"))
        text_say("'%s' is a point, and only a window has a latency; use --progress", study->tag);
    else if (study->lines && !study->candidates.count && study->candidates.ticks)
        text_say("%s runs no code with line information; build it with -g, or install its debug "
                 "files",
                 study->subject);
    else if (!study->lines && !study->candidates.count &&
             !json_object_size(study->candidates.left_out))
        text_say("%s has no windows to try; mark some, or use --lines", study->subject);
    else
        return true;
    return false;
}
