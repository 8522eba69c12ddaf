#include "rules/rule.h"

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

const struct rule *rule_find(const struct rule *rules, size_t count,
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

void rule_service(const struct rule *rule, const struct identity *identity,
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
