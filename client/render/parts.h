/* The parts that the formats are put together from. They take a report with the view applied, and
 * any text that they return lives in its region. */
#pragma once

#include "render/table.h"
#include "render/units.h"
#include "report/report.h"
#include "report/view.h"

/* columns.c: what the tables share. */

/* "17 server", "server", "(no label)" or `if_absent`. */
const char *columns_thread_name(const struct report *report, const struct row_thread *thread,
                                const char *if_absent);

/* "request", "request on 17 server", with the pid if there are several. */
const char *columns_row_name(const struct report *report, const struct row *row);

/* "GHC 9.0.2" or "native". Either may be NULL. */
struct figure columns_runtime(const char *runtime, const char *version);

static inline const char *columns_tag(const char *tag)
{
    return *tag ? tag : "(empty)";
}

/* Whether the report covers several processes, and some of these rows or usages has a pid. */
#define columns_show_pid(report, list)                                                             \
    ((report)->processes.count > 1 && list_any(owner, list, number_known(owner->pid)))

/* A key column of pids, if so. */
#define columns_pid(table, report, list)                                                           \
    do {                                                                                           \
        if (!columns_show_pid(report, list))                                                       \
            break;                                                                                 \
        table_column(table, TABLE_KEY, NULL, "pid");                                               \
        list_each(owner, list)                                                                     \
            table_text(table, units_id(owner->pid, "").text);                                      \
    } while (0)

/* The pid, command and runtime of each Process or Candidate. */
#define columns_processes(table, list)                                                             \
    do {                                                                                           \
        table_column(table, TABLE_KEY, NULL, "pid");                                               \
        table_column(table, TABLE_KEY, NULL, "command");                                           \
        table_column(table, TABLE_TEXT, NULL, "runtime");                                          \
        list_each(each, list) {                                                                    \
            table_text_back(table, 2, units_id(number_whole(each->pid), "").text);                 \
            table_text_back(table, 1, each->comm);                                                 \
            table_text(table, columns_runtime(each->runtime, each->runtime_version).text);         \
        }                                                                                          \
    } while (0)

/* Prints an empty line, and starts a table with the keys of windows: tag, pid and thread. */
struct table *columns_start(FILE *out, const struct report *report);

/* One statistic, with ~ before it if it is scaled, estimated, roughly corrected or of only the
 * windows that had the probes for it. A total of only those has >. */
struct figure columns_figure(const struct report *report, const struct row *row, const char *metric,
                             enum stat_id stat);

struct figure columns_self_figure(const struct row *row, const char *metric);

/* "own cpu" where dropped probes may leave it standing for the figure with forks. */
const char *columns_metric_title(const struct report *report, const char *metric);

/* A statistic's heading. That of a biased percentile ends in *. */
struct figure columns_stat_title(const struct report *report, enum stat_id stat);

/* A column of one statistic, under that heading if `title` is NULL. */
void columns_stat(struct table *table, const struct report *report, const struct rows *rows,
                  const char *group, const char *title, const char *metric, enum stat_id stat);

/* A column of self time, if that differs from the total in some row. */
void columns_self(struct table *table, const struct rows *rows, const char *group,
                  const char *metric);

/* The probes' share if it is notable, as "97%" or "35% of cpu"; or else "". */
struct figure columns_probe_share(const struct probe_cost *probes);

/* A column of those, if some row has one. */
void columns_probes(struct table *table, const struct rows *rows);
bool columns_any_probes(const struct rows *rows);

/* A column for each ratio that some row has. */
void columns_ratios(struct table *table, const struct report *report);

struct stat_column {
    const char *metric;
    enum stat_id stat;
};
struct stat_columns LIST_OF(struct stat_column);

/* The figures of a report's first table. */
struct stat_columns columns_choose(const struct report *report, const struct view *view);

/* Each of these tables starts with an empty line, and prints nothing if it has nothing to say. */
void summary_print(FILE *out, const struct report *report, const struct view *view);
void detail_print(FILE *out, const struct report *report);
void histogram_print(FILE *out, const struct report *report, const struct view *view);
void others_print(FILE *out, const struct report *report);
void threads_print(FILE *out, const struct report *report);

/* A sentence, for a row whose `others_complete` is false. */
const char *others_why_incomplete(const struct row *row);

/* The sentences with which threads_print ends. */
void threads_print_remarks(FILE *out, const struct report *report);

/* health.c: a sentence for each figure of `health`, and the reasons for those that it lacks. */
void health_print(FILE *out, const struct report *report);

/* queue.c: whether a time in the queue is worth telling, beside that wall time. */
bool queue_matters(double queued_ns, double wall_ns);

/* A table and a sentence, each only if the process is overloaded. `gap` comes first. */
void queue_print(FILE *out, const struct report *report);
void queue_print_overload(FILE *out, const char *gap, const struct report *report,
                          const struct rows *rows);

/* responses.c: a column of the 5xx, if some row has one. */
void responses_column(struct table *table, const struct rows *rows);

/* A table of each tag's statuses, or a sentence if all are the same. */
void responses_print(FILE *out, const struct report *report);

/* Few enough for a line: the statuses, or else their classes. */
struct named_numbers responses_listed(struct region *region, const struct named_numbers *statuses);

/* histogram.c: whether the view draws that metric. It is those of --metric, or else wall time. */
bool histogram_wanted(const struct view *view, const char *metric);

/* remarks.c: what qualifies the figures. */

/* What was measured and for how long, and why a report has no rows. */
void remarks_print_heading(FILE *out, const struct report *report);
void remarks_print_no_windows(FILE *out, const struct report *report, const struct view *view);

/* A list of these ends with a NULL title. */
struct count_column {
    enum count_id id;
    const char *title;
};

extern const struct count_column remarks_point_columns[], remarks_tag_columns[];

/* A table of the first entries, if there are any. A column of zeroes is left out. */
void remarks_print_counts(FILE *out, const struct counts_list *entries, const char *title,
                          const struct count_column *columns);
void remarks_print_tags(FILE *out, const struct report *report);
void remarks_print_anomalies(FILE *out, const struct report *report);
void remarks_print_windows(FILE *out, const struct report *report);

/* Under each reason, the list of the metrics that are unavailable for it. */
struct named_texts remarks_group_unavailable(const struct report *report);

/* Coverage, unavailable metrics and notes, of a report or a Process, each after `lead`. */
void remarks_print_common(FILE *out, const char *lead, const struct report *report);

/* The footnote to * on biased percentiles, remarks_print_windows and remarks_print_common. */
void remarks_print_all(FILE *out, const struct report *report);

/* What `print` prints, after an empty line if that is anything. */
void remarks_print_apart(FILE *out, const struct report *report,
                         void (*print)(FILE *out, const struct report *report));
