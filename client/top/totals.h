/* The reply of Totals. io.perfd.varlink says what each member means. */
#pragma once

#include "link/replies.h"

struct metric_sum {
    const char *name;
    int64_t count, total;
    RECORD;
};

struct tag_totals {
    const char *tag;
    int64_t id;
    struct LIST_OF(struct metric_sum) metrics;
    struct buckets histogram;
    struct reduced reduced;
    struct named_numbers statuses;
    RECORD;
};

struct totals {
    int64_t start_unix_ns, traced_ns, blind_ns, cpu_ns, markers, lost;
    struct LIST_OF(struct tag_totals) tags;
    struct health health;
    RECORD;
};

extern const struct shape totals_shape;

/* A reply holds on to its JSON, which for hundreds of processes is hundreds of megabytes. The
 * copy does not. */
struct totals *totals_copy(struct region *region, const struct totals *totals);
