#include "heap/census.h"

#include <errno.h>
#include <unistd.h>

#include "heap/flags.h"
#include "lib/clock.h"
#include "lib/hash.h"

#define CODES_MAX 1000000 /* objects with yet other info tables count as not understood */
#define RECENT_CODES 4096
#define POLL_US 2000
#define SWEEP_POLL_US 50000

struct tally {
    uint64_t code, count, bytes;
    UT_hash_handle hh;
};

/* Of one pass. */
struct sums {
    const struct heap_census_options *options;
    struct tally *tallies, *recent[RECENT_CODES];
    uint64_t stretches[HEAP_STRETCHES], parts[HEAP_PARTS];
    struct heap_findings findings;
    struct heap_moment began;
    int64_t survived_bytes;
};

struct taking {
    struct heap_reader reader;
    struct heap_runtime runtime;
    const struct heap_census_options *options;
    int64_t deadline_ns;
    struct sums sums;
};

static struct tally *tally_of(struct sums *sums, uint64_t code)
{
    struct tally *tally;

    HASH_FIND(hh, sums->tallies, &code, sizeof(code), tally);
    if (tally || HASH_COUNT(sums->tallies) == CODES_MAX)
        return tally;
    tally = memory_zeroed(1, sizeof(*tally));
    tally->code = code;
    HASH_ADD(hh, sums->tallies, code, sizeof(code), tally);
    return tally;
}

static void add_objects(void *context, uint64_t code, uint64_t count, uint64_t bytes)
{
    struct sums *sums = context;
    struct tally **recent = &sums->recent[code / GHC_WORD % RECENT_CODES];

    if (!*recent || (*recent)->code != code)
        *recent = tally_of(sums, code);
    if (!*recent) {
        sums->stretches[HEAP_STRETCH_NOT_UNDERSTOOD] += bytes;
        return;
    }
    (*recent)->count += count;
    (*recent)->bytes += bytes;
}

static void add_object(void *context, const struct heap_object *object)
{
    add_objects(context, object->code, 1, object->bytes);
}

static void add_stretch(void *context, enum heap_stretch what, uint64_t address, uint64_t bytes)
{
    (void)address;
    ((struct sums *)context)->stretches[what] += bytes;
}

static void add_part(void *context, enum heap_part part, uint64_t address, uint64_t bytes)
{
    (void)address;
    ((struct sums *)context)->parts[part] += bytes;
}

static bool goes_on(const struct heap_census_options *options, uint64_t done, uint64_t total)
{
    return !options->progress || options->progress(options->context, done, total);
}

static bool pass_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    return goes_on(((struct sums *)context)->options, done_bytes, total_bytes);
}

static int take_pass(struct taking *taking)
{
    struct sums *sums = &taking->sums;
    struct heap_visitor visitor = {.object = add_object,
                                   .objects = add_objects,
                                   .stretch = add_stretch,
                                   .part = add_part,
                                   .progress = pass_progress,
                                   .context = sums,
                                   .findings = &sums->findings,
                                   .is_snapshot = true};
    size_t oldest = taking->runtime.generation_count - 1;
    struct heap_moment now;

    HASH_RELEASE(sums->tallies, free);
    memset(sums, 0, sizeof(*sums));
    sums->options = taking->options;

    int error = heap_objects_visit(&taking->reader, &taking->runtime, &visitor, &sums->began);

    sums->survived_bytes = heap_flags_survived_bytes(&taking->reader, &taking->runtime);
    /* Then that figure may be of a later collection than the census, or only a forecast. */
    if (!error &&
        (sums->findings.is_unswept || !heap_moment_read(&taking->reader, &taking->runtime, &now) ||
         !heap_stood_still(&sums->began, &now, oldest)))
        sums->survived_bytes = -1;
    return error;
}

