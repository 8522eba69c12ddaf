/* Arrows from a window to the windows of the threads that worked for it. Either may close first. */
#pragma once

#include "timeline/events.h"

/* The windows that are remembered, for one process. The oldest go first. */
#define LINKS_MAX 65536

/* Where a window's slice begins. */
struct link_end {
    int64_t pid, tid, start_ns;
};

/* All zeroes is an empty one. */
struct links {
    struct link_parent *parents;
    size_t count;
};

/* Call these right after the window's own event. `forked` tells that children may still come. */
void links_add_child(struct links *links, struct events *events, int64_t parent_id,
                     struct link_end child);
void links_add_parent(struct links *links, struct events *events, int64_t id, struct link_end end,
                      bool forked);

void links_clear(struct links *links);
