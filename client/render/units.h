/* Numbers for people: three significant digits and a unit. */
#pragma once

#include <jansson.h>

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

/* `unit` is "ns", "bytes" or "count". */
struct figure units_amount(double amount, const char *unit);

/* The same for a JSON number; anything else is UNITS_MISSING. */
struct figure units_value(const json_t *value, const char *unit);