static int pause_for(struct taking *taking, useconds_t us)
{
    if (taking->reader.ended)
        return -ESRCH;
    if (!goes_on(taking->options, 0, 0))
        return -EINTR;
    if (taking->options->timeout_ns && clock_read_ns(CLOCK_MONOTONIC) >= taking->deadline_ns)
        return -ETIMEDOUT;
    usleep(us);
    return 0;
}

/* A collection is counted near its end, and a pass waits for the rest. */
static int await_major(struct taking *taking)
{
    size_t oldest = taking->runtime.generation_count - 1;
    struct heap_moment first, now;
    int error = 0;

    while (!error && !heap_moment_read(&taking->reader, &taking->runtime, &first))
        error = pause_for(taking, POLL_US);
    while (!error && (!heap_moment_read(&taking->reader, &taking->runtime, &now) ||
                      now.generations[oldest].epoch == first.generations[oldest].epoch))
        error = pause_for(taking, POLL_US);
    return error;
}

/* A non-moving collection is counted at its start, and only its segments show that it is over. */
static int take_swept_pass(struct taking *taking)
{
    int error;

    do
        error = pause_for(taking, SWEEP_POLL_US);
    while (!error && !(error = take_pass(taking)) && taking->sums.findings.is_unswept);
    return error;
}

static int take_passes(struct taking *taking, size_t *tries)
{
    bool after_gc = taking->options->after_gc;
    int error = heap_objects_prepare(&taking->reader, &taking->runtime);

    if (error || (after_gc && (error = await_major(taking))))
        return error;
    do
        error = after_gc && taking->runtime.flags.nonmoving ? take_swept_pass(taking)
                                                            : take_pass(taking);
    while (++*tries < HEAP_CENSUS_TRIES && error == -EAGAIN);
    return error;
}

static int compare_names(const void *left, const void *right)
{
    return heap_kind_compare(left, right);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct heap_kind *a = left, *b = right;

    return a->bytes == b->bytes ? heap_kind_compare(a, b) : a->bytes > b->bytes ? -1 : 1;
}

static void list_kinds(struct taking *taking, struct space *space, struct heap_census *census)
{
    const struct sums *sums = &taking->sums;
    struct heap_kind *kinds =
        memory_zeroed(HASH_COUNT(sums->tallies) + HEAP_STRETCHES, sizeof(*kinds));
    size_t count = 0;

    for (const struct tally *tally = sums->tallies; tally; tally = tally->hh.next, count++) {
        heap_kind_of_code(&taking->reader, &taking->runtime.way, space, tally->code, &kinds[count]);
        kinds[count].count = (int64_t)tally->count;
        kinds[count].bytes = tally->bytes;
    }
    for (enum heap_stretch what = 0; what < HEAP_STRETCHES; what++) {
        if (!sums->stretches[what])
            continue;
        heap_kind_of_stretch(what, &kinds[count]);
        kinds[count++].bytes = sums->stretches[what];
    }
    qsort(kinds, count, sizeof(*kinds), compare_names);
    for (size_t i = 0; i < count; i++) {
        census->total_bytes += kinds[i].bytes;
        if (!census->count || heap_kind_compare(&kinds[census->count - 1], &kinds[i])) {
            kinds[census->count++] = kinds[i];
            continue;
        }
        kinds[census->count - 1].count += kinds[i].count;
        kinds[census->count - 1].bytes += kinds[i].bytes;
        heap_kind_clear(&kinds[i]);
    }
    qsort(kinds, census->count, sizeof(*kinds), compare_sizes);
    census->kinds = kinds;
}

/* The heap may have grown since the resident size was read. */
static struct heap_memory memory_of(const struct sums *sums)
{
    uint64_t heap_bytes = 0, rss_bytes = sums->findings.rss_bytes;

