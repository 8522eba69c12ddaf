/* Random delays, which keep periodic work out of step with a program's own periods. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

/* Evenly spread below `limit_ns`. Any thread may call it. */
static inline uint64_t jitter_ns(uint32_t limit_ns)
{
    return (uint64_t)random() * limit_ns >> 31;
}
