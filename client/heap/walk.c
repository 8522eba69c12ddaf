#include "heap/walk.h"

#include <errno.h>

#include "heap/store.h"
#include "lib/hash.h"

#define LINKS_PER_LOOK 512
#define REREAD_BATCH 8                     /* few, to fit between two minor collections */
#define LINKS_MAX (4UL * HEAP_THREADS_MAX) /* finished threads stay until they are collected */

bool walk_look(struct walk *walk)
{
    return heap_moment_read(&walk->reader, &walk->runtime, &walk->now);
}

size_t walk_count(const struct walk *walk)
{
    size_t count = 0;

    for (size_t i = 0; i < walk->runtime.generation_count; i++)
        count += walk->lists[i].count;
    return count;
}

bool walk_is_current(const struct walk *walk, const struct reading *reading)
{
    return reading->generation == READING_NO_OBJECT ||
           reading->epoch == (uint32_t)walk->now.generations[reading->generation].epoch;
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

static void keep(struct walk *walk, struct reading *reading, const struct heap_decoded *decoded,
                 uint8_t generation)
{
    struct heap_thread *thread = &reading->thread;

    *thread = decoded->thread;
    thread->stack =
        heap_store_stack(walk->store, decoded->end, decoded->frames, decoded->frame_count);
    if (decoded->has_label)
        thread->label = heap_store_bytes(walk->store, decoded->label, decoded->label_bytes);
    if (thread->tvar_count)
        thread->tvars =
            heap_store_bytes(walk->store, decoded->tvars, thread->tvar_count * GHC_WORD);
    reading->generation = thread->object ? generation : READING_NO_OBJECT;
    reading->epoch = walk->now.generations[generation].epoch;
    reading->is_shallow = decoded->is_shallow && decoded->end != HEAP_STACK_RUNNING;
}

/* The youngest generation that a thread may have led into, without a look at any block. */
static uint8_t generation_relied_on(const struct walk *walk, struct reading *reading, size_t index,
                                    size_t generation, const struct heap_moment *before)
{
    const struct heap_decoded *decoded = &walk->decoded[index];
    uint32_t hash = hash_bytes(walk->batch[index].fields, GHC_TSO_BYTES_MAX);

    if (hash != reading->fields_hash) {
        reading->fields_hash = hash;
        reading->unchanged_since = walk->now.generations[0].epoch;
    }
    if (decoded->is_clean && decoded->is_shallow)
        return generation;
    /* It may never be clean: a pinned block stays young for as long as it is being filled. */
    return generation && (int32_t)(before->generations[0].epoch - reading->unchanged_since) >=
                             WALK_PROMOTING_COLLECTIONS;
}

/*
 * Decodes the threads in the batch, which were read since the last look. One is kept only if it
 * has not run meanwhile, and nothing that it leads to can have moved. False if the list is void.
 */
static bool read_batch(struct walk *walk, size_t generation, const uint32_t *indexes, size_t count)
{
    struct walk_list *list = &walk->lists[generation];
    struct heap_moment before = walk->now;
    uint8_t youngest[WALK_BATCH];
    bool rested[WALK_BATCH];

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
    if (!walk_look(walk) || !heap_stood_still(&list->since, &walk->now, generation))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct reading *reading = &list->readings[indexes[i]];
        uint8_t relied_on = generation_relied_on(walk, reading, i, generation, &before);

        reading->is_busy |= !rested[i] || reading->progress != walk->batch[i].progress;
        if (!rested[i] || !heap_stood_still(&before, &walk->now, relied_on))
            continue;
        keep(walk, reading, &walk->decoded[i],
             heap_stood_still(&before, &walk->now, 0) ? youngest[i] : relied_on);
        reading->progress = walk->batch[i].progress;
    }
    return true;
}

static bool is_settled(const struct reading *reading, size_t generation)
{
    return reading->finished || (!reading->thread.moved && reading->generation >= generation);
}

static uint32_t add_reading(struct walk *walk, struct walk_list *list, const struct heap_tso *tso)
{
    list->readings =
        memory_grow(list->readings, list->count, &list->capacity, sizeof(struct reading));
    list->readings[list->count] = (struct reading){
        .thread = {.id = tso->id,
                   .stack = heap_store_stack(walk->store, HEAP_STACK_MOVED, NULL, 0),
                   .descriptor = -1,
                   .state = HEAP_OTHER,
                   .moved = true},
        .address = tso->address,
        .progress = tso->progress,
        .generation = READING_NO_OBJECT,
    };
    return list->count++;
}

/* A thread that has not run since an earlier reading is not decoded again. Its MVar has moved. */
static bool recall(struct walk *walk, size_t generation, const struct heap_tso *tso)
{
    const struct reading *earlier = readings_find(&walk->earlier, tso->id);
    struct walk_list *list = &walk->lists[generation];

    if (!earlier || !earlier->is_shallow || !tso->is_clean || earlier->progress != tso->progress)
        return false;

    uint32_t index = add_reading(walk, list, tso);
    struct reading *reading = &list->readings[index];

    *reading = *earlier;
    reading->address = tso->address;
    reading->is_busy = false;
    if (reading->thread.object) {
        reading->thread.object = tso->subject;
        reading->generation = generation;
        reading->epoch = list->since.generations[generation].epoch;
    }
    return true;
}

