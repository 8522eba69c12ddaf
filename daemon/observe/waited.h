/* The waits of a slow window as JSON. docs/slow.md has the fields. */
#pragma once

#include "lib/writer.h"
#include "model/waits.h"

/* The field "waits", if `count` is not 0. Waits for forks are left out unless `forks_known`. */
void waited_write(struct writer *out, const struct wait *waits, size_t count, bool forks_known);
