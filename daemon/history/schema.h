/* The history's tables. docs/history.md describes them, and when the version changes. */
#pragma once

#define SCHEMA_APPLICATION_ID 0x70726664 /* "prfd" */
#define SCHEMA_VERSION 1

#define SOURCE_COLUMNS                                                                             \
    "service, unit, comm, exe, build_id, runtime, runtime_version, cpu_model, governor"
#define PERIOD_COLUMNS                                                                             \
    "traced_ns, covered_ns, probe_ns, pauses, cpu_ns, paused_cpu_ns, cpu_in_windows_ns, markers, " \
    "markers_ns, lost, layout_errors"
/* The first release had not all of the columns of `tags`. `later` makes an entry for the others. */
/* clang-format off */
#define TAG_COLUMNS_WITH(later) \
    "points, unmatched_end, crossed, unclosed, cut" later("broken") later("evicted") later("late_ends") \
    later("hung_up") \
    ", windows, self_wall_ns, self_cpu_ns, user_ticked_ns, system_ticked_ns" \
    later("reduced") later("without_wakeups") later("without_slices") later("without_collections") \
    later("without_forks") later("without_switches") later("cpu_estimates") later("cpu_estimated_ns") \
    later("with_forks_estimates") later("with_forks_estimated_ns") later("shared")
/* clang-format on */
#define TAG_COLUMN_NAMED(name) ", " name
#define TAG_COLUMN_ZERO(name) ", 0"
#define TAG_COLUMNS TAG_COLUMNS_WITH(TAG_COLUMN_NAMED)
#define METRIC_COLUMNS "count, total, min, max, distribution, uncounted_ns"

#define SCHEMA_TABLES                                                                              \
    "CREATE TABLE periods (\n"                                                                     \
    "  id INTEGER PRIMARY KEY, hour INTEGER NOT NULL,\n"                                           \
    "  service TEXT NOT NULL, unit TEXT NOT NULL, comm TEXT NOT NULL, exe TEXT NOT NULL,\n"        \
    "  build_id TEXT NOT NULL, runtime TEXT NOT NULL, runtime_version TEXT NOT NULL,\n"            \
    "  cpu_model TEXT NOT NULL, governor TEXT NOT NULL,\n"                                         \
    "  pid INTEGER, first_ns INTEGER, last_ns INTEGER, seconds BLOB,\n"                            \
    "  traced_ns INTEGER, covered_ns INTEGER, probe_ns INTEGER, pauses INTEGER,\n"                 \
    "  cpu_ns INTEGER, paused_cpu_ns INTEGER, cpu_in_windows_ns INTEGER,\n"                        \
    "  markers INTEGER, markers_ns INTEGER, lost INTEGER, layout_errors INTEGER);\n"               \
    "CREATE INDEX periods_by_hour ON periods (hour, service);\n"                                   \
    "CREATE TABLE remarks (\n"                                                                     \
    "  period INTEGER NOT NULL REFERENCES periods ON DELETE CASCADE,\n"                            \
    "  metric TEXT NOT NULL, text TEXT NOT NULL,\n"                                                \
    "  PRIMARY KEY (period, metric, text)) WITHOUT ROWID;\n"                                       \
    "CREATE TABLE tags (\n"                                                                        \
    "  id INTEGER PRIMARY KEY, period INTEGER NOT NULL REFERENCES periods ON DELETE CASCADE,\n"    \
    "  text TEXT NOT NULL, dropped_ns INTEGER,\n"                                                  \
    "  windows INTEGER, points INTEGER, unmatched_end INTEGER, unclosed INTEGER, cut INTEGER,\n"   \
    "  crossed INTEGER, self_wall_ns INTEGER, self_cpu_ns INTEGER,\n"                              \
    "  user_ticked_ns INTEGER, system_ticked_ns INTEGER,\n"                                        \
    "  UNIQUE (period, text));\n"                                                                  \
    "CREATE TABLE metrics (\n"                                                                     \
    "  id INTEGER PRIMARY KEY, tag INTEGER NOT NULL REFERENCES tags ON DELETE CASCADE,\n"          \
    "  name TEXT NOT NULL, corrected INTEGER NOT NULL, unit TEXT NOT NULL,\n"                      \
    "  count INTEGER, total INTEGER, min INTEGER, max INTEGER, distribution BLOB,\n"               \
    "  uncounted_ns INTEGER,\n"                                                                    \
    "  UNIQUE (tag, name, corrected));\n"                                                          \
    "CREATE TABLE slowest (\n"                                                                     \
    "  id INTEGER PRIMARY KEY, tag INTEGER NOT NULL REFERENCES tags ON DELETE CASCADE,\n"          \
    "  wall_ns INTEGER NOT NULL, start_ns INTEGER NOT NULL, fields TEXT NOT NULL);\n"              \
    "CREATE INDEX slowest_by_tag ON slowest (tag, wall_ns);\n"

