#include <errno.h>
#include <jansson.h>
#include <stdio.h>

#include "history/schema.h"
#include "history/store.h"
#include "history/store_health.h"
#include "history/stored.h"
#include "lib/clock.h"
#include "lib/memory.h"

#define NAME_FITS "(service = ?1 OR unit IN (?1, ?1 || '.service') OR comm = ?2)"
#define TO_COME                                                                                    \
    "figures that are dated after the present are left out: the host's clock is wrong, or was "    \
    "then. An --until in the future includes them"

enum period_column {
    COLUMN_ID,
    COLUMN_HOUR,
    COLUMN_PID,
    COLUMN_FIRST,
    COLUMN_LAST,
    COLUMN_SECONDS,
    COLUMN_SOURCE,
    COLUMN_SUMS = COLUMN_SOURCE + SOURCE_TEXTS,
};

static void read_metrics(struct database *database, uint64_t id, struct figures *figures,
                         struct legend *legend)
{
    sqlite3_stmt *row = database_query(database,
                                       "SELECT name, unit, corrected, " METRIC_COLUMNS
                                       " FROM metrics WHERE tag = ? ORDER BY id",
                                       "i", id);

    while (database_step(database, row)) {
        const struct legend_entry *entry =
            legend_intern(legend, database_text(database, row, 0), database_text(database, row, 1),
                          database_count(database, row, 2));

        if (!entry)
            continue;
        figures_reserve(figures, entry->slot + 1);
        figures_add_uncounted(figures, entry->slot,
                              stored_add_metric(database, row, 3, &figures->stats[entry->slot]));
    }
}

/* After the tag's sums. */
static void read_statuses(struct database *database, uint64_t id, struct figures *figures)
{
    sqlite3_stmt *row =
        database_query(database, "SELECT class, count FROM statuses WHERE tag = ?", "i", id);

    while (database_step(database, row)) {
        uint64_t digit = database_count(database, row, 0), count = database_count(database, row, 1);

        if (digit == 0 || digit >= STATUS_CLASSES || count > figures->sums[TAG_WINDOWS])
            database_damaged(database, "a count of statuses does not fit its tag");
        else
            statuses_add(&figures->statuses, digit, count);
    }
}

/* A reply splices the text in as it is. */
static bool is_window(const char *text)
{
    json_t *window = json_loads(text, 0, NULL);
    bool fits = text[0] == '{' && json_is_object(json_object_get(window, "metrics"));

    json_decref(window);
    return fits;
}

static void read_slowest(struct database *database, uint64_t id, uint64_t hour_unix_ns,
                         const struct store_filter *filter, struct digest_tag *tag)
{
    sqlite3_stmt *row = database_query(
        database, "SELECT wall_ns, start_ns, fields FROM slowest WHERE tag = ?", "i", id);

    while (database_step(database, row)) {
        struct digest_window window = {database_count(database, row, 0),
                                       hour_unix_ns + sqlite3_column_int64(row, 1), NULL};
        uint64_t end_unix_ns = window.start_unix_ns + window.wall_ns;

        if (end_unix_ns < filter->since_unix_ns ||
            (filter->until_unix_ns && end_unix_ns >= filter->until_unix_ns) ||
            !digest_admits(tag, window.wall_ns))
            continue;
        if (!is_window(database_text(database, row, 2))) {
            database_damaged(database, "a bad value of fields");
            return;
        }
        window.json = memory_copy_text(database_text(database, row, 2));
        digest_add_window(tag, window);
    }
}

#define SELECT_TAGS(columns) "SELECT id, text, dropped_ns, " columns " FROM tags WHERE period = ?"

static void read_tags(struct database *database, uint64_t period, const struct store_filter *filter,
                      struct digest *sum)
{
    bool complete = database_run(database, SCHEMA_IS_COMPLETE, "");
    sqlite3_stmt *row = database_query(database,
                                       complete ? SELECT_TAGS(TAG_COLUMNS)
                                                : SELECT_TAGS(TAG_COLUMNS_WITH(TAG_COLUMN_ZERO)),
                                       "i", period);

