#include "model/slow.h"

#include "lib/memory.h"

#define WAIT_HEAD_BYTES offsetof(struct wait, target.name)

_Static_assert(METRIC_WALL == 0, "slow_wall_ns reads the first value");
_Static_assert(PROCESS_COUNTERS_MAX <= 16, "`scaled` has a bit for each");

uint64_t slow_value(const struct slow_window *window, enum metric metric)
{
    return window->values[metric_set_rank(&window->present, metric)];
}

const struct slow_child *slow_children(const struct slow_window *window)
{
    return (const struct slow_child *)(window->values + metric_set_size(&window->present));
}

const struct slow_fork *slow_forks(const struct slow_window *window)
{
    return (const struct slow_fork *)(slow_children(window) + window->child_count);
}

const struct awaited *slow_awaited(const struct slow_window *window)
{
    return (const struct awaited *)(slow_forks(window) + window->fork_count);
}

const char *slow_label(const struct slow_window *window)
{
    return (const char *)(slow_awaited(window) + window->has_awaited);
}

/* Most of a struct wait is room for its two texts, so it is kept without what they leave unused. */
static size_t wait_bytes(const struct wait *wait)
{
    return WAIT_HEAD_BYTES + wait->target.name_bytes + strlen(wait->waker_label) + 1;
}

static char *put_wait(char *at, const struct wait *wait)
{
    return stpcpy(mempcpy(at, wait, WAIT_HEAD_BYTES + wait->target.name_bytes), wait->waker_label) +
           1;
}

void slow_waits(const struct slow_window *window, struct wait waits[SLOW_WAITS_MAX])
{
    const char *at = strchr(slow_label(window), '\0') + 1;

    for (struct wait *wait = waits; wait < waits + window->wait_count; at += wait_bytes(wait++)) {
        *wait = (struct wait){0};
        memcpy(wait, at, WAIT_HEAD_BYTES);
        memcpy(wait->target.name, at + WAIT_HEAD_BYTES, wait->target.name_bytes);
        waits_copy_label(wait->waker_label, at + WAIT_HEAD_BYTES + wait->target.name_bytes);
    }
}

void slow_children_add(struct slow_children *children, const struct slow_child *child)
{
    struct slow_child *entry = children->tags, *end = entry + children->count;
    const struct tag *tag = child->tag;

    while (entry < end && entry->tag != tag)
        entry++;
    if (entry == end && children->count >= SLOW_CHILD_TAGS_MAX) {
        tag = NULL;
        for (entry = children->tags; entry < end && entry->tag;)
            entry++;
    }
    if (entry == end) {
        *entry = (struct slow_child){.tag = tag};
        children->count++;
    }
    entry->count += child->count;
    entry->wall_ns += child->wall_ns;
    entry->cpu_ns += child->cpu_ns;
}

static void drop_fastest(struct slow_store *store, struct slow_period *period)
{
    struct slow_window *window = period->fastest;

    period->fastest = window->slower;
    period->count--;
    if (slow_wall_ns(window) > period->dropped_ns)
        period->dropped_ns = slow_wall_ns(window);
    store->bytes -= window->bytes;
    free(window);
}

static void empty_period(struct slow_store *store, struct slow_period *period)
{
    while (period->fastest)
        drop_fastest(store, period);
    period->dropped_ns = 0;
}

void slow_expire(struct slow_store *store)
{
    store->period_end_ns = SLOW_PERIOD_NS;
}

void slow_clear(struct slow_store *store)
{
    for (struct slow_tag *tag = store->tags; tag; tag = tag->hh.next) {
        for (size_t i = 0; i < SLOW_PERIODS; i++)
            empty_period(store, &tag->periods[i]);
    }
    HASH_RELEASE(store->tags, free);
}

struct slow_tag *slow_tag(struct slow_store *store, const struct tag *tag)
{
    struct slow_tag *entry;

    HASH_FIND_PTR(store->tags, &tag, entry);
    if (!entry) {
        entry = memory_zeroed(1, sizeof(*entry));
        entry->tag = tag;
        HASH_ADD_PTR(store->tags, tag, entry);
    }
    return entry;
}

static void list_add(struct slow_list *list, const struct slow_window *window)
{
    size_t at = list->count;

    if (at == SLOW_KEPT) {
        const struct slow_window *last = list->windows[--at];
        bool enters = slow_wall_ns(window) > slow_wall_ns(last);
        uint64_t dropped_ns = slow_wall_ns(enters ? last : window);

        if (dropped_ns > list->dropped_ns)
            list->dropped_ns = dropped_ns;
        if (!enters)
            return;
    } else {
        list->count++;
    }
    for (; at && slow_wall_ns(list->windows[at - 1]) < slow_wall_ns(window); at--)
        list->windows[at] = list->windows[at - 1];
    list->windows[at] = window;
}

/* A window that SLOW_KEPT later ones outdo is never again among the slowest up to the present. */
static void prune(struct slow_store *store, struct slow_tag *tag)
{
    struct slow_list later = {0};

    for (uint64_t age = 1; age < SLOW_PERIODS && age <= store->period; age++) {
        struct slow_period *period = &tag->periods[(store->period - age) % SLOW_PERIODS];

        for (const struct slow_window *window = period->fastest; window; window = window->slower)
            list_add(&later, window);
        while (later.count == SLOW_KEPT && period->fastest && period->count > SLOW_KEPT_ANYWAY &&
               slow_wall_ns(period->fastest) < slow_wall_ns(later.windows[SLOW_KEPT - 1]))
            drop_fastest(store, period);
    }
}

