/* Adding what a row of the file holds, from `column` on, to figures in memory. */
#pragma once

#include "history/database.h"
#include "history/digest.h"

/* For the METRIC_COLUMNS. Returns their uncounted_ns. */
uint64_t stored_add_metric(struct database *database, sqlite3_stmt *row, int column,
                           struct stat_summary *into);
void stored_add_seconds(struct database *database, sqlite3_stmt *row, int column,
                        uint8_t into[HOUR_S / 8]);
void stored_add_sums(struct database *database, sqlite3_stmt *row, int column, uint64_t *sums,
                     int count);
