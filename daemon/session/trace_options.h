/* How a process is to be traced: the values of lib/attach_options.h, and who asks. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "kernel/events.h"
#include "lib/attach_options.h"
#include "lib/route_patterns.h"
#include "lib/wanted.h"
#include "lib/writer.h"

#define OVERHEAD_UNLIMITED 0
#define OVERHEAD_DEFAULT (-1)

#define FIELD_KIND_SWITCH(name) bool name;
#define FIELD_KIND_EVENTS(name) struct event_list name; /* empty for the default */
#define FIELD_KIND_PERCENT(name) double name;           /* or one of OVERHEAD_* */
#define FIELD_KIND_FUNCTIONS(name) struct wanted name;
#define FIELD_KIND_PAIRS(name)
#define FIELD_KIND_ROUTES(name) struct route_patterns name;
#define TRACE_FIELD(id, kind, later, name, ...) FIELD_##kind(name)

struct trace_options {
    ATTACH_OPTIONS(TRACE_FIELD)
    bool requires_wanted; /* each function and pair makes windows, or is in a library yet to come */
    bool is_launcher; /* until its exec it is a copy of the caller, so `wanted` does not apply */
    bool any_program; /* has figures, of its threads at least */
    uid_t owner;      /* who asked first */
    bool privileged;  /* root or a rule asks; in a session, for as long as one does */
    bool held;        /* the caller holds the process at each change, and needs no markers */
};

/* Takes a value as a rule writes it. Functions, pairs and routes add to those that are there. */
int trace_options_parse(struct trace_options *options, enum attach_id id, const char *text,
                        struct failure *failure);

/*
 * Takes a value of the interface's Options or of the saved state; null stands for the default.
 * Fails with -EPROTOTYPE if it has another type. The caller checks the range of a percentage.
 */
int trace_options_read(struct trace_options *options, enum attach_id id, const json_t *value,
                       struct failure *failure);

/* Writes members of an object: all, as trace_options_read takes them, or those of Process. */
void trace_options_save(const struct trace_options *options, struct writer *out);
void trace_options_describe(const struct trace_options *options, struct writer *out);

/*
 * Gives `own` what is `asked` and can be applied later; limits on the overhead stay with their
 * spans. Otherwise fails with -EBUSY and words that follow "is already traced".
 */
int trace_options_join(struct trace_options *own, const struct trace_options *asked,
                       struct failure *failure);

/* Whether joining would switch anything on, in a process that has it off. */
bool trace_options_switch_on(const struct trace_options *asked);

/* Leaves out whatever trace_options_join could refuse. */
void trace_options_drop_refusable(struct trace_options *asked);

/* Whether the table's options are the same in both, limits on the overhead aside. */
bool trace_options_same(const struct trace_options *one, const struct trace_options *other);
