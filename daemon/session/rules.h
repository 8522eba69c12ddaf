/* Which rule a process falls under, and what that rule asks for. */
#pragma once

#include "session/manager.h"

/* The first rule that matches, or null. */
const struct rule *rules_match(const struct rule *rules, size_t count,
                               const struct identity *identity);

/* Fails, naming file and line, if the rule's events are wrong. */
int rules_options(const struct rule *rule, const struct event_list *default_events,
                  struct trace_options *options, struct failure *failure);

/* The name that the process's figures go by in metrics. `rule` may be null. */
void rules_service(const struct rule *rule, const struct identity *identity,
                   char service[RULE_TEXT_MAX]);
