/* Takes a process's health from its span, its model and its gauges. */
#pragma once

#include "model/health.h"
#include "observe/span.h"

/* `totals` are the span's. The caller clears `health`, which it need not set first. */
void vitals_read(const struct span *span, const struct process_totals *totals,
                 struct health *health);
