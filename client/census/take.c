#include "census/take.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "census/holders.h"
#include "census/progress.h"
#include "heap/census.h"
#include "heap/version.h"
#include "lib/clock.h"
#include "link/inspected.h"
#include "render/units.h"
#include "report/notes.h"
#include "stacks/space.h"
#include "support/text.h"

struct taker {
    const struct census_plan *plan;
    struct census *census;
    struct interval interval;
    struct progress progress;
    char label[32];
    struct failure failure;
    int64_t began_ns, first_ns;
    size_t taken, overtaken, changes;
};

static struct census_totals totals_of(const struct heap_census *found)
{
    const struct heap_memory *memory = &found->memory;

    return (struct census_totals){
        .unix_ns = number_whole(clock_read_ns(CLOCK_REALTIME)),
        .total_bytes = number_whole(found->total_bytes),
        .maybe_garbage_bytes = found->maybe_garbage_bytes < 0
                                   ? (struct number){0}
                                   : number_whole(found->maybe_garbage_bytes),
        .major_collections = number_whole(found->major_collections),
        .memory = {number_whole(memory->rss_bytes),
                   {[CENSUS_OLD] = number_whole(memory->old_bytes),
                    [CENSUS_YOUNG] = number_whole(memory->young_bytes),
                    [CENSUS_LARGE] = number_whole(memory->large_bytes),
                    [CENSUS_PINNED] = number_whole(memory->pinned_bytes),
                    [CENSUS_FREE] = number_whole(memory->free_bytes),
                    [CENSUS_OUTSIDE] = number_whole(memory->outside_heap_bytes)},
                   .present = true},
        .present = true};
}

static void note_change(struct taker *taker, struct census_kind *kind)
{
    struct buckets *history = &kind->history;

    if (history->items && census_bytes_at(kind, taker->taken) == number_get(kind->bytes))
        return;
    if (!history->items || history->count == kind->history_capacity) {
        struct histogram_bucket *items;

        kind->history_capacity = 2 * history->count + 1;
        items = region_allocate(taker->census->region, kind->history_capacity * sizeof(*items));
        if (history->items)
            memcpy(items, history->items, history->count * sizeof(*items));
        history->items = items;
    }
    history->items[history->count++] =
        (struct histogram_bucket){.value = taker->taken, .count = number_or_zero(kind->bytes)};
    taker->changes++;
}

static void add(struct taker *taker, const struct heap_census *found)
{
    struct census *census = taker->census;
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);

    /* The first also finds the names of the code, which can take longer than a short series. */
    if (!taker->taken && !taker->plan->after_gc)
        taker->began_ns = now_ns;
    taker->first_ns = taker->first_ns ?: now_ns;
    census->generations = number_whole(found->generations);
    census->nonmoving = found->nonmoving;
    census->last = totals_of(found);
    census->last.elapsed_ns = number_whole(now_ns - taker->first_ns);
    list_each(kind, &census->kinds)
        kind->count = kind->bytes = number_whole(0);
    for (const struct heap_kind *from = found->kinds; from < found->kinds + found->count; from++) {
        struct census_kind *kind =
            census_obtain_kind(census, from->name, from->package, heap_kind_type_name(from->type));

        kind->count = from->count < 0 ? (struct number){0} : number_whole(from->count);
        kind->bytes = number_whole(from->bytes);
    }
    if (taker->plan->interval_ns) {
        list_add(census->region, &census->series,
                 region_copy(census->region, &census->last, sizeof(census->last)));
        list_each(kind, &census->kinds)
            note_change(taker, kind);
    }
    taker->taken++;
}

static int64_t elapsed_ns(const struct taker *taker)
{
    return clock_read_ns(CLOCK_MONOTONIC) - taker->began_ns;
}

static int check_alive(struct taker *taker)
{
    if (!inspected_is_gone(taker->plan->memory_fd))
        return 0;
    return failure_set(&taker->failure, -ESRCH, "process %d ended, or began another program",
                       taker->plan->process->pid);
}

static int take_one(struct taker *taker)
{
    const struct census_plan *plan = taker->plan;
    struct heap_census_options options = {
        .after_gc = plan->after_gc,
        .timeout_ns = plan->duration_ns ? MAX(plan->duration_ns - elapsed_ns(taker), 1) : 0,
        .progress = progress_update,
        .context = &taker->progress};
    struct heap_census found = {0};
    int error;

    if (plan->interval_ns)
        snprintf(taker->label, sizeof(taker->label), "census %zu", taker->taken + 1);
    progress_begin(&taker->progress, &taker->interval, taker->label);
    space_refresh(plan->space);
    error =
        heap_census_of_process(plan->process->pid, plan->space, &options, &found, &taker->failure);
    error = check_alive(taker) ?: error;
    if (!error)
        add(taker, &found);
    heap_census_clear(&found);
    return error;
}

