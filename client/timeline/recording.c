#include "timeline/recording.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "render/units.h"
#include "support/field.h"
#include "support/memory.h"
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

const struct unwanted recording_unparsed[] = {{.name = "metrics", .fate = UNWANTED_AS_TEXT}, {0}};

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

static void take_gap(struct recording *recording, const json_t *source)
{
    struct gap gap = {field_integer(source, "start_ns"), field_integer(source, "end_ns"),
                      field_integer(source, "count")};

    if (recording->end_ns && gap.start_ns >= recording->end_ns)
        return;
    for (enum gap_reason reason = 0; reason < GAP_REASON_COUNT; reason++) {
        if (strcmp(field_text(source, "reason"), reasons[reason].key) != 0)
            continue;
        add_gap(recording, reason, gap);
        if (reason == GAP_QUEUE_FULL && !recording->loosen_at_ns)
            recording->loosen_at_ns = gap.start_ns;
    }
}

static bool is_wanted(const struct recording *recording, const char *tag)
{
    const char *glob = recording->tag_glob;

    return !glob || fnmatch(glob, tag, 0) == 0 || strcmp(glob, tag) == 0;
}

static void take_window(struct recording *recording, const json_t *entry, struct event *event)
{
    const json_t *thread = json_object_get(entry, "thread");
    struct events *events = recording->events;
    struct slice slice = {
        .thread = {strcmp(field_text(thread, "kind"), "haskell") == 0, field_integer(thread, "id")},
        .label = field_text(thread, "label"),
        .start_ns = event->start_ns,
        .end_ns = event->end_ns,
        .outer_start_ns = field_integer(entry, "outer_start_ns"),
        .apart = field_true(entry, "apart")};
    bool closed = strcmp(event->category, "window") == 0;
    char *name = NULL;

    event->name = field_text(entry, "tag");
    if (!is_wanted(recording, event->name)) {
        tracks_skip(&recording->tracks, &slice);
        return;
    }
    event->tid = tracks_place(&recording->tracks, &slice);
    if (!event->tid) {
        add_gap(recording, GAP_NO_TRACK, (struct gap){slice.start_ns, slice.end_ns, 1});
        return;
    }
    if (!closed) {
        event->name = name = memory_format("%s (unclosed)", event->name);
        event->end_ns = 0;
    }
    events_open(events, event);
    events_number(events, "thread", slice.thread.id);
    if (*slice.label)
        events_text(events, "label", slice.label);
    events_members(events, field_text(entry, "metrics"));
    if (field_true(entry, "scaled"))
        events_text(events, "note", "counters are scaled up from a part of the time");
    events_close(events);
    ++*(closed ? &recording->windows : &recording->unclosed);
    free(name);
}

static void take_entry(struct recording *recording, const json_t *entry)
{
    struct event event = {.category = field_text(entry, "kind"),
                          .pid = recording->pid,
                          .start_ns = field_integer(entry, "start_ns"),
                          .end_ns = field_integer(entry, "end_ns")};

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
    } else if (field_present(entry, "tag")) {
        take_window(recording, entry, &event);
    }
}

bool recording_take(struct recording *recording, const json_t *reply)
{
    const json_t *entries = json_object_get(reply, "entries"), *each;
    int64_t queued = field_integer(reply, "queued");
    size_t i;

    json_array_foreach(json_object_get(reply, "gaps"), i, each)
        take_gap(recording, each);
    recording->now_ns = field_integer(reply, "now_ns");
    if (!recording->end_ns && (recording->stopping || field_true(reply, "ended"))) {
        recording->end_ns = recording->now_ns;
        recording->due = queued + (int64_t)json_array_size(entries);
        json_object_set(recording->about, "ended", json_object_get(reply, "ended"));
    }
    json_array_foreach(entries, i, each)
        if (!recording->end_ns || recording->due-- > 0)
            take_entry(recording, each);
    recording->done = recording->end_ns && (recording->due <= 0 || queued == 0);
    return queued > 0 && !recording->done;
}

static void write_names(const struct recording *recording)
{
    events_name(recording->events, recording->pid, 0, field_text(recording->about, "comm"));
    for (const struct track_group *group = recording->tracks.groups; group;
         group = group->hh.next) {
        for (size_t i = 0; i < group->count; i++) {
            char *name =
                i ? memory_format("%s #%zu", group->name, i + 1) : memory_format("%s", group->name);

            events_name(recording->events, recording->pid, group->tracks[i]->tid, name);
            free(name);
        }
    }
}

static void set_integer(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

void recording_finish(struct recording *recording, const json_t *report)
{
    static const char *const copied[] = {"comm",     "exe",   "runtime",
                                         "build_id", "notes", "unavailable"};
    json_t *about = recording->about, *gaps = field_object(about, "gaps"), *tag;
    int64_t open = 0;
    size_t i;

    for (enum gap_reason reason = 0; reason < GAP_REASON_COUNT; reason++) {
        write_gap(recording, reason);
        if (recording->gap_ns[reason] || recording->gap_counts[reason])
            json_object_set_new(
                gaps, reasons[reason].key,
                json_pack(
                    "{s:I,s:o*}", "duration_ns", (json_int_t)recording->gap_ns[reason], "count",
                    reasons[reason].counted ? json_integer(recording->gap_counts[reason]) : NULL));
    }
    for (i = 0; i < sizeof(copied) / sizeof(*copied); i++)
        field_copy(about, report, copied[i]);
    json_array_foreach(json_object_get(report, "tags"), i, tag)
        open += is_wanted(recording, field_text(tag, "tag")) ? field_integer(tag, "open") : 0;
    set_integer(about, "duration_ns",
                (recording->end_ns ?: recording->now_ns) - recording->start_ns);
    set_integer(about, "windows", recording->windows);
    set_integer(about, "unclosed", recording->unclosed);
    if (report)
        set_integer(about, "open", open);
    set_integer(about, "gc_pauses", recording->gc_pauses);
    json_object_set_new(about, "complete", json_boolean(recording->done));
    write_names(recording);
}

void recording_say_gaps(const struct recording *recording, const char *lead)
{
    const json_t *about = recording->about, *note;
    long long open = field_integer(about, "open");
    const char *metric;
    size_t i;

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
    if (open)
        text_say("%s%s window%s still open at the end, and %s left out", lead,
                 units_exact(open).text, open == 1 ? " was" : "s were", open == 1 ? "is" : "are");
    json_object_foreach(json_object_get(about, "unavailable"), metric, note)
        if (strcmp(metric, "gc_ns") == 0)
            text_say("%sGC pauses are missing: %s", lead, json_string_value(note));
    json_array_foreach(json_object_get(about, "notes"), i, note)
        text_say("%s%s", lead, json_string_value(note));
}

void recording_clear(struct recording *recording)
{
    tracks_clear(&recording->tracks);
    json_decref(recording->about);
}
