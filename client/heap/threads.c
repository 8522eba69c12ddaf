/*
 * Each generation lists its threads. A list holds until its generation is collected, and threads
 * only pass to older ones. So a round that reads the lists from the youngest to the oldest misses
 * none, and a later round reads only what was collected or put in front since.
 */
#include "heap/threads.h"

#include <errno.h>

#include "heap/store.h"
#include "heap/tso.h"
#include "lib/hash.h"

#define BATCH 32 /* threads that are read between two looks at the collector */
/* What has lived through this many collections of a generation is in an older one. */
#define PROMOTING_COLLECTIONS 3
#define SETTLING_ROUNDS_MAX 200
#define SPARE_REREADS 20000 /* beyond two for each thread */
#define SENSELESS_ROUNDS_MAX 200
#define FINISHED_MAX (4UL * HEAP_THREADS_MAX) /* they stay listed until they are collected */
#define NO_OBJECT UINT8_MAX

struct entry {
    struct heap_thread thread;
    uint64_t address;
    uint32_t fields_hash, unchanged_since; /* the latter is an epoch of the youngest generation */
    /* The addresses of its objects hold while this generation is in this epoch. */
    uint32_t epoch;
    uint8_t generation;
    bool finished;
};

struct list {
    struct entry *entries;
    size_t count, capacity;
    uint32_t *unsettled; /* the entries that may have to be read again */
    size_t unsettled_count, unsettled_capacity;
    struct heap_moment since;
    uint64_t head; /* from here to the end it has been read; or 0 */
};

struct walk {
    struct heap_reader reader;
    struct heap_runtime runtime;
    struct heap_store *store;
    struct heap_moment first, now;
    struct list lists[HEAP_GENERATIONS_MAX];
    size_t rereads;
    struct heap_tso batch[BATCH];
    struct heap_decoded decoded[BATCH];
};

static bool look(struct walk *walk)
{
    return heap_moment_read(&walk->reader, &walk->runtime, &walk->now);
}

static size_t entry_count(const struct walk *walk)
{
    size_t count = 0;

    for (size_t i = 0; i < walk->runtime.generation_count; i++)
        count += walk->lists[i].count;
    return count;
}

static bool is_current(const struct walk *walk, const struct entry *entry)
{
    return entry->generation == NO_OBJECT ||
           entry->epoch == (uint32_t)walk->now.generations[entry->generation].epoch;
}

static uint8_t youngest_object(struct walk *walk, const struct heap_decoded *decoded)
{
    const uint64_t *objects = decoded->thread.tvar_count ? decoded->tvars : &decoded->thread.object;
    size_t count = decoded->thread.tvar_count ? decoded->thread.tvar_count : 1;
    size_t youngest = walk->runtime.generation_count - 1;
    struct ghc_block block;

    for (size_t i = 0; i < count; i++) {
        if (!heap_block(&walk->reader, objects[i], &block))
            return 0;
        if (block.generation_number < youngest)
            youngest = block.generation_number;
    }
    return youngest;
}

static void keep(struct walk *walk, struct entry *entry, const struct heap_decoded *decoded,
                 uint8_t generation)
{
    struct heap_thread *thread = &entry->thread;

    *thread = decoded->thread;
    thread->stack =
        heap_store_stack(walk->store, decoded->end, decoded->frames, decoded->frame_count);
    if (decoded->has_label)
        thread->label = heap_store_bytes(walk->store, decoded->label, decoded->label_bytes);
    if (thread->tvar_count)
        thread->tvars =
            heap_store_bytes(walk->store, decoded->tvars, thread->tvar_count * GHC_WORD);
    entry->generation = thread->object ? generation : NO_OBJECT;
    entry->epoch = walk->now.generations[generation].epoch;
}

/* The youngest generation that a thread may have led into, without a look at any block. */
static uint8_t generation_relied_on(const struct walk *walk, struct entry *entry, size_t index,
                                    size_t generation, const struct heap_moment *before)
{
    const struct heap_decoded *decoded = &walk->decoded[index];
    uint32_t hash = hash_bytes(walk->batch[index].fields, GHC_TSO_BYTES_MAX);

    if (hash != entry->fields_hash) {
        entry->fields_hash = hash;
        entry->unchanged_since = walk->now.generations[0].epoch;
    }
    if (decoded->is_clean && decoded->is_shallow)
        return generation;
    return generation && decoded->is_clean &&
           (int32_t)(before->generations[0].epoch - entry->unchanged_since) >=
               PROMOTING_COLLECTIONS;
}

/*
 * Decodes the threads in the batch, which were read since the last look. One is kept only if it
 * has not run meanwhile, and nothing that it leads to can have moved. False if the list is void.
 */