static int take_holders(struct taker *taker)
{
    const struct census_plan *plan = taker->plan;

    progress_erase(&taker->progress);
    progress_begin(&taker->progress, &taker->interval, "holders");

    int error = census_add_holders(taker->census, plan->space, plan->holders, plan->chains,
                                   &taker->progress, &taker->failure);

    return check_alive(taker) ?: error;
}

/* Returns 0, also if the time is over, or why the series ends. */
static int wait_for_next(struct taker *taker)
{
    const struct census_plan *plan = taker->plan;
    int64_t now_ns = elapsed_ns(taker);
    int64_t next_ns = (now_ns / plan->interval_ns + 1) * plan->interval_ns;
    char line[120];

    if (taker->census->series.count == CENSUS_SERIES_MAX || taker->changes > CENSUS_CHANGES_MAX)
        return failure_set(&taker->failure, -E2BIG,
                           "it holds at most %d censuses and %d changes of a kind's size; give a "
                           "longer --interval",
                           CENSUS_SERIES_MAX, CENSUS_CHANGES_MAX);
    if (taker->taken) {
        snprintf(line, sizeof(line), "census %zu: %s of data; Ctrl-C ends the series and shows it",
                 taker->taken, units_bytes(number_get(taker->census->last.total_bytes)).text);
        progress_say(&taker->progress, line);
    }
    next_ns = plan->duration_ns ? MIN(next_ns, plan->duration_ns) : next_ns;
    interval_wait(&taker->interval, MAX(next_ns - now_ns, 1), -1);
    return interval_interrupted(&taker->interval, 0) ? -EINTR : check_alive(taker);
}

static void take_series(struct taker *taker)
{
    struct census *census = taker->census;
    int64_t duration_ns = taker->plan->duration_ns;
    int error;

    do {
        error = take_one(taker);
        taker->overtaken += error == -EAGAIN;
        if (error && error != -EAGAIN)
            break;
        if (duration_ns && elapsed_ns(taker) >= duration_ns && (error || taker->taken > 1))
            break;
    } while (!(error = wait_for_next(taker)));
    if (taker->overtaken)
        notes_add(census->region, &census->notes,
                  "the series lacks %zu of its censuses, which major collections overtook",
                  taker->overtaken);
    if (error && error != -EAGAIN && error != -EINTR && error != -ETIMEDOUT)
        notes_add(census->region, &census->notes, "the series ended early: %s",
                  taker->failure.message);
    if (taker->taken == 1)
        notes_add(census->region, &census->notes, "the series has one census, and so no growth%s",
                  error == -ETIMEDOUT ? ": no further major collection came" : "");
}

struct census *census_take(struct region *region, const struct census_plan *plan)
{
    const struct identity *process = plan->process;
    struct census *census = REGION_NEW(
        region, struct census, .region = region, .schema = number_whole(CENSUS_SCHEMA),
        .pid = number_whole(process->pid), .comm = region_format(region, "%s", process->comm),
        .exe = region_format(region, "%s", process->exe),
        .unit = *process->unit ? region_format(region, "%s", process->unit) : NULL,
        .after_gc = plan->after_gc, .kinds.present = true, .notes.present = true);
    struct taker taker = {.plan = plan,
                          .census = census,
                          .label = "census",
                          .failure.message = "interrupted before a census was complete",
                          .began_ns = clock_read_ns(CLOCK_MONOTONIC)};
    char note[HEAP_VERSION_NOTE_MAX];

    if (heap_version_note(process->pid, note))
        notes_add(region, &census->notes, "%s", note);
    interval_open(&taker.interval);
    interval_end_on_hangup(&taker.interval);
    interval_watch(&taker.interval, process->pid);
    if (plan->after_gc && !isatty(STDERR_FILENO))
        text_say("waiting for a major collection in process %d", process->pid);
    if (plan->interval_ns)
        take_series(&taker);
    else if (!plan->holders || census_check_holders(process->pid, &taker.failure) == 0)
        take_one(&taker);
    if (taker.taken && plan->holders && take_holders(&taker) < 0)
        taker.taken = 0;
    progress_erase(&taker.progress);
    interval_close(&taker.interval);
    if (!taker.taken) {
        text_say("%s", taker.failure.message);
        return NULL;
    }
    census_settle(census);
    return census;
}
