/* Numbers for people: three significant digits and a unit. What is not finite is UNITS_MISSING. */
#pragma once

#include "report/number.h"

/* Returned by value, so that `units_time(ns).text` can be an argument. */
struct figure {
    char text[40];
};

#define UNITS_MISSING "-"

struct figure units_time(double ns);
struct figure units_bytes(double bytes);
struct figure units_count(double count);

/* Every digit, in groups of three. */
struct figure units_exact(long long count);

/* Reads 0% or 100% only if it is. */
struct figure units_share(double share);

/* Past this share, the estimate of the probes' cost only tells that they took most of the time. */
#define UNITS_OVERHEAD_PRECISE_MAX 0.5
struct figure units_overhead(double share);

/* `unit` is "ns", "bytes", or anything else or NULL for a count. */
struct figure units_amount(double amount, const char *unit);

/* Every digit in groups of three, or UNITS_MISSING. */
struct figure units_number(struct number count);

/* The bare digits. */
struct figure units_id(struct number id, const char *if_unknown);

/* With the mark before it, unless it is missing. */
struct figure units_marked(const char *mark, struct figure figure);

static inline struct figure units_rough(bool rough, struct figure figure)
{
    return units_marked(rough ? "~" : "", figure);
}