static bool read_batch(struct walk *walk, size_t generation, const uint32_t *indexes, size_t count)
{
    struct list *list = &walk->lists[generation];
    struct heap_moment before = walk->now;
    uint8_t youngest[BATCH];
    bool rested[BATCH];

    heap_forget(&walk->reader);
    for (size_t i = 0; i < count; i++) {
        struct heap_decoded *decoded = &walk->decoded[i];

        heap_tso_decode(&walk->reader, &walk->runtime, &walk->batch[i], decoded);
        youngest[i] = decoded->thread.object && !(decoded->is_clean && decoded->is_shallow)
                          ? youngest_object(walk, decoded)
                          : generation;
    }
    heap_forget(&walk->reader);
    for (size_t i = 0; i < count; i++) {
        const struct heap_tso *tso = &walk->batch[i];
        struct heap_tso again;

        rested[i] = tso->running ||
                    (heap_tso_read(&walk->reader, &walk->runtime, tso->address, &again) &&
                     !again.running && memcmp(tso->fields, again.fields, sizeof(tso->fields)) == 0);
    }
    if (!look(walk) || !heap_stood_still(&list->since, &walk->now, generation))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = &list->entries[indexes[i]];
        uint8_t relied_on = generation_relied_on(walk, entry, i, generation, &before);

        if (rested[i] && heap_stood_still(&before, &walk->now, 0))
            keep(walk, entry, &walk->decoded[i], youngest[i]);
        else if (rested[i] && heap_stood_still(&before, &walk->now, relied_on))
            keep(walk, entry, &walk->decoded[i], relied_on);
    }
    return true;
}

static bool is_settled(const struct entry *entry, size_t generation)
{
    return entry->finished || (!entry->thread.moved && entry->generation >= generation);
}

static uint32_t add_entry(struct walk *walk, struct list *list, const struct heap_tso *tso)
{
    list->entries = memory_grow(list->entries, list->count, &list->capacity, sizeof(struct entry));
    list->entries[list->count] = (struct entry){
        .thread = {.id = tso->id,
                   .stack = heap_store_stack(walk->store, HEAP_STACK_MOVED, NULL, 0),
                   .descriptor = -1,
                   .state = HEAP_OTHER,
                   .moved = true},
        .address = tso->address,
        .generation = NO_OBJECT,
    };
    return list->count++;
}

/* Finds a cycle in a list by comparing with the link at each power of two. */
struct cursor {
    uint64_t at, mark, steps;
};

/* Reads the next threads of a list, up to `stop`. Returns 1 if more follow, 0, or an error. */
static int extend(struct walk *walk, size_t generation, struct cursor *cursor, uint64_t stop)
{
    struct list *list = &walk->lists[generation];
    size_t count = 0, had = list->count;
    uint32_t indexes[BATCH];
    int result = 1;

    while (count < BATCH && result == 1) {
        struct heap_tso *tso = &walk->batch[count];

        if (cursor->at == stop || heap_is_list_end(&walk->reader, cursor->at)) {
            result = cursor->at == stop || !heap_holds(&walk->reader, stop) ? 0 : -EAGAIN;
        } else if (cursor->at == cursor->mark ||
                   !heap_tso_read(&walk->reader, &walk->runtime, cursor->at, tso)) {
            result = -EBADMSG;
        } else if (++cursor->steps > FINISHED_MAX) {
            result = -E2BIG;
        } else {
            if (!(cursor->steps & (cursor->steps - 1)))
                cursor->mark = cursor->at;
            cursor->at = tso->next;
            if (!tso->finished)
                indexes[count++] = add_entry(walk, list, tso);
        }
    }
    if (!read_batch(walk, generation, indexes, count)) {
        list->count = had;
        return -EAGAIN;
    }
    for (size_t i = 0; i < count; i++) {
        if (is_settled(&list->entries[indexes[i]], generation))
            continue;
        list->unsettled = memory_grow(list->unsettled, list->unsettled_count,
                                      &list->unsettled_capacity, sizeof(*list->unsettled));
        list->unsettled[list->unsettled_count++] = indexes[i];
    }
    return entry_count(walk) > HEAP_THREADS_MAX ? -E2BIG : result;
}

static int learn_layout(struct walk *walk, size_t generation)
{
    struct heap_moment before = walk->now;
    bool learnt = heap_runtime_learn(&walk->reader, &walk->runtime,
                                     walk->now.generations[generation].threads);

    if (look(walk) && heap_stood_still(&before, &walk->now, generation))
        return learnt ? 0 : -EBADMSG;
    walk->runtime.tso = NULL;
    return -EAGAIN;
}

