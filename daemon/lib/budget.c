#include "lib/budget.h"

#include <errno.h>
#include <stdatomic.h>

static atomic_size_t limit_bytes = BUDGET_BYTES_DEFAULT, taken_bytes;

static bool fits(size_t total_bytes, enum budget_share share)
{
    return total_bytes <= limit_bytes / BUDGET_WHOLE * share;
}

void budget_set(size_t bytes)
{
    limit_bytes = bytes;
}

bool budget_has_room(size_t bytes, enum budget_share share)
{
    return fits(taken_bytes + bytes, share);
}

int budget_take(size_t bytes, enum budget_share share)
{
    size_t taken = taken_bytes;

    do {
        if (!fits(taken + bytes, share))
            return -EDQUOT;
    } while (!atomic_compare_exchange_weak(&taken_bytes, &taken, taken + bytes));
    return 0;
}

void budget_return(size_t bytes)
{
    taken_bytes -= bytes;
}

int budget_refuse(struct failure *failure, const char *what)
{
    return failure_set(failure, -E2BIG,
                       "no room for %s in perfd's %zu MiB of kernel memory, of which %zu MiB are "
                       "in use; trace less, or raise kernel-memory in perfd.conf and the unit's "
                       "MemoryMax",
                       what, limit_bytes >> 20, taken_bytes >> 20);
}
