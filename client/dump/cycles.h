/* Deadlocks: rings of threads in which each is known to wait for the next. */
#pragma once

#include "dump/dump.h"

/* Adds each ring of `awaited_id` to the dump's deadlocks, from its lowest id on. */
void cycles_find(struct dump *dump);

/*
 * Threads are read one after another, so a ring may never have existed at one time. Keeps those
 * whose every thread still waits as before, at a second reading that began after the first ended.
 */
void cycles_confirm(struct dump *dump,
                    bool (*still_waits)(void *context, const struct dump_thread *thread),
                    void *context);