    for (size_t i = 0; i < HEAP_PARTS; i++)
        heap_bytes += sums->parts[i];
    rss_bytes = rss_bytes > heap_bytes ? rss_bytes : heap_bytes;
    return (struct heap_memory){.rss_bytes = rss_bytes,
                                .old_bytes = sums->parts[HEAP_PART_OLD],
                                .young_bytes = sums->parts[HEAP_PART_YOUNG],
                                .large_bytes = sums->parts[HEAP_PART_LARGE],
                                .pinned_bytes = sums->parts[HEAP_PART_PINNED],
                                .free_bytes = sums->parts[HEAP_PART_FREE],
                                .outside_heap_bytes = rss_bytes - heap_bytes};
}

static int64_t maybe_garbage_bytes(const struct sums *sums, int64_t total_bytes)
{
    int64_t bytes = total_bytes + (int64_t)sums->findings.rounded_bytes - sums->survived_bytes;

    if (sums->survived_bytes < 0)
        return -1;
    return bytes < 0 ? 0 : bytes < total_bytes ? bytes : total_bytes;
}

static void hand_over(struct taking *taking, struct space *space, struct heap_census *census)
{
    const struct sums *sums = &taking->sums;

    list_kinds(taking, space, census);
    census->memory = memory_of(sums);
    census->not_understood_bytes = sums->stretches[HEAP_STRETCH_NOT_UNDERSTOOD];
    census->swapped_bytes = sums->stretches[HEAP_STRETCH_SWAPPED];
    census->maybe_garbage_bytes = maybe_garbage_bytes(sums, (int64_t)census->total_bytes);
    census->generations = taking->runtime.generation_count;
    census->major_collections = sums->began.generations[census->generations - 1].epoch;
    census->nonmoving = taking->runtime.flags.nonmoving;
}

static int explain(int error, size_t tries, struct failure *failure)
{
    switch (error) {
    case -ESRCH:
        return failure_set(failure, error, "the process ended while its heap was read");
    case -EINTR:
        return failure_set(failure, error, "the census was interrupted");
    case -ETIMEDOUT:
        return failure_set(failure, error,
                           "no major collection ended in that time; wait longer, or leave out "
                           "--after-gc");
    case -ENODATA:
        return failure_set(failure, error,
                           "the runtime's own data is swapped out, and is not read back in");
    case -EAGAIN:
        if (!tries)
            return failure_set(failure, error,
                               "for %d s the process was collecting garbage; try again, and "
                               "continue it first if it is stopped",
                               HEAP_PATIENCE_S);
        return failure_set(failure, error,
                           "a major collection overtook each of %zu tries to read the heap; try "
                           "again when the program is less busy, or run it with +RTS -F4, which "
                           "makes them rarer",
                           tries);
    default:
        return heap_source_blame_memory(failure, error);
    }
}

int heap_census_read(const struct heap_source *source, struct space *space,
                     const struct heap_census_options *options, struct heap_census *census,
                     struct failure *failure)
{
    struct taking *taking = memory_zeroed(1, sizeof(*taking));

    *census = (struct heap_census){0};
    taking->options = options;
    taking->deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + options->timeout_ns;
    heap_reader_init(&taking->reader, source);

    int error = take_passes(taking, &census->tries);

    if (!error)
        hand_over(taking, space, census);
    /* The names of constructors are read last. */
    if (taking->reader.ended)
        error = -ESRCH;
    HASH_RELEASE(taking->sums.tallies, free);
    heap_reader_clear(&taking->reader);
    free(taking);
    return error ? explain(error, census->tries, failure) : 0;
}

int heap_census_of_process(pid_t pid, struct space *space,
                           const struct heap_census_options *options, struct heap_census *census,
                           struct failure *failure)
{
    struct heap_source source;
    int error = heap_source_open(pid, &source, failure);

    *census = (struct heap_census){0};
    if (error)
        return error;
    error = heap_census_read(&source, space, options, census, failure);
    heap_source_close(&source);
    return error;
}

void heap_census_clear(struct heap_census *census)
{
    for (size_t i = 0; i < census->count; i++)
        heap_kind_clear(&census->kinds[i]);
    free(census->kinds);
    *census = (struct heap_census){0};
}
