#include "query/range.h"

#include "lib/clock.h"
#include "support/moment.h"
#include "support/text.h"

/* A bound that is not given is 0. */
static bool read_bound(const struct options *options, enum option_id id, int64_t now_ns,
                       int64_t *unix_ns)
{
    *unix_ns = 0;
    if (!options->values[id] || moment_parse(options->values[id], now_ns, unix_ns) == 0)
        return true;
    text_say("%s needs " MOMENT_FORMS ", not '%s'", option_specs[id].name, options->values[id]);
    return false;
}

bool range_check(const struct options *options)
{
    int64_t now_ns = clock_read_ns(CLOCK_REALTIME), since_ns, until_ns;

    if (!read_bound(options, OPTION_SINCE, now_ns, &since_ns) ||
        !read_bound(options, OPTION_UNTIL, now_ns, &until_ns))
        return false;
    if ((options->given & OPTIONS_RANGE) && options->duration_ns)
        text_say("--duration looks ahead, and --since, --until and --build look back; give one or "
                 "the other");
    else if (since_ns > now_ns)
        text_say("--since is %s, which is still to come", moment_text(since_ns).text);
    else if (until_ns && since_ns >= until_ns)
        text_say("--since is %s, which is not before --until, %s", moment_text(since_ns).text,
                 moment_text(until_ns).text);
    else
        return true;
    return false;
}

void range_add(const struct options *options, json_t *request)
{
    int64_t now_ns = clock_read_ns(CLOCK_REALTIME), unix_ns;

    if (read_bound(options, OPTION_SINCE, now_ns, &unix_ns) && unix_ns)
        json_object_set_new(request, "since_unix_ns", json_integer(unix_ns));
    if (read_bound(options, OPTION_UNTIL, now_ns, &unix_ns) && unix_ns)
        json_object_set_new(request, "until_unix_ns", json_integer(unix_ns));
    if (options->values[OPTION_BUILD])
        json_object_set_new(request, "build_id", json_string(options->values[OPTION_BUILD]));
}