    while (database_step(database, row)) {
        struct digest_tag *tag = digest_tag(sum, database_text(database, row, 1));
        uint64_t id = database_count(database, row, 0);

        digest_drop(tag, database_count(database, row, 2));
        stored_add_sums(database, row, 3, tag->figures.sums, TAG_STORED_SUMS);
        read_metrics(database, id, &tag->figures, &sum->legend);
        if (complete)
            read_statuses(database, id, &tag->figures);
        if (filter->slowest)
            read_slowest(database, id, sum->hour_unix_ns, filter, tag);
    }
}

static void note_build(struct store_reading *reading, const char *id, uint64_t first_unix_ns,
                       uint64_t last_unix_ns)
{
    struct store_build *build = reading->builds, *end = build + reading->build_count;

    while (build < end && strcmp(build->id, id) != 0)
        build++;
    if (build == reading->builds + STORE_BUILDS_MAX) {
        reading->more_builds = true;
        return;
    }
    if (build == end) {
        snprintf(build->id, sizeof(build->id), "%s", id);
        build->first_unix_ns = first_unix_ns;
        reading->build_count++;
    }
    if (last_unix_ns > build->last_unix_ns)
        build->last_unix_ns = last_unix_ns;
}

static void count_seconds(struct store_reading *reading)
{
    for (size_t i = 0; i < sizeof(reading->sum->seconds); i++)
        reading->recorded_s += __builtin_popcount(reading->sum->seconds[i]);
    memset(reading->sum->seconds, 0, sizeof(reading->sum->seconds));
}

static void read_period(struct database *database, sqlite3_stmt *row,
                        const struct store_filter *filter, struct store_reading *reading)
{
    uint64_t id = database_count(database, row, COLUMN_ID);
    uint64_t hour_ns = database_count(database, row, COLUMN_HOUR) * NS_PER_S;
    uint64_t first_ns = hour_ns + database_count(database, row, COLUMN_FIRST);
    uint64_t last_ns = hour_ns + database_count(database, row, COLUMN_LAST);
    sqlite3_stmt *remark =
        database_query(database, "SELECT metric, text FROM remarks WHERE period = ?", "i", id);
    struct digest *sum = reading->sum;
    uint64_t traced_ns = database_count(database, row, COLUMN_SUMS + PERIOD_TRACED_NS);
    const char *source[SOURCE_TEXTS];

    if (first_ns > last_ns || last_ns > hour_ns + HOUR_NS)
        database_damaged(database, "a period does not lie in its hour");
    for (int i = 0; i < SOURCE_TEXTS; i++)
        source[i] = database_text(database, row, COLUMN_SOURCE + i);
    if (last_ns >= sum->last_unix_ns) {
        digest_set_source(sum, source);
        sum->pid = database_count(database, row, COLUMN_PID);
    }
    if (hour_ns != sum->hour_unix_ns)
        count_seconds(reading);
    sum->hour_unix_ns = hour_ns;
    stored_add_seconds(database, row, COLUMN_SECONDS, sum->seconds);
    digest_cover(sum, first_ns, last_ns);
    note_build(reading, source[SOURCE_BUILD_ID], first_ns, last_ns);
    stored_add_sums(database, row, COLUMN_SUMS, sum->sums, PERIOD_SUMS);
    while (database_step(database, remark))
        digest_remark(sum, database_text(database, remark, 0), database_text(database, remark, 1));
    read_tags(database, id, filter, sum);
    store_health_read(database, id, traced_ns, &sum->health);
}

static bool is_to_come(struct database *database, sqlite3_stmt *row, uint64_t now_unix_s)
{
    return database_count(database, row, COLUMN_HOUR) +
               database_count(database, row, COLUMN_FIRST) / NS_PER_S >
           now_unix_s + EXPIRY_SLACK_S;
}

