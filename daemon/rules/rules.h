/* What perfd does with no client: rules, saved attaches, the history and the figures by service. */
#pragma once

#include "rules/discovery.h"
#include "rules/history.h"
#include "rules/ledger.h"
#include "rules/saved.h"

struct rules {
    struct discovery *discovery;
    struct history *history; /* null if none is kept */
    struct ledger ledger;
    struct saved saved;
};

/*
 * Runs the event loop until saved attaches and rules are in force, for 30 s at most. `rules` starts
 * as all zeroes. With no `socket` nothing is saved, and with no `state_directory` no history kept.
 */
int rules_start(struct rules *rules, struct manager *manager, const struct config *config,
                const char *socket, const char *state_directory, struct failure *failure);

/* Comes before manager_stop. */
void rules_stop(struct rules *rules);

/* Once the event loop has ended, and before manager_free. */
void rules_free(struct rules *rules);
