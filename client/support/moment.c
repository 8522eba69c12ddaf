#include "support/moment.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/clock.h"

#define DIGITS "0123456789"
#define YEAR_MAX 2200 /* nanoseconds since 1970 overflow in 2262 */
/* A larger bare number is a date or a Unix time, and was not meant as seconds ago. */
#define BARE_SECONDS_MAX 1e7

static bool skip(const char **text, const char *word)
{
    bool found = strncmp(*text, word, strlen(word)) == 0;

    *text += found ? strlen(word) : 0;
    return found;
}

static bool read_number(const char **text, size_t least, size_t most, int *number)
{
    size_t digits = strspn(*text, DIGITS);

    if (digits < least || digits > most)
        return false;
    *number = (int)strtol(*text, NULL, 10);
    *text += digits;
    return true;
}

static bool parse_ago(const char *text, int64_t now_unix_ns, int64_t *unix_ns)
{
    static const struct {
        const char *suffix;
        double ns;
    } units[] = {{"", 1e9},     {"ms", 1e6},   {"s", 1e9},     {"m", 60e9},
                 {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}, {"w", 7 * 86400e9}};
    char *end;
    double number = strtod(text, &end);

    if (end == text || end != text + strspn(text, DIGITS ".") ||
        (!*end && number > BARE_SECONDS_MAX))
        return false;
    for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++)
        if (strcmp(end, units[i].suffix) == 0 && number * units[i].ns < (double)now_unix_ns) {
            *unix_ns = now_unix_ns - (int64_t)(number * units[i].ns);
            return true;
        }
    return false;
}

/* Leaves `day` as it is, which is today, if the text starts with none. */
static bool read_day(const char **text, struct tm *day)
{
    struct tm real;

    if (skip(text, "today"))
        return true;
    if (skip(text, "yesterday")) {
        day->tm_mday--;
        timegm(day);
        return true;
    }
    if (strspn(*text, DIGITS) != 4 || !read_number(text, 4, 4, &day->tm_year) || !skip(text, "-") ||
        !read_number(text, 2, 2, &day->tm_mon) || !skip(text, "-") ||
        !read_number(text, 2, 2, &day->tm_mday) || day->tm_year > YEAR_MAX)
        return false;
    day->tm_year -= 1900;
    day->tm_mon--;
    real = *day;
    timegm(&real);
    return real.tm_mon == day->tm_mon && real.tm_mday == day->tm_mday;
}

static int64_t read_fraction_ns(const char **text)
{
    int64_t fraction_ns = 0;

    if (skip(text, "."))
        for (int64_t place = NS_PER_S / 10; **text >= '0' && **text <= '9'; place /= 10)
            fraction_ns += (*(*text)++ - '0') * place;
    return fraction_ns;
}

static bool read_time(const char **text, struct tm *time, int64_t *fraction_ns)
{
    if (!read_number(text, 1, 2, &time->tm_hour) || !skip(text, ":") ||
        !read_number(text, 2, 2, &time->tm_min))
        return false;
    if (skip(text, ":")) {
        if (!read_number(text, 2, 2, &time->tm_sec))
            return false;
        *fraction_ns = read_fraction_ns(text);
    }
    return time->tm_hour < 24 && time->tm_min < 60 && time->tm_sec < 60;
}

/* Returns a time that is not above 0 unless all of `zone` is one, such as Z, UTC or +01:00. */
static time_t seconds_in_zone(struct tm time, const char *zone)
{
    struct tm offset = {0};
    const char *end;

    skip(&zone, " ");
    end = strptime(strcmp(zone, "UTC") == 0 ? "Z" : zone, "%z", &offset);
    return end && !*end ? timegm(&time) - offset.tm_gmtoff : -1;
}

static int parse_unix(const char *text, int64_t *unix_ns)
{
    size_t digits = strspn(text, DIGITS);
    int64_t seconds = strtoll(text, NULL, 10), fraction_ns;

    text += digits;
    fraction_ns = read_fraction_ns(&text);
    if (!digits || *text || seconds <= 0 || seconds >= INT64_MAX / NS_PER_S)
        return -EINVAL;
    *unix_ns = seconds * NS_PER_S + fraction_ns;
    return 0;
}

int moment_parse(const char *text, int64_t now_unix_ns, int64_t *unix_ns)
{
    time_t seconds = now_unix_ns / NS_PER_S;
    int64_t fraction_ns = 0;
    struct tm typed, real;
    bool timed = true, dated = strspn(text, DIGITS) == 4;

    if (parse_ago(strcmp(text, "now") == 0 ? "0" : text, now_unix_ns, unix_ns))
        return 0;
    if (skip(&text, "@"))
        return parse_unix(text, unix_ns);
    tzset();
    localtime_r(&seconds, &typed);
    typed.tm_hour = typed.tm_min = typed.tm_sec = 0;
    if (text[strspn(text, DIGITS)] != ':') {
        if (!read_day(&text, &typed))
            return -EINVAL;
        timed = *text;
        if (timed && !skip(&text, " ") && !skip(&text, "T"))
            return -EINVAL;
    }
    /* A zone needs a date, since today is not the same day everywhere. */
    if ((timed && !read_time(&text, &typed, &fraction_ns)) || (*text && !dated))
        return -EINVAL;
    typed.tm_isdst = -1;
    real = typed;
    seconds = *text ? seconds_in_zone(typed, text) : mktime(&real);
    if (seconds <= 0 || (timed && (real.tm_hour != typed.tm_hour || real.tm_min != typed.tm_min)))
        return -EINVAL;
    *unix_ns = seconds * NS_PER_S + fraction_ns;
    return 0;
}

struct moment moment_text(int64_t unix_ns)
{
    time_t seconds = unix_ns / NS_PER_S;
    struct moment moment = {""};
    struct tm local;

    if (localtime_r(&seconds, &local))
        strftime(moment.text, sizeof(moment.text), "%F %T", &local);
    return moment;
}

struct moment moment_exact(int64_t unix_ns)
{
    struct moment moment;

    snprintf(moment.text, sizeof(moment.text), "%s.%03d", moment_text(unix_ns).text,
             (int)(unix_ns % NS_PER_S / 1000000));
    return moment;
}
