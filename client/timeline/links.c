#include "timeline/links.h"

#include <uthash.h>

#include "lib/memory.h"

struct link_parent {
    int64_t id;
    struct link_end end; /* with no tid until it has closed */
    struct link_end *waiting;
    size_t waiting_count;
    UT_hash_handle hh;
};

static void draw(struct events *events, struct link_end from, struct link_end to)
{
    int64_t id = (int64_t)events->count;

    events_flow(events, &(struct event){"fork", "fork", from.pid, from.tid, from.start_ns, 0}, id,
                false);
    events_flow(events, &(struct event){"fork", "fork", to.pid, to.tid, to.start_ns, 0}, id, true);
}

static void forget_oldest(struct links *links)
{
    struct link_parent *parent = links->parents;

    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that HASH_DEL moves the head. */
    links->count -= 1 + parent->waiting_count;
    HASH_DEL(links->parents, parent);
    free(parent->waiting);
    free(parent);
}

static struct link_parent *find(struct links *links, int64_t id, bool add)
{
    struct link_parent *parent;

    while (links->parents && links->count >= LINKS_MAX)
        forget_oldest(links);
    HASH_FIND(hh, links->parents, &id, sizeof(id), parent);
    if (!parent && add) {
        parent = memory_zeroed(1, sizeof(*parent));
        parent->id = id;
        HASH_ADD(hh, links->parents, id, sizeof(id), parent);
        links->count++;
    }
    return parent;
}

void links_add_child(struct links *links, struct events *events, int64_t parent_id,
                     struct link_end child)
{
    struct link_parent *parent = find(links, parent_id, true);

    if (parent->end.tid) {
        draw(events, parent->end, child);
        return;
    }
    parent->waiting = memory_resize(parent->waiting, parent->waiting_count + 1, sizeof(child));
    parent->waiting[parent->waiting_count++] = child;
    links->count++;
}

void links_add_parent(struct links *links, struct events *events, int64_t id, struct link_end end,
                      bool forked)
{
    struct link_parent *parent = find(links, id, forked);

    if (!parent)
        return;
    parent->end = end;
    for (size_t i = 0; i < parent->waiting_count; i++)
        draw(events, end, parent->waiting[i]);
    links->count -= parent->waiting_count;
    free(parent->waiting);
    parent->waiting = NULL;
    parent->waiting_count = 0;
}

void links_clear(struct links *links)
{
    while (links->parents)
        forget_oldest(links);
}
