/* When each class of probes in perfd/detail.h was missing. Times are those of the records. */
#pragma once

#include <stdint.h>

#include <perfd/detail.h>

/* One more member of a set of missing classes: slices are missing, and no timer stands in. */
#define OUTAGE_SAMPLES (1U << DETAIL_CLASSES)
#define OUTAGE_KINDS (DETAIL_CLASSES + 1)
#define OUTAGE_OPEN UINT64_MAX

/* All zeroes is a process that has always had all of its probes. */
struct outages {
    uint64_t until_ns; /* the latest of those below */
    struct outage {
        uint64_t from_ns;
        uint64_t until_ns;
        uint64_t earlier_until_ns; /* of the outage before */
    } last[OUTAGE_KINDS];
};

/* From `now_ns` on, just that set is missing. Older records may follow. */
static inline void outages_set(struct outages *outages, unsigned missing, uint64_t now_ns)
{
    outages->until_ns = 0;
    for (unsigned i = 0; i < OUTAGE_KINDS; i++) {
        struct outage *last = &outages->last[i];

        if ((missing >> i & 1) && last->until_ns != OUTAGE_OPEN)
            *last = (struct outage){now_ns, OUTAGE_OPEN, last->until_ns};
        else if (!(missing >> i & 1) && last->until_ns == OUTAGE_OPEN)
            last->until_ns = now_ns;
        if (last->until_ns > outages->until_ns)
            outages->until_ns = last->until_ns;
    }
}

/* What was missing at some moment of that time. All time before the last outage but one counts. */
static inline unsigned outages_during(const struct outages *outages, uint64_t from_ns,
                                      uint64_t until_ns)
{
    unsigned missing = 0;

    for (unsigned i = 0; from_ns < outages->until_ns && i < OUTAGE_KINDS; i++) {
        const struct outage *last = &outages->last[i];

        if (from_ns < last->earlier_until_ns ||
            (from_ns < last->until_ns && until_ns >= last->from_ns))
            missing |= 1U << i;
    }
    return missing;
}
