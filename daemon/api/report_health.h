/* The field "health", which is alike for a span, a service and the history. */
#pragma once

#include "lib/writer.h"
#include "model/health.h"
#include "observe/span.h"

enum health_detail {
    HEALTH_PACKED = 1 << 0,
    HEALTH_AGES = 1 << 1,
};

void report_health(struct writer *out, const struct health *health, unsigned detail);

/* `totals` are the span's. */
void report_span_health(struct writer *out, const struct span *span,
                        const struct process_totals *totals, bool packed);
