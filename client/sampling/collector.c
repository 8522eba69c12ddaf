#include "sampling/collector.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "report/report.h"
#include "sampling/frames.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

#define uthash_malloc(size) memory_allocate(size)
#include <uthash.h>

/* What became of an OS thread's last blocked sample, which perfd does not send again. */
struct sleeper {
    uint64_t tid;
    bool admitted;
    struct weighed samples;
    json_t *windows;
    UT_hash_handle hh;
};

struct collector {
    struct harvest *harvest;
    pid_t pid;
    bool haskell;
    struct space *space;
    bool has_samples;
    bool refreshed;  /* for this reply */
    uint64_t sought; /* the last program whose space was looked for, for this reply */
    struct sieve *sieve;
    struct sleeper *sleepers;
    struct frames frames;
};

struct collector *collector_new(struct harvest *harvest, pid_t pid, bool haskell)
{
    struct collector *collector;
    struct space *space;
    int error = space_open(pid, haskell, &space);

    if (error) {
        text_say("cannot read the code of process %d: %s", pid, strerror(-error));
        return NULL;
    }
    collector = memory_zeroed(1, sizeof(*collector));
    collector->harvest = harvest;
    collector->pid = pid;
    collector->haskell = haskell;
    collector->space = space;
    collector->sieve = sieve_new(harvest->options, harvest->profile, &harvest->counts);
    return collector;
}

static void close_space(struct collector *collector)
{
    for (const char *const *advice = space_advice(collector->space); *advice; advice++)
        report_note(collector->harvest->remarks, "%s", *advice);
    space_close(collector->space);
}

static void forget_sleeper(struct collector *collector, struct sleeper *sleeper)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a deletion moves the head */
    HASH_DELETE(hh, collector->sleepers, sleeper);
    json_decref(sleeper->windows);
    free(sleeper);
}

void collector_free(struct collector *collector)
{
    struct sleeper *sleeper, *next;

    HASH_ITER(hh, collector->sleepers, sleeper, next)
        forget_sleeper(collector, sleeper);
    close_space(collector);
    sieve_free(collector->sieve);
    free(collector);
}

static void seek_program(struct collector *collector, uint64_t program, bool haskell)
{
    struct space *space;

    collector->sought = program;
    if (space_open(collector->pid, haskell, &space))
        return;
    if (space_program(space) != program) {
        space_close(space);
        return;
    }
    close_space(collector);
    collector->space = space;
    collector->haskell = haskell;
}

/* Names come from the program that the sample was taken in. Returns false if that has gone. */
static bool follow_program(struct collector *collector, const struct sample *sample,
                           const json_t *reply)
{
    uint64_t program = field_integer(sample->fields, "program");
    bool haskell = strcmp(field_text(reply, "runtime"), "ghc") == 0;

    if ((program != space_program(collector->space) || haskell != collector->haskell) &&
        program != collector->sought)
        seek_program(collector, program, haskell);
    if (program != space_program(collector->space))
        return false;
    if (!collector->refreshed &&
        (!collector->has_samples ||
         (sample->has_registers &&
          space_code_kind(collector->space, sample->native.ip) == CODE_NONE))) {
        space_refresh(collector->space);
        collector->refreshed = true;
    }
    collector->has_samples = true;
    return true;
}

static bool matches(const char *pattern, const char *label)
{
    return label && fnmatch(pattern, label, 0) == 0;
}

