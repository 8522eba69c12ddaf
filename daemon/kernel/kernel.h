/* The loaded BPF programs, and the slots of the processes that they trace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <perfd/state.h>

#include "kernel/counters.h"
#include "support/failure.h"

/* perfd measures the cost of a marker on itself, in this slot. */
#define CALIBRATION_SLOT 0

struct kernel;

/* Loads the programs, finding what this kernel offers by trying it. Attaches nothing. */
int kernel_open(struct kernel **result, struct failure *failure);
void kernel_close(struct kernel *kernel);

struct counters *kernel_counters(struct kernel *kernel);

/* The highest possible CPU number plus one. */
unsigned kernel_cpu_slots(const struct kernel *kernel);

/* The hits of a slot's probes since it was claimed, on all CPUs. */
struct hit_counts kernel_hits(struct kernel *kernel, int slot);

/* Whether the kernel keeps each task's wait for a CPU. */
bool kernel_has_run_delay(const struct kernel *kernel);

/*
 * Returns a slot for `pid`, with a zeroed state. The scheduler's programs are attached while any
 * slot is claimed. With `slices`, the process gets PROCESS_SLICES.
 */
int kernel_claim_slot(struct kernel *kernel, pid_t pid, bool slices, struct failure *failure);

/*
 * Times can be mended after a context switch that BPF missed; counters and slice records cannot.
 * This adds a second program to every switch on the host, until the slot is released.
 */
void kernel_watch_every_switch(struct kernel *kernel, int slot);

/* Turns tracing off in the slot and frees its pid for another, at once. */
void kernel_stop_slot(struct kernel *kernel, int slot);

/* The slot must be stopped, and its probes and maps gone. */
void kernel_release_slot(struct kernel *kernel, int slot);

/* The descriptor that becomes readable when BPF asks for attention. */
int kernel_doorbell_fd(const struct kernel *kernel);
void kernel_answer_doorbell(struct kernel *kernel, void (*rung)(void *context, int slot),
                            void *context);

/* The rest may be called from any thread. */

/* Memory shared with BPF. */
struct process_state *kernel_state(struct kernel *kernel, int slot);

/* perfd's own, by inode; 0 for the initial one. */
uint32_t kernel_pid_namespace(void);

uint32_t kernel_next_generation(struct kernel *kernel);

enum slot_map {
    SLOT_RING,
    SLOT_GHC_THREADS,
};

/* Installs a map, or none for -1. Waits, for milliseconds, until no program uses the old one. */
int kernel_set_map(struct kernel *kernel, int slot, enum slot_map which, int fd);

/* A map of the programs, by its name in bpf/maps.h; or a negative errno. */
int kernel_map_fd(const struct kernel *kernel, const char *name);

/* The program for sites of that kind, or -1. `multi` asks for one that uprobe_multi links take. */
int kernel_program_fd(const struct kernel *kernel, enum site_kind kind, bool multi);
