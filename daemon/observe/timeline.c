#include "observe/timeline.h"

#include <sys/param.h>

#include "lib/memory.h"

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

static size_t granted_in_all; /* the sum of every timeline's `granted_bytes` */

static uint64_t lost_markers(const struct session *session)
{
    return session_state(session)->lost_markers + session_model(session)->dropped_markers;
}

static void gaps_begin(struct gaps *gaps, const struct session *session)
{
    uint64_t now_ns = session_now_ns(session);

    *gaps = (struct gaps){.session = session,
                          .start_ns = now_ns,
                          .lost_markers = lost_markers(session),
                          .lost_pauses = session_state(session)->lost_pauses,
                          .blind_ns = coverage_blind_ns(session_coverage(session), now_ns),
                          .lifts = session_guard(session)->lifts,
                          .paused = session_guard(session)->lifted,
                          .updated_ns = now_ns};
}

static void add_gap(struct gaps *gaps, struct gap gap)
{
    struct gap *last = NULL;

    gap.start_ns = MAX(gap.start_ns, gaps->start_ns);
    gap.end_ns = MAX(gap.end_ns, gap.start_ns);
    for (size_t i = gaps->count; i > 0 && !last; i--) {
        if (gaps->list[i - 1].kind == gap.kind)
            last = &gaps->list[i - 1];
    }
    if (!last || (gap.start_ns > last->end_ns && gaps->count < GAPS_MAX)) {
        gaps->list[gaps->count++] = gap;
        return;
    }
    last->start_ns = MIN(last->start_ns, gap.start_ns);
    last->end_ns = MAX(last->end_ns, gap.end_ns);
    last->count += gap.count;
}

static void add_losses(struct gaps *gaps, enum gap_kind kind, uint64_t *seen, uint64_t lost)
{
    if (lost == *seen)
        return;
    add_gap(gaps,
            (struct gap){kind, gaps->updated_ns, session_now_ns(gaps->session), lost - *seen});
    *seen = lost;
}

/* `blind_ns` is all the time without probes, the last of which ended at `end_ns`. */
static void add_blindness(struct gaps *gaps, uint64_t blind_ns, uint64_t end_ns)
{
    if (blind_ns <= gaps->blind_ns)
        return;
    add_gap(gaps, (struct gap){gaps->paused ? GAP_PAUSED : GAP_NO_PROBES,
                               metric_gain(blind_ns - gaps->blind_ns, end_ns), end_ns, 0});
    gaps->blind_ns = blind_ns;
    gaps->paused = session_guard(gaps->session)->lifted;
}

/*
 * Notes what was lost since the last update. `past_ns` is any time that has passed. BPF only counts
 * losses, so their gap reaches from the update before to this one.
 */
static void gaps_update(struct gaps *gaps, uint64_t past_ns)
{
    const struct session *session = gaps->session;

    add_losses(gaps, GAP_LOST_MARKERS, &gaps->lost_markers, lost_markers(session));
    add_losses(gaps, GAP_LOST_GC_PAUSES, &gaps->lost_pauses, session_state(session)->lost_pauses);
    gaps->paused |= session_guard(session)->lifts != gaps->lifts;
    gaps->lifts = session_guard(session)->lifts;
    add_blindness(gaps, session_coverage(session)->blind_total_ns,
                  session_coverage(session)->blind_until_ns);
    gaps->updated_ns = MAX(gaps->updated_ns, past_ns);
}

uint64_t gaps_settle(struct gaps *gaps)
{
    uint64_t now_ns = session_now_ns(gaps->session);

    gaps_update(gaps, now_ns);
    add_blindness(gaps, coverage_blind_ns(session_coverage(gaps->session), now_ns), now_ns);
    return now_ns;
}

/* Something that ended then found no room in the queue. */
static void gaps_drop(struct gaps *gaps, uint64_t time_ns)
{
    uint64_t from_ns = gaps->dropping ? MIN(gaps->dropped_ns, time_ns) : time_ns;

    add_gap(gaps, (struct gap){GAP_QUEUE_FULL, from_ns, time_ns, 1});
    gaps->dropping = true;
    gaps->dropped_ns = MAX(gaps->dropped_ns, time_ns);
}

static bool make_room(struct timeline *timeline, size_t bytes)
{
    const struct span *span = timeline->span;
    size_t total_max = span->hold.by_user ? TIMELINE_USER_BYTES_MAX : TIMELINE_TOTAL_BYTES_MAX;

    if (timeline->full_bytes)
        return false;
    if (timeline->bytes + bytes <= timeline->granted_bytes)
        return true;
    if (timeline->granted_bytes < TIMELINE_BYTES_MAX && granted_in_all < total_max) {
        timeline->granted_bytes += GRANT_BYTES;
        granted_in_all += GRANT_BYTES;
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

    gaps_update(&timeline->gaps, end_ns);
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
    while (timeline->granted_bytes >= timeline->bytes + (timeline->bytes ? 2 : 1) * GRANT_BYTES) {
        timeline->granted_bytes -= GRANT_BYTES;
        granted_in_all -= GRANT_BYTES;
    }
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
                      const struct measurement *measured)
{
    struct timeline *timeline = (struct timeline *)observer;
    struct metric_set present = measured ? measured->present : (struct metric_set){0};
    size_t count = metric_set_size(&present);
    bool crossed = measured && count == 1 && !measured->missing;
    bool overlaps = take_overlap(timeline, window->serial) || window->resumed || window->overlaps;
    struct neighbours neighbours = {timeline, window, measured && !crossed && !overlaps,
                                    window->start_ns, 0};
    size_t label_bytes = window->label ? strlen(window->label) + 1 : 0;
    struct timeline_entry *entry;

    model_open_windows(session_model(timeline->span->session), window->thread, visit_neighbour,
                       &neighbours);
    entry = push(timeline, measured ? ENTRY_WINDOW : ENTRY_UNCLOSED, window->start_ns,
                 window->start_ns + (measured ? measured->values[METRIC_WALL] : 0),
                 count * sizeof(uint64_t) + label_bytes);
    if (!entry)
        return;
    entry->serial = window->serial;
    entry->parent = window->parent;
    entry->tag = window->tag;
    entry->fate = window->fate;
    entry->thread = window->thread;
    entry->outer_start_ns = neighbours.outer_start_ns;
    entry->last_open = neighbours.count == 0;
    entry->apart = measured && (crossed || overlaps);
    entry->present = present;
    entry->status = measured ? measured->status : 0;
    entry->missing = measured ? measured->missing & DETAIL_ALL : 0;
    if (measured)
        metric_set_pack(&present, measured->values, entry->values);
    for (unsigned i = 0; measured && i < measured->counter_count; i++)
        entry->scaled |= measured->uncounted_ns[i] && metric_set_has(&present, METRIC_COUNTERS + i);
    if (window->label)
        entry->label = memcpy(entry->values + count, window->label, label_bytes);
}

static void on_record(struct observer *observer, const struct record *record, size_t bytes)
{
    const uint64_t *values = (const uint64_t *)(record + 1);

    (void)bytes;
    if (record->kind == RECORD_GC_PAUSE && values[PAUSE_BEGUN_NS] <= values[PAUSE_ENDED_NS])
        push((struct timeline *)observer, ENTRY_GC_PAUSE, values[PAUSE_BEGUN_NS],
             values[PAUSE_ENDED_NS], 0);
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

    timeline->observer =
        (struct observer){.closed = on_closed, .record = on_record, .destroy = destroy};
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
