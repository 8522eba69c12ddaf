/*
 * The program may be stopped at any instruction, so reading again proves little. Each check is
 * therefore of something that holds from the moment that a thread is listed, except during a
 * collection. What cannot be read, or is locked or being moved, proves nothing.
 */
#include "runtime/ghc/check.h"

#include <string.h>
#include <unistd.h>

#include "lib/ghc_heap.h"
#include "runtime/ghc/generations.h"
#include "runtime/live_data.h"

#define THREADS_PER_LIST 8
#define ATTEMPTS 20
#define ATTEMPT_PAUSE_US 500
#define FAULTS_AS_PROOF 3
#define WHY_BLOCKED_MAX 15
#define TSO_BYTES_MAX 4104
#define CAPABILITY_AFTER_ID 24
#define NO_TYPE UINT32_MAX

struct reading {
    const struct ghc_layout *layout;
    int memory_fd;
    bool is_unsure;
    size_t count, pointer_ids, pointer_counters;
    struct {
        uint64_t address, id;
    } threads[GENERATIONS_MAX * THREADS_PER_LIST];
};

/* 0 if it cannot be read. */
static uint64_t word_at(const struct reading *reading, uint64_t address)
{
    uint64_t word;

    return live_data_read(reading->memory_fd, address, &word, sizeof(word)) ? 0 : word;
}

static uint32_t type_of(const struct reading *reading, uint64_t closure)
{
    uint64_t code = word_at(reading, closure & ~GHC_POINTER_TAG);
    struct ghc_info info;

    /* The collector leaves a tagged pointer in what it has moved. */
    if (!code || code % 2 ||
        live_data_read(reading->memory_fd, code - sizeof(info), &info, sizeof(info)))
        return NO_TYPE;
    return info.type == GHC_WHITEHOLE ? NO_TYPE : info.type;
}

static bool has_other_type(struct reading *reading, uint64_t closure, uint32_t expected)
{
    uint32_t type = type_of(reading, closure);

    reading->is_unsure |= type == NO_TYPE;
    return type != NO_TYPE && type != expected;
}

static bool is_pointer(const struct reading *reading, uint64_t word)
{
    return type_of(reading, word) - 1 < GHC_LAST_CLOSURE;
}

static uint64_t field_of(const uint8_t *tso, size_t offset, size_t bytes)
{
    uint64_t value = 0;

    memcpy(&value, tso + offset, bytes);
    return value;
}

/*
 * A running thread's allocation is counted from the start of its nursery block. perfd needs no
 * thread's capability, so a version that keeps it elsewhere is not at fault.
 */
static bool has_strange_nursery(const struct reading *reading, uint64_t tso)
{
    const struct ghc_layout *layout = reading->layout;
    uint64_t capability = word_at(reading, tso + layout->tso_id + CAPABILITY_AFTER_ID);

    if (type_of(reading, capability) != GHC_BLACKHOLE)
        return false;

    uint64_t nursery =
        word_at(reading, capability + GHC_CAPABILITY_TABLE + layout->reg_current_nursery);
    uint64_t start = word_at(reading, nursery);

    return start && (start % GHC_BLOCK || ghc_block_of(start) != nursery);
}

static const char *check_id(struct reading *reading, uint64_t address, uint64_t id)
{
    if (!id && reading->layout->tso_id_bytes == sizeof(id))
        return "a thread has no id";
    for (size_t i = 0; i < reading->count; i++) {
        if (reading->threads[i].id == id && reading->threads[i].address != address)
            return "two threads have the same id";
    }
    reading->threads[reading->count].address = address;
    reading->threads[reading->count++].id = id;
    reading->pointer_ids += is_pointer(reading, id);
    return NULL;
}

