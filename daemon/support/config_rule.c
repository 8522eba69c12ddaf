/* The [rule NAME] sections. */
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "support/config_keys.h"
#include "support/memory.h"

#define COMM_BYTES_MAX 15

static struct rule *current(struct parser *parser)
{
    return &parser->config->rules[parser->config->rule_count - 1];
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
    config->rule_count++;
    snprintf(current(parser)->name, RULE_NAME_MAX, "%s", name);
    current(parser)->max_overhead_percent = RULE_OVERHEAD_PERCENT;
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

static int set_events(struct parser *parser, const char *value)
{
    return config_set_events(parser, value, current(parser)->events, current(parser)->events_place);
}

static int add_wanted(struct parser *parser, enum wanted_kind kind, const char *value)
{
    struct failure cause;

    if (wanted_add(&current(parser)->wanted, kind, value, &cause))
        return config_refuse(parser, "%s", cause.message);
    return 0;
}

static int add_function(struct parser *parser, const char *value)
{
    return add_wanted(parser, WANTED_FUNCTION, value);
}

static int add_pair(struct parser *parser, const char *value)
{
    return add_wanted(parser, WANTED_PAIR, value);
}

static int set_flag(struct parser *parser, bool *flag, const char *value)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};

    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            *flag = i % 2;
            return 0;
        }
    }
    return config_refuse(parser, "expected yes or no, not \"%.64s\"", value);
}

static int set_whole_process(struct parser *parser, const char *value)
{
    return set_flag(parser, &current(parser)->whole_process, value);
}

static int set_enable_ghc_events(struct parser *parser, const char *value)
{
    return set_flag(parser, &current(parser)->enable_ghc_events, value);
}

static int set_max_overhead(struct parser *parser, const char *value)
{
    char *end;
    double percent = strtod(value, &end);

    if (strcasecmp(value, "off") == 0) {
        current(parser)->max_overhead_percent = 0;
        return 0;
    }
    end += strspn(end, " ");
    if (!(percent >= OVERHEAD_PERCENT_MIN && percent <= 100) || end[*end == '%'])
        return config_refuse(parser, "expected a percentage from %g to 100, or off, not \"%.64s\"",
                             OVERHEAD_PERCENT_MIN, value);
    current(parser)->max_overhead_percent = percent;
    return 0;
}

static const struct key rule_keys[] = {
    {"exe", set_exe, false},
    {"comm", set_comm, false},
    {"unit", set_unit, false},
    {"cgroup", set_cgroup, false},
    {"user", set_user, false},
    {"service", set_service, false},
    {"events", set_events, false},
    {"func", add_function, true},
    {"usdt", add_pair, true},
    {"whole-process", set_whole_process, false},
    {"enable-ghc-events", set_enable_ghc_events, false},
    {"max-overhead", set_max_overhead, false},
    {0},
};

const struct section config_rule_section = {"rule", rule_keys, begin_rule, end_rule};
