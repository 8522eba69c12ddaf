#include "session/look.h"

#include <stdlib.h>
#include <unistd.h>

#include "session/rules.h"
#include "session/survey.h"
#include "support/log.h"

/* A first look comes before a second of the same process. */
static int compare_pids(const void *a, const void *b)
{
    pid_t left = *(const pid_t *)a, right = *(const pid_t *)b;

    return abs(left) != abs(right) ? abs(left) - abs(right) : (left < right) - (left > right);
}

static bool is_worth_tracing(struct look *look, const struct rule *rule, pid_t pid)
{
    bool *told = &look->told_unmet[rule - look->rules];
    struct survey survey;

    survey_process_for(look->cache, pid, &rule->wanted, &survey);
    if (survey.unmet[0] && !*told) {
        log_info("rule %s: so far, process %d has nothing for %s", rule->name, pid, survey.unmet);
        *told = true;
    }
    return survey.c_markers || survey.haskell_markers || survey.has_wanted;
}

void look_run(struct job *job)
{
    struct look *look = (struct look *)job;
    bool can_change = false;
    pid_t last = 0;

    for (size_t i = 0; i < look->rule_count; i++)
        can_change |= look->rules[i].has_user || look->rules[i].unit[0] || look->rules[i].cgroup[0];
    if (look->everyone)
        look->pids = identity_list_pids(&look->count);
    qsort(look->pids, look->count, sizeof(*look->pids), compare_pids);
    for (size_t i = 0; i < look->count; i++) {
        pid_t asked = look->pids[i], pid = abs(asked);
        struct identity identity;
        const struct rule *rule;

        look->pids[i] = 0;
        if (pid == last || pid == getpid() || identity_read(pid, &identity))
            continue;
        last = pid;
        rule = rules_match(look->rules, look->rule_count, &identity);
        if (rule)
            look->pids[i] = is_worth_tracing(look, rule, pid) ? pid : 0;
        else if (asked > 0 && can_change && identity.exe[0])
            look->pids[i] = -pid;
    }
}
