#include "dump/cycles.h"

static struct dump_thread *awaited(const struct dump *dump, const struct dump_thread *thread)
{
    return thread->awaited_id ? dump_find(dump, thread->awaited_id) : NULL;
}

static void add_cycle(struct dump *dump, struct dump_thread *member)
{
    struct dump_cycle *cycle = region_allocate(&dump->region, sizeof(*cycle));
    struct dump_thread *first = member, *at = member;

    while ((at = awaited(dump, at)) != member)
        first = at < first ? at : first;
    at = first;
    do
        list_add(&dump->region, cycle, at);
    while ((at = awaited(dump, at)) != first);
    list_add(&dump->region, &dump->deadlocks, cycle);
}

void cycles_find(struct dump *dump)
{
    size_t *walks = memory_zeroed(dump->count + 1, sizeof(*walks)); /* which one reached it first */

    for (size_t walk = 1; walk <= dump->count; walk++) {
        struct dump_thread *at = &dump->threads[walk - 1];

        for (; at && !walks[at - dump->threads]; at = awaited(dump, at))
            walks[at - dump->threads] = walk;
        if (at && walks[at - dump->threads] == walk)
            add_cycle(dump, at);
    }
    free(walks);
}

void cycles_confirm(struct dump *dump,
                    bool (*still_waits)(void *context, const struct dump_thread *thread),
                    void *context)
{
    list_keep(cycle, &dump->deadlocks, !list_any(thread, cycle, !still_waits(context, thread)));
}
