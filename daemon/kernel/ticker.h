/* A timer on every CPU, which runs the BPF program that samples a runtime's threads. */
#pragma once

#include "kernel/kernel.h"

struct ticker;

/* Returns 0 or a negative errno. CPUs that are offline now are left out. */
int ticker_start(struct kernel *kernel, struct ticker **result);
void ticker_stop(struct ticker *ticker);

/* Draws a new period near SAMPLE_PERIOD_NS, so that no periodic program stays in step. */
void ticker_vary(struct ticker *ticker);
