/* Reads and writes in a running GHC runtime. `memory_fd` comes from proc_open_memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "target/target.h"

/* Reads the flag that gates traceEventIO. Fails if its address is unknown or it is not 0 or 1. */
int ghc_events_get(int memory_fd, const struct ghc_runtime *ghc, bool *enabled);

/* Writes that one byte, after checking it as ghc_events_get does. */
int ghc_events_set(int memory_fd, const struct ghc_runtime *ghc, bool enabled);

/*
 * The same where `memory_fd` is read-only: without CAP_DAC_OVERRIDE, another user's memory does not
 * open for writing. The write goes by thread id, straight after the read through `memory_fd` has
 * shown that the program is still the same.
 */
int ghc_events_set_through(pid_t tid, int memory_fd, const struct ghc_runtime *ghc, bool enabled);

typedef void ghc_label_found(void *context, uint64_t thread_id, const char *label);

/* Reports the labels in 9.2's table. Does nothing on runtimes without it. */
int ghc_labels_read(int memory_fd, const struct ghc_runtime *ghc, ghc_label_found *found,
                    void *context);
