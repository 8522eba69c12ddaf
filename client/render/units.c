#include "render/units.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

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
        snprintf(figure.text, sizeof(figure.text), "0");
    else if (value > 0 && value < 0.005)
        snprintf(figure.text, sizeof(figure.text), "<0.01%s", *suffixes);
    else
        snprintf(figure.text, sizeof(figure.text), "%.*f%s", decimals, value, *suffixes);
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
    struct figure figure;

    if (share > 0 && share < 0.0005)
        return (struct figure){"<0.1%"};
    if (share >= 0.9995 && share < 1)
        return (struct figure){">99.9%"};
    snprintf(figure.text, sizeof(figure.text), "%.*f%%", share > 0 && share < 1, share * 100);
    return figure;
}

struct figure units_value(const json_t *value, const char *unit)
{
    if (!json_is_number(value))
        return (struct figure){UNITS_MISSING};
    if (strcmp(unit, "ns") == 0)
        return units_time(json_number_value(value));
    if (strcmp(unit, "bytes") == 0)
        return units_bytes(json_number_value(value));
    return units_count(json_number_value(value));
}
