#include "history/stored.h"

#include "history/packing.h"

uint64_t stored_add_metric(struct database *database, sqlite3_stmt *row, int column,
                           struct stat_summary *into)
{
    struct stat_summary moments = {.count = database_count(database, row, column),
                                   .total = database_count(database, row, column + 1),
                                   .min = database_count(database, row, column + 2),
                                   .max = database_count(database, row, column + 3)};
    const uint8_t *packed = sqlite3_column_blob(row, column + 4);

    if (!packing_merge(into, moments, packed, sqlite3_column_bytes(row, column + 4)))
        database_damaged(database, "a distribution does not fit its statistics");
    return database_count(database, row, column + 5);
}

void stored_add_seconds(struct database *database, sqlite3_stmt *row, int column,
                        uint8_t into[HOUR_S / 8])
{
    const uint8_t *seconds = sqlite3_column_blob(row, column);

    if (!seconds || sqlite3_column_bytes(row, column) != HOUR_S / 8) {
        database_damaged(database, "a bad value of seconds");
        return;
    }
    for (size_t i = 0; i < HOUR_S / 8; i++)
        into[i] |= seconds[i];
}

void stored_add_sums(struct database *database, sqlite3_stmt *row, int column, uint64_t *sums,
                     int count)
{
    for (int i = 0; i < count; i++)
        sums[i] += database_count(database, row, column + i);
}