/* Moves `*address` on to the next thread. */
static const char *check_thread(struct reading *reading, uint64_t *address)
{
    const struct ghc_layout *layout = reading->layout;
    size_t header = layout->array_length, bytes = layout->tso_alloc_limit + GHC_WORD;
    uint64_t own = *address, label, what_next;
    uint8_t tso[TSO_BYTES_MAX] = {0};

    if (has_other_type(reading, own, GHC_TSO))
        return "a thread has another closure type";
    reading->is_unsure |=
        bytes > sizeof(tso) || live_data_read(reading->memory_fd, own, tso, bytes);
    if (reading->is_unsure)
        return NULL;
    *address = field_of(tso, header + GHC_TSO_NEXT, GHC_WORD);
    what_next = field_of(tso, header + GHC_TSO_WHAT_NEXT, 2);
    label = layout->tso_label ? field_of(tso, layout->tso_label, GHC_WORD) : 0;
    if (has_other_type(reading, field_of(tso, header + GHC_TSO_STACK, GHC_WORD), GHC_STACK))
        return "a thread's stack has another closure type";
    if (!what_next || what_next > GHC_THREAD_COMPLETE)
        return "a thread is in an unknown state";
    if (field_of(tso, layout->tso_why_blocked, 2) > WHY_BLOCKED_MAX)
        return "a thread is blocked for an unknown reason";
    if (label && has_other_type(reading, label, GHC_ARR_WORDS))
        return "a thread's label is no byte array";
    if (has_strange_nursery(reading, own))
        return "the block from which allocation is counted has another descriptor";
    reading->pointer_counters +=
        is_pointer(reading, field_of(tso, layout->tso_alloc_limit, GHC_WORD));
    return check_id(reading, own, field_of(tso, layout->tso_id, layout->tso_id_bytes));
}

/* A program can give a counter any value, but not the address of an object in every thread. */
static const char *check_lists(struct reading *reading, const struct generation *each,
                               unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        uint64_t tso = each[i].threads;

        for (int n = 0; n < THREADS_PER_LIST && tso != each[i].old_threads; n++) {
            const char *fault = check_thread(reading, &tso);

            if (fault || reading->is_unsure)
                return fault;
        }
    }
    if (reading->count && reading->pointer_ids == reading->count)
        return "where a thread's id should be, there is a pointer";
    if (reading->count && reading->pointer_counters == reading->count)
        return "where a thread's allocation counter should be, there is a pointer";
    return NULL;
}

/* Two lists have the same head only if both are empty. */
static bool is_at_rest(const struct generations *all, struct generation each[GENERATIONS_MAX])
{
    if (generations_read(all, each))
        return false;
    for (unsigned i = 0; i < all->count; i++) {
        if (!each[i].threads || each[i].old_blocks || each[i].old_threads != each[0].old_threads)
            return false;
    }
    return true;
}

struct ghc_check ghc_check_memory(const struct ghc_facts *ghc, int memory_fd)
{
    struct ghc_gc_mode mode = generations_read_mode(ghc, memory_fd);
    struct generation before[GENERATIONS_MAX], after[GENERATIONS_MAX];
    struct generations all;
    const char *why_not = generations_locate(ghc, memory_fd, &mode, &all);

    if (why_not)
        return (struct ghc_check){.unchecked = why_not};
    for (int attempt = 0, faults = 0; attempt < ATTEMPTS; attempt++) {
        struct reading reading = {.layout = &ghc->layout, .memory_fd = memory_fd};

        if (attempt)
            usleep(ATTEMPT_PAUSE_US);
        if (!is_at_rest(&all, before))
            continue;

        const char *fault = check_lists(&reading, before, all.count);

        if (reading.is_unsure)
            continue;
        if (!fault)
            return (struct ghc_check){.unchecked = reading.count ? NULL : "it had none yet"};
        if (is_at_rest(&all, after) && generations_are_unchanged(&all, before, 0) &&
            ++faults == FAULTS_AS_PROOF)
            return (struct ghc_check){.fault = fault};
    }
    return (struct ghc_check){.unchecked = "they were being moved, or could not be read"};
}

bool ghc_check_is_tested_layout(const struct ghc_layout *layout)
{
    unsigned header = layout->array_length;

    for (enum ghc_tso_version i = GHC_TSO_8_10; i <= GHC_TSO_9_10; i++) {
        const struct ghc_tso_layout *known = &ghc_tso_layouts[i];

        if (layout->tso_why_blocked == header + known->why_blocked &&
            layout->tso_id == header + known->id && layout->tso_id_bytes == known->id_bytes &&
            layout->tso_alloc_limit + GHC_WORD == header + known->bytes)
            return true;
    }
    return false;
}
