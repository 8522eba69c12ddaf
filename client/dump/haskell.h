/* The Haskell threads of a dump. */
#pragma once

#include "dump/dump.h"

/* Returns as heap_threads_of_process does. `found` must outlive the dump, and be cleared. */
int haskell_read(struct dump *dump, struct heap_threads *found, struct failure *failure);

/* These take time, so they come after all that should be of one moment. */
void haskell_name_stacks(struct dump *dump, const struct heap_threads *found);
void haskell_find_deadlocks(struct dump *dump, const struct heap_threads *found);
