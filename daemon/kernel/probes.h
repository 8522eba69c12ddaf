/* One generation of a process's uprobes. Both ends are slow, and belong on a worker thread. */
#pragma once

#include "kernel/kernel.h"
#include "target/target.h"

struct probe_plan {
    int slot;
    uint32_t generation;
    pid_t pid;
    /* A live thread. The kernel binds probes to one, so they must be replaced when it ends. */
    pid_t anchor_tid;
    const struct image *images;
    size_t image_count;
};

struct probes;

/* Whether probes go on firing between their anchor's end and their replacement. */
bool probes_outlive_anchor(const struct kernel *kernel);

/* Attaches all of the sites or none. They stay silent until the slot takes their generation. */
int probes_attach(struct kernel *kernel, const struct probe_plan *plan, struct probes **result,
                  struct failure *failure);

/* Returns once the process's code is as it was. */
void probes_close(struct probes *probes);
