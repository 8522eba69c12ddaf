/* The runtime's options, and what they tell about the last major collection. */
#pragma once

#include "heap/runtime.h"

/* Sets `runtime->flags`, which stay unknown if they are not found. False during a major collection,
 * when there is nowhere to start looking. */
bool heap_flags_find(struct heap_reader *reader, struct heap_runtime *runtime);

/*
 * At least this much survived the last major collection, counting large objects in whole blocks.
 * -1 if it is not known.
 */
int64_t heap_flags_survived_bytes(struct heap_reader *reader, const struct heap_runtime *runtime);
