/* The loaded BPF programs, and the slots of the processes that they trace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <perfd/state.h>

#include "kernel/counters.h"
#include "lib/failure.h"

/* perfd measures the cost of a marker on itself, in this slot. */
#define CALIBRATION_SLOT 0

#ifdef __clang_analyzer__
/* The analyser takes libbpf, a system library, for one that frees nothing, and so sees a leak. */
void *skeleton_open(void);
#define SKELETON_OPEN(name) skeleton_open()
#else
#define SKELETON_OPEN(name) name##__open()
#endif

struct kernel;

/* Loads the programs, finding what this kernel offers by trying it. Attaches nothing. */
int kernel_open(struct kernel **result, struct failure *failure);
void kernel_close(struct kernel *kernel);

struct counters *kernel_counters(struct kernel *kernel);
const struct kernel_features *kernel_features(const struct kernel *kernel);

/* Whether BPF can read a counter with its enabled and running times. */
bool kernel_has_counter_times(const struct kernel *kernel);

/* The highest possible CPU number plus one. */
unsigned kernel_cpu_slots(const struct kernel *kernel);

/* Likewise of the CPUs that are plugged in now, which in a virtual machine can be far fewer. */
unsigned kernel_present_cpu_slots(void);

/* The hits of a slot's probes since it was claimed, on all CPUs. */
struct spending kernel_spending(struct kernel *kernel, int slot);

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

/* Sets what each sample of kernel/ticker.h stands for, and returns its program's descriptor. */
int kernel_prepare_tick(struct kernel *kernel, uint64_t period_ns);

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

#define SLOT_RINGS "rings"

/*
 * Installs the slot's map in the array of that name. Waits, for milliseconds, until no program uses
 * the old one. So does kernel_clear_maps, which empties the slot in every such array.
 */
int kernel_set_map(struct kernel *kernel, int slot, const char *array, int fd);
void kernel_clear_maps(struct kernel *kernel, int slot);

/*
 * Installs a new table of threads, as large as the budget allows, which it stays counted in until
 * it is replaced or the slot is released. Returns its descriptor or a negative errno.
 */
int kernel_add_thread_table(struct kernel *kernel, int slot, const char *array, size_t entry_bytes,
                            unsigned *threads_max);

/* A map of the programs, by its name in bpf/maps.h; or a negative errno. */
int kernel_map_fd(const struct kernel *kernel, const char *name);

/* The program for a runtime's sites, or -1. `multi` asks for one that uprobe_multi links take. */
int kernel_program_fd(const struct kernel *kernel, unsigned runtime, bool multi);
