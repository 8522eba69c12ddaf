/* A figure that may not have been measured. Read it only through these functions. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* All zero is "not measured". */
struct number {
    enum {
        NUMBER_UNKNOWN,
        NUMBER_WHOLE,
        NUMBER_REAL
    } kind;
    union {
        int64_t whole;
        double real;
    };
};

static inline bool number_known(struct number number)
{
    return number.kind != NUMBER_UNKNOWN;
}

/* NAN if it was not measured. So is whatever is computed from that, and units.h prints it as -. */
static inline double number_get(struct number number)
{
    return number.kind == NUMBER_WHOLE  ? (double)number.whole
           : number.kind == NUMBER_REAL ? number.real
                                        : NAN;
}

/* With every digit. For counts that a report leaves out when they are zero, and for known ones. */
static inline int64_t number_or_zero(struct number number)
{
    if (number.kind == NUMBER_REAL)
        return fabs(number.real) < 0x1p63 ? (int64_t)number.real : INT64_MAX;
    return number.whole;
}

static inline struct number number_whole(int64_t value)
{
    return (struct number){NUMBER_WHOLE, .whole = value};
}

/* Unknown unless it is finite. */
static inline struct number number_real(double value)
{
    return isfinite(value) ? (struct number){NUMBER_REAL, .real = value} : (struct number){0};
}

/* Adds the part, if it is known. Whole numbers stay exact until they overflow. */
static inline void number_add(struct number *sum, struct number part)
{
    int64_t whole;

    if (!number_known(*sum))
        *sum = part;
    else if (sum->kind == NUMBER_WHOLE && part.kind == NUMBER_WHOLE &&
             !__builtin_add_overflow(sum->whole, part.whole, &whole))
        sum->whole = whole;
    else if (number_known(part))
        *sum = number_real(number_get(*sum) + number_get(part));
}
