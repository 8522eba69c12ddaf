/* The threads of a native program. */
#pragma once

#include "dump/dump.h"

/* Lists the OS threads, and the deadlocks among them. */
void native_read(struct dump *dump);
