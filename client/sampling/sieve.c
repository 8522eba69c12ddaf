#include "sampling/sieve.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "support/field.h"
#include "support/memory.h"

#define uthash_malloc(size) memory_allocate(size)
#include <uthash.h>

/* Samples that wait for one or more windows. */
struct waiting {
    struct weighed samples;
    unsigned windows;
    bool kept;
    bool unsure;
};

struct window {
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

struct sieve {
    const struct options *options;
    struct profile *profile;
    struct sieve_counts *counts;
    struct window *windows;
    size_t waiting_count;
};

struct sieve *sieve_new(const struct options *options, struct profile *profile,
                        struct sieve_counts *counts)
{
    struct sieve *sieve = memory_zeroed(1, sizeof(*sieve));

    *sieve = (struct sieve){.options = options, .profile = profile, .counts = counts};
    return sieve;
}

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

static bool is_chosen(const struct sieve *sieve, const json_t *window)
{
    const char *pattern = sieve->options->values[OPTION_WINDOW];

    return !pattern || fits(pattern, field_text(window, "tag"));
}

bool sieve_admits(const struct sieve *sieve, const char *label, const json_t *windows)
{
    const struct options *options = sieve->options;
    const json_t *window;
    size_t i;

    if ((options->includes.count && !fits_any(&options->includes, label ? label : "")) ||
        fits_any(&options->excludes, label ? label : ""))
        return false;
    if (!options->values[OPTION_WINDOW] && !options->slower_than_ns)
        return true;
    json_array_foreach(windows, i, window)
        if (is_chosen(sieve, window))
            return true;
    return false;
}

static void keep(struct sieve *sieve, const struct weighed *samples)
{
    sieve->counts->kept += samples->samples;
    profile_add(sieve->profile, samples->thread, samples->stack, samples->samples,
                samples->samples * samples->weight);
}

static void decide(struct sieve *sieve, uint64_t id, enum outcome outcome)
{
    struct window *window;

    HASH_FIND(hh, sieve->windows, &id, sizeof(id), window);
    if (!window)
        return;
    for (size_t i = 0; i < window->count; i++) {
        struct waiting *waiting = window->waiting[i];

        if (outcome == SLOW && !waiting->kept)
            keep(sieve, &waiting->samples);
        waiting->kept |= outcome == SLOW;
        waiting->unsure |= outcome == UNKNOWN;
        if (--waiting->windows)
            continue;
        if (!waiting->kept && waiting->unsure)
            sieve->counts->undecided += waiting->samples.samples;
        else if (!waiting->kept)
            sieve->counts->filtered += waiting->samples.samples;
        sieve->waiting_count--;
        free(waiting);
    }
    HASH_DELETE(hh, sieve->windows, window);
    free(window->waiting);
    free(window);
}

static void wait_for(struct sieve *sieve, uint64_t id, struct waiting *waiting)
{
    struct window *window;

    HASH_FIND(hh, sieve->windows, &id, sizeof(id), window);
    if (!window) {
        window = memory_zeroed(1, sizeof(*window));
        window->id = id;
        HASH_ADD(hh, sieve->windows, id, sizeof(id), window);
    }
    if (window->count == window->capacity) {
        window->capacity = 2 * window->capacity + 2;
        window->waiting = memory_resize(window->waiting, window->capacity, sizeof(waiting));
    }
    window->waiting[window->count++] = waiting;
    waiting->windows++;
}

void sieve_add(struct sieve *sieve, const struct weighed *samples, const json_t *windows)
{
    int64_t slow_ns = sieve->options->slower_than_ns;
    struct waiting *waiting = NULL;
    bool slow = !slow_ns;
    const json_t *window;
    size_t i;

    json_array_foreach(windows, i, window) {
        if (slow_ns && is_chosen(sieve, window) &&
            (int64_t)samples->time_ns - field_integer(window, "start_ns") > slow_ns) {
            decide(sieve, field_integer(window, "id"), SLOW);
            slow = true;
        }
    }
    if (slow) {
        keep(sieve, samples);
        return;
    }
    json_array_foreach(windows, i, window) {
        if (!is_chosen(sieve, window) || (!waiting && sieve->waiting_count == SIEVE_WAITING_MAX))
            continue;
        if (!waiting) {
            waiting = memory_zeroed(1, sizeof(*waiting));
            waiting->samples = *samples;
            sieve->waiting_count++;
        }
        wait_for(sieve, field_integer(window, "id"), waiting);
    }
    if (!waiting)
        sieve->counts->undecided += samples->samples;
}

void sieve_close(struct sieve *sieve, uint64_t window, uint64_t wall_ns)
{
    decide(sieve, window,
           !wall_ns                                            ? UNKNOWN
           : (int64_t)wall_ns > sieve->options->slower_than_ns ? SLOW
                                                               : FAST);
}

void sieve_free(struct sieve *sieve)
{
    struct window *window, *next;

    HASH_ITER(hh, sieve->windows, window, next)
        decide(sieve, window->id, UNKNOWN);
    free(sieve);
}
