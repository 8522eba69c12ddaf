/* perfd's replies as structs, and those that several commands read. io.perfd.varlink says what
 * each member means. */
#pragma once

#include "report/json.h"

struct process {
    int64_t pid;
    const char *comm, *exe, *runtime, *state;
    const char *runtime_version, *unit, *rule, *service, *without_reason; /* or NULL */
    bool attached, whole_process;
    struct strings events, functions, usdt, notes, without;
    struct named_texts unavailable;
    int64_t probes, stepped_probes, markers, lost, ring_bytes, traced_ns;
    struct number coverage, overhead, max_overhead;
    RECORD;
};

struct history_state {
    const char *state;
    const char *reason; /* or NULL */
    int64_t bytes, max_bytes;
    struct number oldest_unix_ns;
    RECORD;
};

/* Of Status. */
struct status {
    const char *version;
    int64_t pid, uptime_ns, rss_bytes, clients;
    struct history_state history;
    struct LIST_OF(struct process) processes;
    RECORD;
};

/* A Candidate: a running process that could be traced. */
struct traceable {
    int64_t pid, uid;
    const char *comm, *runtime;
    const char *runtime_version, *unit, *container, *refused; /* or NULL */
    struct strings markers;
    bool markers_unknown;
    struct number listens; /* a port, or LISTENING_UNIX */
    RECORD;
};

/* Of Processes. */
struct traceables {
    struct LIST_OF(struct traceable) processes;
    RECORD;
};

/* Of Measure and Follow, and with no span of Attach. */
struct opened {
    int64_t span;
    struct process process;
    RECORD;
};

extern const struct shape status_shape, traceables_shape, opened_shape, attached_shape;

/* For a method that returns nothing. */
extern const struct shape empty_shape;

/* Returns a struct that owns all that it points to; or NULL, and in `problem` what is amiss.
 * Takes over `region`, which may hold the JSON. */
void *reply_decode(struct region region, json_t *json, const struct shape *shape, char *problem,
                   size_t problem_size);

/* Takes that, or NULL. */
void reply_free(void *reply);

/* As a report with no figures, which shares its strings. */
struct report *process_as_report(struct region *region, const struct process *process);

bool process_has_ended(const struct process *process);
bool process_is_haskell(const struct process *process);
