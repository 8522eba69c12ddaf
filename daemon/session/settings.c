#include "session/settings.h"

#include <errno.h>
#include <stdlib.h>

#include "session/rules.h"
#include "support/memory.h"

static int load(const struct settings_source *source, struct settings *settings,
                struct failure *failure)
{
    struct config *config = &settings->config;
    struct trace_options options;
    struct failure cause;

    if (config_load(config, source->config_path ? source->config_path : CONFIG_DEFAULT_PATH,
                    source->config_path != NULL, failure))
        return failure->code;
    if (events_parse(config->events[0] ? config->events : EVENTS_DEFAULT, &settings->events,
                     &cause))
        return failure_set(failure, -EINVAL, "%s: %s", config->events_place, cause.message);
    if (source->events && events_parse(source->events, &settings->events, &cause))
        return failure_set(failure, -ENOEXEC, "--events: %s", cause.message);
    for (size_t i = 0; i < config->rule_count; i++) {
        if (rules_options(&config->rules[i], &settings->events, &options, failure))
            return failure->code;
    }
    if (source->ignore_rules)
        config->rule_count = 0;
    else if (source->all)
        config->rules[config->rule_count++] =
            (struct rule){.name = "--all", .max_overhead_percent = RULE_OVERHEAD_PERCENT};
    return 0;
}

int settings_load(const struct settings_source *source, struct settings *settings,
                  struct failure *failure)
{
    struct settings *fresh = memory_zeroed(1, sizeof(*fresh));
    int error = load(source, fresh, failure);

    if (!error)
        *settings = *fresh;
    free(fresh);
    return error;
}