/* An OS thread that GHC's runtime runs Haskell threads on. */
static bool is_worker(const struct collector *collector, const json_t *fields, const char *label)
{
    return collector->haskell && strcmp(field_text(fields, "kind"), "os") == 0 &&
           (field_true(fields, "worker") || field_integer(fields, "tid") == collector->pid ||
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

static bool is_rts_thread(const struct collector *collector, const json_t *fields,
                          const char *label)
{
    return collector->haskell &&
           (matches("TimerManager", label) || matches("IOManager on cap *", label) ||
            matches("ghc_ticker", label) ||
            (field_true(fields, "blocked") && is_worker(collector, fields, label) &&
             !is_in_programs_call(&collector->frames)));
}

/* Finds the sample's stack and thread, unless the options leave it out. */
static bool admit(struct collector *collector, const json_t *fields, const json_t *reply,
                  struct weighed *samples)
{
    static const struct frame unreadable = {"[unknown: the program has gone]",
                                            .kind = FRAME_UNKNOWN};
    struct harvest *harvest = collector->harvest;
    struct profile_thread thread = {
        collector->pid, strcmp(field_text(fields, "kind"), "haskell") == 0,
        field_integer(fields, "id"), json_string_value(json_object_get(fields, "label"))};
    bool rts_wanted = harvest->options->given & OPTION(RTS_THREADS);
    struct frames *frames = &collector->frames;
    struct sample sample;

    if (!sieve_admits(collector->sieve, thread.label, json_object_get(fields, "windows")))
        return false;
    sample_decode(&sample, fields);
    frames->items[0] = unreadable;
    frames->count = 1;
    frames->from_haskell = 0;
    if (follow_program(collector, &sample, reply))
        frames_find(frames, collector->space, &sample, is_worker(collector, fields, thread.label));
    sample_clear(&sample);
    if (!rts_wanted && (is_rts_thread(collector, fields, thread.label) ||
                        (thread.haskell && !thread.label && runs_event_loop(frames))))
        return false;
    samples->thread = profile_thread(harvest->profile, &thread);
    samples->stack = profile_stack(harvest->profile, frames->items, frames->count);
    return true;
}

static void note_tags(struct harvest *harvest, const json_t *windows)
{
    const json_t *window;
    size_t i;

    json_array_foreach(windows, i, window)
        if (json_object_size(harvest->tags) < COLLECTOR_TAGS_MAX)
            json_object_set_new(harvest->tags, field_text(window, "tag"), json_true());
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
    json_incref(sleeper->windows);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a deletion moves the head */
    HASH_ADD(hh, collector->sleepers, tid, sizeof(sleeper->tid), sleeper);
}

static void take_sample(struct collector *collector, const json_t *fields, const json_t *reply)
{
    struct sleeper new = {.tid = field_integer(fields, "tid"),
                          .windows = json_object_get(fields, "windows")};
    struct sleeper *latest = &new;
    uint64_t count = field_integer(fields, "count");

    if (field_true(fields, "again")) {
        HASH_FIND(hh, collector->sleepers, &new.tid, sizeof(new.tid), latest);
    } else {
        note_tags(collector->harvest, new.windows);
        new.admitted = admit(collector, fields, reply, &new.samples);
        if (new.tid && field_true(fields, "blocked"))
            remember(collector, &new);
    }
    if (!latest) {
        collector->harvest->lost += count;
    } else if (!latest->admitted) {
        collector->harvest->counts.filtered += count;
    } else {
        latest->samples.time_ns = field_integer(fields, "time_ns");
        latest->samples.samples = count;
        latest->samples.weight = field_integer(fields, "weight");
        sieve_add(collector->sieve, &latest->samples, latest->windows);
    }
}

void collector_take(struct collector *collector, const json_t *reply)
{
    const json_t *item;
    size_t i;

    collector->refreshed = false;
    collector->sought = 0;
    json_array_foreach(json_object_get(reply, "samples"), i, item)
        take_sample(collector, item, reply);
    json_array_foreach(json_object_get(reply, "closed"), i, item)
        sieve_close(collector->sieve, field_integer(item, "id"), field_integer(item, "wall_ns"));
    /* Afterwards, since these samples may be of a program that the process has just left. */
    if (!collector->refreshed && !field_true(reply, "ended") &&
        json_array_size(json_object_get(reply, "samples")))
        space_refresh(collector->space);
}
