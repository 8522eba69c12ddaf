/* What a session is made of. Only files in this folder include it. */
#pragma once

#include "lib/identity.h"
#include "session/coverage.h"
#include "session/demand.h"
#include "session/feed.h"
#include "session/gauges.h"
#include "session/guard.h"
#include "session/probe_set.h"
#include "session/switching.h"
#include "session/totals.h"

struct session {
    struct tracee tracee;
    struct identity identity;
    bool changed_hands; /* its user or its privileges have changed since the session began */
    bool has_http;      /* as the options had it at the last review */
    struct hold *holds;
    struct attachment *attachment;

    struct probe_set probes;
    struct feed feed;
    struct totals totals;
    struct gauges gauges;
    struct gc_outage {
        uint64_t total_ns; /* of the past ones */
        uint64_t since_ns; /* on the clock of coverage_seen_ns */
    } gc_outage;           /* time in which the process had probes, but not on collections */
    struct coverage coverage;
    struct guard guard;
    struct switching switching;

    sd_event_source *exit_source;
    sd_event_source *pause_timer;
    sd_event_source *detail_timer; /* for another try at the detail that is missing */
    uint64_t started_ns;
    uint64_t ended_ns;
    struct process_state final_state;
    struct session *prev, *next;
    UT_hash_handle hh; /* for changes.c */
};
