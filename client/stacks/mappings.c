#include "stacks/mappings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"

static void append(struct mappings *mappings, struct known_mapping known)
{
    mappings->items =
        memory_grow(mappings->items, mappings->count, &mappings->capacity, sizeof(known));
    known.mapping.path = memory_copy_text(known.mapping.path);
    mappings->items[mappings->count++] = known;
}

static void forget_before(struct mappings *mappings, uint64_t time_ns)
{
    size_t kept = 0;

    for (size_t i = 0; i < mappings->count; i++) {
        if (mappings->items[i].when.from_ns >= time_ns)
            mappings->items[kept++] = mappings->items[i];
        else
            free(mappings->items[i].mapping.path);
    }
    mappings->count = kept;
    ranges_clear(&mappings->index);
    kept = 0;
    for (size_t i = 0; i < mappings->gap_count; i++)
        if (mappings->gaps[i].until_ns >= time_ns)
            mappings->gaps[kept++] = mappings->gaps[i];
    mappings->gap_count = kept;
    mappings->recorded.from_ns = time_ns;
}

void mappings_list(struct mappings *mappings, char *maps, struct period when)
{
    uint64_t *listed_ns = mappings->listed_ns;
    struct known_mapping known = {.is_listed = true, .when = when};

    /* Samples from before the oldest listing that is kept have long been named. */
    if (listed_ns[MAPPINGS_LISTINGS_KEPT - 1])
        forget_before(mappings, listed_ns[MAPPINGS_LISTINGS_KEPT - 2]);
    memmove(listed_ns + 1, listed_ns, (MAPPINGS_LISTINGS_KEPT - 1) * sizeof(*listed_ns));
    listed_ns[0] = when.from_ns;
    while (process_next_mapping(&maps, &known.mapping))
        append(mappings, known);
}

void mappings_add(struct mappings *mappings, const struct mapping *mapping, uint64_t time_ns)
{
    struct period when = {time_ns, time_ns};

    if (mappings->count < MAPPINGS_ADDED_MAX)
        append(mappings, (struct known_mapping){.mapping = *mapping, .when = when});
    else
        mappings_add_gap(mappings, when);
}

void mappings_add_gap(struct mappings *mappings, struct period gap)
{
    struct period *last = &mappings->gaps[MAPPINGS_GAPS_MAX - 1];

    if (mappings->gap_count < MAPPINGS_GAPS_MAX)
        mappings->gaps[mappings->gap_count++] = gap;
    else
        *last = (struct period){MIN(last->from_ns, gap.from_ns), MAX(last->until_ns, gap.until_ns)};
}

bool mappings_is_in_last_listing(const struct mappings *mappings, const struct known_mapping *known)
{
    return known->is_listed && known->when.from_ns == mappings->listed_ns[0];
}

static void update_index(struct mappings *mappings)
{
    struct ranges *index = &mappings->index;

    if (index->count == mappings->count)
        return;
    for (size_t i = index->count; i < mappings->count; i++)
        ranges_add(index, mappings->items[i].mapping.start, mappings->items[i].mapping.end, i);
    ranges_sort(index);
}

/* Steps through those that hold the address. `rank` starts as ranges_rank gives it. */
static struct known_mapping *next_at(const struct mappings *mappings, uint64_t address,
                                     size_t *rank)
{
    while (*rank && mappings->index.items[*rank - 1].reach > address) {
        const struct range *range = &mappings->index.items[--*rank];

        if (range->end > address)
            return &mappings->items[range->value];
    }
    return NULL;
}

/* The time around `time_ns` in which no new mapping was missed. It is empty within a gap. */
static struct period recorded_around(const struct mappings *mappings, uint64_t time_ns)
{
    struct period period = mappings->recorded;

    for (size_t i = 0; i < mappings->gap_count; i++) {
        if (mappings->gaps[i].from_ns <= time_ns)
            period.from_ns = MAX(period.from_ns, mappings->gaps[i].until_ns + 1);
        else
            period.until_ns = MIN(period.until_ns, mappings->gaps[i].from_ns);
    }
    return period;
}

struct known_mapping *mappings_find(struct mappings *mappings, uint64_t address, uint64_t time_ns)
{
    /* It narrows to the time in which nothing new came to this address. */
    struct period steady = recorded_around(mappings, time_ns);
    struct known_mapping *added = NULL, *listed = NULL, *each;
    size_t first;

    if (time_ns && (time_ns < steady.from_ns || time_ns > steady.until_ns))
        return NULL;
    update_index(mappings);
    first = ranges_rank(&mappings->index, address);
    for (size_t rank = first; (each = next_at(mappings, address, &rank));) {
        if (!time_ns && mappings_is_in_last_listing(mappings, each))
            return each;
        if (!time_ns || each->is_listed || each->when.from_ns < steady.from_ns)
            continue;
        if (each->when.from_ns > time_ns) {
            steady.until_ns = MIN(steady.until_ns, each->when.from_ns);
        } else {
            steady.from_ns = each->when.from_ns;
            added = each;
        }
    }
    /* A listing is preferred: for a file on overlayfs, some kernels record the one beneath. */
    for (size_t rank = first; time_ns && (each = next_at(mappings, address, &rank));)
        if (each->is_listed && each->when.from_ns >= steady.from_ns &&
            each->when.until_ns < steady.until_ns &&
            (!listed || each->when.from_ns > listed->when.from_ns))
            listed = each;
    return listed ? listed : added;
}

void mappings_clear(struct mappings *mappings)
{
    forget_before(mappings, UINT64_MAX);
    free(mappings->items);
    *mappings = (struct mappings){0};
}
