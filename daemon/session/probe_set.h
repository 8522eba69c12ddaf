/* The probes that are in a process now, and the scan that they came from. */
#pragma once

#include "kernel/probes.h"
#include "runtime/costs.h"
#include "session/tracee.h"

/* During JOB_SCAN nothing else changes it. */
struct probe_set {
    struct tracee *tracee;
    struct probes *live;      /* null before the first scan and during a pause */
    struct target *target;    /* the present program, once scanned */
    struct target *program;   /* the last one with markers or a runtime, else the same */
    bool has_figures;         /* of such a program, or of any on request */
    unsigned unneeded_detail; /* these two may change at any time */
    unsigned left_out;        /* the classes of detail that the next scan is not to probe */
    bool detail_held_back;    /* by the last scan, for a debugger */
    struct costs costs;       /* of `live` */
    /* Markers are left out only until first wanted, so that no window is open across a gap. */
    bool skips_markers, wants_markers, has_markers;
    bool has_allocations;
    bool has_counters;
    struct counter_set counters;
    struct failure scan_failure;
    bool met_debugger; /* that had a breakpoint at a site */
    sd_event_source *debugger_timer;
};

/* Returns 0 or a negative errno. */
int probe_set_init(struct probe_set *set, struct tracee *tracee);

/* Its probes must be gone. */
void probe_set_clear(struct probe_set *set);

void probe_set_take_target(struct probe_set *set, struct target *target);

/* Asks for a scan if the classes to do without change: these, and the unneeded ones. */
void probe_set_leave_out(struct probe_set *set, unsigned too_costly);

/* Likewise, if markers were left out and are now wanted. */
void probe_set_skip_markers(struct probe_set *set, bool skips);

/* Closes probes that are not or no longer live, in the background. They may be null. */
void probe_set_retire(struct probe_set *set, struct probes *probes);

/* Makes `probes`, or none, the live ones, and retires those before. */
void probe_set_replace(struct probe_set *set, struct probes *probes);

/* While a debugger keeps the probes out, watches for it to leave and then asks for a scan. */
void probe_set_await_debugger(struct probe_set *set, bool in_the_way);
