#include "history/database.h"
#include "history/digest.h"
#include "history/packing.h"
#include "history/schema.h"
#include "history/store.h"
#include "history/store_health.h"
#include "history/stored.h"
#include "lib/clock.h"

#define SET_BACK                                                                                   \
    "the host's clock was set back, so an hour of these figures was recorded twice, and holds "    \
    "windows of another time too"
#define KEPT_S ((EXPIRY_KEPT_DAYS * 24ULL + 1) * HOUR_S) /* from the start of an hour */

/* Returns for how long perfd has run with this file. */
static uint64_t note_clock(struct database *database, struct expiry_clock now)
{
    uint64_t ran_s;

    database_run(database, SCHEMA_CLOCKS, "");
    /* A file with no reading yet has its last hour for one. */
    database_run(database,
                 "INSERT INTO clocks (ran_s, unix_s) SELECT 0, hour FROM "
                 "periods WHERE NOT EXISTS (SELECT 1 FROM clocks) "
                 "ORDER BY hour DESC LIMIT 1",
                 "");
    ran_s = now.passed_s + database_run(database, "SELECT max(ran_s) FROM clocks", "");
    database_run(database,
                 "DELETE FROM clocks WHERE ran_s <= ?1 - ?3 OR "
                 "unix_s + (?1 - ran_s) BETWEEN ?2 - ?4 AND ?2 + ?4",
                 "iiii", ran_s, now.unix_s, (uint64_t)KEPT_S, (uint64_t)EXPIRY_SLACK_S);
    database_run(database, "INSERT INTO clocks (ran_s, unix_s) VALUES (?, ?)", "ii", ran_s,
                 now.unix_s);
    return ran_s;
}

/* Within a transaction that writes: deletes the periods that are too old, or still to come. */
static void expiry_apply(struct database *database, struct expiry_clock now)
{
    uint64_t ran_s = note_clock(database, now);

    database_run(database,
                 "DELETE FROM periods WHERE "
                 "hour <= (SELECT min(unix_s - ran_s) FROM clocks) + ?1 - ?2 OR "
                 "hour > (SELECT max(unix_s - ran_s) FROM clocks) + ?1 + ?3",
                 "iii", ran_s, (uint64_t)KEPT_S, (uint64_t)HOUR_S);
}

static void write_metric(struct database *database, uint64_t tag, const struct figures *figures,
                         const struct legend_entry *metric)
{
    sqlite3_stmt *row = database_query(
        database, "SELECT " METRIC_COLUMNS " FROM metrics WHERE (tag, name, corrected) = (?, ?, ?)",
        "iti", tag, metric->name, (uint64_t)metric->corrected);
    uint64_t uncounted_ns = figures_uncounted_ns(figures, metric->slot);
    uint8_t packed[PACKED_BYTES_MAX];
    struct stat_summary sum = {0};

    while (database_step(database, row))
        uncounted_ns += stored_add_metric(database, row, 0, &sum);
    stat_merge(&sum, &figures->stats[metric->slot]);
    database_run(database,
                 "INSERT INTO metrics (tag, name, corrected, unit, " METRIC_COLUMNS
                 ") VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO "
                 "UPDATE SET (" METRIC_COLUMNS ") = (?5, ?6, ?7, ?8, ?9, ?10)",
                 "ititiiiibi", tag, metric->name, (uint64_t)metric->corrected, metric->unit,
                 sum.count, sum.total, sum.min, sum.max, packed, packing_pack(&sum, packed),
                 uncounted_ns);
    stat_clear(&sum);
}

static void write_statuses(struct database *database, uint64_t tag, const struct statuses *statuses)
{
    for (size_t i = 0; i < statuses->count; i++)
        database_run(database,
                     "INSERT INTO statuses (tag, class, count) VALUES (?1, ?2, ?3) "
                     "ON CONFLICT DO UPDATE SET count = count + ?3",
                     "iii", tag, (uint64_t)status_class(statuses->list[i].status),
                     statuses->list[i].count);
}

