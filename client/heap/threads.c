#include "heap/threads.h"

#include <errno.h>
#include <stdlib.h>

#include "heap/store.h"
#include "heap/walk.h"
#include "lib/memory.h"

#define SETTLING_ROUNDS_MAX 200
#define SPARE_REREADS 20000 /* beyond two for each thread */
#define SENSELESS_ROUNDS_MAX 200

static bool has_manager(const struct walk_list *list)
{
    for (size_t i = list->count; i--;) {
        if (list->readings[i].thread.role != HEAP_ORDINARY)
            return true;
    }
    return false;
}

/*
 * While the non-moving collector marks, it keeps the old threads on lists of its own. The managers
 * are older than the program's threads, so they are then missing too.
 */
static bool is_marking(const struct walk *walk)
{
    if (!walk->runtime.way.threaded || !walk->now.may_be_nonmoving)
        return false;
    for (size_t i = 0; i < walk->runtime.generation_count; i++) {
        if (has_manager(&walk->lists[i]))
            return false;
    }
    return true;
}

static int read_lists(struct walk *walk)
{
    size_t oldest = walk->runtime.generation_count - 1;

    for (size_t i = 0; i <= oldest; i++) {
        int error = walk_read_list(walk, i);
        uint64_t collections = walk->now.generations[i].epoch - walk->first.generations[i].epoch;

        /* Then it holds only threads that were made after the walk began. */
        if (error == -EAGAIN && i < oldest && collections >= WALK_PROMOTING_COLLECTIONS)
            continue;
        if (error)
            return error;
    }
    /* The non-moving collector takes the list away just after it has counted a collection. */
    return walk->now.may_be_nonmoving ? walk_read_list(walk, oldest) : 0;
}

static bool is_whole(const struct walk *walk, size_t generation)
{
    const struct walk_list *list = &walk->lists[generation];

    if (list->count && !heap_stood_still(&list->since, &walk->now, generation))
        return false;
    for (size_t i = 0; i < list->unsettled_count; i++) {
        const struct reading *reading = &list->readings[list->unsettled[i]];

        if (!reading->finished && (reading->thread.moved || !walk_is_current(walk, reading)))
            return false;
    }
    return true;
}

/* Whether every thread has been seen at rest, with all objects where they are now. */
static bool settle(struct walk *walk)
{
    bool whole = true;

    for (size_t i = walk->runtime.generation_count; i--;)
        walk_reread(walk, i);
    for (size_t i = 0; i < walk->runtime.generation_count; i++)
        whole &= is_whole(walk, i);
    return whole;
}

/* Whether an old thread that has not run for a while is still to be read, or its objects are. */
static bool has_idle_unsettled(const struct walk *walk, size_t generation)
{
    const struct walk_list *list = &walk->lists[generation];

    for (size_t i = 0; i < list->unsettled_count; i++) {
        const struct reading *reading = &list->readings[list->unsettled[i]];

        if (!reading->is_busy && (reading->thread.moved || !walk_is_current(walk, reading)))
            return true;
    }
    return false;
}

/* Busy threads may never settle. The others will, unless their list has just been collected. */
static bool has_tried_enough(const struct walk *walk, size_t rounds)
{
    for (size_t i = 1; i < walk->runtime.generation_count; i++) {
        if (!heap_stood_still(&walk->lists[i].since, &walk->now, i) || has_idle_unsettled(walk, i))
            return false;
    }
    return rounds >= SETTLING_ROUNDS_MAX || walk->rereads > 2 * walk_count(walk) + SPARE_REREADS;
}

static int read_round(struct walk *walk)
{
    walk->reader.swapped = false;
    if (!walk->runtime.generation_count) {
        if (!heap_runtime_find(&walk->reader, &walk->runtime))
            return -EBADMSG;
        if (!walk_look(walk)) {
            walk->runtime.generation_count = 0;
            return -EBADMSG;
        }
        walk->first = walk->now;
    }
    return read_lists(walk);
}

static int read_rounds(struct walk *walk, const char **incomplete)
{
    const struct heap_source *source = walk->reader.source;

    for (size_t settling = 0, senseless = 0;;) {
        int error = read_round(walk);
        bool marking = !error && is_marking(walk);

        if (!error && !marking && (settle(walk) || has_tried_enough(walk, ++settling)))
            return walk->reader.ended ? -ESRCH : 0;
        if (walk->reader.ended)
            return -ESRCH;
        if (marking)
            walk->lists[walk->runtime.generation_count - 1].head = 0;
        senseless += error == -EBADMSG;
        if (error != -E2BIG && senseless < SENSELESS_ROUNDS_MAX && source->wait(source->context))
            continue;
        if (marking)
            *incomplete = "the non-moving collector kept the old threads to itself all the time";
        if (error == -EAGAIN && walk->earlier.count) {
            *incomplete = "major collections came faster than all threads could be read";
            return 0;
        }
        return error == -EBADMSG && walk->reader.swapped ? -ENODATA : error;
    }
}

