#include "timeline/recording.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "lib/packed.h"
#include "render/units.h"
#include "report/report.h"
#include "support/text.h"

#define GC_TRACK "GC pauses"
#define GAP_TRACK "gaps"
/* Windows without a track that end closer together than this are one gap. */
#define NO_TRACK_MERGE_NS 100000000

static const struct {
    const char *key;
    const char *name;
    const char *counted; /* NULL if only the time is known */
    const char *why;
} reasons[GAP_REASON_COUNT] = {
    [GAP_LOST_MARKERS] = {"lost_markers", "lost markers", "markers",
                          "they came faster than perfd read them"},
    [GAP_LOST_GC_PAUSES] = {"lost_gc_pauses", "lost GC pauses", "GC pauses",
                            "records came faster than perfd read them"},
    [GAP_QUEUE_FULL] = {"queue_full", "queue full", "windows or GC pauses",
                        "they came faster than perfctl wrote them"},
    [GAP_PAUSED] = {"paused", "paused by --max-overhead", NULL,
                    "the probes were lifted to keep their cost under --max-overhead"},
    [GAP_NO_PROBES] = {"no_probes", "no probes", NULL,
                       "the probes were being renewed, as after an exec or a new library"},
    [GAP_NO_TRACK] = {"no_track", "too many tracks", "windows",
                      "more were open at once than there may be tracks"},
};

static void write_gap(struct recording *recording, enum gap_reason reason)
{
    struct gap *gap = &recording->pending[reason];
    struct event event = {"gap", reasons[reason].name, recording->pid,
                          0,     gap->start_ns,        gap->end_ns};

    if (!gap->end_ns)
        return;
    event.tid = tracks_place_own(&recording->tracks, GAP_TRACK, gap->start_ns, gap->end_ns);
    events_open(recording->events, &event);
    events_text(recording->events, "reason", reasons[reason].key);
    events_text(recording->events, "why", reasons[reason].why);
    if (reasons[reason].counted)
        events_number(recording->events, "count", gap->count);
    events_close(recording->events);
    recording->gaps++;
    recording->gap_ns[reason] += gap->end_ns - gap->start_ns;
    recording->gap_counts[reason] += gap->count;
    *gap = (struct gap){0};
}

static void add_gap(struct recording *recording, enum gap_reason reason, struct gap gap)
{
    struct gap *pending = &recording->pending[reason];

    if (gap.start_ns > pending->end_ns + (reason == GAP_NO_TRACK ? NO_TRACK_MERGE_NS : 0))
        write_gap(recording, reason);
    pending->start_ns = pending->end_ns ? MIN(pending->start_ns, gap.start_ns) : gap.start_ns;
    pending->end_ns = MAX(pending->end_ns, gap.end_ns);
    pending->count += gap.count;
}

static void take_gap(struct recording *recording, const struct gap *gap)
{
    if (recording->end_ns && gap->start_ns >= recording->end_ns)
        return;
    for (enum gap_reason reason = 0; reason < GAP_REASON_COUNT; reason++) {
        if (strcmp(gap->reason, reasons[reason].key) != 0)
            continue;
        add_gap(recording, reason, *gap);
        if (reason == GAP_QUEUE_FULL && !recording->loosen_at_ns)
            recording->loosen_at_ns = gap->start_ns;
    }
}

static bool is_wanted(const struct recording *recording, const char *tag)
{
    const char *glob = recording->tag_glob;

    return !glob || fnmatch(glob, tag, 0) == 0 || strcmp(glob, tag) == 0;
}

static void link_window(struct recording *recording, const struct entry *entry,
                        const struct event *event, bool has_forks)
{
    const struct link_end end = {event->pid, event->tid, event->start_ns};

    if (entry->parent.present)
        links_add_child(&recording->links, recording->events, entry->parent.id, end);
    if (number_known(entry->id))
        links_add_parent(&recording->links, recording->events, number_or_zero(entry->id), end,
                         has_forks);
}

