/* The parts that render.c puts a report together from. They take it with the view applied. */
#pragma once

#include "render/table.h"
#include "render/units.h"
#include "report/view.h"

/* columns.c: what the tables share. `rows` is an array. */

/* "17 server", "server", "(no label)" or `if_null`. The caller frees. */
char *columns_thread_name(const json_t *thread, const char *if_null);

/* "request", "request on 17 server", with the pid if there are several. The caller frees. */
char *columns_row_name(const json_t *report, const json_t *row);

/* "GHC 9.0.2" or "native", of a report or a Process. */
struct figure columns_runtime(const json_t *process);

/* A field that is a share, or UNITS_MISSING. */
struct figure columns_share(const json_t *owner, const char *key);

/* The pid, command and runtime of each Process or Candidate. */
void columns_processes(struct table *table, const json_t *processes);

/* A key column of pids, if the report covers several processes and some row has one. */
void columns_pid(struct table *table, const json_t *report, const json_t *rows);

/* The key columns of windows: tag, pid and thread, as far as they have them. */
void columns_keys(struct table *table, const json_t *report, const json_t *rows);

/* One statistic, with ~ before it if it is scaled or estimated. */
struct figure columns_figure(const json_t *report, const json_t *row, const char *metric,
                             const char *stat);

/* A column of those, empty if `rows` is NULL. The title of a biased percentile ends in *. */
void columns_stat(struct table *table, const json_t *report, const json_t *rows, const char *group,
                  const char *title, const char *metric, const char *stat);

/* A column of self time, if that differs from the total in some row. */
void columns_self(struct table *table, const json_t *rows, const char *group, const char *metric);

bool columns_measured(const json_t *rows, const char *metric);

/* Each of these tables starts with an empty line, and prints nothing if it has nothing to say. */
void summary_print(FILE *out, const json_t *report, const struct view *view);
void detail_print(FILE *out, const json_t *report);
void histogram_print(FILE *out, const json_t *report, const struct view *view);
void others_print(FILE *out, const json_t *report);
void threads_print(FILE *out, const json_t *report);

/* The sentences with which threads_print ends. */
void threads_print_remarks(FILE *out, const json_t *report);

/* summary.c: a column per ratio that some row has. Returns how many. */
size_t summary_ratio_columns(struct table *table, const json_t *rows);

/* histogram.c: whether the view draws that metric. It is those of --metric, or else wall time. */
bool histogram_wanted(const struct view *view, const char *metric);

/* The wall time that a row's parts cover. Windows that closed on another thread have no parts. */
double summary_split_wall_ns(const json_t *row);

/* render.c: what was measured and for how long, and why a report has no rows. */
void render_heading(FILE *out, const json_t *report);
void render_no_windows(FILE *out, const json_t *report, const struct view *view);

/* remarks.c: what qualifies the figures. */

/* A table of the first entries by tag, if there are any. `columns` holds the keys of counts and
 * their titles in turn, and ends with NULL. A column of zeroes is left out. */
void remarks_print_counts(FILE *out, const json_t *entries, const char *title,
                          const char *const *columns);
void remarks_print_tags(FILE *out, const json_t *report);
void remarks_print_anomalies(FILE *out, const json_t *report);
void remarks_print_windows(FILE *out, const json_t *report);

/* Moves out of `notes`, and prints as the footnote to *, what perfd says about the bias. */
void remarks_print_bias(FILE *out, json_t *report);

/* A new object that holds, by reason, the list of the metrics that are unavailable for it. */
json_t *remarks_group_unavailable(const json_t *report);

/* Coverage, unavailable metrics and notes, of a report or a Process, each after `lead`. */
void remarks_print_common(FILE *out, const char *lead, const json_t *report);

/* What `print` prints, after an empty line if that is anything. */
void remarks_print_apart(FILE *out, json_t *report, void (*print)(FILE *out, json_t *report));

void csv_print_windows(FILE *out, const json_t *report);
void csv_print_threads(FILE *out, const json_t *report);
