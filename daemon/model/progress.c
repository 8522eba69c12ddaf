#include "model/progress.h"

#include "lib/memory.h"
#include "model/tags.h"

static void add_tag(struct progress *progress, const char *text, size_t bytes)
{
    progress->tags[progress->tag_count++] = (struct progress_tag){
        .identity = tag_identity(text, bytes), .text = tag_shown(text, bytes)};
}

struct progress *progress_new(const char *tag)
{
    struct progress *progress = memory_zeroed(1, sizeof(*progress));

    progress->tag_count = PROGRESS_TAG;
    add_tag(progress, tag, strlen(tag));
    return progress;
}

void progress_free(struct progress *progress)
{
    for (unsigned tag = PROGRESS_TAG; tag < progress->tag_count; tag++)
        free(progress->tags[tag].text);
    free(progress);
}

unsigned progress_number_tag(struct progress *progress, const struct marker *marker)
{
    uint64_t identity = tag_identity(marker->tag, marker->tag_bytes);
    bool is_point = marker->role == MARKER_POINT;
    unsigned tag = PROGRESS_TAG;

    while (tag < progress->tag_count && progress->tags[tag].identity != identity)
        tag++;
    if (tag == progress->tag_count) {
        progress->tags_missed |= tag == DELAY_TAGS_MAX && !is_point;
        if (tag == DELAY_TAGS_MAX ||
            (is_point && progress->other_points == PROGRESS_OTHER_POINTS_MAX))
            return DELAY_NO_TAG;
        progress->other_points += is_point;
        add_tag(progress, marker->tag, marker->tag_bytes);
    }
    progress->tags[tag].is_window |= !is_point;
    return tag;
}

void progress_begin(struct progress *progress, uint64_t serial, const struct delay_plan *plan)
{
    progress->trial = (struct progress_trial){.serial = serial, .plan = *plan};
}

static void set_clock(struct progress *progress, enum thread_kind kind, uint64_t id,
                      const struct delay_clock *clock)
{
    progress->clocks[kind][id % PROGRESS_CLOCKS] = (struct progress_clock){id, *clock};
}

void progress_take_clock(struct progress *progress, uint64_t tid, const struct delay_clock *clock)
{
    set_clock(progress, THREAD_OS, tid, clock);
    if (clock->haskell_thread)
        set_clock(progress, THREAD_HASKELL, clock->haskell_thread - 1, clock);
}

struct virtual_time progress_time(const struct progress *progress, struct thread_key thread,
                                  uint64_t time_ns)
{
    const struct progress_clock *last = &progress->clocks[thread.kind][thread.id % PROGRESS_CLOCKS];
    const struct delay_clock *clock = &last->clock;
    /* A tick or a pause can come between the reading of a time and its record. */
    uint64_t run_ns = metric_gain(clock->time_ns, time_ns);

    if (last->thread != thread.id || clock->serial != progress->trial.serial)
        return (struct virtual_time){0};
    return (struct virtual_time){clock->serial,
                                 clock->time_ns + run_ns - delay_clock_paid_ns(clock, run_ns)};
}

/* Only a thread whose clock is known can begin or end the measuring. */
static void count_unit(struct progress_trial *trial, uint64_t time_ns, struct virtual_time start,
                       struct virtual_time now)
{
    if (!trial->began) {
        trial->began = now.serial != 0;
        trial->begin_ns = now.ns;
        return;
    }
    trial->units++;
    if (!now.serial)
        return;
    if (start.serial == now.serial) {
        trial->latency_ns += metric_gain(start.ns, now.ns);
        trial->latencies++;
    }
    if (time_ns >= trial->plan.until_ns) {
        trial->ended = true;
        trial->end_ns = now.ns;
    }
}

unsigned progress_count(struct progress *progress, struct thread_key thread,
                        const struct marker *marker, uint64_t time_ns, struct virtual_time start)
{
    struct progress_trial *trial = &progress->trial;
    unsigned tag = progress_number_tag(progress, marker);

    progress->tags[tag].completions++;
    if (trial->ended || time_ns < trial->plan.from_ns || time_ns >= trial->plan.deadline_ns)
        return tag;
    trial->completions[tag] += trial->began;
    if (tag == PROGRESS_TAG)
        count_unit(trial, time_ns, start, progress_time(progress, thread, time_ns));
    return tag;
}

void progress_count_request(struct progress *progress, struct thread_key thread, const char *route,
                            uint64_t time_ns)
{
    struct marker marker = {.role = MARKER_END, .tag = route, .tag_bytes = strlen(route)};
    unsigned tag = progress_count(progress, thread, &marker, time_ns, (struct virtual_time){0});

    progress->tags[tag].is_request = true;
}
