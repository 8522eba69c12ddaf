/* The sampling of one profile. Both ends are slow, and belong on a worker thread. */
#pragma once

#include <perfd/samples.h>

#include "kernel/kernel.h"
#include "kernel/mappings.h"
#include "kernel/pmu.h"

struct sampler_plan {
    uint32_t id; /* that its records carry */
    struct event event;
    uint64_t interval_ns; /* a counter's period adapts to give about this */
    bool blocked_threads; /* too, at the same interval; only with an event in nanoseconds */
    bool allocation;      /* in place of the event, which must be in nanoseconds */
    const struct sampled_process *processes;
    size_t process_count;
};

struct sampler;

/* Samples go to each process's ring from now on. */
int sampler_open(struct kernel *kernel, const struct sampler_plan *plan, struct sampler **result,
                 struct failure *failure);
void sampler_close(struct sampler *sampler);

/*
 * Loads a skeleton onto the kernel's maps of the same names, and logs why the verifier refuses.
 * Adds what its own maps take of the budget to `*budget_bytes`, or fails with -EDQUOT.
 */
struct bpf_object_skeleton;
int sampler_load_verified(struct kernel *kernel, struct bpf_object_skeleton *skeleton,
                          size_t *budget_bytes);

/* Runs a program at an event's samples. Returns the descriptor, which the link owns, or an error.
 */
struct bpf_program;
struct bpf_link;
int sampler_attach_event(const struct bpf_program *program, const struct pmus *pmus,
                         const struct pmu_request *request, struct bpf_link **link);

/* Takes a program out of a table of tail calls, unless the place has since become another's. */
void sampler_unhook(int table_fd, uint32_t place, int program_fd);

/* Fails if the kernel allows no such rate. `alternative` ends the message. */
int sampler_check_rate(uint64_t interval_ns, const char *alternative, struct failure *failure);

/* These are quick. */
void sampler_leave(struct sampler *sampler, int slot);
uint64_t sampler_lost(const struct sampler *sampler, int slot);
struct allocation_totals sampler_allocated(const struct sampler *sampler, int slot);
struct mapping_news sampler_take_mappings(struct sampler *sampler, pid_t pid);

/* How many CPUs are online, but of a type that cannot sample on the event. */
unsigned sampler_unsampled_cpus(const struct sampler *sampler);
