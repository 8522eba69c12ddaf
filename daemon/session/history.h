/*
 * Keeps the history of the processes that rules attach. Their figures are cut each minute, and a
 * thread of its own does all that touches the file. Whatever goes wrong stops only the history.
 */
#pragma once

#include "history/store.h"
#include "session/session.h"
#include "support/writer.h"

#define HISTORY_DEFAULT_DIRECTORY "/var/lib/perfd"
#define HISTORY_DEFAULT_BYTES (256 << 20)
#define HISTORY_CUT_S 60
/* Of figures that wait for the disk; any more are dropped. */
#define HISTORY_QUEUE_BYTES (64 << 20)
#define HISTORY_QUERIES_MAX 16

struct history_query {
    struct store_filter filter; /* its texts must last until `done` */
    /* On the history's thread, unless it fails. `stopped` says why nothing is added, or is null. */
    void (*read)(struct history_query *query, const struct store_reading *reading,
                 const char *stopped);
    /* Then on the event loop. */
    void (*done)(struct history_query *query, const struct failure *failure);
};

/* Sets `manager->history`. It records from now on, but opens no file yet. */
int history_new(struct manager *manager, const char *directory);

/* The rest do no harm with a null history. */

/* When perfd begins to stop: writes without waiting for the probes to close, which can take
 * minutes. */
void history_hurry(struct history *history);

/* Once the event loop has ended: writes what is left. */
void history_free(struct history *history);

/* Takes up the configuration, and tries again if the history has stopped. */
void history_reload(struct history *history);

/* For session.c: a rule has attached it; its program has gone; it has ended or is detached. */
void history_begin(struct session *session);
void history_cut(struct session *session);
void history_end(struct session *session);

/* Calls `done` exactly once, perhaps before it returns. What is not yet written is included. */
void history_ask(struct history *history, struct history_query *query);

/* The interface's HistoryState, as the field "history". */
void history_describe(const struct history *history, struct writer *out);