/* Returns the wall time of the slowest window that is not kept. */
static uint64_t write_slowest(struct database *database, uint64_t id, const struct digest_tag *tag,
                              uint64_t hour_unix_ns, uint64_t dropped_ns)
{
    sqlite3_stmt *excess;

    for (size_t i = 0; i < tag->window_count && tag->windows[i].wall_ns > dropped_ns; i++) {
        const struct digest_window *window = &tag->windows[i];

        database_run(database,
                     "INSERT INTO slowest (tag, wall_ns, start_ns, fields) "
                     "VALUES (?, ?, ?, ?)",
                     "iiit", id, window->wall_ns, window->start_unix_ns - hour_unix_ns,
                     window->json);
        if (i == STORE_SLOW_KEPT)
            break;
    }
    excess = database_query(database,
                            "DELETE FROM slowest WHERE id IN (SELECT id FROM slowest WHERE tag = ? "
                            "ORDER BY wall_ns DESC LIMIT -1 OFFSET ?) RETURNING wall_ns",
                            "ii", id, (uint64_t)STORE_SLOW_KEPT);
    while (database_step(database, excess)) {
        if (database_count(database, excess, 0) > dropped_ns)
            dropped_ns = database_count(database, excess, 0);
    }
    return dropped_ns > tag->dropped_ns ? dropped_ns : tag->dropped_ns;
}

/* Returns its id, or 0 if the period has none such. Adds what it has to the last two. */
static uint64_t find_tag(struct database *database, uint64_t period, const char *text,
                         uint64_t *sums, uint64_t *dropped_ns)
{
    sqlite3_stmt *row = database_query(
        database, "SELECT id, dropped_ns, " TAG_COLUMNS " FROM tags WHERE (period, text) = (?, ?)",
        "it", period, text);
    uint64_t id = 0;

    while (database_step(database, row)) {
        id = database_count(database, row, 0);
        *dropped_ns = database_count(database, row, 1);
        stored_add_sums(database, row, 2, sums, TAG_STORED_SUMS);
    }
    return id;
}

static void write_tag(struct database *database, uint64_t period, const struct digest *digest,
                      const struct digest_tag *tag, uint64_t *tag_count)
{
    uint64_t sums[TAG_STORED_SUMS], dropped_ns = 0, id;
    const char *text = tag->text;

    memcpy(sums, tag->figures.sums, sizeof(sums));
    id = find_tag(database, period, text, sums, &dropped_ns);
    /* Each process of a service has its own quota of paths that do not exist. */
    if (!id &&
        *tag_count >= STORE_TAGS_MAX / (statuses_all_refused(&tag->figures.statuses) ? 2U : 1U)) {
        text = TAG_OVERFLOW;
        id = find_tag(database, period, text, sums, &dropped_ns);
    }
    if (!id) {
        id = database_run(database, "INSERT INTO tags (period, text) VALUES (?, ?) RETURNING id",
                          "it", period, text);
        ++*tag_count;
    }
    for (size_t i = 0; i < digest->legend.count; i++) {
        if (figures_stat(&tag->figures, digest->legend.entries[i].slot)->count)
            write_metric(database, id, &tag->figures, &digest->legend.entries[i]);
    }
    write_statuses(database, id, &tag->figures.statuses);
    dropped_ns = write_slowest(database, id, tag, digest->hour_unix_ns, dropped_ns);
    database_run(database,
                 "UPDATE tags SET (dropped_ns, " TAG_COLUMNS
                 ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
                 "?) WHERE id = ?",
                 "iIi", dropped_ns, sums, (size_t)TAG_STORED_SUMS, id);
}