/* Returns whether the window had forks. */
static bool write_metrics(struct events *events, const struct strings *columns, const char *values)
{
    bool has_forks = false;
    uint64_t number;

    list_each(column, columns) {
        if (!values || !packed_read_number(&values, &number))
            break;
        if (number)
            events_number(events, column->text, (int64_t)(number - 1));
        has_forks |= number > 1 && strcmp(column->text, "forks") == 0;
    }
    return has_forks;
}

static void take_window(struct recording *recording, const struct strings *columns,
                        const struct entry *entry, struct event *event)
{
    const struct entry_thread *thread = &entry->thread;
    struct events *events = recording->events;
    struct slice slice = {.thread = {strcmp(thread->kind, "haskell") == 0, thread->id},
                          .label = thread->label ?: "",
                          .start_ns = event->start_ns,
                          .end_ns = event->end_ns,
                          .outer_start_ns = number_or_zero(entry->outer_start_ns),
                          .apart = entry->apart};
    bool closed = strcmp(event->category, "window") == 0, has_forks;
    char *name = NULL;

    event->name = entry->tag;
    if (!is_wanted(recording, event->name)) {
        tracks_skip(&recording->tracks, &slice);
        return;
    }
    event->tid = tracks_place(&recording->tracks, &slice);
    if (!event->tid) {
        add_gap(recording, GAP_NO_TRACK,
                (struct gap){.start_ns = slice.start_ns, .end_ns = slice.end_ns, .count = 1});
        return;
    }
    if (!closed) {
        event->name = name = memory_format("%s (%s)", event->name, entry->cause ?: "unclosed");
        event->end_ns = 0;
    }
    events_open(events, event);
    events_number(events, "thread", slice.thread.id);
    if (*slice.label)
        events_text(events, "label", slice.label);
    if (number_known(entry->status))
        events_number(events, "status", number_or_zero(entry->status));
    has_forks = write_metrics(events, columns, entry->values);
    if (entry->scaled)
        events_text(events, "note", "counters are scaled up from a part of the time");
    events_close(events);
    if (closed)
        link_window(recording, entry, event, has_forks);
    ++*(closed ? &recording->windows : &recording->unclosed);
    free(name);
}

static void take_entry(struct recording *recording, const struct strings *columns,
                       const struct entry *entry)
{
    struct event event = {.category = entry->kind,
                          .pid = recording->pid,
                          .start_ns = entry->start_ns,
                          .end_ns = entry->end_ns};

    /* perfd tells of a full queue at once, while what came before is still in it. */
    if (recording->loosen_at_ns && event.end_ns > recording->loosen_at_ns) {
        tracks_loosen(&recording->tracks);
        recording->loosen_at_ns = 0;
    }
    if (strcmp(event.category, "gc") == 0) {
        event.name = "GC";
        event.tid = tracks_place_own(&recording->tracks, GC_TRACK, event.start_ns, event.end_ns);
        events_open(recording->events, &event);
        events_close(recording->events);
        recording->gc_pauses++;
    } else if (entry->tag && entry->thread.present) {
        take_window(recording, columns, entry, &event);
    }
}

bool recording_take(struct recording *recording, const struct timeline_reply *reply)
{
    list_each(gap, &reply->gaps)
        take_gap(recording, gap);
    recording->now_ns = reply->now_ns;
    if (!recording->end_ns && (recording->stopping || reply->ended)) {
        recording->end_ns = recording->now_ns;
        recording->due = reply->queued + (int64_t)reply->entries.count;
        json_object_set_new(recording->about, "ended", json_boolean(reply->ended));
    }
    list_each(entry, &reply->entries)
        if (!recording->end_ns || recording->due-- > 0)
            take_entry(recording, &reply->columns, entry);
    recording->done = recording->end_ns && (recording->due <= 0 || reply->queued == 0);
    return reply->queued > 0 && !recording->done;
}

