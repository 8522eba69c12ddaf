#include "session/rules.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static bool fits(const char *pattern, const char *text, int flags)
{
    return !pattern[0] || fnmatch(pattern, text, flags | FNM_NOESCAPE) == 0;
}

/* As in systemctl, a unit's name needs no ".service". */
static bool unit_fits(const char *pattern, const char *unit)
{
    char service[RULE_TEXT_MAX + sizeof(".service")];

    snprintf(service, sizeof(service), "%s.service", pattern);
    return !pattern[0] || (unit[0] && (fits(pattern, unit, 0) || fits(service, unit, 0)));
}

const struct rule *rules_match(const struct rule *rules, size_t count,
                               const struct identity *identity)
{
    for (const struct rule *rule = rules; identity->exe[0] && rule < rules + count; rule++) {
        if (fits(rule->exe, identity->exe, 0) && fits(rule->comm, identity->comm, 0) &&
            unit_fits(rule->unit, identity->unit) &&
            fits(rule->cgroup, identity->cgroup, FNM_LEADING_DIR) &&
            (!rule->has_user || rule->uid == identity->uid))
            return rule;
    }
    return NULL;
}

int rules_options(const struct rule *rule, const struct event_list *default_events,
                  struct trace_options *options, struct failure *failure)
{
    struct failure cause;

    *options = (struct trace_options){.has_events = true,
                                      .events = *default_events,
                                      .wanted = rule->wanted,
                                      .whole_process = rule->whole_process,
                                      .enable_ghc_events = rule->enable_ghc_events,
                                      .max_overhead_percent = rule->max_overhead_percent,
                                      .privileged = true};
    if (rule->events[0] && events_parse(rule->events, &options->events, &cause))
        return failure_set(failure, -EINVAL, "%s: %s", rule->events_place, cause.message);
    return 0;
}

void rules_service(const struct rule *rule, const struct identity *identity,
                   char service[RULE_TEXT_MAX])
{
    const char *suffix = strrchr(identity->unit, '.');

    if (rule && rule->service[0])
        snprintf(service, RULE_TEXT_MAX, "%s", rule->service);
    else if (suffix && strcmp(suffix, ".service") == 0)
        snprintf(service, RULE_TEXT_MAX, "%.*s", (int)(suffix - identity->unit), identity->unit);
    else
        snprintf(service, RULE_TEXT_MAX, "%s", identity->comm[0] ? identity->comm : "(no name)");
}
