/*
 * Keeps the history of the processes that rules attach. Their figures are cut each minute, and a
 * thread of its own does all that touches the file. Whatever goes wrong stops only the history, and
 * while the disk cannot be written its figures wait in memory.
 */
#pragma once

#include "lib/writer.h"
#include "rules/archive.h"
#include "rules/config.h"
#include "session/manager.h"

#define HISTORY_DEFAULT_DIRECTORY "/var/lib/perfd"
#define HISTORY_DEFAULT_BYTES (256 << 20)
#define HISTORY_CUT_S 60
/* Of figures that wait for the disk; any more are dropped. */
#define HISTORY_QUEUE_BYTES (64 << 20)
/* Beside that, for the record of when figures were dropped. */
#define HISTORY_GAPS_BYTES (4 << 20)
#define HISTORY_QUERIES_MAX 16

struct history;

/* It records from now on, but opens no file yet. */
int history_new(struct manager *manager, const struct config *config, const char *directory,
                struct history **result);

/* The rest do no harm with a null history. */

/* When perfd begins to stop: writes without waiting for the probes to close, which can take
 * minutes. */
void history_hurry(struct history *history);

/* Once the event loop has ended: writes what is left. */
void history_free(struct history *history);

/* Takes up the configuration, and tries again if the history has stopped. */
void history_reload(struct history *history);

/* Calls `done` exactly once, perhaps before it returns. What is not yet written is included. */
void history_ask(struct history *history, struct history_query *query);

/* The interface's HistoryState, as the field "history". */
void history_describe(const struct history *history, struct writer *out);
