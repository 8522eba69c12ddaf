/* What perfd adds to a dump of a process that it traces: the time waited, and the open windows. */
#pragma once

#include "dump/dump.h"

/* Call it just after the threads were read. It starts no daemon, and where it can add nothing it
 * leaves a note. `wants_labels` asks for those that perfd has seen being set. */
void traced_add(struct dump *dump, const char *socket, bool wants_labels);
