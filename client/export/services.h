/* The reply of Services as structs. include/perfd/io.perfd.varlink says what the fields mean. */
#pragma once

#include "report/types.h"

struct service_tag {
    const char *tag;
    struct number points;
    struct stats_list metrics;
    struct named_numbers statuses;
    RECORD;
};

struct service_figures {
    const char *name;
    struct number processes, reduced, markers, lost, unmatched_end, unclosed, cut, broken, evicted;
    struct number traced_ns, covered_ns, probe_ns;
    struct LIST_OF(struct service_tag) tags;
    struct health health;
    RECORD;
};

struct services {
    struct LIST_OF(struct service_figures) services;
    RECORD;
};

/* For codec_decode. */
extern const struct shape services_shape;