static int say_nothing(const struct store_filter *filter, bool known, bool to_come,
                       struct failure *failure)
{
    const char *kind = filter->unit ? "unit or service" : "process name";
    const char *name = filter->unit ? filter->unit : filter->comm;

    if (known)
        return failure_set(failure, -ENOENT,
                           "the history has the %s '%.256s', but nothing of %sthat time; %s", kind,
                           name, filter->build_id ? "that build and " : "",
                           to_come ? TO_COME : "--until now shows all that it has");
    return failure_set(failure, -ENOENT,
                       "the history has nothing of the %s '%.256s'; it is kept only for processes "
                       "that a rule matches, see perfd.conf(5)",
                       kind, name);
}

struct search {
    const struct store_filter *filter;
    uint64_t now_unix_s;
    struct store_reading *reading;
    bool known;   /* some period has that name */
    bool to_come; /* some are left out for their date */
};

static int search_file(struct database *database, struct search *search, struct failure *failure)
{
    const struct store_filter *filter = search->filter;
    sqlite3_stmt *row;

    database_begin(database, false);
    row = database_query(
        database,
        "SELECT id, hour, pid, first_ns, last_ns, seconds, " SOURCE_COLUMNS ", " PERIOD_COLUMNS
        " FROM periods WHERE " NAME_FITS " AND (?3 IS NULL OR instr(build_id, lower(?3)) = 1)"
        " AND hour * 1000000000 + last_ns > ?4"
        " AND (?5 = 0 OR hour * 1000000000 + first_ns < ?5) ORDER BY hour, first_ns",
        "tttii", filter->unit, filter->comm, filter->build_id, filter->since_unix_ns,
        filter->until_unix_ns);
    while (database_step(database, row)) {
        if (!filter->until_unix_ns && is_to_come(database, row, search->now_unix_s))
            search->to_come = true;
        else
            read_period(database, row, filter, search->reading);
    }
    search->known |= database_run(database, "SELECT 1 FROM periods WHERE " NAME_FITS " LIMIT 1",
                                  "tt", filter->unit, filter->comm);
    return database_end(database, failure);
}

/* By way of a file in memory, so that they read just as they will once they are written. */
static int search_unwritten(const struct digest *digests, struct search *search,
                            struct failure *failure)
{
    const struct store_filter *filter = search->filter;
    struct expiry_clock now = {search->now_unix_s, 0};
    struct database *scratch = NULL;
    struct store_usage usage;
    int error = database_open(NULL, &scratch, failure);

    for (const struct digest *digest = digests; digest && !error; digest = digest->next) {
        struct digest one = *digest;

        one.next = NULL;
        /* The tags are nearly all of the work. */
        if (one.hour_unix_ns + HOUR_NS <= filter->since_unix_ns ||
            (filter->until_unix_ns && one.hour_unix_ns >= filter->until_unix_ns))
            one.tags = NULL;
        error = store_write(scratch, &one, now, UINT64_MAX, &usage, failure);
    }
    if (!error)
        error = search_file(scratch, search, failure);
    database_close(scratch);
    return error;
}

int store_read(struct database *database, const struct digest *unwritten,
               const struct store_filter *filter, uint64_t now_unix_s,
               struct store_reading *reading, struct failure *failure)
{
    struct search search = {.filter = filter, .now_unix_s = now_unix_s, .reading = reading};

    *reading = (struct store_reading){.sum = memory_zeroed(1, sizeof(struct digest))};
    if (search_file(database, &search, failure) ||
        (unwritten && search_unwritten(unwritten, &search, failure)))
        return failure->code;
    if (search.to_come)
        digest_remark(reading->sum, "", TO_COME);
    count_seconds(reading);
    return reading->build_count ? 0 : say_nothing(filter, search.known, search.to_come, failure);
}
