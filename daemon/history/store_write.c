#include "history/packing.h"
#include "history/schema.h"
#include "history/store.h"
#include "support/clock.h"

#define SET_BACK                                                                                   \
    "the host's clock was set back, so an hour of these figures was recorded twice, and holds "    \
    "windows of another time too"

static void add_sums(struct database *database, sqlite3_stmt *row, int column, uint64_t *sums,
                     int count)
{
    for (int i = 0; i < count; i++)
        sums[i] += database_count(database, row, column + i);
}

static void write_metric(struct database *database, uint64_t tag,
                         const struct digest_metric *metric)
{
    sqlite3_stmt *row = database_query(
        database, "SELECT " METRIC_COLUMNS " FROM metrics WHERE (tag, name, corrected) = (?, ?, ?)",
        "iti", tag, metric->name, (uint64_t)metric->corrected);
    uint64_t uncounted_ns = metric->uncounted_ns;
    uint8_t packed[PACKED_BYTES_MAX];
    struct stat_summary sum = {0};

    while (database_step(database, row))
        uncounted_ns += store_merge_metric(database, row, 0, &sum);
    stat_merge(&sum, &metric->stat);
    database_run(database,
                 database_query(database,
                                "INSERT INTO metrics (tag, name, corrected, unit, " METRIC_COLUMNS
                                ") VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO "
                                "UPDATE SET (" METRIC_COLUMNS ") = (?5, ?6, ?7, ?8, ?9, ?10)",
                                "ititiiiibi", tag, metric->name, (uint64_t)metric->corrected,
                                metric->unit, sum.count, sum.total, sum.min, sum.max, packed,
                                packing_pack(&sum, packed), uncounted_ns));
    stat_clear(&sum);
}

/* Returns the wall time of the slowest window that is not kept. */
static uint64_t write_slowest(struct database *database, uint64_t id, const struct digest_tag *tag,
                              uint64_t hour_unix_ns, uint64_t dropped_ns)
{
    sqlite3_stmt *excess;

    for (size_t i = 0; i < tag->window_count && tag->windows[i].wall_ns > dropped_ns; i++) {
        const struct digest_window *window = &tag->windows[i];

        database_run(database,
                     database_query(database,
                                    "INSERT INTO slowest (tag, wall_ns, start_ns, fields) "
                                    "VALUES (?, ?, ?, ?)",
                                    "iiit", id, window->wall_ns,
                                    window->start_unix_ns - hour_unix_ns, window->json));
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
        add_sums(database, row, 2, sums, TAG_SUMS);
    }
    return id;
}

static void write_tag(struct database *database, uint64_t period, uint64_t hour_unix_ns,
                      const struct digest_tag *tag, uint64_t *tag_count)
{
    uint64_t sums[TAG_SUMS], dropped_ns = 0, id;
    const char *text = tag->text;

    memcpy(sums, tag->sums, sizeof(sums));
    id = find_tag(database, period, text, sums, &dropped_ns);
    if (!id && *tag_count >= STORE_TAGS_MAX) {
        text = TAG_OVERFLOW;
        id = find_tag(database, period, text, sums, &dropped_ns);
    }
    if (!id) {
        id = database_run(
            database,
            database_query(database, "INSERT INTO tags (period, text) VALUES (?, ?) RETURNING id",
                           "it", period, text));
        ++*tag_count;
    }
    for (size_t i = 0; i < tag->metric_count; i++)
        write_metric(database, id, &tag->metrics[i]);
    dropped_ns = write_slowest(database, id, tag, hour_unix_ns, dropped_ns);
    database_run(database, database_query(database,
                                          "UPDATE tags SET (dropped_ns, " TAG_COLUMNS
                                          ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
                                          "iIi", dropped_ns, sums, (size_t)TAG_SUMS, id));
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
        store_merge_seconds(database, row, 1, seconds);
        add_sums(database, row, 2, sums, PERIOD_SUMS);
    }
    if (!id)
        id = database_run(database,
                          database_query(database,
                                         "INSERT INTO periods (hour, " SOURCE_COLUMNS
                                         ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                                         "iT", hour, digest->source, (size_t)SOURCE_TEXTS));
    database_run(
        database,
        database_query(database,
                       "UPDATE periods SET first_ns = min(ifnull(first_ns, ?1), ?1), "
                       "last_ns = max(ifnull(last_ns, ?2), ?2), (pid, seconds, " PERIOD_COLUMNS
                       ") = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?",
                       "iiibIi", digest->first_unix_ns - digest->hour_unix_ns,
                       digest->last_unix_ns - digest->hour_unix_ns, digest->pid, seconds,
                       sizeof(seconds), sums, (size_t)PERIOD_SUMS, id));
    return id;
}

static void write_digest(struct database *database, const struct digest *digest,
                         uint64_t now_unix_s)
{
    uint64_t period = write_period(database, digest);
    uint64_t tag_count = database_run(
        database,
        database_query(database, "SELECT count(*) FROM tags WHERE period = ?", "i", period));

    for (size_t i = 0; i < digest->remark_count; i++)
        database_run(
            database,
            database_query(database,
                           "INSERT OR IGNORE INTO remarks (period, metric, text) VALUES (?, ?, ?)",
                           "itt", period, digest->remarks[i].metric, digest->remarks[i].text));
    database_run(
        database,
        database_query(database,
                       "INSERT OR IGNORE INTO remarks (period, metric, text) SELECT id, '', ? "
                       "FROM periods WHERE id = ? AND hour + last_ns / 1000000000 > ?",
                       "tii", SET_BACK, period, now_unix_s + EXPIRY_SLACK_S));
    for (const struct digest_tag *tag = digest->tags; tag; tag = tag->hh.next)
        write_tag(database, period, digest->hour_unix_ns, tag, &tag_count);
}

/* In the order of recording, which no setting of the clock changes. */
static bool forget_oldest(struct database *database)
{
    return database_run(database, database_query(database,
                                                 "DELETE FROM periods WHERE id = (SELECT min(id) "
                                                 "FROM periods) RETURNING 1",
                                                 ""));
}

int store_write(struct database *database, const struct digest *digests, struct expiry_clock now,
                uint64_t bytes_max, struct store_usage *usage, struct failure *failure)
{
    struct store_usage after = {0};

    database_begin(database, true);
    expiry_apply(database, now);
    for (const struct digest *digest = digests; digest; digest = digest->next)
        write_digest(database, digest, now.unix_s);
    while ((after.bytes = database_bytes(database)) > bytes_max && forget_oldest(database))
        after.trimmed = true;
    after.oldest_unix_ns = database_run(
        database, database_query(database,
                                 "SELECT min(hour * 1000000000 + first_ns) FROM periods "
                                 "WHERE hour = (SELECT min(hour) FROM periods)",
                                 ""));
    if (database_end(database, failure))
        return failure->code;
    *usage = after;
    return 0;
}