static void write_names(const struct recording *recording)
{
    const char *comm = recording->report && recording->report->comm
                           ? recording->report->comm
                           : recording->opened->process.comm;

    events_name(recording->events, recording->pid, 0, comm);
    for (const struct track_group *group = recording->tracks.groups; group;
         group = group->hh.next) {
        for (size_t i = 0; i < group->tracks.count; i++) {
            char *name =
                i ? memory_format("%s #%zu", group->name, i + 1) : memory_copy_text(group->name);

            events_name(recording->events, recording->pid, group->tracks.items[i]->tid, name);
            free(name);
        }
    }
}

static void set_integer(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

static int64_t count_open(const struct recording *recording, const struct report *report)
{
    int64_t open = 0;

    list_each(tag, &report->tags)
        open += is_wanted(recording, tag->tag) ? number_or_zero(tag->of[COUNT_OPEN]) : 0;
    return open;
}

void recording_finish(struct recording *recording)
{
    static const char *const copied[] = {"comm",     "exe",   "runtime",
                                         "build_id", "notes", "unavailable"};
    const struct report *report = recording->report;
    json_t *about = recording->about, *gaps = json_object();

    for (enum gap_reason reason = 0; reason < GAP_REASON_COUNT; reason++) {
        write_gap(recording, reason);
        if (recording->gap_ns[reason] || recording->gap_counts[reason])
            json_object_set_new(
                gaps, reasons[reason].key,
                json_pack(
                    "{s:I,s:o*}", "duration_ns", (json_int_t)recording->gap_ns[reason], "count",
                    reasons[reason].counted ? json_integer(recording->gap_counts[reason]) : NULL));
    }
    json_object_set_new(about, "gaps", gaps);
    for (size_t i = 0; report && i < ARRAY_LENGTH(copied); i++)
        json_object_set(about, copied[i], json_object_get(report->source, copied[i]));
    set_integer(about, "duration_ns",
                (recording->end_ns ?: recording->now_ns) - recording->start_ns);
    set_integer(about, "windows", recording->windows);
    set_integer(about, "unclosed", recording->unclosed);
    if (report)
        set_integer(about, "open", count_open(recording, report));
    set_integer(about, "gc_pauses", recording->gc_pauses);
    json_object_set_new(about, "complete", json_boolean(recording->done));
    write_names(recording);
}

void recording_say_gaps(const struct recording *recording, const char *lead)
{
    const struct report *report = recording->report;
    int64_t open;

    for (enum gap_reason reason = 0; reason < GAP_REASON_COUNT; reason++) {
        if (recording->gap_counts[reason])
            text_say("%s%s %s are missing: %s", lead,
                     units_exact(recording->gap_counts[reason]).text, reasons[reason].counted,
                     reasons[reason].why);
        else if (recording->gap_ns[reason])
            text_say("%s%s are missing: %s", lead,
                     units_time((double)recording->gap_ns[reason]).text, reasons[reason].why);
    }
    if (recording->unclosed)
        text_say("%s%s window%s had no end that was seen, and only the start is marked", lead,
                 units_exact(recording->unclosed).text, text_plural(recording->unclosed));
    if (!report)
        return;
    open = count_open(recording, report);
    if (open)
        text_say("%s%s window%s still open at the end, and %s left out", lead,
                 units_exact(open).text, open == 1 ? " was" : "s were", open == 1 ? "is" : "are");
    list_each(metric, &report->unavailable)
        if (strcmp(metric->name, "gc_ns") == 0)
            text_say("%sGC pauses are missing: %s", lead, metric->text);
    list_each(note, &report->notes)
        text_say("%s%s", lead, note->text);
}

void recording_clear(struct recording *recording)
{
    tracks_clear(&recording->tracks);
    links_clear(&recording->links);
    json_decref(recording->about);
    reply_free(recording->opened);
    region_free(&recording->region);
}
