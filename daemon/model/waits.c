#include "model/waits.h"

#include <sys/param.h>

#include "lib/memory.h"

#define HARDLY 100 /* for less than one part in so many */

struct tracked_wait {
    struct tracked_wait *next;
    uint64_t rank_ns; /* its time, plus the rank of the one whose place it took */
    struct wait wait;
};

static void *allocate(size_t *used_bytes, size_t bytes)
{
    if (*used_bytes + bytes > WAITS_BYTES_MAX)
        return NULL;
    *used_bytes += bytes;
    return memory_allocate(bytes);
}

void waits_copy_label(char copy[WAIT_LABEL_BYTES], const char *label)
{
    size_t bytes = label ? strnlen(label, WAIT_LABEL_BYTES - 1) : 0;

    memcpy(copy, label ?: "", bytes);
    copy[bytes] = 0;
}

/* Connections to one peer are one thing, and so are the descriptors of one file. */
static bool is_same_target(const struct wait *wait, const struct wait_seen *seen)
{
    const struct wait_target *target = &seen->target;

    return memcmp(&wait->target, target, TARGET_HEAD_BYTES + target->name_bytes) == 0 &&
           (target->name_bytes || wait->descriptor == seen->values[WAITED_DESCRIPTOR]);
}

/* A newcomer takes the last place with its rank, so that many short waits can gather. */
static struct tracked_wait *find_place(size_t *used_bytes, struct waits *waits,
                                       const struct wait_seen *seen, enum metric cause,
                                       uint64_t waker)
{
    struct tracked_wait *place, *last = waits->tracked;
    size_t count = 0;

    for (place = waits->tracked; place; place = place->next, count++) {
        const struct wait *wait = &place->wait;

        if (wait->cause == cause && wait->waker == waker &&
            wait->system_call == seen->values[WAITED_SYSCALL] && is_same_target(wait, seen))
            return place;
        last = place->rank_ns < last->rank_ns ? place : last;
    }
    if (count < WAITS_TRACKED && (place = allocate(used_bytes, sizeof(*place)))) {
        place->rank_ns = 0;
        LL_PREPEND(waits->tracked, place);
    }
    place = place ?: last;
    if (!place)
        return NULL;
    place->wait = (struct wait){.waker = waker,
                                .descriptor = seen->values[WAITED_DESCRIPTOR],
                                .system_call = seen->values[WAITED_SYSCALL],
                                .cause = cause,
                                .target = seen->target};
    return place;
}

/*
 * Of threads that ran side by side, the last to finish counts, and of successive ones the longest.
 * One that was cancelled, or hardly waited for, counts only with that wait: a thread that is
 * cancelled while it computes shows no other sign of it.
 */
static void take_awaited(size_t *used_bytes, struct waits *waits, const struct wait_seen *seen,
                         uint64_t wall_ns)
{
    struct shared_awaited *shared = seen->awaited;
    bool minor = shared->cancelled || wall_ns < seen->took_ns / HARDLY;
    uint64_t rank_ns = minor ? wall_ns : seen->took_ns;
    uint64_t from_ns = metric_gain(rank_ns, seen->values[WAITED_UNTIL]);
    bool beside = !minor && from_ns < waits->awaited_from_ns + waits->awaited_rank_ns / 2;

    waits->passed_ns += wall_ns;
    if (!wall_ns || (!beside && rank_ns <= waits->awaited_rank_ns))
        return;
    waits->awaited_from_ns = from_ns;
    waits->awaited_rank_ns = rank_ns;
    shared->users++;
    waits_release(used_bytes, &waits->awaited);
    waits->awaited = shared;
}

static bool is_contended(enum metric cause)
{
    return cause == METRIC_BLOCKED_MVAR || cause == METRIC_BLOCKED_STM;
}

struct wait *waits_add(size_t *used_bytes, struct waits *waits, const struct wait_seen *seen,
                       uint64_t since_ns, bool for_forks)
{
    const uint64_t *values = seen->values;
    uint64_t wall_ns = MIN(values[WAITED_NS], metric_gain(since_ns, values[WAITED_UNTIL]));
    enum metric cause = for_forks ? METRIC_BLOCKED_FORKS
                        : seen->kind == THREAD_OS
                            ? METRIC_BLOCKED
                            : metric_of_wait(METER_FIRST_WAIT + values[WAITED_CAUSE]);
    /* The others are ended by the runtime's managers, or by an exception. */
    bool has_waker = is_contended(cause) || cause == METRIC_BLOCKED_OTHER;
    struct tracked_wait *place =
        wall_ns ? find_place(used_bytes, waits, seen, cause, has_waker ? values[WAITED_WAKER] : 0)
                : NULL;

    waits->total_ns += wall_ns;
    if (wall_ns && is_contended(cause)) {
        struct contention *sum = &waits->contended[cause == METRIC_BLOCKED_STM];

        sum->count++;
        sum->wall_ns += wall_ns;
        sum->paused_ns += MIN(values[WAITED_PAUSED_NS], wall_ns);
    }
    if (place) {
        place->rank_ns += wall_ns;
        place->wait.count++;
        place->wait.wall_ns += wall_ns;
        place->wait.paused_ns += MIN(values[WAITED_PAUSED_NS], wall_ns);
        if (place->wait.descriptor != values[WAITED_DESCRIPTOR])
            place->wait.descriptor = 0;
    }
    if (cause != METRIC_BLOCKED_FOREIGN)
        waits->interrupted = !values[WAITED_WAKER];
    if (seen->awaited)
        take_awaited(used_bytes, waits, seen, wall_ns);
    return place && place->wait.count == 1 && place->wait.waker ? &place->wait : NULL;
}

