/* The JSON of the Trace Event format, written as it comes, one event to a line. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "lib/writer.h"
#include "support/output.h"

/* All zeroes but for `output`, which is borrowed. */
struct events {
    struct output *output;
    int error; /* of the output */
    size_t count;
    bool has_arguments; /* the event that is being written */
    uint64_t bytes;
    struct writer pending; /* events_end frees it */
};

struct event {
    const char *category;
    const char *name;
    int64_t pid, tid;
    int64_t start_ns;
    int64_t end_ns; /* 0 for an instant */
};

void events_begin(struct events *events);

/* Its arguments follow, and then events_close. Texts must be UTF-8. */
void events_open(struct events *events, const struct event *event);
void events_text(struct events *events, const char *key, const char *text);
void events_number(struct events *events, const char *key, int64_t value);
void events_close(struct events *events);

/* One end of the arrow `id`, which belongs to the slice that starts when the event does. */
void events_flow(struct events *events, const struct event *event, int64_t id, bool is_head);

/* Names a track, or with a `tid` of 0 the process. */
void events_name(struct events *events, int64_t pid, int64_t tid, const char *name);

/* `about` becomes the file's otherData. */
void events_end(struct events *events, const json_t *about);
