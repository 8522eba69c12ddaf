#include "sampling/collector.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "lib/hash.h"
#include "lib/memory.h"
#include "report/notes.h"
#include "sampling/earlier.h"
#include "sampling/frames.h"
#include "support/text.h"

/* What became of an OS thread's last blocked sample, which perfd does not send again. */
struct sleeper {
    uint64_t tid;
    bool admitted;
    struct sample_group samples;
    struct open_windows windows;
    struct region region; /* of those */
    UT_hash_handle hh;
};

struct collector {
    struct collected *collected;
    pid_t pid;
    bool haskell;
    struct space *space;
    uint64_t sought; /* the last program whose space was looked for, for this reply */
    struct filter filter;
    struct sleeper *sleepers;
    struct earlier earlier;
    struct frames frames;
};

struct collector *collector_new(struct collected *collected, pid_t pid, bool haskell)
{
    struct collector *collector;
    struct space *space;
    struct failure failure;
    int error = space_open(pid, haskell, &space);

    if (error) {
        text_say("cannot read the code of process %d: %s", pid, strerror(-error));
        return NULL;
    }
    if (space_use_debug_file(space, collected->options->values[OPTION_DEBUG_FILE], &failure)) {
        text_say("process %d: %s", pid, failure.message);
        space_close(space);
        return NULL;
    }
    collector = memory_zeroed(1, sizeof(*collector));
    collector->collected = collected;
    collector->pid = pid;
    collector->haskell = haskell;
    collector->space = space;
    collector->frames.keeps_stubs = collected->options->given & OPTION(RTS_FRAMES);
    collector->frames.starts_in_haskell =
        (collected->options->given & OPTION(ALLOC)) && !collector->frames.keeps_stubs;
    collector->filter = (struct filter){
        .options = collected->options, .profile = collected->profile, .counts = &collected->counts};
    collector->earlier =
        (struct earlier){.filter = &collector->filter, .collected = collected, .pid = pid};
    return collector;
}

static void close_space(struct collector *collector)
{
    space_advise(collector->space, &collector->collected->region,
                 &collector->collected->info.notes);
    space_close(collector->space);
}

static void forget_sleeper(struct collector *collector, struct sleeper *sleeper)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a deletion moves the head */
    HASH_DELETE(hh, collector->sleepers, sleeper);
    region_free(&sleeper->region);
    free(sleeper);
}

void collector_free(struct collector *collector)
{
    struct sleeper *sleeper, *next;

    HASH_ITER(hh, collector->sleepers, sleeper, next)
        forget_sleeper(collector, sleeper);
    earlier_finish(&collector->earlier);
    close_space(collector);
    filter_finish(&collector->filter);
    free(collector);
}

static void seek_program(struct collector *collector, uint64_t program, bool haskell)
{
    struct space *space;
    struct failure failure;

    collector->sought = program;
    if (space_open(collector->pid, haskell, &space))
        return;
    if (space_program(space) != program) {
        space_close(space);
        return;
    }
    if (space_use_debug_file(space, collector->collected->options->values[OPTION_DEBUG_FILE],
                             &failure))
        notes_add(&collector->collected->region, &collector->collected->info.notes,
                  "process %d went on to another program, and %s", collector->pid, failure.message);
    space_hand_over(collector->space, space);
    close_space(collector);
    collector->space = space;
    collector->haskell = haskell;
}

/* Names come from the program that the sample was taken in. Returns false if that has gone. */
static bool follow_program(struct collector *collector, const struct sample_facts *facts,
                           const struct samples_reply *reply)
{
    uint64_t program = number_or_zero(facts->program);
    bool haskell = strcmp(reply->runtime, "ghc") == 0;

    if ((program != space_program(collector->space) || haskell != collector->haskell) &&
        program != collector->sought)
        seek_program(collector, program, haskell);
    if (program != space_program(collector->space))
        return false;
    space_set_time(collector->space, facts->time_ns);
    return true;
}

static bool matches(const char *pattern, const char *label)
{
    return label && fnmatch(pattern, label, 0) == 0;
}

/* An OS thread that GHC's runtime runs Haskell threads on. */
static bool is_worker(const struct collector *collector, const struct sample_facts *facts,
                      const char *label)
{
    return collector->haskell && !sample_is_haskell(facts) &&
           (facts->worker || number_or_zero(facts->tid) == collector->pid ||
            matches("ghc_worker", label) || matches("*:w", label));
}

/* Before GHC 9.2, a label that was set before the attach is lost, but the code tells. */
static bool runs_event_loop(const struct frames *frames)
{
    for (size_t i = 0; i < frames->count; i++)
        if (matches("GHC.Event.*Manager.*loop*", frames->items[i].name) ||
            matches("GHC.Event.*Manager.*step*", frames->items[i].name))
            return true;
    return false;
}

/*
 * A foreign call that began before the attach is known by its OS thread alone. Those of the I/O and
 * timer managers go straight to the kernel's wait.
 */
static bool is_in_programs_call(const struct frames *frames)
{
    const char *callee = frames->from_haskell ? frames->items[frames->from_haskell].name : NULL;

    return callee && !matches("*epoll_wait", callee) && !matches("poll", callee) &&
           !matches("*_poll", callee);
}

static bool is_rts_thread(const struct collector *collector, const struct sample_facts *facts,
                          const char *label)
{
    return collector->haskell &&
           (matches("TimerManager", label) || matches("IOManager on cap *", label) ||
            matches("ghc_ticker", label) ||
            (facts->blocked && is_worker(collector, facts, label) &&
             !is_in_programs_call(&collector->frames)));
}

