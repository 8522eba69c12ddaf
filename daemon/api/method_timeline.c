/* The methods that give a span's single windows. They are figures, and need the same rights. */
#include <errno.h>
#include <sys/param.h>

#include "api/client.h"
#include "api/describe.h"
#include "api/parameters.h"
#include "lib/clock.h"
#include "lib/packed.h"
#include "observe/reduced.h"
#include "observe/timeline.h"

/* A reply takes no more entries past this size, so that the rings soon have their turn. */
#define REPLY_BYTES (512 << 10)

static void record_ready(struct client *client, struct session *session)
{
    struct timeline *timeline;
    struct writer *out;

    if (!access_check_read(&client->peer, session))
        return;
    if (client->span->observer) {
        call_refuse(client->call, -EBUSY,
                    "this span is already recorded; open another with Measure");
        return;
    }
    timeline = timeline_start(client->span);
    out = call_begin_reply(client->call);
    write_count(out, "start_ns", timeline->gaps.start_ns);
    write_count(out, "start_unix_ns",
                clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - timeline->gaps.start_ns));
    call_reply(client->call);
}

void method_record(struct client *client)
{
    client->span = client_own_span(client);
    if (client->span)
        client_wait(client, client->span->session, WAIT_FIGURES, record_ready);
}

/* Null if it was not measured. */
static const uint64_t *value_of(const struct timeline_entry *entry, const struct column *column)
{
    if (!metric_set_has(&entry->present, column->metric) || column->unavailable)
        return NULL;
    return &entry->values[metric_set_rank(&entry->present, column->metric)];
}

static void write_metrics(struct writer *out, const struct timeline_entry *entry,
                          const struct caveats *caveats)
{
    write_open(out, "metrics", '{');
    for (size_t i = 0; i < caveats->column_count; i++) {
        const uint64_t *value = value_of(entry, &caveats->columns[i]);

        if (value)
            write_count(out, caveats->columns[i].name, *value);
    }
    write_close(out, '}');
}

static void write_columns(struct writer *out, const struct caveats *caveats)
{
    write_open(out, "columns", '[');
    for (size_t i = 0; i < caveats->column_count; i++)
        write_text(out, NULL, caveats->columns[i].name);
    write_close(out, ']');
}

static void write_values(struct writer *out, const struct timeline_entry *entry,
                         const struct caveats *caveats)
{
    write_open(out, "values", '"');
    for (size_t i = 0; i < caveats->column_count; i++) {
        const uint64_t *value = value_of(entry, &caveats->columns[i]);

        packed_write_number(out, value ? MIN(*value, INT64_MAX) + 1 : 0);
    }
    write_close(out, '"');
}

static void write_entry(struct writer *out, const struct timeline_entry *entry,
                        const struct caveats *caveats, bool packed)
{
    static const char *const kinds[] = {
        [ENTRY_WINDOW] = "window", [ENTRY_UNCLOSED] = "unclosed", [ENTRY_GC_PAUSE] = "gc"};

    write_open(out, NULL, '{');
    write_text(out, "kind", kinds[entry->kind]);
    write_count(out, "start_ns", entry->start_ns);
    write_count(out, "end_ns", entry->end_ns);
    if (entry->kind != ENTRY_GC_PAUSE) {
        write_name(out, "tag", entry->tag->text);
        write_open(out, "thread", '{');
        describe_thread_fields(out, entry->thread, false, entry->label);
        write_close(out, '}');
    }
    if (entry->serial)
        write_count(out, "id", entry->serial);
    if (entry->parent.serial) {
        write_open(out, "parent", '{');
        write_count(out, "id", entry->parent.serial);
        write_count(out, "start_ns", entry->parent.start_ns);
        write_open(out, "thread", '{');
        describe_thread_fields(out, entry->parent.thread, false, NULL);
        write_close(out, '}');
        write_close(out, '}');
    }
    if (entry->kind != ENTRY_GC_PAUSE && !entry->last_open)
        write_count(out, "outer_start_ns", entry->outer_start_ns);
    if (entry->kind == ENTRY_UNCLOSED)
        write_text(out, "cause", window_fate_name(entry->fate));
    if (entry->status)
        write_count(out, "status", entry->status);
    if (entry->apart)
        write_bool(out, "apart", true);
    reduced_write_names(out, entry->missing);
    if (entry->scaled)
        write_bool(out, "scaled", true);
    if (entry->kind == ENTRY_WINDOW && packed)
        write_values(out, entry, caveats);
    else if (entry->kind == ENTRY_WINDOW)
        write_metrics(out, entry, caveats);
    write_close(out, '}');
}

static void take_gaps(struct writer *out, struct gaps *gaps)
{
    static const char *const reasons[GAP_KIND_COUNT] = {[GAP_LOST_MARKERS] = "lost_markers",
                                                        [GAP_LOST_GC_PAUSES] = "lost_gc_pauses",
                                                        [GAP_QUEUE_FULL] = "queue_full",
                                                        [GAP_PAUSED] = "paused",
                                                        [GAP_NO_PROBES] = "no_probes"};

    write_open(out, "gaps", '[');
    for (const struct gap *gap = gaps->list; gap < gaps->list + gaps->count; gap++) {
        write_open(out, NULL, '{');
        write_text(out, "reason", reasons[gap->kind]);
        write_count(out, "start_ns", gap->start_ns);
        write_count(out, "end_ns", gap->end_ns);
        write_count(out, "count", gap->count);
        write_close(out, '}');
    }
    write_close(out, ']');
    gaps->count = 0;
}

static void timeline_ready(struct client *client, struct session *session)
{
    struct timeline *timeline = timeline_of(client->span);
    struct caveats caveats;
    struct writer *out;

    if (!access_check_read(&client->peer, session))
        return;
    caveats_collect(session, NULL, &caveats);
    out = call_begin_reply(client->call);
    write_count(out, "now_ns", gaps_settle(&timeline->gaps));
    write_bool(out, "ended", !session_is_tracing(session));
    take_gaps(out, &timeline->gaps);
    if (client->packed)
        write_columns(out, &caveats);
    write_open(out, "entries", '[');
    for (; timeline->first && out->bytes < REPLY_BYTES; timeline_pop(timeline))
        write_entry(out, timeline->first, &caveats, client->packed);
    write_close(out, ']');
    write_count(out, "queued", timeline->count);
    call_reply(client->call);
}

void method_timeline(struct client *client)
{
    client->span = client_own_span(client);
    if (client->span && !timeline_of(client->span))
        call_invalid(client->call, "span");
    else if (client->span)
        client_wait(client, client->span->session, WAIT_FIGURES, timeline_ready);
}
