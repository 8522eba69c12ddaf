#include "timeline/events.h"

#include <stdlib.h>
#include <string.h>

#include "report/codec.h"

static void put(struct events *events, const char *text)
{
    write_raw(&events->pending, text, strlen(text));
}

static void flush(struct events *events)
{
    events->error = output_append(events->output, events->pending.text, events->pending.bytes);
    events->bytes += events->pending.bytes;
    events->pending.bytes = 0;
}

/* The format's times are in microseconds. */
static void put_time(struct events *events, const char *key, uint64_t ns)
{
    char decimals[] = {'.', (char)('0' + ns / 100 % 10), (char)('0' + ns / 10 % 10),
                       (char)('0' + ns % 10)};

    write_count(&events->pending, key, ns / 1000);
    write_raw(&events->pending, decimals, sizeof(decimals));
}

void events_begin(struct events *events)
{
    put(events, "{\"traceEvents\":[");
}

static void put_head(struct events *events, const char *phase, const char *name, int64_t pid,
                     int64_t tid)
{
    put(events, events->count++ ? ",\n{" : "\n{");
    write_text(&events->pending, "ph", phase);
    write_text(&events->pending, "name", name);
    write_count(&events->pending, "pid", pid);
    write_count(&events->pending, "tid", tid);
    events->has_arguments = false;
}

void events_open(struct events *events, const struct event *event)
{
    put_head(events, event->end_ns ? "X" : "i", event->name, event->pid, event->tid);
    write_text(&events->pending, "cat", event->category);
    put_time(events, "ts", event->start_ns);
    if (event->end_ns)
        put_time(events, "dur", event->end_ns - event->start_ns);
    else
        write_text(&events->pending, "s", "t");
}

static struct writer *arguments(struct events *events)
{
    if (!events->has_arguments)
        write_open(&events->pending, "args", '{');
    events->has_arguments = true;
    return &events->pending;
}

void events_text(struct events *events, const char *key, const char *text)
{
    write_text(arguments(events), key, text);
}

void events_number(struct events *events, const char *key, int64_t value)
{
    write_count(arguments(events), key, value);
}

void events_close(struct events *events)
{
    put(events, events->has_arguments ? "}}" : "}");
    flush(events);
}

void events_flow(struct events *events, const struct event *event, int64_t id, bool is_head)
{
    put_head(events, is_head ? "f" : "s", event->name, event->pid, event->tid);
    write_text(&events->pending, "cat", event->category);
    /* At the very start, it would depend on how a viewer sorts whether the slice is open yet. */
    put_time(events, "ts", event->start_ns + 1);
    write_count(&events->pending, "id", id);
    if (is_head)
        write_text(&events->pending, "bp", "e");
    events_close(events);
}

void events_name(struct events *events, int64_t pid, int64_t tid, const char *name)
{
    put_head(events, "M", tid ? "thread_name" : "process_name", pid, tid ? tid : pid);
    events_text(events, "name", name);
    events_close(events);
}

void events_end(struct events *events, const json_t *about)
{
    put(events, "\n]");
    write_text(&events->pending, "displayTimeUnit", "ns");
    codec_write_json(&events->pending, "otherData", about);
    put(events, "}\n");
    flush(events);
    free(events->pending.text);
}
