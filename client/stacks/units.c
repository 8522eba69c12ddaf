#include "stacks/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/hash.h"
#include "lib/memory.h"

struct unit {
    uint64_t from, to;
    UT_hash_handle hh;
    char name[];
};

void units_mark(struct units *units, const char *name, uint64_t from, uint64_t to)
{
    size_t length = strlen(name);
    struct unit *unit;

    HASH_FIND(hh, units->table, name, length, unit);
    if (!unit && HASH_COUNT(units->table) == UNITS_MAX) {
        units->is_scattered = true;
        return;
    }
    if (!unit) {
        unit = memory_zeroed(1, sizeof(*unit) + length + 1);
        unit->from = UINT64_MAX;
        memcpy(unit->name, name, length + 1);
        HASH_ADD_KEYPTR(hh, units->table, unit->name, length, unit);
    }
    unit->from = MIN(unit->from, from);
    unit->to = MAX(unit->to, to);
}

static bool overlaps_previous(const struct ranges *places, size_t index)
{
    return index && index < places->count &&
           places->items[index - 1].reach > places->items[index].start;
}

void units_seal(struct units *units)
{
    for (struct unit *unit = units->table; unit; unit = unit->hh.next)
        if (unit->from <= unit->to)
            ranges_add(&units->places, unit->from, unit->to + 1, (uintptr_t)unit);
    ranges_sort(&units->places);
    for (size_t i = 0; i < units->places.count; i++)
        units->is_scattered |= overlaps_previous(&units->places, i);
}

/* Ties come nearly in order, so most merge here and few are left to sort. */
static void add_merging(struct ranges *ties, uint64_t start, uint64_t end)
{
    for (; ties->count; ties->count--) {
        const struct range *last = &ties->items[ties->count - 1];

        if (last->end <= start || end <= last->start)
            break;
        start = MIN(start, last->start);
        end = MAX(end, last->end);
    }
    if (ties->count < UNITS_TIES_MAX)
        ranges_add(ties, start, end, 0);
}

void units_tie(struct units *units, uint64_t one, uint64_t other)
{
    uint64_t low = MIN(one, other), high = MAX(one, other);
    size_t rank = ranges_rank(&units->places, high);
    const struct range *places = units->places.items;

    if (rank > 1 && places[rank - 2].end > low)
        units->has_crossing_ties = true;
    else if (!rank || low < places[rank - 1].start || high >= places[rank - 1].end)
        add_merging(&units->ties, low, high + 1);
}

void units_settle(struct units *units, bool trusts_ties)
{
    struct ranges tied = {0}, widened = {0};

    ranges_sort(&units->ties);
    for (size_t i = 0; trusts_ties && i < units->ties.count; i++)
        add_merging(&tied, units->ties.items[i].start, units->ties.items[i].end);
    ranges_sort(&tied);
    for (struct unit *unit = units->table; unit && !units->is_scattered; unit = unit->hh.next) {
        const struct range *first = ranges_find(&tied, unit->from);
        const struct range *last = ranges_find(&tied, unit->to);
        uint64_t start = first ? first->start : unit->from, end = last ? last->end : unit->to + 1;

        if (start < end)
            ranges_add(&widened, start, end, (uintptr_t)unit);
    }
    ranges_sort(&widened);
    ranges_clear(&units->places);
    for (size_t i = 0; i < widened.count; i++) {
        struct range place = widened.items[i];
        const struct unit *unit = (const struct unit *)place.value;

        /* Where two units claim the same code, some tie is false. */
        if (overlaps_previous(&widened, i) || overlaps_previous(&widened, i + 1))
            place = (struct range){.start = unit->from, .end = unit->to + 1};
        if (place.start < place.end)
            ranges_add(&units->places, place.start, place.end, (uintptr_t)unit);
    }
    ranges_sort(&units->places);
    ranges_clear(&units->ties);
    ranges_clear(&tied);
    ranges_clear(&widened);
}

const char *units_find(const struct units *units, uint64_t address)
{
    const struct range *place = ranges_find(&units->places, address);

    return place ? ((const struct unit *)place->value)->name : NULL;
}

void units_clear(struct units *units)
{
    HASH_RELEASE(units->table, free);
    ranges_clear(&units->places);
    ranges_clear(&units->ties);
}
