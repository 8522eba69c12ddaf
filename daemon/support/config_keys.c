#include "support/config_keys.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

int config_refuse(struct parser *parser, const char *format, ...)
{
    char cause[FAILURE_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    return failure_set(parser->failure, -EINVAL, "%s:%u: %s", parser->path, parser->line, cause);
}

int config_set_events(struct parser *parser, const char *value, char events[CONFIG_EVENTS_MAX],
                      char place[CONFIG_PLACE_MAX])
{
    if (strlen(value) >= CONFIG_EVENTS_MAX)
        return config_refuse(parser, "the list of events is longer than %d bytes",
                             CONFIG_EVENTS_MAX - 1);
    snprintf(events, CONFIG_EVENTS_MAX, "%s", value);
    snprintf(place, CONFIG_PLACE_MAX, "%.300s:%u", parser->path, parser->line);
    return 0;
}

static int set_events(struct parser *parser, const char *value)
{
    struct config *config = parser->config;

    if (config->events_place[0])
        return config_refuse(parser, "events is already set at %s", config->events_place);
    return config_set_events(parser, value, config->events, config->events_place);
}

static bool has_prefix(const struct prefixes *prefixes, const char *text)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        if (strcmp(prefixes->text[i], text) == 0)
            return true;
    }
    return false;
}

static int add_prefix(struct parser *parser, struct prefixes *prefixes,
                      const struct prefixes *opposite, const char *value)
{
    if (strlen(value) >= CONFIG_PREFIX_MAX)
        return config_refuse(parser, "the prefix is longer than %d bytes", CONFIG_PREFIX_MAX - 1);
    if (has_prefix(opposite, value))
        return config_refuse(parser, "\"%s\" cannot both start and end a window", value);
    if (has_prefix(prefixes, value))
        return 0;
    if (prefixes->count == CONFIG_PREFIXES_MAX)
        return config_refuse(parser, "more than %d prefixes of one kind", CONFIG_PREFIXES_MAX);
    snprintf(prefixes->text[prefixes->count++], CONFIG_PREFIX_MAX, "%s", value);
    return 0;
}

static int add_start(struct parser *parser, const char *value)
{
    return add_prefix(parser, &parser->config->start_prefixes, &parser->config->end_prefixes,
                      value);
}

static int add_end(struct parser *parser, const char *value)
{
    return add_prefix(parser, &parser->config->end_prefixes, &parser->config->start_prefixes,
                      value);
}

static const struct key daemon_keys[] = {{"events", set_events, true}, {0}};
static const struct key marker_keys[] = {{"start", add_start, true}, {"end", add_end, true}, {0}};

const struct section config_daemon_section = {.name = "daemon", .keys = daemon_keys};
const struct section config_markers_section = {.name = "markers", .keys = marker_keys};
