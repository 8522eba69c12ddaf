/* One generation of a process's uprobes. Both ends are slow, and belong on a worker thread. */
#pragma once

#include "kernel/hooks.h"
#include "kernel/site.h"

struct probe_plan {
    int slot;
    uint32_t generation;
    pid_t pid; /* 0, as the anchor too, is every process; only where probes outlive their anchor */
    /* A live thread. The kernel binds probes to one, so they must be replaced when it ends. */
    pid_t anchor_tid;
    const struct image *images;
    size_t image_count;
    struct hooks *hooks;
    unsigned hook_sets;        /* of those, to hold with the probes */
    const char *record_prefix; /* see probe_record.h; null for probes in perfd itself */
};

struct probes;

/* Whether probes go on firing between their anchor's end and their replacement. */
bool probes_outlive_anchor(const struct kernel *kernel);

/* Places no probe, but keeps a record of the sites until it is closed. */
struct probes *probes_record(const struct probe_plan *plan);

/* Attaches all of the sites or none. They stay silent until the slot takes their generation. */
int probes_attach(struct kernel *kernel, const struct probe_plan *plan, struct probes **result,
                  struct failure *failure);

/* Returns once the process's code is as it was. */
void probes_close(struct probes *probes);

/* The same, unless a debugger is in the way: then it returns false, and the probes are not freed.
 */
bool probes_close_unless_debugged(struct probes *probes);

/*
 * If `other` is at the same places in the same process, and so keeps the breakpoints there, makes
 * `probes` redundant. No debugger is in the way of those. Either may be null.
 */
void probes_yield_to(struct probes *probes, const struct probes *other);
bool probes_are_redundant(const struct probes *probes);

/* Whether there is at least one. It may be null. */
bool probes_any(const struct probes *probes);
unsigned probes_hooks(const struct probes *probes);
pid_t probes_pid(const struct probes *probes);
