/* A reading of the history as a report of windows by tag. It needs nothing of the event loop's. */
#pragma once

#include "history/store.h"
#include "support/writer.h"

/* Writes the field "report". `stopped` is a note, or null. */
void report_history(struct writer *out, const struct store_filter *filter,
                    const struct store_reading *reading, const char *stopped);
