#include "dump/groups.h"

#include <sys/param.h>

struct key {
    uint64_t first, second;
};

struct entry {
    struct key key;
    const struct dump_thread *thread;
};

struct entries {
    struct entry *items;
    size_t count, capacity;
};

static void add_entry(struct entries *entries, struct key key, const struct dump_thread *thread)
{
    entries->items =
        memory_grow(entries->items, entries->count, &entries->capacity, sizeof(*entries->items));
    entries->items[entries->count++] = (struct entry){key, thread};
}

static int64_t window_age_ns(const struct dump_thread *thread)
{
    return thread->windows ? thread->windows->age_ns : DUMP_UNKNOWN;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_keys(const struct entry *a, const struct entry *b)
{
    return ORDER(a->key.first, b->key.first) ?: ORDER(a->key.second, b->key.second);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return compare_keys(a, b)
               ?: ORDER(window_age_ns(b->thread), window_age_ns(a->thread))
               ?: ORDER(a->thread, b->thread);
}

static struct group *make_group(struct region *region, const struct entry *entries, size_t count)
{
    const struct dump_thread *first = entries[0].thread;
    struct group *group =
        REGION_NEW(region, struct group, .object = first->object, .same_descriptor = true,
                   .same_awaited = true, .oldest_window_ns = window_age_ns(first),
                   .least_waited_ns = INT64_MAX);

    for (size_t i = 0; i < count; i++) {
        const struct dump_thread *thread = entries[i].thread;

        list_add(region, &group->threads, thread);
        if (thread->object != first->object)
            group->object = 0;
        group->same_descriptor &= thread->descriptor == first->descriptor;
        group->same_awaited &= thread->awaited_id == first->awaited_id;
        if (thread->waited_ns != DUMP_UNKNOWN) {
            group->timed++;
            group->least_waited_ns = MIN(group->least_waited_ns, thread->waited_ns);
            group->most_waited_ns = MAX(group->most_waited_ns, thread->waited_ns);
        }
    }
    return group;
}

/* Makes a group of each run of equal keys, and frees the entries. */
static struct groups gather(struct region *region, struct entries *entries, bool by_object)
{
    struct groups groups = {0};
    struct entry *items = entries->items;

    if (entries->count)
        qsort(items, entries->count, sizeof(*items), compare_entries);
    for (size_t at = 0, end = 0; at < entries->count; at = end) {
        struct group *group;

        while (end < entries->count && compare_keys(&items[at], &items[end]) == 0)
            end++;
        if (by_object && end - at < 2)
            continue;
        group = make_group(region, items + at, end - at);
        if (by_object)
            group->object = items[at].key.first;
        list_add(region, &groups, group);
    }
    free(items);
    return groups;
}

static double rank_by_size(const void *group, const void *context)
{
    (void)context;
    return (double)((const struct group *)group)->threads.count;
}

static double rank_by_window(const void *group, const void *context)
{
    (void)context;
    return (double)((const struct group *)group)->oldest_window_ns;
}

static bool is_shown(const struct dump_thread *thread, bool with_runtime)
{
    return !thread->hidden && (with_runtime || !thread->of_runtime);
}

/* All that the heading of a group says of each of its threads. */
static uint64_t state_key(const struct dump_thread *thread)
{
    const char *call = thread->system_call ?: "";

    return hash_bytes(call, strlen(call)) << 9 | thread->unsafe << 8 | thread->state << 4 |
           !!thread->object << 3 | !!thread->awaited_id << 2 | thread->moved << 1 | thread->stopped;
}

struct groups groups_by_stack(struct dump *dump, bool with_runtime)
{
    struct entries entries = {0};
    struct groups groups;

    for (size_t i = 0; i < dump->count; i++) {
        const struct dump_thread *thread = &dump->threads[i];

        if (is_shown(thread, with_runtime))
            add_entry(&entries, (struct key){thread->stack->index, state_key(thread)}, thread);
    }
    groups = gather(&dump->region, &entries, false);
    list_sort(&groups, rank_by_size, NULL, NULL);
    list_sort(&groups, rank_by_window, NULL, NULL);
    return groups;
}

struct groups groups_by_object(struct dump *dump, bool with_runtime)
{
    struct entries entries = {0};
    struct groups groups;

    for (size_t i = 0; i < dump->count; i++) {
        const struct dump_thread *thread = &dump->threads[i];

        if (!is_shown(thread, with_runtime))
            continue;
        for (size_t j = 0; j < thread->tvar_count; j++)
            add_entry(&entries, (struct key){thread->tvars[j], thread->state}, thread);
        if (thread->object && !thread->tvar_count)
            add_entry(&entries, (struct key){thread->object, thread->state}, thread);
    }
    groups = gather(&dump->region, &entries, true);
    list_sort(&groups, rank_by_size, NULL, NULL);
    return groups;
}
