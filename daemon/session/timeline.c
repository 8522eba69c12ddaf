#include "session/timeline.h"

#include "support/memory.h"

/* Queues are granted memory in such steps, so that the total is seldom added up. */
#define GRANT_BYTES (128 << 10)
#define MALLOC_OVERHEAD_BYTES 16

/* An open window during which an older one of its thread has closed. */
struct overlap {
    uint64_t serial;
    UT_hash_handle hh;
};

/* What is open on a thread as one of its windows ends. */
struct neighbours {
    struct timeline *timeline;
    const struct window_view *ending;
    bool closes_here;
    uint64_t outer_start_ns;
    size_t count;
};

static size_t granted_in_all(const struct manager *manager)
{
    size_t bytes = 0;

    for (const struct session *session = manager->sessions; session; session = session->next) {
        for (const struct span *span = session->spans; span; span = span->next) {
            const struct timeline *timeline = timeline_of(span);

            bytes += timeline ? timeline->granted_bytes : 0;
        }
    }
    return bytes;
}

static bool make_room(struct timeline *timeline, size_t bytes)
{
    const struct span *span = timeline->span;
    size_t total_max = span->by_user ? TIMELINE_USER_BYTES_MAX : TIMELINE_TOTAL_BYTES_MAX;

    if (timeline->full_bytes)
        return false;
    if (timeline->bytes + bytes <= timeline->granted_bytes)
        return true;
    if (timeline->granted_bytes < TIMELINE_BYTES_MAX &&
        granted_in_all(span->session->manager) < total_max) {
        timeline->granted_bytes += GRANT_BYTES;
        return true;
    }
    timeline->full_bytes = timeline->bytes;
    return false;
}

/* Null if there is no room, which is then a gap. */
static struct timeline_entry *push(struct timeline *timeline, enum entry_kind kind,
                                   uint64_t start_ns, uint64_t end_ns, size_t extra_bytes)
{
    size_t bytes = sizeof(struct timeline_entry) + extra_bytes;
    struct timeline_entry *entry;

    gaps_look(&timeline->gaps, end_ns);
    if (!make_room(timeline, bytes + MALLOC_OVERHEAD_BYTES)) {
        gaps_drop(&timeline->gaps, end_ns);
        return NULL;
    }
    entry = memory_zeroed(1, bytes);
    entry->kind = kind;
    entry->bytes = bytes + MALLOC_OVERHEAD_BYTES;
    entry->start_ns = start_ns;
    entry->end_ns = end_ns;
    *(timeline->first ? &timeline->last->next : &timeline->first) = entry;
    timeline->last = entry;
    timeline->count++;
    timeline->bytes += entry->bytes;
    timeline->gaps.dropping = false;
    return entry;
}

void timeline_pop(struct timeline *timeline)
{
    struct timeline_entry *entry = timeline->first;

    timeline->first = entry->next;
    timeline->count--;
    timeline->bytes -= entry->bytes;
    free(entry);
    if (timeline->bytes <= timeline->full_bytes / 2)
        timeline->full_bytes = 0;
    if (!timeline->bytes || timeline->bytes + 2 * GRANT_BYTES <= timeline->granted_bytes)
        timeline->granted_bytes = timeline->bytes ? timeline->granted_bytes - GRANT_BYTES : 0;
}

static struct overlap *find_overlap(const struct timeline *timeline, uint64_t serial)
{
    struct overlap *overlap;

    HASH_FIND(hh, timeline->overlaps, &serial, sizeof(serial), overlap);
    return overlap;
}

static void visit_neighbour(void *context, const struct window_view *window)
{
    struct neighbours *neighbours = context;
    struct overlap *overlap;

    if (window->serial == neighbours->ending->serial)
        return;
    neighbours->count++;
    if (window->start_ns < neighbours->outer_start_ns)
        neighbours->outer_start_ns = window->start_ns;
    if (!neighbours->closes_here || window->serial < neighbours->ending->serial ||
        find_overlap(neighbours->timeline, window->serial))
        return;
    overlap = memory_zeroed(1, sizeof(*overlap));
    overlap->serial = window->serial;
    HASH_ADD(hh, neighbours->timeline->overlaps, serial, sizeof(overlap->serial), overlap);
}

static bool take_overlap(struct timeline *timeline, uint64_t serial)
{
    struct overlap *overlap = find_overlap(timeline, serial);

    if (!overlap)
        return false;
    HASH_DELETE(hh, timeline->overlaps, overlap);
    free(overlap);
    return true;
}

static void on_closed(struct observer *observer, const struct window_view *window,
                      const struct sample *sample)
{
    struct timeline *timeline = (struct timeline *)observer;
    uint32_t present = sample ? sample->present : 0;
    bool crossed = present == METRIC_BIT(METRIC_WALL);
    bool overlaps = take_overlap(timeline, window->serial);
    struct neighbours neighbours = {timeline, window, sample && !crossed && !overlaps,
                                    window->start_ns, 0};
    size_t count = 0, label_bytes = window->label ? strlen(window->label) + 1 : 0;
    struct timeline_entry *entry;

    model_open_windows(timeline->span->session->model, window->thread, visit_neighbour,
                       &neighbours);
    entry = push(timeline, sample ? ENTRY_WINDOW : ENTRY_UNCLOSED, window->start_ns,
                 window->start_ns + (sample ? sample->values[METRIC_WALL] : 0),
                 __builtin_popcount(present) * sizeof(uint64_t) + label_bytes);
    if (!entry)
        return;
    entry->tag = window->tag;
    entry->thread = window->thread;
    entry->outer_start_ns = neighbours.outer_start_ns;
    entry->last_open = neighbours.count == 0;
    entry->apart = sample && (crossed || overlaps);
    entry->present = present;
    for (unsigned metric = 0; sample && metric < METRIC_MAX; metric++) {
        if (!(present & METRIC_BIT(metric)))
            continue;
        entry->values[count++] = sample->values[metric];
        entry->scaled |=
            metric >= METRIC_COUNTERS && sample->uncounted_ns[metric - METRIC_COUNTERS];
    }
    if (window->label)
        entry->label = memcpy(entry->values + count, window->label, label_bytes);
}

static void on_record(struct observer *observer, const struct record *record, size_t bytes)
{
    const uint64_t *times_ns = (const uint64_t *)(record + 1);

    (void)bytes;
    if (record->kind == RECORD_GC_PAUSE && record->value_count == 2 && times_ns[0] <= times_ns[1])
        push((struct timeline *)observer, ENTRY_GC_PAUSE, times_ns[0], times_ns[1], 0);
}

static void destroy(struct observer *observer)
{
    struct timeline *timeline = (struct timeline *)observer;

    while (timeline->first)
        timeline_pop(timeline);
    HASH_RELEASE(timeline->overlaps, free);
    free(timeline);
}

struct timeline *timeline_start(struct span *span)
{
    struct timeline *timeline = memory_zeroed(1, sizeof(*timeline));

    timeline->observer = (struct observer){.closed = on_closed,
                                           .record = on_record,
                                           .destroy = destroy,
                                           .process_flags = PROCESS_PAUSES};
    timeline->span = span;
    gaps_begin(&timeline->gaps, span->session);
    span_observe(span, &timeline->observer);
    return timeline;
}

struct timeline *timeline_of(const struct span *span)
{
    return span->observer && span->observer->destroy == destroy ? (struct timeline *)span->observer
                                                                : NULL;
}
