#include "sampling/earlier.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "render/units.h"
#include "report/notes.h"

#define QUICK_READ_NS 100000000

struct waiter {
    const struct heap_thread *thread;
    int64_t counted_ns; /* until then */
    uint32_t stack;     /* of the profile */
    uint32_t alike;     /* how many have the same stack */
    bool gone;
};

/* What the threads of one stack of the heap have in common. */
struct named_stack {
    uint32_t count;
    uint32_t by_state[HEAP_OTHER + 1]; /* the profile's stack, plus one */
};

#define add_note(earlier, ...)                                                                     \
    notes_add(&(earlier)->collected->region, &(earlier)->collected->info.notes, __VA_ARGS__)

static void forget(struct earlier *earlier)
{
    heap_threads_clear(&earlier->found);
    free(earlier->waiters);
    earlier->waiters = NULL;
    earlier->count = 0;
    earlier->begin_ns = earlier->read_ns = 0;
}

/* A foreign call is sampled with its OS thread. */
static bool is_wanted(const struct earlier *earlier, const struct heap_thread *thread)
{
    return thread->state != HEAP_RUNNING && thread->state != HEAP_RUNNABLE &&
           thread->state != HEAP_FOREIGN &&
           (thread->role == HEAP_ORDINARY ||
            (earlier->filter->options->given & OPTION(RTS_THREADS)));
}

bool earlier_read(struct earlier *earlier, int64_t begin_ns)
{
    const struct heap_threads *found = &earlier->found;
    struct failure failure;
    int error = heap_threads_of_process(earlier->pid, &earlier->found, &failure);

    if (error) {
        /* Without a heap, the runtime has yet to start, and no thread has blocked. */
        if (error != -ENOEXEC)
            add_note(earlier, "the Haskell threads that were blocked already could not be read: %s",
                     failure.message);
        forget(earlier);
        return false;
    }
    earlier->begin_ns = begin_ns;
    earlier->read_ns = clock_read_ns(CLOCK_MONOTONIC);
    earlier->slowest_read_ns = MAX(earlier->slowest_read_ns, earlier->read_ns - begin_ns);
    if (found->incomplete)
        add_note(earlier, "some Haskell threads that were blocked already may be missing: %s",
                 found->incomplete);
    earlier->waiters = memory_zeroed(found->count + 1, sizeof(*earlier->waiters));
    for (size_t i = 0; i < found->count; i++) {
        if (is_wanted(earlier, &found->items[i]))
            earlier->waiters[earlier->count++] =
                (struct waiter){&found->items[i], .counted_ns = begin_ns};
    }
    return true;
}

void earlier_name(struct earlier *earlier, struct space *space, struct frames *frames)
{
    struct named_stack *named = memory_zeroed(earlier->found.stack_count + 1, sizeof(*named));

    for (size_t i = 0; i < earlier->count; i++)
        named[earlier->waiters[i].thread->stack->index].count++;
    for (size_t i = 0; i < earlier->count; i++) {
        struct waiter *waiter = &earlier->waiters[i];
        struct named_stack *shared = &named[waiter->thread->stack->index];
        uint32_t *stack = &shared->by_state[waiter->thread->state];

        if (!*stack) {
            frames_of_waiting(frames, space, waiter->thread);
            *stack = 1 + profile_stack(earlier->collected->profile, frames->items, frames->count);
        }
        waiter->stack = *stack - 1;
        waiter->alike = shared->count;
    }
    free(named);
}

/* As perfd counts a wait: once for each multiple of the interval that it spans. */
static void count_wait(struct earlier *earlier, struct waiter *waiter,
                       const struct earlier_wait *wait)
{
    const struct options *options = earlier->filter->options;
    const struct heap_thread *found = waiter->thread;
    struct collected *collected = earlier->collected;
    int64_t interval_ns = collected->info.interval_ns;
    int64_t ticks = wait->time_ns / interval_ns - waiter->counted_ns / interval_ns;
    struct profile_thread thread = {earlier->pid, true, found->id,
                                    wait->label
                                        ?: found->label && *found->label ? found->label
                                                                         : NULL};

    if (ticks <= 0)
        return;
    waiter->counted_ns = wait->time_ns;
    if (found->moved) {
        collected->info.lost += ticks;
        return;
    }
    if (!thread.label && !earlier->found.has_labels &&
        (options->includes.count || options->excludes.count))
        add_note(earlier, "before GHC 9.6, a thread that has been blocked since before the attach "
                          "has no label for --include or --exclude to match");
    if (filter_admits(earlier->filter, thread.label, &wait->windows))
        filter_add(earlier->filter,
                   &(struct sample_group){profile_thread(collected->profile, &thread),
                                          waiter->stack, wait->time_ns, ticks, interval_ns},
                   &wait->windows);
    else
        collected->counts.filtered += ticks;
}

static int compare_id(const void *id, const void *waiter)
{
    return descending(((const struct waiter *)waiter)->thread->id, *(const uint64_t *)id);
}

/* A profile has room for only so many threads, and a leak must not take it from the others. */
static int rarest_first(const void *left, const void *right)
{
    const struct waiter *a = left, *b = right;

    return descending(b->alike, a->alike) ?: compare_id(&a->thread->id, b);
}

static void count_rest(struct earlier *earlier, const struct earlier_wait *end)
{
    earlier->collected->earlier_ns += end->time_ns - earlier->begin_ns;
    qsort(earlier->waiters, earlier->count, sizeof(*earlier->waiters), rarest_first);
    for (size_t i = 0; i < earlier->count; i++) {
        if (!earlier->waiters[i].gone)
            count_wait(earlier, &earlier->waiters[i], end);
    }
}

/* What was read of a thread is its earlier wait only if that is known to outlast the reading. */
void earlier_take(struct earlier *earlier, const struct earlier_wait *wait)
{
    uint64_t id = number_or_zero(wait->id);
    bool outlasts = wait->time_ns > earlier->read_ns;
    struct waiter *waiter;

    if (!earlier->waiters)
        return;
    if (!number_known(wait->id)) {
        if (strcmp(wait->news, "lost") == 0)
            add_note(earlier, "perfctl fell behind, so some Haskell threads that were blocked "
                              "already lack their windows or labels");
        if (outlasts && strcmp(wait->news, "begin") != 0)
            count_rest(earlier, wait);
        forget(earlier);
        return;
    }
    waiter = bsearch(&id, earlier->waiters, earlier->count, sizeof(*waiter), compare_id);
    if (!waiter || waiter->gone)
        return;
    if (outlasts && strcmp(wait->news, "blocked") != 0)
        count_wait(earlier, waiter, wait);
    if (strcmp(wait->news, "waited") != 0)
        waiter->gone = true;
    else if (!outlasts)
        waiter->counted_ns = MAX(waiter->counted_ns, wait->time_ns);
}

void earlier_finish(struct earlier *earlier)
{
    if (earlier->slowest_read_ns > QUICK_READ_NS)
        add_note(earlier,
                 "reading the Haskell threads that were blocked already took %s, and their waits "
                 "that ended meanwhile are missing",
                 units_time((double)earlier->slowest_read_ns).text);
    forget(earlier);
}