/* Finds a cycle in a list by comparing with the link at each power of two. */
struct cursor {
    uint64_t at, mark, steps;
};

/* Reads the next threads of a list, up to `stop`. Returns 1 if more follow, 0, or an error. */
static int extend(struct walk *walk, size_t generation, struct cursor *cursor, uint64_t stop)
{
    struct walk_list *list = &walk->lists[generation];
    size_t count = 0, had = list->count;
    uint32_t indexes[WALK_BATCH];
    int result = 1;

    for (size_t i = 0; i < LINKS_PER_LOOK && count < WALK_BATCH && result == 1; i++) {
        struct heap_tso *tso = &walk->batch[count];

        if (cursor->at == stop || heap_is_list_end(&walk->reader, cursor->at)) {
            result = cursor->at == stop || !heap_holds(&walk->reader, stop) ? 0 : -EAGAIN;
        } else if (cursor->at == cursor->mark ||
                   !heap_tso_read(&walk->reader, &walk->runtime, cursor->at, tso)) {
            result = -EBADMSG;
        } else if (++cursor->steps > LINKS_MAX) {
            result = -E2BIG;
        } else {
            if (!(cursor->steps & (cursor->steps - 1)))
                cursor->mark = cursor->at;
            cursor->at = tso->next;
            if (!tso->finished && !recall(walk, generation, tso))
                indexes[count++] = add_reading(walk, list, tso);
        }
    }
    if (!read_batch(walk, generation, indexes, count)) {
        list->count = had;
        return -EAGAIN;
    }
    for (size_t i = 0; i < count; i++) {
        if (is_settled(&list->readings[indexes[i]], generation))
            continue;
        list->unsettled = memory_grow(list->unsettled, list->unsettled_count,
                                      &list->unsettled_capacity, sizeof(*list->unsettled));
        list->unsettled[list->unsettled_count++] = indexes[i];
    }
    return walk_count(walk) > HEAP_THREADS_MAX ? -E2BIG : result;
}

static int learn_layout(struct walk *walk, size_t generation)
{
    struct heap_moment before = walk->now;
    bool learnt = heap_runtime_learn(&walk->reader, &walk->runtime,
                                     walk->now.generations[generation].threads);

    if (walk_look(walk) && heap_stood_still(&before, &walk->now, generation))
        return learnt ? 0 : -EBADMSG;
    walk->runtime.way.tso = NULL;
    return -EAGAIN;
}

/* Young lists are short, and most of their threads are soon gone. */
static void set_aside(struct walk *walk, size_t generation)
{
    struct walk_list *list = &walk->lists[generation];
    bool is_old = generation || walk->runtime.generation_count == 1;

    for (size_t i = 0; is_old && i < list->count; i++) {
        if (!list->readings[i].thread.moved)
            readings_put(&walk->earlier, &list->readings[i]);
    }
    list->head = list->count = list->unsettled_count = 0;
}

int walk_read_list(struct walk *walk, size_t generation)
{
    struct walk_list *list = &walk->lists[generation];
    int result = 0;

    if (!walk_look(walk))
        return -EBADMSG;
    if (walk->now.generations[generation].collecting) {
        /* Now, while there is nothing to read. */
        if (generation + 1 == walk->runtime.generation_count)
            set_aside(walk, generation);
        return -EAGAIN;
    }
    if (!walk->runtime.way.tso) {
        if (heap_is_list_end(&walk->reader, walk->now.generations[generation].threads))
            return 0;
        if ((result = learn_layout(walk, generation)))
            return result;
    }
    if (!list->head || !heap_stood_still(&list->since, &walk->now, generation)) {
        set_aside(walk, generation);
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

void walk_reread(struct walk *walk, size_t generation)
{
    struct walk_list *list = &walk->lists[generation];
    size_t count = 0, kept = 0;
    uint32_t indexes[WALK_BATCH];

    for (size_t i = 0; i < list->unsettled_count; i++) {
        struct reading *reading = &list->readings[list->unsettled[i]];

        if ((reading->thread.moved || !walk_is_current(walk, reading)) &&
            heap_tso_read(&walk->reader, &walk->runtime, reading->address, &walk->batch[count]))
            indexes[count++] = list->unsettled[i];
        if (!count || (count < REREAD_BATCH && i + 1 < list->unsettled_count))
            continue;
        walk->rereads += count;
        if (!read_batch(walk, generation, indexes, count))
            return;
        while (count) {
            count--;
            list->readings[indexes[count]].finished = walk->batch[count].finished;
        }
    }
    for (size_t i = 0; i < list->unsettled_count; i++) {
        if (!is_settled(&list->readings[list->unsettled[i]], generation))
            list->unsettled[kept++] = list->unsettled[i];
    }
    list->unsettled_count = kept;
}