/* Returns its id. */
static uint64_t write_period(struct database *database, const struct digest *digest)
{
    uint64_t hour = digest->hour_unix_ns / NS_PER_S, sums[PERIOD_SUMS], id = 0;
    sqlite3_stmt *row = database_query(database,
                                       "SELECT id, seconds, " PERIOD_COLUMNS
                                       " FROM periods WHERE (hour, " SOURCE_COLUMNS
                                       ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) LIMIT 1",
                                       "iT", hour, digest->source, (size_t)SOURCE_TEXTS);
    uint8_t seconds[sizeof(digest->seconds)];

    memcpy(sums, digest->sums, sizeof(sums));
    memcpy(seconds, digest->seconds, sizeof(seconds));
    while (database_step(database, row)) {
        id = database_count(database, row, 0);
        stored_add_seconds(database, row, 1, seconds);
        stored_add_sums(database, row, 2, sums, PERIOD_SUMS);
    }
    if (!id)
        id = database_run(database,
                          "INSERT INTO periods (hour, " SOURCE_COLUMNS
                          ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                          "iT", hour, digest->source, (size_t)SOURCE_TEXTS);
    database_run(database,
                 "UPDATE periods SET first_ns = min(ifnull(first_ns, ?1), ?1), "
                 "last_ns = max(ifnull(last_ns, ?2), ?2), (pid, seconds, " PERIOD_COLUMNS
                 ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
                 "iiibIi", digest->first_unix_ns - digest->hour_unix_ns,
                 digest->last_unix_ns - digest->hour_unix_ns, digest->pid, seconds, sizeof(seconds),
                 sums, (size_t)PERIOD_SUMS, id);
    return id;
}

static void write_digest(struct database *database, const struct digest *digest,
                         uint64_t now_unix_s)
{
    uint64_t period = write_period(database, digest);
    uint64_t tag_count =
        database_run(database, "SELECT count(*) FROM tags WHERE period = ?", "i", period);

    for (size_t i = 0; i < digest->remark_count; i++)
        database_run(database,
                     "INSERT OR IGNORE INTO remarks (period, metric, text) VALUES (?, ?, ?)", "itt",
                     period, digest->remarks[i].metric, digest->remarks[i].text);
    database_run(database,
                 "INSERT OR IGNORE INTO remarks (period, metric, text) SELECT id, '', ? "
                 "FROM periods WHERE id = ? AND hour + last_ns / 1000000000 > ?",
                 "tii", SET_BACK, period, now_unix_s + EXPIRY_SLACK_S);
    for (const struct digest_tag *tag = digest->tags; tag; tag = tag->hh.next)
        write_tag(database, period, digest, tag, &tag_count);
    store_health_write(database, period, &digest->health);
}

static void complete_schema(struct database *database)
{
#define LATER(name)                                                                                \
    {                                                                                              \
        name, SCHEMA_ADD_TAG_COLUMN(name)                                                          \
    }
    static const struct {
        const char *name, *adding;
    } columns[] = {LATER("broken"),
                   LATER("evicted"),
                   LATER("late_ends"),
                   LATER("hung_up"),
                   LATER("reduced"),
                   LATER("without_wakeups"),
                   LATER("without_slices"),
                   LATER("without_collections"),
                   LATER("without_forks"),
                   LATER("without_switches"),
                   LATER("cpu_estimates"),
                   LATER("cpu_estimated_ns"),
                   LATER("with_forks_estimates"),
                   LATER("with_forks_estimated_ns"),
                   LATER("shared")};

    if (database_run(database, SCHEMA_IS_COMPLETE, ""))
        return;
    for (size_t i = 0; i < sizeof(columns) / sizeof(*columns); i++) {
        if (!database_run(database, SCHEMA_HAS_TAG_COLUMN, "t", columns[i].name))
            database_run(database, columns[i].adding, "");
    }
    database_run(database, SCHEMA_STATUSES, "");
}

int store_write(struct database *database, const struct digest *digests, struct expiry_clock now,
                uint64_t bytes_max, struct store_usage *usage, struct failure *failure)
{
    struct store_usage after = {0};

    database_begin(database, true);
    complete_schema(database);
    store_health_prepare(database);
    expiry_apply(database, now);
    for (const struct digest *digest = digests; digest; digest = digest->next)
        write_digest(database, digest, now.unix_s);
    /* In the order of recording, which no setting of the clock changes. */
    while ((after.bytes = database_bytes(database)) > bytes_max &&
           database_run(database,
                        "DELETE FROM periods WHERE id = (SELECT min(id) FROM periods) RETURNING 1",
                        ""))
        after.trimmed = true;
    after.oldest_unix_ns = database_run(database,
                                        "SELECT min(hour * 1000000000 + first_ns) FROM periods "
                                        "WHERE hour = (SELECT min(hour) FROM periods)",
                                        "");
    if (database_end(database, failure))
        return failure->code;
    *usage = after;
    return 0;
}
