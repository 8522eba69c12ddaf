#include "sampling/filter.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "lib/hash.h"
#include "lib/memory.h"

/* Samples that wait for one or more windows. */
struct waiting {
    struct sample_group samples;
    unsigned windows;
    bool kept;
    bool unsure;
};

struct awaited_window {
    uint64_t id;
    struct waiting **waiting;
    size_t count, capacity;
    UT_hash_handle hh;
};

enum outcome {
    SLOW,
    FAST,
    UNKNOWN
};

static bool fits(const char *pattern, const char *text)
{
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

static bool fits_any(const struct option_list *patterns, const char *text)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (fits(patterns->items[i], text))
            return true;
    return false;
}

static bool is_chosen(const struct filter *filter, const struct open_window *window)
{
    const char *pattern = filter->options->values[OPTION_WINDOW];

    return !pattern || fits(pattern, window->tag);
}

bool filter_admits(const struct filter *filter, const char *label,
                   const struct open_windows *windows)
{
    const struct options *options = filter->options;

    if ((options->includes.count && !fits_any(&options->includes, label ? label : "")) ||
        fits_any(&options->excludes, label ? label : ""))
        return false;
    return filter_admits_windows(filter, windows);
}

bool filter_admits_windows(const struct filter *filter, const struct open_windows *windows)
{
    if (!filter->options->values[OPTION_WINDOW] && !filter->options->slower_than_ns)
        return true;
    return list_any(window, windows, is_chosen(filter, window));
}

static void keep(struct filter *filter, const struct sample_group *samples)
{
    filter->counts->kept += samples->samples;
    profile_add(filter->profile, samples->thread, samples->stack, samples->samples,
                samples->samples * samples->weight);
}

static void decide(struct filter *filter, uint64_t id, enum outcome outcome)
{
    struct awaited_window *window;

    HASH_FIND(hh, filter->windows, &id, sizeof(id), window);
    if (!window)
        return;
    for (size_t i = 0; i < window->count; i++) {
        struct waiting *waiting = window->waiting[i];

        if (outcome == SLOW && !waiting->kept)
            keep(filter, &waiting->samples);
        waiting->kept |= outcome == SLOW;
        waiting->unsure |= outcome == UNKNOWN;
        if (--waiting->windows)
            continue;
        if (!waiting->kept && waiting->unsure)
            filter->counts->undecided += waiting->samples.samples;
        else if (!waiting->kept)
            filter->counts->filtered += waiting->samples.samples;
        filter->waiting_count--;
        free(waiting);
    }
    HASH_DELETE(hh, filter->windows, window);
    free(window->waiting);
    free(window);
}

static void wait_for(struct filter *filter, uint64_t id, struct waiting *waiting)
{
    struct awaited_window *window;

    HASH_FIND(hh, filter->windows, &id, sizeof(id), window);
    if (!window) {
        window = memory_zeroed(1, sizeof(*window));
        window->id = id;
        HASH_ADD(hh, filter->windows, id, sizeof(id), window);
    }
    window->waiting =
        memory_grow(window->waiting, window->count, &window->capacity, sizeof(waiting));
    window->waiting[window->count++] = waiting;
    waiting->windows++;
}

void filter_add(struct filter *filter, const struct sample_group *samples,
                const struct open_windows *windows)
{
    int64_t slow_ns = filter->options->slower_than_ns;
    struct waiting *waiting = NULL;
    bool slow = !slow_ns;

    list_each(window, windows) {
        if (slow_ns && is_chosen(filter, window) &&
            (int64_t)samples->time_ns - window->start_ns > slow_ns) {
            decide(filter, window->id, SLOW);
            slow = true;
        }
    }
    if (slow) {
        keep(filter, samples);
        return;
    }
    list_each(window, windows) {
        if (!is_chosen(filter, window) || (!waiting && filter->waiting_count == FILTER_WAITING_MAX))
            continue;
        if (!waiting) {
            waiting = memory_zeroed(1, sizeof(*waiting));
            waiting->samples = *samples;
            filter->waiting_count++;
        }
        wait_for(filter, window->id, waiting);
    }
    if (!waiting)
        filter->counts->undecided += samples->samples;
}

void filter_close(struct filter *filter, uint64_t window, uint64_t wall_ns)
{
    decide(filter, window,
           !wall_ns                                             ? UNKNOWN
           : (int64_t)wall_ns > filter->options->slower_than_ns ? SLOW
                                                                : FAST);
}

void filter_finish(struct filter *filter)
{
    struct awaited_window *window, *next;

    HASH_ITER(hh, filter->windows, window, next)
        decide(filter, window->id, UNKNOWN);
}
