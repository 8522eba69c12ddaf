#include "history/expiry.h"

#include "history/schema.h"
#include "history/store.h"

#define KEPT_S ((STORE_KEPT_DAYS * 24ULL + 1) * HOUR_S) /* from the start of an hour */

/* Returns for how long perfd has run with this file. */
static uint64_t note_clock(struct database *database, struct expiry_clock now)
{
    uint64_t ran_s;

    database_run(database, database_query(database, SCHEMA_CLOCKS, ""));
    /* A file with no reading yet has its last hour for one. */
    database_run(database, database_query(database,
                                          "INSERT INTO clocks (ran_s, unix_s) SELECT 0, hour FROM "
                                          "periods WHERE NOT EXISTS (SELECT 1 FROM clocks) "
                                          "ORDER BY hour DESC LIMIT 1",
                                          ""));
    ran_s = now.passed_s +
            database_run(database, database_query(database, "SELECT max(ran_s) FROM clocks", ""));
    database_run(database, database_query(database,
                                          "DELETE FROM clocks WHERE ran_s <= ?1 - ?3 OR "
                                          "unix_s + (?1 - ran_s) BETWEEN ?2 - ?4 AND ?2 + ?4",
                                          "iiii", ran_s, now.unix_s, (uint64_t)KEPT_S,
                                          (uint64_t)EXPIRY_SLACK_S));
    database_run(database,
                 database_query(database, "INSERT INTO clocks (ran_s, unix_s) VALUES (?, ?)", "ii",
                                ran_s, now.unix_s));
    return ran_s;
}

void expiry_apply(struct database *database, struct expiry_clock now)
{
    uint64_t ran_s = note_clock(database, now);

    database_run(database,
                 database_query(database,
                                "DELETE FROM periods WHERE "
                                "hour <= (SELECT min(unix_s - ran_s) FROM clocks) + ?1 - ?2 OR "
                                "hour > (SELECT max(unix_s - ran_s) FROM clocks) + ?1 + ?3",
                                "iii", ran_s, (uint64_t)KEPT_S, (uint64_t)HOUR_S));
}
