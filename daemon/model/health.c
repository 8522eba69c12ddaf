#include "model/health.h"

#include <stdio.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "model/tags.h"

const char *const health_part_names[HEALTH_PARTS] = {[HEALTH_PAUSES] = "gc_pauses",
                                                     [HEALTH_OPEN] = "open",
                                                     [HEALTH_HEAP] = "heap_bytes",
                                                     [HEALTH_LIVE] = "live_bytes",
                                                     [HEALTH_THREADS] = "threads"};

void health_set(struct health *health, enum health_part part, uint64_t value, uint64_t age_ns)
{
    if (!health->parts[part].known || value > health->parts[part].value)
        health->parts[part] = (struct health_figure){true, value, age_ns, ""};
}

void health_explain(struct health *health, enum health_part part, const char *why_not)
{
    struct health_figure *figure = &health->parts[part];

    if (!figure->known && !figure->why_not[0])
        snprintf(figure->why_not, sizeof(figure->why_not), "%s", why_not);
}

static uint64_t join(uint64_t one, uint64_t other, enum health_joining joining)
{
    return joining == HEALTH_AT_ONCE ? one + other : MAX(one, other);
}

void health_add_open(struct health *health, const char *tag, uint64_t count, uint64_t oldest_ns,
                     enum health_joining joining)
{
    struct open_tag *open;

    HASH_FIND_STR(health->open, tag, open);
    if (!open && HASH_COUNT(health->open) >= HEALTH_TAGS_MAX) {
        tag = TAG_OVERFLOW;
        HASH_FIND_STR(health->open, tag, open);
    }
    if (!open) {
        open = memory_zeroed(1, sizeof(*open));
        open->text = memory_copy_text(tag);
        HASH_ADD_KEYPTR(hh, health->open, open->text, strlen(tag), open);
    }
    open->count = join(open->count, count, joining);
    open->oldest_ns = MAX(open->oldest_ns, oldest_ns);
}

static void merge_part(struct health *into, const struct health *from, enum health_part part)
{
    const struct health_figure *figure = &from->parts[part];

    if (figure->known)
        health_set(into, part, figure->value, figure->age_ns);
    else
        health_explain(into, part, figure->why_not);
}

void health_merge_pauses(struct health *into, const struct health *from)
{
    merge_part(into, from, HEALTH_PAUSES);
    for (enum pause_kind kind = 0; kind < PAUSE_KINDS; kind++)
        stat_merge(&into->pauses[kind], &from->pauses[kind]);
    into->unmeasured_ns += from->unmeasured_ns;
    into->lost_pauses += from->lost_pauses;
}

void health_merge(struct health *into, const struct health *from, enum health_joining joining)
{
    health_merge_pauses(into, from);
    for (enum health_part part = HEALTH_OPEN; part < HEALTH_PARTS; part++)
        merge_part(into, from, part);
    for (const struct open_tag *open = from->open; open; open = open->hh.next)
        health_add_open(into, open->text, open->count, open->oldest_ns, joining);
    into->uncertain = join(into->uncertain, from->uncertain, joining);
}

size_t health_bytes(const struct health *health)
{
    return stat_bytes(&health->pauses[PAUSE_MINOR]) + stat_bytes(&health->pauses[PAUSE_MAJOR]) +
           HASH_COUNT(health->open) * (sizeof(struct open_tag) + TAG_SHOWN_MAX);
}

static void open_free(struct open_tag *open)
{
    free(open->text);
    free(open);
}

void health_clear(struct health *health)
{
    for (enum pause_kind kind = 0; kind < PAUSE_KINDS; kind++)
        stat_clear(&health->pauses[kind]);
    HASH_RELEASE(health->open, open_free);
    *health = (struct health){0};
}