static void begin_period(struct slow_store *store, uint64_t period)
{
    uint64_t passed = period - store->period;

    store->period = period;
    store->period_end_ns = (period + 1) * SLOW_PERIOD_NS;
    for (struct slow_tag *tag = store->tags; tag; tag = tag->hh.next) {
        for (uint64_t age = 0; age < passed && age < SLOW_PERIODS; age++)
            empty_period(store, &tag->periods[(period - age) % SLOW_PERIODS]);
        tag->dropped_ns = 0;
        prune(store, tag);
    }
}

static struct metric_set kept_metrics(struct metric_set present)
{
    metric_set_add(&present, METRIC_WALL);
    metric_set_remove(&present, METRIC_CORRECTED_WALL);
    metric_set_remove(&present, METRIC_CORRECTED_CPU);
    return present;
}

static struct slow_window *window_new(const struct window_view *view,
                                      const struct measurement *measured,
                                      const struct slow_children *children,
                                      const struct slow_forks *forks,
                                      const struct slow_waits *waits)
{
    struct metric_set present = kept_metrics(measured->present);
    size_t child_bytes = children->count * sizeof(*children->tags);
    size_t fork_bytes = forks->count * sizeof(*forks->threads);
    size_t awaited_bytes = waits->awaited ? sizeof(*waits->awaited) : 0;
    size_t label_bytes = view->label ? strlen(view->label) : 0;
    size_t bytes = sizeof(struct slow_window) + metric_set_size(&present) * sizeof(uint64_t) +
                   child_bytes + fork_bytes + awaited_bytes + label_bytes + 1;
    struct slow_window *window;
    char *rest;

    for (size_t i = 0; i < waits->count; i++)
        bytes += wait_bytes(&waits->longest[i]);
    window = memory_zeroed(1, bytes);
    rest = (char *)metric_set_pack(&present, measured->values, window->values);
    window->start_ns = view->start_ns;
    window->self_wall_ns = measured->self_wall_ns;
    window->thread = view->thread;
    window->present = present;
    window->missing = measured->missing & DETAIL_ALL;
    window->status = measured->status;
    window->shared = measured->shared;
    window->bytes = bytes;
    window->child_count = children->count;
    window->fork_count = forks->count;
    window->wait_count = waits->count;
    window->has_awaited = waits->awaited;
    window->throttled_ns = waits->throttled_ns;
    for (unsigned i = 0; i < measured->counter_count; i++)
        window->scaled |=
            (measured->uncounted_ns[i] && metric_set_has(&present, METRIC_COUNTERS + i)) << i;
    rest = mempcpy(rest, children->tags, child_bytes);
    rest = mempcpy(rest, forks->threads, fork_bytes);
    if (awaited_bytes)
        rest = mempcpy(rest, waits->awaited, awaited_bytes);
    rest = stpcpy(rest, view->label ?: "") + 1;
    for (size_t i = 0; i < waits->count; i++)
        rest = put_wait(rest, &waits->longest[i]);
    return window;
}

void slow_add(struct slow_store *store, struct slow_tag *tag, const struct window_view *view,
              const struct measurement *measured, const struct slow_children *children,
              const struct slow_forks *forks, const struct slow_waits *waits)
{
    uint64_t wall_ns = measured->values[METRIC_WALL], end_ns = view->start_ns + wall_ns;
    struct slow_window *window, **place;
    struct slow_period *period;
    bool full;

    if (store->period_end_ns && end_ns / SLOW_PERIOD_NS > store->period)
        begin_period(store, end_ns / SLOW_PERIOD_NS);
    period = &tag->periods[store->period % SLOW_PERIODS];
    if (wall_ns <= period->dropped_ns)
        return;
    full = period->fastest &&
           (period->count == (store->kept ?: SLOW_KEPT) || store->bytes >= SLOW_BYTES_MAX);
    if (full && wall_ns <= slow_wall_ns(period->fastest)) {
        tag->dropped_ns = period->dropped_ns = wall_ns;
        return;
    }
    if (full)
        drop_fastest(store, period);
    tag->dropped_ns = period->dropped_ns;

    window = window_new(view, measured, children, forks, waits);
    for (place = &period->fastest; *place && slow_wall_ns(*place) < wall_ns;)
        place = &(*place)->slower;
    window->slower = *place;
    *place = window;
    period->count++;
    store->bytes += window->bytes;
}

void slow_list(const struct slow_store *store, const struct tag *tag, uint64_t since_ns,
               uint64_t until_ns, struct slow_list *list)
{
    struct slow_tag *entry;

    *list = (struct slow_list){0};
    HASH_FIND_PTR(store->tags, &tag, entry);
    for (uint64_t age = 0; entry && age < SLOW_PERIODS && age <= store->period; age++) {
        const struct slow_period *period = &entry->periods[(store->period - age) % SLOW_PERIODS];
        uint64_t start_ns = (store->period - age) * SLOW_PERIOD_NS;
        bool overlaps =
            !store->period_end_ns || (start_ns < until_ns && start_ns + SLOW_PERIOD_NS > since_ns);

        if (overlaps && period->dropped_ns > list->dropped_ns)
            list->dropped_ns = period->dropped_ns;
        for (const struct slow_window *window = period->fastest; window; window = window->slower) {
            uint64_t end_ns = window->start_ns + slow_wall_ns(window);

            if (end_ns >= since_ns && end_ns < until_ns)
                list_add(list, window);
        }
    }
}

uint64_t slow_horizon_ns(uint64_t now_ns)
{
    return metric_gain(SLOW_PERIODS - 1, now_ns / SLOW_PERIOD_NS) * SLOW_PERIOD_NS;
}