static int read_list(struct walk *walk, size_t generation)
{
    struct list *list = &walk->lists[generation];
    int result = 0;

    if (!look(walk))
        return -EBADMSG;
    if (walk->now.generations[generation].collecting)
        return -EAGAIN;
    if (!walk->runtime.tso) {
        if (heap_is_list_end(&walk->reader, walk->now.generations[generation].threads))
            return 0;
        if ((result = learn_layout(walk, generation)))
            return result;
    }
    if (!list->head || !heap_stood_still(&list->since, &walk->now, generation)) {
        list->head = list->count = list->unsettled_count = 0;
        list->since = walk->now;
    }

    uint64_t head = walk->now.generations[generation].threads;
    struct cursor cursor = {.at = head, .mark = 1};

    do
        result = head ? extend(walk, generation, &cursor, list->head ? list->head : 1) : -EBADMSG;
    while (result > 0);
    list->head = result ? 0 : head;
    return result;
}

static bool has_manager(const struct list *list)
{
    for (size_t i = list->count; i--;) {
        if (list->entries[i].thread.role != HEAP_ORDINARY)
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
    if (!walk->runtime.threaded || !walk->now.may_be_nonmoving)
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
        int error = read_list(walk, i);
        uint64_t collections = walk->now.generations[i].epoch - walk->first.generations[i].epoch;

        /* Then it holds only threads that were made after the walk began. */
        if (error == -EAGAIN && i < oldest && collections >= PROMOTING_COLLECTIONS)
            continue;
        if (error)
            return error;
    }
    return 0;
}

/* Reads those of a list again that ran, or whose objects have moved. */
static void reread(struct walk *walk, size_t generation)
{
    struct list *list = &walk->lists[generation];
    size_t count = 0, kept = 0;
    uint32_t indexes[BATCH];

    for (size_t i = 0; i < list->unsettled_count; i++) {
        struct entry *entry = &list->entries[list->unsettled[i]];

        if ((entry->thread.moved || !is_current(walk, entry)) &&
            heap_tso_read(&walk->reader, &walk->runtime, entry->address, &walk->batch[count]))
            indexes[count++] = list->unsettled[i];
        if (!count || (count < BATCH && i + 1 < list->unsettled_count))
            continue;
        walk->rereads += count;
        if (!read_batch(walk, generation, indexes, count))
            return;
        while (count) {
            count--;
            list->entries[indexes[count]].finished = walk->batch[count].finished;
        }
    }
    for (size_t i = 0; i < list->unsettled_count; i++) {
        if (!is_settled(&list->entries[list->unsettled[i]], generation))
            list->unsettled[kept++] = list->unsettled[i];
    }
    list->unsettled_count = kept;
}

static bool is_whole(const struct walk *walk, size_t generation)
{
    const struct list *list = &walk->lists[generation];

    if (list->count && !heap_stood_still(&list->since, &walk->now, generation))
        return false;
    for (size_t i = 0; i < list->unsettled_count; i++) {
        const struct entry *entry = &list->entries[list->unsettled[i]];

        if (!entry->finished && (entry->thread.moved || !is_current(walk, entry)))
            return false;
    }
    return true;
}

/* Whether every thread has been seen at rest, with all objects where they are now. */
static bool settle(struct walk *walk)
{
    bool whole = true;

    for (size_t i = walk->runtime.generation_count; i--;)
        reread(walk, i);
    for (size_t i = 0; i < walk->runtime.generation_count; i++)
        whole &= is_whole(walk, i);
    return whole;
}

static int read_round(struct walk *walk)
{
    walk->reader.swapped = false;
    if (!walk->runtime.generation_count) {
        if (!heap_runtime_find(&walk->reader, &walk->runtime))
            return -EBADMSG;
        if (!look(walk)) {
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

        if (!error && !marking &&
            (settle(walk) || ++settling >= SETTLING_ROUNDS_MAX ||
             walk->rereads > 2 * entry_count(walk) + SPARE_REREADS))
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

static void hand_over(struct walk *walk, struct heap_threads *threads)
{
    struct heap_thread *items = memory_zeroed(entry_count(walk) + 1, sizeof(*items));
    size_t count = 0;

    for (struct list *list = walk->lists; list < walk->lists + HEAP_GENERATIONS_MAX; list++) {
        for (size_t i = 0; i < list->count; i++) {
            struct entry *entry = &list->entries[i];

            if (!is_current(walk, entry)) {
                entry->thread.object = entry->thread.tvar_count = 0;
                entry->thread.tvars = NULL;
            }
            if (!entry->finished)
                items[count++] = entry->thread;
        }
    }
    qsort(items, count, sizeof(*items), compare_threads);
    for (size_t i = 0; i < count; i++) {
        if (!i || items[i].id != items[i - 1].id)
            items[threads->count++] = items[i];
    }
    threads->items = items;
    threads->stack_count = heap_store_stack_count(walk->store);
    threads->has_labels = walk->runtime.tso && walk->runtime.tso->label;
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
        return failure_set(failure, error,
                           "the process's memory makes no sense as a heap of GHC 8.10 to 9.12; "
                           "it may be starting, ending or corrupt");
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
        free(walk->lists[i].entries);
        free(walk->lists[i].unsettled);
    }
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
