/* The labels that GHC 9.2 keeps outside its threads, in a running process. */
#pragma once

#include "runtime/runtime.h"

/* `memory_fd` comes from proc_open_memory, and the address is that of the pointer to the table. */
void ghc_labels_read(int memory_fd, uint64_t table_address, runtime_label_found *found,
                     void *context);