/* A file of version 1 may lack the later TAG_COLUMNS. Each write sees to them. */
#define SCHEMA_HAS_TAG_COLUMN "SELECT count(*) FROM pragma_table_info('tags') WHERE name = ?"
#define SCHEMA_ADD_TAG_COLUMN(name) "ALTER TABLE tags ADD COLUMN " name " INTEGER DEFAULT 0"

/* This table comes with those columns, so a file that has it has them all. */
#define SCHEMA_STATUSES                                                                            \
    "CREATE TABLE statuses (\n"                                                                    \
    "  tag INTEGER NOT NULL REFERENCES tags ON DELETE CASCADE,\n"                                  \
    "  class INTEGER NOT NULL, count INTEGER NOT NULL,\n"                                          \
    "  PRIMARY KEY (tag, class)) WITHOUT ROWID"
#define SCHEMA_IS_COMPLETE "SELECT count(*) FROM sqlite_schema WHERE name = 'statuses'"

/* It may lack these three, which come together. In `health`, a figure that is known has no reason.
 */
#define SCHEMA_HEALTH                                                                              \
    "CREATE TABLE health (\n"                                                                      \
    "  period INTEGER NOT NULL REFERENCES periods ON DELETE CASCADE,\n"                            \
    "  name TEXT NOT NULL, highest INTEGER NOT NULL, reason TEXT NOT NULL,\n"                      \
    "  unmeasured_ns INTEGER NOT NULL, lost INTEGER NOT NULL,\n"                                   \
    "  PRIMARY KEY (period, name)) WITHOUT ROWID"
#define SCHEMA_PAUSES                                                                              \
    "CREATE TABLE pauses (\n"                                                                      \
    "  period INTEGER NOT NULL REFERENCES periods ON DELETE CASCADE,\n"                            \
    "  major INTEGER NOT NULL,\n"                                                                  \
    "  count INTEGER, total INTEGER, min INTEGER, max INTEGER, distribution BLOB,\n"               \
    "  PRIMARY KEY (period, major)) WITHOUT ROWID"
#define SCHEMA_OPEN_WINDOWS                                                                        \
    "CREATE TABLE open_windows (\n"                                                                \
    "  period INTEGER NOT NULL REFERENCES periods ON DELETE CASCADE,\n"                            \
    "  tag TEXT NOT NULL, count INTEGER NOT NULL, oldest_ns INTEGER NOT NULL,\n"                   \
    "  PRIMARY KEY (period, tag)) WITHOUT ROWID"
#define SCHEMA_HAS_HEALTH "SELECT count(*) FROM sqlite_schema WHERE name = 'health'"

/* It may lack this table too. */
#define SCHEMA_CLOCKS                                                                              \
    "CREATE TABLE IF NOT EXISTS clocks (ran_s INTEGER NOT NULL, unix_s INTEGER NOT NULL)"