void waits_clear(size_t *used_bytes, struct waits *waits)
{
    struct tracked_wait *place, *next;

    LL_FOREACH_SAFE(waits->tracked, place, next) {
        *used_bytes -= sizeof(*place);
        free(place);
    }
    waits_release(used_bytes, &waits->awaited);
    *waits = (struct waits){0};
}

size_t waits_longest(const struct waits *waits, struct wait *longest, size_t most)
{
    const struct wait *sorted[WAITS_TRACKED];
    size_t count = 0, at;

    for (const struct tracked_wait *place = waits->tracked; place; place = place->next) {
        for (at = count++; at && sorted[at - 1]->wall_ns < place->wait.wall_ns; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = &place->wait;
    }
    for (at = 0; at < count && at < most; at++)
        longest[at] = *sorted[at];
    return at;
}

static struct wait sum_of(const struct waits *waits, enum metric cause)
{
    const struct contention *all = &waits->contended[cause == METRIC_BLOCKED_STM];
    struct wait sum = {.cause = cause};

    if (is_contended(cause))
        return (struct wait){all->count, all->wall_ns, all->paused_ns, .cause = cause};
    for (const struct tracked_wait *place = waits->tracked; place; place = place->next) {
        if (place->wait.cause != cause)
            continue;
        sum.count += place->wait.count;
        sum.wall_ns += place->wait.wall_ns;
        sum.paused_ns += place->wait.paused_ns;
    }
    return sum;
}

struct wait waits_main(const struct waits *waits)
{
    bool in_stm = waits->contended[true].wall_ns > waits->contended[false].wall_ns;
    struct wait largest = sum_of(waits, in_stm ? METRIC_BLOCKED_STM : METRIC_BLOCKED_MVAR);
    const struct tracked_wait *place;
    uint64_t most_ns;

    LL_FOREACH(waits->tracked, place) {
        struct wait sum = sum_of(waits, place->wait.cause);

        if (sum.wall_ns > largest.wall_ns)
            largest = sum;
    }
    /* A peer says more than a waker does, so it is worth leaving more out for. */
    most_ns = largest.wall_ns - largest.wall_ns / (is_contended(largest.cause) ? 10 : 2);
    LL_FOREACH(waits->tracked, place) {
        if (place->wait.cause == largest.cause && place->wait.wall_ns >= most_ns)
            return place->wait;
    }
    return largest;
}

struct shared_awaited *waits_pass_on(size_t *used_bytes, const struct waits *waits,
                                     const struct thread *thread, struct cost cost,
                                     uint64_t queued_ns)
{
    struct shared_awaited *shared = waits->awaited;

    if (shared && !waits->interrupted && waits->passed_ns >= (queued_ns + cost.wall_ns) / 2) {
        shared->users++;
        return shared;
    }
    shared = allocate(used_bytes, sizeof(*shared));
    if (!shared)
        return NULL;
    shared->users = 1;
    shared->cancelled = waits->interrupted;
    shared->awaited.thread = thread->key;
    shared->awaited.cost = cost;
    shared->awaited.queued_ns = queued_ns;
    shared->awaited.ready_ns = metric_gain(cost.cpu_ns + waits->total_ns, cost.wall_ns);
    shared->awaited.longest = waits_main(waits);
    waits_copy_label(shared->awaited.label, thread->label);
    return shared;
}

void waits_release(size_t *used_bytes, struct shared_awaited **awaited)
{
    if (*awaited && !--(*awaited)->users) {
        *used_bytes -= sizeof(**awaited);
        free(*awaited);
    }
    *awaited = NULL;
}

/* Threads come back in about the order in which they were let go, so only the newest can overlap.
 */
void throttles_add(struct throttles *throttles, uint64_t from_ns, uint64_t until_ns)
{
    if (!throttles->last)
        throttles->last = memory_zeroed(THROTTLES_KEPT, sizeof(*throttles->last));
    while (throttles->count) {
        struct throttle *newest = &throttles->last[(throttles->count - 1) % THROTTLES_KEPT];

        if (newest->until_ns < from_ns || !newest->until_ns)
            break;
        if (newest->from_ns > until_ns)
            return;
        from_ns = MIN(from_ns, newest->from_ns);
        until_ns = MAX(until_ns, newest->until_ns);
        *newest = (struct throttle){0};
        throttles->count--;
    }
    throttles->last[throttles->count++ % THROTTLES_KEPT] = (struct throttle){from_ns, until_ns};
}

uint64_t throttles_between(const struct throttles *throttles, uint64_t from_ns, uint64_t until_ns)
{
    uint64_t total_ns = 0;

    for (uint64_t age = 1; age <= MIN(throttles->count, THROTTLES_KEPT); age++) {
        const struct throttle *each = &throttles->last[(throttles->count - age) % THROTTLES_KEPT];

        if (each->until_ns <= from_ns)
            break;
        total_ns += metric_gain(MAX(each->from_ns, from_ns), MIN(each->until_ns, until_ns));
    }
    return total_ns;
}
