#include "model/statuses.h"

#include <string.h>

#include "lib/memory.h"

size_t statuses_add(struct statuses *statuses, unsigned status, uint64_t count)
{
    struct status_count *list = statuses->list;
    size_t at = 0;

    while (at < statuses->count && list[at].status < status)
        at++;
    if (at < statuses->count && list[at].status == status) {
        list[at].count += count;
        return 0;
    }
    statuses->list = list = memory_resize(list, statuses->count + 1, sizeof(*list));
    memmove(list + at + 1, list + at, (statuses->count++ - at) * sizeof(*list));
    list[at] = (struct status_count){status, count};
    return sizeof(*list);
}

bool statuses_all_refused(const struct statuses *statuses)
{
    for (size_t i = 0; i < statuses->count; i++) {
        unsigned class = status_class(statuses->list[i].status);

        if (class != 3 && class != 4)
            return false;
    }
    return statuses->count;
}
