#include "causal/caveats.h"

#include <math.h>

#include "lib/clock.h"
#include "render/units.h"
#include "report/notes.h"
#include "support/text.h"

#define FORGIVEN_SHARE_MAX 0.1
#define THROTTLED_SHARE_MAX 0.05
#define COLLECTOR_SHARE_MAX 0.05 /* gains are low by about half of the share */
#define CROWDED_SHARE_MAX 0.2
#define COMPLETION_NS_MIN 50000

static double cpu_per_completion_ns(const struct candidates_reply *seen)
{
    double completions = 0;

    list_each(tag, &seen->tags)
        completions += (double)tag->completions;
    return completions ? ((double)seen->ticks + 1) * DELAY_TICK_NS / completions : INFINITY;
}

/*
 * Of the CPU time, which shows in a program that mostly waits; or of the time less the delays,
 * which shows where one thread collects while the others sleep. It is 0 with one capability.
 */
static double collector_share(const struct causal_run *run)
{
    double ticks = (double)run->seen->collector_ticks;
    double undelayed_ns =
        (double)(clock_read_ns(CLOCK_MONOTONIC) - run->opened_ns - run->result->delay_ns);

    if (!ticks)
        return 0;
    return fmin(1, fmax(ticks / fmax(1, (double)run->seen->ticks),
                        (double)run->seen->gc_ns / fmax(1, undelayed_ns)));
}

/*
 * A full nursery starts a collection at a real time, not a virtual one, and that empties every
 * nursery. Threads that delays keep apart thus collect more often than they would side by side.
 */
void caveats_judge_collections(struct causal_run *run)
{
    struct candidates *candidates = &run->result->candidates;
    double share = collector_share(run);

    run->collector_share = 0;
    for (int i = 0; i < candidates->count && share > COLLECTOR_SHARE_MAX; i++) {
        if (candidates->list[i].refusal)
            continue;
        candidates->list[i].refusal =
            "collections are too frequent, and could put its gain off by more than 5 points";
        run->collector_share = share;
    }
}

static double crowded_share(const struct candidates_reply *seen)
{
    double crowded_ns = (double)seen->crowded_ns;

    return crowded_ns / (crowded_ns + ((double)seen->ticks + 1) * DELAY_TICK_NS);
}

void caveats_add_notes(const struct causal_run *run)
{
    struct causal_result *result = run->result;
    const struct candidates *candidates = &result->candidates;

    if (run->broken)
        notes_add(&result->region, &result->notes,
                  "perfd stopped answering, so the experiments ended early");
    if (run->seen->ended)
        notes_add(&result->region, &result->notes,
                  "the program ended, and the experiments with it");
    if (run->stalled)
        notes_add(&result->region, &result->notes,
                  "%u experiment%s saw too little progress to count", run->stalled,
                  text_plural(run->stalled));
    if (run->blind)
        notes_add(&result->region, &result->notes,
                  "%u experiment%s did not count, since probes were not live or records were lost",
                  run->blind, text_plural(run->blind));
    if (!result->latency && run->outside_wakes > run->progress / 2)
        notes_add(&result->region, &result->notes,
                  "the program often waits for timers or for input; if those set its "
                  "pace, no speed-up adds progress, and --latency is the question");
    if (run->forgiven_ns > FORGIVEN_SHARE_MAX * (double)result->delay_ns)
        notes_add(&result->region, &result->notes,
                  "there was no idle CPU on which to lengthen waits for timers and "
                  "input; the gains are too high if those hold the program up");
    if (crowded_share(run->seen) > CROWDED_SHARE_MAX)
        notes_add(&result->region, &result->notes,
                  "other processes compete for the CPUs, and its threads waited for those %s of "
                  "the time that they could run; the gains can be far off",
                  units_share(crowded_share(run->seen)).text);
    if (run->throttled > THROTTLED_SHARE_MAX * (double)result->trial_count)
        notes_add(&result->region, &result->notes,
                  "the program ran into its cgroup's CPU quota in %u experiment%s; pauses use "
                  "that up as work does, so the gains can be far too low",
                  run->throttled, text_plural(run->throttled));
    if (run->seen->realtime_spared && !run->seen->realtime_marked)
        notes_add(&result->region, &result->notes,
                  "real-time threads are never delayed; the gains are too high if the "
                  "others depend on them");
    if (run->collector_share)
        notes_add(&result->region, &result->notes,
                  "collections take %s of the time, and a prediction needs that under %.0f%%, "
                  "since each stops all capabilities together and undoes their delays. A larger "
                  "nursery, such as +RTS -A64m, makes them rarer",
                  units_share(run->collector_share).text, 100 * COLLECTOR_SHARE_MAX);
    if (cpu_per_completion_ns(run->seen) < COMPLETION_NS_MIN)
        notes_add(&result->region, &result->notes,
                  "a window or point ends every %s of CPU time; at that rate probes and wake-ups "
                  "are much of the work, and the gains can be far off",
                  units_time(cpu_per_completion_ns(run->seen)).text);
    if (run->seen->tags_missed)
        notes_add(&result->region, &result->notes,
                  "there are too many tags, and the later ones were not tried");
    if (run->seen->threads_missed)
        notes_add(&result->region, &result->notes,
                  "there are too many threads, and some were not delayed");
    if (candidates->lines_left_out)
        notes_add(&result->region, &result->notes, "only %d lines are tried, and %zu more are busy",
                  CANDIDATES_MAX, candidates->lines_left_out);
    if (candidates->lineless_ticks > candidates->ticks / 20)
        notes_add(&result->region, &result->notes,
                  "%s of the CPU time is in code without line information",
                  units_share((double)candidates->lineless_ticks / (double)candidates->ticks).text);
    if (run->seen->lost_ticks)
        notes_add(&result->region, &result->notes,
                  "the program runs too many addresses, and some count for no line");
}

static void say_no_progress(const struct causal_run *run)
{
    const char *others = "";

    for (size_t i = 1; run->seen && i < run->seen->tags.count && i <= CANDIDATES_MAX; i++)
        others = region_format(&run->result->region, "%s%s'%s'", others,
                               i == 1 ? "; seen were " : ", ", run->seen->tags.items[i]->tag);
    text_say("too little data: %s passed no point and ended no window '%s' in %s%s",
             run->result->subject, run->result->tag,
             units_time((double)(clock_read_ns(CLOCK_MONOTONIC) - run->start_ns)).text, others);
    list_each(note, &run->opened->process.notes)
        text_say("%s", note->text);
}

bool caveats_can_experiment(const struct causal_run *run)
{
    const struct causal_result *result = run->result;

    if (run->broken)
        return false;
    if (!run_progress(run).completions)
        say_no_progress(run);
    else if (result->latency && !run_progress(run).window)
        text_say("'%s' is a point, and only a window has a latency; use --progress", result->tag);
    else if (result->latency && run_progress(run).request)
        text_say("'%s' is a request, which arrives by the real clock, so its latency cannot be "
                 "predicted; use --progress, or give --latency its handler's window",
                 result->tag);
    else if (result->lines && !result->candidates.count && result->candidates.ticks)
        text_say("%s runs no code with line information; build it with -g, or install its debug "
                 "files",
                 result->subject);
    else if (!result->lines && !result->candidates.count && !result->candidates.left_out.count)
        text_say("%s has no windows to try; mark some, or use --func or --lines", result->subject);
    else
        return true;
    return false;
}
