/* Which rule a process falls under, and which service it belongs to. */
#pragma once

#include "lib/identity.h"
#include "rules/config.h"

/* The first rule that matches, or null. */
const struct rule *rule_find(const struct rule *rules, size_t count,
                             const struct identity *identity);

/* The name that the process's figures go by in metrics. `rule` may be null. */
void rule_service(const struct rule *rule, const struct identity *identity,
                  char service[RULE_TEXT_MAX]);
