#include "rules/config_keys.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <perfd/version.h>

#include "lib/memory.h"

#define COMM_BYTES_MAX 15
#define SIZE_BYTES_MIN (1 << 20)
#define SIZE_BYTES_MAX 0x1p40

int config_refuse(struct parser *parser, const char *format, ...)
{
    char cause[FAILURE_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    return failure_set(parser->failure, -EINVAL, "%s:%u: %s", parser->path, parser->line, cause);
}

static int set_events(struct parser *parser, const char *value)
{
    char *place = parser->config->events_place;
    struct failure cause;

    if (place[0])
        return config_refuse(parser, "events is already set at %s", place);
    if (events_parse(value, &parser->config->settings.events, &cause))
        return config_refuse(parser, "%s", cause.message);
    snprintf(place, sizeof(parser->config->events_place), "%.300s:%u", parser->path, parser->line);
    return 0;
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
    if (!off && (bytes < SIZE_BYTES_MIN || bytes > SIZE_BYTES_MAX))
        return config_refuse(parser, "expected a size from 1M to 1T, or off, not \"%.64s\"", value);
    parser->config->has_history_bytes = true;
    parser->config->history_bytes = (size_t)bytes;
    return 0;
}

static int set_kernel_memory(struct parser *parser, const char *value)
{
    double bytes = parse_bytes(value);

    if (parser->config->kernel_bytes)
        return config_refuse(parser, "kernel-memory is already set");
    if (bytes < SIZE_BYTES_MIN || bytes > SIZE_BYTES_MAX)
        return config_refuse(parser, "expected a size from 1M to 1T, not \"%.64s\"", value);
    parser->config->kernel_bytes = (size_t)bytes;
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
    if (strlen(value) >= PREFIX_MAX)
        return config_refuse(parser, "the prefix is longer than %d bytes", PREFIX_MAX - 1);
    if (has_prefix(opposite, value))
        return config_refuse(parser, "\"%s\" cannot both start and end a window", value);
    if (has_prefix(prefixes, value))
        return 0;
    if (prefixes->count == PREFIXES_MAX)
        return config_refuse(parser, "more than %d prefixes of one kind", PREFIXES_MAX);
    snprintf(prefixes->text[prefixes->count++], PREFIX_MAX, "%s", value);
    return 0;
}

static int add_start(struct parser *parser, const char *value)
{
    struct spellings *spellings = &parser->config->settings.spellings;

    return add_prefix(parser, &spellings->start_prefixes, &spellings->end_prefixes, value);
}

static int add_end(struct parser *parser, const char *value)
{
    struct spellings *spellings = &parser->config->settings.spellings;

    return add_prefix(parser, &spellings->end_prefixes, &spellings->start_prefixes, value);
}

static const struct key daemon_keys[] = {{"events", set_events, .repeats = true},
                                         {"history-size", set_history_size, .repeats = true},
                                         {"kernel-memory", set_kernel_memory, .repeats = true},
                                         {0}};
static const struct key marker_keys[] = {
    {"start", add_start, .repeats = true}, {"end", add_end, .repeats = true}, {0}};

static struct rule *current(struct parser *parser)
{
    return &parser->config->rules[parser->config->rule_count - 1];
}

void config_rule_add(struct config *config, const char *name)
{
    struct rule *rule = &config->rules[config->rule_count++];

    snprintf(rule->name, RULE_NAME_MAX, "%s", name);
    rule->options.max_overhead_percent = PERFD_DEFAULT_OVERHEAD_PERCENT;
    rule->options.privileged = true;
}

static int begin_rule(struct parser *parser, const char *name)
{
    struct config *config = parser->config;

    if (!name[0] || strlen(name) >= RULE_NAME_MAX)
        return config_refuse(parser, "a rule needs a name of up to %d bytes, as in [rule web]",
                             RULE_NAME_MAX - 1);
    for (size_t i = 0; i < config->rule_count; i++) {
        if (strcmp(config->rules[i].name, name) == 0)
            return config_refuse(parser, "there is already a rule named %s", name);
    }
    if (config->rule_count == CONFIG_RULES_MAX)
        return config_refuse(parser, "more than %d rules", CONFIG_RULES_MAX);
    config_rule_add(config, name);
    return 0;
}

static int end_rule(struct parser *parser)
{
    const struct rule *rule = current(parser);

    if (rule->exe[0] || rule->comm[0] || rule->unit[0] || rule->cgroup[0] || rule->has_user)
        return 0;
    parser->line = parser->section_line;
    return config_refuse(parser,
                         "rule %s would match every process; give it an exe, comm, unit, cgroup or "
                         "user, or use `perfd --all`",
                         rule->name);
}

static int set_text(struct parser *parser, char text[RULE_TEXT_MAX], const char *value)
{
    if (strlen(value) >= RULE_TEXT_MAX)
        return config_refuse(parser, "the value is longer than %d bytes", RULE_TEXT_MAX - 1);
    snprintf(text, RULE_TEXT_MAX, "%s", value);
    return 0;
}

static int set_exe(struct parser *parser, const char *value)
{
    if (value[0] != '/' && value[0] != '*')
        return config_refuse(parser,
                             "exe is matched against a whole path; write /path/to/%.64s or "
                             "*/%.64s",
                             value, value);
    return set_text(parser, current(parser)->exe, value);
}

static int set_comm(struct parser *parser, const char *value)
{
    int error = set_text(parser, current(parser)->comm, value);

    /* The kernel cuts names so. */
    if (!strpbrk(value, "*?["))
        current(parser)->comm[COMM_BYTES_MAX] = '\0';
    return error;
}

static int set_unit(struct parser *parser, const char *value)
{
    return set_text(parser, current(parser)->unit, value);
}

static int set_cgroup(struct parser *parser, const char *value)
{
    char *cgroup = current(parser)->cgroup;
    size_t length = strlen(value);

    if (value[0] != '/' && value[0] != '*')
        return config_refuse(parser, "cgroup is a path as /proc/PID/cgroup shows it, such as "
                                     "/system.slice");
    if (set_text(parser, cgroup, value))
        return -EINVAL;
    if (length == 1)
        snprintf(cgroup, RULE_TEXT_MAX, "*");
    else if (cgroup[length - 1] == '/')
        cgroup[length - 1] = '\0';
    return 0;
}

static int set_user(struct parser *parser, const char *value)
{
    bool numeric = !value[strspn(value, "0123456789")] && strlen(value) <= 10;
    const struct passwd *user = numeric ? NULL : getpwnam(value);
    unsigned long uid = user ? user->pw_uid : strtoul(value, NULL, 10);

    if ((!numeric && !user) || uid >= (uid_t)-1)
        return config_refuse(parser, "there is no user \"%.64s\"", value);
    current(parser)->has_user = true;
    current(parser)->uid = uid;
    return 0;
}

static int set_service(struct parser *parser, const char *value)
{
    return set_text(parser, current(parser)->service, value);
}

static int set_option(struct parser *parser, const char *value)
{
    struct failure cause;

    if (trace_options_parse(&current(parser)->options, parser->key->option, value, &cause))
        return config_refuse(parser, "%s", cause.message);
    return 0;
}

#define OPTION_KEY(id, kind, later, field, flag, ...)                                              \
    {&(flag)[2], set_option, ATTACH_REPEATS(kind), ATTACH_##id},

static const struct key rule_keys[] = {
    {"exe", .set = set_exe},       {"comm", .set = set_comm}, {"unit", .set = set_unit},
    {"cgroup", .set = set_cgroup}, {"user", .set = set_user}, {"service", .set = set_service},
    ATTACH_OPTIONS(OPTION_KEY){0},
};

_Static_assert(ARRAY_LENGTH(rule_keys) <= 32, "keys_seen has a bit for each");

const struct section config_sections[] = {{"daemon", .keys = daemon_keys},
                                          {"markers", .keys = marker_keys},
                                          {"rule", rule_keys, begin_rule, end_rule},
                                          {0}};
