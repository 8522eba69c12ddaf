#include "render/units.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* As "%.*f%s" with up to two decimals. printf's exact arithmetic is slow, and only needed for
 * what is huge, negative or next to a tie. */
static struct figure fixed(double value, int decimals, const char *suffix)
{
    double shifted = value * (decimals == 2 ? 100 : decimals == 1 ? 10 : 1);
    struct figure figure;
    char digits[16], *first = digits + sizeof(digits) - 1;

    if (!isfinite(value))
        return (struct figure){UNITS_MISSING};
    if (!(shifted >= 0 && shifted < 1e6) || fabs(shifted - floor(shifted) - 0.5) < 1e-6) {
        snprintf(figure.text, sizeof(figure.text), "%.*f%s", decimals, value, suffix);
        return figure;
    }
    *first = '\0';
    for (long rest = lround(shifted), place = 0; rest > 0 || place <= decimals;
         rest /= 10, place++) {
        if (decimals > 0 && place == decimals)
            *--first = '.';
        *--first = (char)('0' + rest % 10);
    }
    stpcpy(stpcpy(figure.text, first), suffix);
    return figure;
}

static struct figure scaled(double value, double step, const char *const *suffixes)
{
    struct figure figure;
    bool whole = value == floor(value);
    int decimals;

    while (fabs(value) >= 999.5 && suffixes[1]) {
        value /= step;
        suffixes++;
        whole = false;
    }
    decimals = whole || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    if (value == 0)
        figure = (struct figure){"0"};
    else if (value > 0 && value < 0.005)
        snprintf(figure.text, sizeof(figure.text), "<0.01%s", *suffixes);
    else
        figure = fixed(value, decimals, *suffixes);
    return figure;
}

struct figure units_time(double ns)
{
    if (ns >= 6000e9)
        return scaled(ns / 3600e9, 24, (const char *const[]){"h", "d", NULL});
    if (ns >= 999.5e9)
        return scaled(ns / 60e9, 1, (const char *const[]){"min", NULL});
    return scaled(ns >= 1 ? round(ns) : ns, 1000,
                  (const char *const[]){"ns", "us", "ms", "s", NULL});
}

struct figure units_bytes(double bytes)
{
    return scaled(bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL});
}

struct figure units_count(double count)
{
    return scaled(count, 1000, (const char *const[]){"", "k", "M", "G", "T", "P", NULL});
}

struct figure units_exact(long long count)
{
    struct figure figure = {""};
    char digits[24], *end = figure.text;
    int length = snprintf(digits, sizeof(digits), "%lld", count);

    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return figure;
}

struct figure units_share(double share)
{
    if (share > 0 && share < 0.0005)
        return (struct figure){"<0.1%"};
    if (share >= 0.9995 && share < 1)
        return (struct figure){">99.9%"};
    return fixed(share * 100, share > 0 && share < 1, "%");
}

struct figure units_overhead(double share)
{
    return share > UNITS_OVERHEAD_PRECISE_MAX ? (struct figure){">50%"} : units_share(share);
}

struct figure units_amount(double amount, const char *unit)
{
    if (unit && strcmp(unit, "ns") == 0)
        return units_time(amount);
    if (unit && strcmp(unit, "bytes") == 0)
        return units_bytes(amount);
    return units_count(amount);
}

struct figure units_number(struct number count)
{
    return number_known(count) ? units_exact(number_or_zero(count))
                               : (struct figure){UNITS_MISSING};
}

struct figure units_id(struct number id, const char *if_unknown)
{
    struct figure figure;

    if (number_known(id))
        snprintf(figure.text, sizeof(figure.text), "%lld", (long long)number_or_zero(id));
    else
        snprintf(figure.text, sizeof(figure.text), "%s", if_unknown);
    return figure;
}

struct figure units_marked(const char *mark, struct figure figure)
{
    struct figure marked;

    snprintf(marked.text, sizeof(marked.text), "%.1s%.38s",
             strcmp(figure.text, UNITS_MISSING) == 0 ? "" : mark, figure.text);
    return marked;
}