/* Finds the sample's stack and thread, unless the options leave it out. */
static bool admit(struct collector *collector, const struct sample_facts *facts,
                  const struct samples_reply *reply, struct sample_group *samples)
{
    static const struct frame unreadable = {"[unknown: the program has gone]",
                                            .kind = FRAME_UNKNOWN};
    struct collected *collected = collector->collected;
    struct profile_thread thread = {collector->pid, sample_is_haskell(facts),
                                    number_or_zero(facts->id), facts->label};
    bool rts_wanted = collected->options->given & OPTION(RTS_THREADS);
    struct frames *frames = &collector->frames;

    if (!filter_admits(&collector->filter, thread.label, &facts->windows))
        return false;
    frames->items[0] = unreadable;
    frames->count = 1;
    frames->from_haskell = 0;
    if (follow_program(collector, facts, reply))
        frames_find(frames, collector->space, facts, is_worker(collector, facts, thread.label));
    if (!rts_wanted && (is_rts_thread(collector, facts, thread.label) ||
                        (thread.haskell && !thread.label && runs_event_loop(frames))))
        return false;
    samples->thread = profile_thread(collected->profile, &thread);
    samples->stack = profile_stack(collected->profile, frames->items, frames->count);
    return true;
}

static void note_tags(struct collected *collected, const struct open_windows *windows)
{
    list_each(window, windows)
        if (collected->tags.count < COLLECTOR_TAGS_MAX)
            notes_add(&collected->region, &collected->tags, "%s", window->tag);
}

static void remember(struct collector *collector, const struct sleeper *latest)
{
    struct sleeper *sleeper;

    HASH_FIND(hh, collector->sleepers, &latest->tid, sizeof(latest->tid), sleeper);
    if (!sleeper && HASH_COUNT(collector->sleepers) == COLLECTOR_SLEEPERS_MAX)
        sleeper = collector->sleepers;
    if (sleeper)
        forget_sleeper(collector, sleeper);
    sleeper = memory_allocate(sizeof(*sleeper));
    *sleeper = *latest;
    sleeper->windows = (struct open_windows){0};
    list_each(window, &latest->windows)
        list_add(&sleeper->region, &sleeper->windows,
                 REGION_NEW(&sleeper->region, struct open_window,
                            region_format(&sleeper->region, "%s", window->tag), .id = window->id,
                            .start_ns = window->start_ns));
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a deletion moves the head */
    HASH_ADD(hh, collector->sleepers, tid, sizeof(sleeper->tid), sleeper);
}

static void take_sample(struct collector *collector, const struct sample_facts *facts,
                        const struct samples_reply *reply)
{
    struct sleeper new = {.tid = number_or_zero(facts->tid), .windows = facts->windows};
    struct sleeper *latest = &new;
    uint64_t count = facts->count;

    if (facts->again) {
        HASH_FIND(hh, collector->sleepers, &new.tid, sizeof(new.tid), latest);
    } else {
        note_tags(collector->collected, &new.windows);
        new.admitted = admit(collector, facts, reply, &new.samples);
        if (new.tid && facts->blocked)
            remember(collector, &new);
    }
    if (!latest) {
        collector->collected->info.lost += count;
    } else if (number_known(facts->left)) {
        list_keep(window, &latest->windows, window->id != number_or_zero(facts->left));
        latest->admitted &= filter_admits_windows(&collector->filter, &latest->windows);
    } else if (!latest->admitted) {
        collector->collected->counts.filtered += count;
    } else {
        latest->samples.time_ns = facts->time_ns;
        latest->samples.samples = count;
        latest->samples.weight = facts->weight;
        filter_add(&collector->filter, &latest->samples, &latest->windows);
    }
}

static void take_mappings(struct space *space, const struct new_mappings *mappings)
{
    list_each(mapping, &mappings->added)
        space_add_mapping(space, mapping->line, mapping->time_ns);
    if (number_known(mappings->gap_until_ns))
        space_add_gap(space, number_or_zero(mappings->gap_from_ns),
                      number_or_zero(mappings->gap_until_ns));
    space_set_recorded_until(space, mappings->until_ns);
}

/* No sample may have shown yet that the process has gone on to another program. */
static void follow_present_program(struct collector *collector)
{
    struct space *space;
    uint64_t program;

    if (space_open(collector->pid, true, &space))
        return;
    program = space_program(space);
    space_close(space);
    if (program != space_program(collector->space) || !collector->haskell)
        seek_program(collector, program, true);
}

/* The heap is read only if perfd still watches, or else its threads may have run unseen. */
static void take_earlier(struct collector *collector, const struct samples_reply *reply)
{
    const struct earlier_wait *begin = NULL;

    list_each(wait, &reply->earlier)
        if (!number_known(wait->id))
            begin = strcmp(wait->news, "begin") == 0 && strcmp(reply->runtime, "ghc") == 0 ? wait
                                                                                           : NULL;
    list_each(wait, &reply->earlier) {
        note_tags(collector->collected, &wait->windows);
        earlier_take(&collector->earlier, wait);
        if (wait == begin && earlier_read(&collector->earlier, wait->time_ns)) {
            follow_present_program(collector);
            space_set_time(collector->space, wait->time_ns);
            earlier_name(&collector->earlier, collector->space, &collector->frames);
        }
    }
}

void collector_take(struct collector *collector, const struct samples_reply *reply)
{
    collector->sought = 0;
    take_mappings(collector->space, &reply->mappings);
    if (reply->samples.count || reply->mappings.added.count ||
        number_known(reply->mappings.gap_until_ns))
        space_refresh(collector->space);
    list_each(facts, &reply->samples)
        take_sample(collector, facts, reply);
    take_earlier(collector, reply);
    list_each(window, &reply->closed)
        filter_close(&collector->filter, window->id, number_or_zero(window->wall_ns));
}
