#include "support/config_keys.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define HISTORY_BYTES_MIN (1 << 20)
#define HISTORY_BYTES_MAX 0x1p40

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

/* Such as 64M, 1.5G or 512 MiB, in powers of 1024. Returns 0 if it is none. */
static double parse_bytes(const char *text)
{
    static const char prefixes[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    const char *prefix;

    if (end != text + strspn(text, "0123456789."))
        return 0;
    end += strspn(end, " ");
    if (!*end)
        return bytes;
    prefix = strchr(prefixes, toupper((unsigned char)*end++));
    if (!prefix || (*end && strcasecmp(end, "B") != 0 && strcasecmp(end, "iB") != 0))
        return 0;
    return bytes * (double)(1024ULL << 10 * (prefix - prefixes));
}

static int set_history_size(struct parser *parser, const char *value)
{
    bool off = strcasecmp(value, "off") == 0 || strcmp(value, "0") == 0;
    double bytes = parse_bytes(value);

    if (parser->config->has_history_bytes)
        return config_refuse(parser, "history-size is already set");
    if (!off && (bytes < HISTORY_BYTES_MIN || bytes > HISTORY_BYTES_MAX))
        return config_refuse(parser, "expected a size from 1M to 1T, or off, not \"%.64s\"", value);
    parser->config->has_history_bytes = true;
    parser->config->history_bytes = (size_t)bytes;
    return 0;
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

static const struct key daemon_keys[] = {
    {"events", set_events, true}, {"history-size", set_history_size, true}, {0}};
static const struct key marker_keys[] = {{"start", add_start, true}, {"end", add_end, true}, {0}};

const struct section config_daemon_section = {.name = "daemon", .keys = daemon_keys};
const struct section config_markers_section = {.name = "markers", .keys = marker_keys};