/* Of two readings of a thread that was promoted meanwhile, the better one comes first. */
static int compare_threads(const void *left, const void *right)
{
    const struct heap_thread *a = left, *b = right;

    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return a->moved != b->moved ? a->moved - b->moved : !a->object - !b->object;
}

static size_t copy_threads(const struct walk *walk, const struct reading *readings, size_t count,
                           struct heap_thread *into)
{
    size_t copied = 0;

    for (size_t i = 0; i < count; i++) {
        const struct reading *earlier =
            readings[i].thread.moved ? readings_find(&walk->earlier, readings[i].thread.id) : NULL;
        const struct reading *best = earlier ? earlier : &readings[i];
        struct heap_thread thread = best->thread;

        if (!walk_is_current(walk, best)) {
            thread.object = thread.tvar_count = 0;
            thread.tvars = NULL;
        }
        if (!readings[i].finished)
            into[copied++] = thread;
    }
    return copied;
}

static void hand_over(struct walk *walk, struct heap_threads *threads)
{
    size_t unlisted = threads->incomplete ? walk->earlier.count : 0;
    struct heap_thread *items = memory_zeroed(walk_count(walk) + unlisted + 1, sizeof(*items));
    size_t count = copy_threads(walk, walk->earlier.items, unlisted, items);

    for (size_t i = 0; i < walk->runtime.generation_count; i++)
        count += copy_threads(walk, walk->lists[i].readings, walk->lists[i].count, items + count);
    qsort(items, count, sizeof(*items), compare_threads);
    for (size_t i = 0; i < count; i++) {
        if (!i || items[i].id != items[i - 1].id)
            items[threads->count++] = items[i];
    }
    threads->items = items;
    threads->stack_count = heap_store_stack_count(walk->store);
    threads->has_labels = walk->runtime.way.tso && walk->runtime.way.tso->label;
}

static int explain(int error, struct failure *failure)
{
    switch (error) {
    case -ESRCH:
        return failure_set(failure, error, "the process ended while its threads were read");
    case -E2BIG:
        return failure_set(failure, error, "the process has more than %d threads, the limit",
                           HEAP_THREADS_MAX);
    case -EAGAIN:
        return failure_set(failure, error,
                           "for %d s the process was collecting garbage whenever its threads were "
                           "read; try again, and continue it first if it is stopped",
                           HEAP_PATIENCE_S);
    case -ENODATA:
        return failure_set(
            failure, error,
            "some of the process's threads are swapped out, and are not read back in");
    default:
        return heap_source_blame_memory(failure, error);
    }
}

int heap_threads_read(const struct heap_source *source, struct heap_threads *threads,
                      struct failure *failure)
{
    struct walk *walk = memory_zeroed(1, sizeof(*walk));

    *threads = (struct heap_threads){.store = heap_store_new()};
    walk->store = threads->store;
    heap_reader_init(&walk->reader, source);

    int error = read_rounds(walk, &threads->incomplete);

    if (!error)
        hand_over(walk, threads);
    for (size_t i = 0; i < HEAP_GENERATIONS_MAX; i++) {
        free(walk->lists[i].readings);
        free(walk->lists[i].unsettled);
    }
    readings_clear(&walk->earlier);
    heap_reader_clear(&walk->reader);
    free(walk);
    return error ? explain(error, failure) : 0;
}

int heap_threads_of_process(pid_t pid, struct heap_threads *threads, struct failure *failure)
{
    struct heap_source source;
    int error = heap_source_open(pid, &source, failure);

    *threads = (struct heap_threads){0};
    if (error)
        return error;
    error = heap_threads_read(&source, threads, failure);
    heap_source_close(&source);
    return error;
}

void heap_threads_clear(struct heap_threads *threads)
{
    free(threads->items);
    heap_store_free(threads->store);
    *threads = (struct heap_threads){0};
}

const char *heap_state_name(enum heap_state state)
{
    static const char *const names[] = {
        [HEAP_RUNNING] = "running", [HEAP_RUNNABLE] = "runnable",
        [HEAP_MVAR] = "mvar",       [HEAP_STM] = "stm",
        [HEAP_IO] = "io",           [HEAP_DELAY] = "delay",
        [HEAP_FOREIGN] = "foreign", [HEAP_BLACKHOLE] = "blackhole",
        [HEAP_OTHER] = "other",
    };

    return names[state];
}
