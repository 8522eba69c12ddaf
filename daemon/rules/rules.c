#include "rules/rules.h"

#include <stdio.h>
#include <string.h>

#include "lib/clock.h"

#define START_PATIENCE_NS (30 * NS_PER_S)

static void finish_work(struct manager *manager, uint64_t deadline_ns)
{
    while (manager->work && clock_now_ns() < deadline_ns)
        sd_event_run(manager->loop, NS_PER_S / 1000);
}

int rules_start(struct rules *rules, struct manager *manager, const struct config *config,
                const char *socket, const char *state_directory, struct failure *failure)
{
    uint64_t deadline_ns = clock_now_ns() + START_PATIENCE_NS;
    int error = discovery_new(manager, config, &rules->discovery);

    if (error >= 0 && state_directory)
        error = history_new(manager, config, state_directory, &rules->history);
    if (error < 0)
        return failure_set(failure, error, "cannot set up the event loop: %s", strerror(-error));
    ledger_listen(&rules->ledger, manager);
    if (socket)
        snprintf(rules->saved.path, sizeof(rules->saved.path), "%s.state", socket);
    saved_restore(&rules->saved, manager);
    finish_work(manager, deadline_ns);
    if (discovery_reload(rules->discovery, failure))
        return failure->code;
    finish_work(manager, deadline_ns);
    /* Last, so that nothing waits while a large file is checked. */
    history_reload(rules->history);
    return 0;
}

void rules_stop(struct rules *rules)
{
    discovery_stop(rules->discovery);
    history_hurry(rules->history);
}

void rules_free(struct rules *rules)
{
    history_free(rules->history);
    discovery_free(rules->discovery);
    ledger_clear(&rules->ledger);
}
