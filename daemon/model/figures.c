#include "model/figures.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

struct legend_entry *legend_add(struct legend *legend, const char *name, const char *unit,
                                bool corrected, unsigned slot)
{
    struct legend_entry *entry;

    if (legend->count == LEGEND_MAX)
        return NULL;
    legend->entries = memory_resize(legend->entries, legend->count + 1, sizeof(*entry));
    entry = &legend->entries[legend->count++];
    *entry =
        (struct legend_entry){.name = memory_copy_text(name), .slot = slot, .corrected = corrected};
    snprintf(entry->unit, sizeof(entry->unit), "%s", unit);
    return entry;
}

struct legend_entry *legend_intern(struct legend *legend, const char *name, const char *unit,
                                   bool corrected)
{
    return legend_find(legend, name, corrected)
               ?: legend_add(legend, name, unit, corrected, legend->count);
}

struct legend_entry *legend_find(const struct legend *legend, const char *name, bool corrected)
{
    for (size_t i = 0; i < legend->count; i++) {
        if (legend->entries[i].corrected == corrected && strcmp(legend->entries[i].name, name) == 0)
            return &legend->entries[i];
    }
    return NULL;
}

void legend_clear(struct legend *legend)
{
    for (size_t i = 0; i < legend->count; i++)
        free(legend->entries[i].name);
    free(legend->entries);
    *legend = (struct legend){0};
}

static void *extend(void *items, size_t old_count, size_t count, size_t size)
{
    items = memory_resize(items, count, size);
    memset((char *)items + old_count * size, 0, (count - old_count) * size);
    return items;
}

static size_t slot_bytes(const struct figures *figures)
{
    return sizeof(*figures->stats) + (figures->uncounted_ns ? sizeof(uint64_t) : 0);
}

size_t figures_reserve(struct figures *figures, size_t slot_count)
{
    size_t old = figures->slot_count;

    if (slot_count <= old)
        return 0;
    figures->stats = extend(figures->stats, old, slot_count, sizeof(*figures->stats));
    if (figures->uncounted_ns)
        figures->uncounted_ns = extend(figures->uncounted_ns, old, slot_count, sizeof(uint64_t));
    figures->slot_count = slot_count;
    return (slot_count - old) * slot_bytes(figures);
}

size_t figures_add_uncounted(struct figures *figures, unsigned slot, uint64_t uncounted_ns)
{
    size_t grown = figures_reserve(figures, slot + 1);

    if (!uncounted_ns)
        return grown;
    if (!figures->uncounted_ns) {
        figures->uncounted_ns = memory_zeroed(figures->slot_count, sizeof(uint64_t));
        grown += figures->slot_count * sizeof(uint64_t);
    }
    figures->uncounted_ns[slot] += uncounted_ns;
    return grown;
}

size_t figures_unmirror(struct figures *figures)
{
    struct stat_summary *stats = figures->stats;

    if (!figures->mirrored)
        return 0;
    figures->mirrored = false;
    stat_merge(&stats[METRIC_CPU_WITH_FORKS], &stats[METRIC_CPU]);
    stat_merge(&stats[METRIC_ALLOC_WITH_FORKS], &stats[METRIC_ALLOC]);
    return stat_bytes(&stats[METRIC_CPU_WITH_FORKS]) + stat_bytes(&stats[METRIC_ALLOC_WITH_FORKS]);
}

const struct stat_summary *figures_stat(const struct figures *figures, unsigned slot)
{
    static const struct stat_summary empty;

    if (figures->mirrored && (slot == METRIC_CPU_WITH_FORKS || slot == METRIC_ALLOC_WITH_FORKS))
        slot = slot == METRIC_CPU_WITH_FORKS ? METRIC_CPU : METRIC_ALLOC;
    return slot < figures->slot_count ? &figures->stats[slot] : &empty;
}

uint64_t figures_uncounted_ns(const struct figures *figures, unsigned slot)
{
    return figures->uncounted_ns && slot < figures->slot_count ? figures->uncounted_ns[slot] : 0;
}

static void merge_slot(struct figures *into, unsigned slot, const struct figures *from,
                       unsigned from_slot, bool totals_only)
{
    const struct stat_summary *stat = figures_stat(from, from_slot);

    figures_reserve(into, slot + 1);
    if (totals_only) {
        into->stats[slot].count += stat->count;
        into->stats[slot].total += stat->total;
        return;
    }
    stat_merge(&into->stats[slot], stat);
    figures_add_uncounted(into, slot, figures_uncounted_ns(from, from_slot));
}

void figures_merge(struct figures *into, struct legend *legend, const struct figures *from,
                   const struct legend *from_legend)
{
    figures_unmirror(into);
    sums_add(into->sums, from->sums, TAG_SUMS);
    for (size_t i = 0; i < from->statuses.count; i++)
        statuses_add(&into->statuses, from->statuses.list[i].status, from->statuses.list[i].count);
    if (!legend) {
        for (unsigned slot = from->slot_count; slot--;)
            merge_slot(into, slot, from, slot, false);
        return;
    }
    for (size_t i = 0; i < from_legend->count; i++) {
        struct legend_entry *source = &from_legend->entries[i], *entry = source;

        if (!figures_stat(from, source->slot)->count)
            continue;
        if (legend != from_legend)
            entry = legend_intern(legend, source->name, source->unit, source->corrected);
        if (!entry)
            continue;
        entry->totals_only = source->totals_only;
        merge_slot(into, entry->slot, from, source->slot, source->totals_only);
    }
}

size_t figures_bytes(const struct figures *figures)
{
    size_t bytes = figures->slot_count * slot_bytes(figures) +
                   figures->statuses.count * sizeof(*figures->statuses.list);

    for (size_t slot = 0; slot < figures->slot_count; slot++)
        bytes += stat_bytes(&figures->stats[slot]);
    return bytes;
}

void figures_clear(struct figures *figures)
{
    for (size_t slot = 0; slot < figures->slot_count; slot++)
        stat_clear(&figures->stats[slot]);
    free(figures->stats);
    free(figures->uncounted_ns);
    free(figures->statuses.list);
    *figures = (struct figures){0};
}
