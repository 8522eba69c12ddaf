/* The C side of Haskell threads that are in foreign calls. */
#pragma once

#include "dump/dump.h"

/* Adds the C frames and the system call, where it is certain which they are. The threads must have
 * their Haskell stacks. */
void foreign_add_calls(struct dump *dump, const struct heap_threads *found);
