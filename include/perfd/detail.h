/*
 * The classes of probes that a process can be traced without. Counts, wall time and a thread's
 * allocation need none of them. A site that is in no class, such as a marker, always stays.
 */
#pragma once

/*
 * In the order in which they are given up. Slices are missing only if wake-ups are, and collections
 * or forks only if slices are. Collections that cost little stay when forks go. The last class has
 * no sites: it is the metering of context switches, for the threads that have OS threads' windows.
 */
enum detail {
    DETAIL_WAKEUPS = 1 << 0,
    DETAIL_SLICES = 1 << 1,
    DETAIL_COLLECTIONS = 1 << 2,
    DETAIL_FORKS = 1 << 3,
    DETAIL_SWITCHES = 1 << 4,
};

#define DETAIL_CLASSES 5
#define DETAIL_ALL ((1U << DETAIL_CLASSES) - 1)
#define DETAIL_OF_RUNTIME (DETAIL_ALL & ~DETAIL_SWITCHES)

/* No class, and never given up for its cost: a hold may say that it needs no markers either. */
#define DETAIL_MARKERS (1U << 7)
/* Nor are the sites that only a profile of allocation needs. */
#define DETAIL_ALLOCATIONS (1U << 6)

/* Of the class `1 << index`. */
static inline const char *detail_name(unsigned index)
{
    return (const char *const[DETAIL_CLASSES]){"wakeups", "slices", "collections", "forks",
                                               "switches"}[index];
}

/* Adds to a set of missing classes those that go before them. */
static inline unsigned detail_with_earlier(unsigned missing)
{
    return missing & ~DETAIL_WAKEUPS ? missing | DETAIL_SLICES | DETAIL_WAKEUPS : missing;
}
