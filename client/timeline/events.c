#include "timeline/events.h"

#include <stdio.h>
#include <string.h>

static void flush(struct events *events)
{
    events->error = output_append(events->output, events->buffer, events->used);
    events->used = 0;
}

static void put_bytes(struct events *events, const char *data, size_t size)
{
    events->bytes += size;
    if (events->used + size > sizeof(events->buffer))
        flush(events);
    if (size > sizeof(events->buffer)) {
        events->error = output_append(events->output, data, size);
        return;
    }
    memcpy(events->buffer + events->used, data, size);
    events->used += size;
}

static void put(struct events *events, const char *text)
{
    put_bytes(events, text, strlen(text));
}

static void put_quoted(struct events *events, const char *text)
{
    put(events, "\"");
    while (*text) {
        size_t plain = 0;
        char escape[8];

        while ((unsigned char)text[plain] >= ' ' && text[plain] != '"' && text[plain] != '\\')
            plain++;
        put_bytes(events, text, plain);
        text += plain;
        if (*text)
            put_bytes(events, escape, snprintf(escape, sizeof(escape), "\\u%04x", *text++));
    }
    put(events, "\"");
}

/* With the last `decimals` digits after a point. */
static void put_number(struct events *events, const char *lead, uint64_t value, int decimals)
{
    char digits[24], *end = digits + sizeof(digits), *first = end;

    for (int place = 0; value || place <= decimals; place++, value /= 10) {
        if (decimals && place == decimals)
            *--first = '.';
        *--first = (char)('0' + value % 10);
    }
    put(events, lead);
    put_bytes(events, first, end - first);
}

void events_begin(struct events *events)
{
    put(events, "{\"traceEvents\":[");
}

static void put_head(struct events *events, const char *phase, const char *name, int64_t pid,
                     int64_t tid)
{
    put(events, events->count++ ? ",\n{\"ph\":" : "\n{\"ph\":");
    put_quoted(events, phase);
    put(events, ",\"name\":");
    put_quoted(events, name);
    put_number(events, ",\"pid\":", pid, 0);
    put_number(events, ",\"tid\":", tid, 0);
    events->arguments = 0;
}

/* The format's times are in microseconds. */
void events_open(struct events *events, const struct event *event)
{
    put_head(events, event->end_ns ? "X" : "i", event->name, event->pid, event->tid);
    put(events, ",\"cat\":");
    put_quoted(events, event->category);
    put_number(events, ",\"ts\":", event->start_ns, 3);
    if (event->end_ns)
        put_number(events, ",\"dur\":", event->end_ns - event->start_ns, 3);
    else
        put(events, ",\"s\":\"t\"");
}

static void begin_argument(struct events *events)
{
    put(events, events->arguments++ ? "," : ",\"args\":{");
}

void events_text(struct events *events, const char *key, const char *text)
{
    begin_argument(events);
    put_quoted(events, key);
    put(events, ":");
    put_quoted(events, text);
}

void events_number(struct events *events, const char *key, int64_t value)
{
    begin_argument(events);
    put_quoted(events, key);
    put_number(events, ":", value, 0);
}

void events_members(struct events *events, const char *json_object)
{
    size_t size = strlen(json_object);

    if (size <= 2)
        return;
    begin_argument(events);
    put_bytes(events, json_object + 1, size - 2);
}

void events_close(struct events *events)
{
    put(events, events->arguments ? "}}" : "}");
}

void events_name(struct events *events, int64_t pid, int64_t tid, const char *name)
{
    put_head(events, "M", tid ? "thread_name" : "process_name", pid, tid ? tid : pid);
    events_text(events, "name", name);
    events_close(events);
}

static int put_dumped(const char *data, size_t size, void *events)
{
    put_bytes(events, data, size);
    return 0;
}

void events_end(struct events *events, const json_t *about)
{
    put(events, "\n],\"displayTimeUnit\":\"ns\",\"otherData\":");
    json_dump_callback(about, put_dumped, events, JSON_COMPACT);
    put(events, "}\n");
    flush(events);
}
