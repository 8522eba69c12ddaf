#include "history/store_health.h"

#include "history/packing.h"
#include "history/schema.h"
#include "history/store.h"
#include "history/stored.h"
#include "model/tags.h"

void store_health_prepare(struct database *database)
{
    if (database_run(database, SCHEMA_HAS_HEALTH, ""))
        return;
    database_run(database, SCHEMA_HEALTH, "");
    database_run(database, SCHEMA_PAUSES, "");
    database_run(database, SCHEMA_OPEN_WINDOWS, "");
}

static void read_pauses(struct database *database, uint64_t period, enum pause_kind kind,
                        struct stat_summary *sum)
{
    sqlite3_stmt *row = database_query(database,
                                       "SELECT count, total, min, max, distribution, 0 FROM pauses "
                                       "WHERE (period, major) = (?, ?)",
                                       "ii", period, (uint64_t)kind);

    while (database_step(database, row))
        stored_add_metric(database, row, 0, sum);
}

static void write_pauses(struct database *database, uint64_t period, enum pause_kind kind,
                         const struct stat_summary *pauses)
{
    uint8_t packed[PACKED_BYTES_MAX];
    struct stat_summary sum = {0};

    read_pauses(database, period, kind, &sum);
    stat_merge(&sum, pauses);
    database_run(database, "INSERT OR REPLACE INTO pauses VALUES (?, ?, ?, ?, ?, ?, ?)", "iiiiiib",
                 period, (uint64_t)kind, sum.count, sum.total, sum.min, sum.max, packed,
                 packing_pack(&sum, packed));
    stat_clear(&sum);
}

static void write_open(struct database *database, uint64_t period, const struct open_tag *open)
{
    database_run(database,
                 "INSERT INTO open_windows VALUES (?1, iif("
                 "EXISTS (SELECT 1 FROM open_windows WHERE (period, tag) = (?1, ?2)) OR "
                 "(SELECT count(*) FROM open_windows WHERE period = ?1) < ?5, ?2, ?6), ?3, ?4) "
                 "ON CONFLICT DO UPDATE SET count = max(count, ?3), oldest_ns = max(oldest_ns, ?4)",
                 "itiiit", period, open->text, open->count, open->oldest_ns,
                 (uint64_t)STORE_TAGS_MAX, TAG_OVERFLOW);
}

void store_health_write(struct database *database, uint64_t period, const struct health *health)
{
    for (enum health_part part = 0; part < HEALTH_PARTS; part++) {
        const struct health_figure *figure = &health->parts[part];
        bool of_pauses = part == HEALTH_PAUSES;

        if (figure->known || figure->why_not[0])
            database_run(database,
                         "INSERT INTO health VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE "
                         "SET highest = max(highest, ?3), reason = min(reason, ?4), "
                         "unmeasured_ns = unmeasured_ns + ?5, lost = lost + ?6",
                         "ititii", period, health_part_names[part],
                         part == HEALTH_OPEN ? health->uncertain : figure->value, figure->why_not,
                         of_pauses ? health->unmeasured_ns : 0,
                         of_pauses ? health->lost_pauses : 0);
    }
    for (enum pause_kind kind = 0; kind < PAUSE_KINDS; kind++) {
        if (health->pauses[kind].count)
            write_pauses(database, period, kind, &health->pauses[kind]);
    }
    for (const struct open_tag *open = health->open; open; open = open->hh.next)
        write_open(database, period, open);
}

static void read_part(struct database *database, sqlite3_stmt *row, struct health *sum)
{
    const char *name = database_text(database, row, 0), *reason = database_text(database, row, 2);
    uint64_t highest = database_count(database, row, 1);

    for (enum health_part part = 0; part < HEALTH_PARTS; part++) {
        if (strcmp(name, health_part_names[part]) != 0)
            continue;
        if (reason[0])
            health_explain(sum, part, reason);
        else
            health_set(sum, part, highest, 0);
        if (part == HEALTH_OPEN && highest > sum->uncertain)
            sum->uncertain = highest;
    }
    sum->unmeasured_ns += database_count(database, row, 3);
    sum->lost_pauses += database_count(database, row, 4);
}

void store_health_read(struct database *database, uint64_t period, uint64_t traced_ns,
                       struct health *sum)
{
    sqlite3_stmt *row;

    if (!database_run(database, SCHEMA_HAS_HEALTH, "") ||
        !database_run(database, "SELECT count(*) FROM health WHERE period = ?", "i", period)) {
        sum->unmeasured_ns += traced_ns;
        return;
    }
    row = database_query(
        database, "SELECT name, highest, reason, unmeasured_ns, lost FROM health WHERE period = ?",
        "i", period);
    while (database_step(database, row))
        read_part(database, row, sum);
    for (enum pause_kind kind = 0; kind < PAUSE_KINDS; kind++)
        read_pauses(database, period, kind, &sum->pauses[kind]);
    row = database_query(
        database, "SELECT tag, count, oldest_ns FROM open_windows WHERE period = ?", "i", period);
    while (database_step(database, row))
        health_add_open(sum, database_text(database, row, 0), database_count(database, row, 1),
                        database_count(database, row, 2), HEALTH_OVER_TIME);
}
