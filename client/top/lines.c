#include "top/lines.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "lib/memory.h"
#include "render/units.h"
#include "report/probes.h"
#include "report/responses.h"
#include "support/text.h"

#define GAP 2
#define TAG_WIDTH_MIN 12
#define COMM_WIDTH_MIN 8
#define COMM_WIDTH_MAX 15
#define LONG_PAUSE_NS 1e8

enum column_id {
    COLUMN_PID,
    COLUMN_COMM,
    COLUMN_TAG,
    COLUMN_RATE,
    COLUMN_4XX,
    COLUMN_5XX,
    COLUMN_P50,
    COLUMN_P90,
    COLUMN_P99,
    COLUMN_MAX,
    COLUMN_CPU,
    COLUMN_ALLOC,
    COLUMN_RUNNING,
    COLUMN_WAITING,
    COLUMN_BLOCKED,
    COLUMN_GC,
    COLUMN_THREADS,
    COLUMN_HEAP,
    COLUMN_REMARK,
    COLUMN_COUNT,
};

_Static_assert(COLUMN_COUNT <= LINES_COLUMNS, "a layout has a width for each column");

enum {
    IN_ALL = 1,
    IN_ONE = 2,
    IN_BOTH = IN_ALL | IN_ONE
};

/* As top(1) has it: 100% is one CPU. */
static struct figure cpu_share(double share)
{
    struct figure figure;

    if (share > 0 && share < 0.0005)
        return (struct figure){"<0.1%"};
    snprintf(figure.text, sizeof(figure.text), "%.*f%%", share < 9.9995, share * 100);
    return figure;
}

/* Those with no `format` are text. `of_wall` is a metric, shown as a share of the wall time. */
static const struct column {
    const char *title;
    unsigned shown;
    enum listing_sort sort;
    int width; /* of a figure: fixed, so that columns stay in place from one interval to the next */
    enum activity_figure figure;
    struct figure (*format)(double value);
    const char *of_wall;
} columns[COLUMN_COUNT] = {
    [COLUMN_PID] = {"pid", IN_ALL, SORT_PID, 0, 0, NULL, NULL},
    [COLUMN_COMM] = {"process", IN_ALL, SORT_COUNT, 0, 0, NULL, NULL},
    [COLUMN_TAG] = {"tag", IN_BOTH, SORT_TAG, 0, 0, NULL, NULL},
    [COLUMN_RATE] = {"rate/s", IN_BOTH, SORT_RATE, 7, ACTIVITY_RATE, units_count, NULL},
    [COLUMN_4XX] = {"4xx", IN_ONE, SORT_COUNT, 6, 0, units_share, NULL},
    [COLUMN_5XX] = {"5xx", IN_BOTH, SORT_COUNT, 6, 0, units_share, NULL},
    [COLUMN_P50] = {"p50", IN_BOTH, SORT_P50, 6, ACTIVITY_P50_NS, units_time, NULL},
    [COLUMN_P90] = {"p90", IN_ONE, SORT_COUNT, 6, ACTIVITY_P90_NS, units_time, NULL},
    [COLUMN_P99] = {"p99", IN_BOTH, SORT_P99, 6, ACTIVITY_P99_NS, units_time, NULL},
    [COLUMN_MAX] = {"max", IN_ONE, SORT_COUNT, 6, ACTIVITY_MAX_NS, units_time, NULL},
    [COLUMN_CPU] = {"CPU", IN_BOTH, SORT_CPU, 6, ACTIVITY_CPU_SHARE, cpu_share, NULL},
    [COLUMN_ALLOC] = {"alloc/s", IN_BOTH, SORT_ALLOC, 8, ACTIVITY_ALLOC_RATE, units_bytes, NULL},
    [COLUMN_RUNNING] = {"running", IN_ONE, SORT_COUNT, 7, 0, units_share, "cpu_ns"},
    [COLUMN_WAITING] = {"runqueue", IN_ONE, SORT_COUNT, 8, 0, units_share, "runqueue_ns"},
    [COLUMN_BLOCKED] = {"blocked", IN_ONE, SORT_COUNT, 7, 0, units_share, "blocked_ns"},
    [COLUMN_GC] = {"GC", IN_ONE, SORT_COUNT, 6, 0, units_share, "gc_ns"},
    [COLUMN_THREADS] = {"threads", IN_ALL, SORT_COUNT, 7, 0, units_count, NULL},
    [COLUMN_HEAP] = {"heap", IN_ALL, SORT_COUNT, 7, 0, units_bytes, NULL},
    [COLUMN_REMARK] = {"", IN_BOTH, SORT_COUNT, 0, 0, NULL, NULL},
};

struct remark {
    char text[192];
};

static void remark_add(struct remark *remark, const char *first, const char *second)
{
    size_t used = strlen(remark->text);

    snprintf(remark->text + used, sizeof(remark->text) - used, "%s%s%s", used ? ", " : "", first,
             second);
}

static double longest_pause_ns(const struct health *health)
{
    return fmax(stats_get(&health->gc_minor_ns, STAT_MAX),
                stats_get(&health->gc_major_ns, STAT_MAX));
}

static struct remark remark_on(const struct activity_process *process)
{
    struct remark remark = {""};

    if (process->lost)
        remark_add(&remark, units_count((double)process->lost).text, " lost");
    if (process->coverage < 1)
        remark_add(&remark, units_share(process->coverage).text, " covered");
    if (longest_pause_ns(&process->health) >= LONG_PAUSE_NS)
        remark_add(&remark, units_time(longest_pause_ns(&process->health)).text, " GC pause");
    if (process->partial)
        remark_add(&remark, "last ", units_time((double)process->duration_ns).text);
    if (!process->measured)
        remark_add(&remark, "measuring", "");
    if (strcmp(process->status->state, "tracing") != 0)
        remark_add(&remark, process->status->state, "");
    return remark;
}

static double share_of_wall(const struct activity_row *row, const char *metric)
{
    double wall_ns = activity_total(row, "wall_ns");

    return wall_ns > 0 && (row->without_cpu <= 0 || row->reduced)
               ? activity_total(row, metric) / wall_ns
               : NAN;
}

static struct remark remark_of_row(const struct layout *layout, const struct activity_row *row)
{
    /* Above the rows of one process stands a line with what concerns them all. */
    struct remark remark = layout->one_process ? (struct remark){""} : remark_on(row->process);

    if (row->old) {
        remark_add(&remark, units_number(row->old->count).text, " open");
        remark_add(&remark, "oldest ", units_time(number_get(row->old->oldest_ns)).text);
    }
    if (share_of_wall(row, "probe_ns") > PROBES_NOTABLE_SHARE)
        remark_add(&remark, units_share(share_of_wall(row, "probe_ns")).text, " probes");
    if (row->without_forks > 0)
        remark_add(&remark, row->without_forks < row->count ? "some " : "", "forks left out");
    else if (row->alloc_without_forks)
        remark_add(&remark, "own alloc", "");
    if (row->reduced > 0)
        remark_add(&remark, "less detail", "");
    return remark;
}

bool lines_qualified(const struct layout *layout, const struct activity_row *row)
{
    return remark_of_row(layout, row).text[0] || remark_on(row->process).text[0];
}

static struct figure figure_of(const struct column *column, const struct activity_row *row)
{
    double value =
        column->of_wall ? share_of_wall(row, column->of_wall) : row->figures[column->figure];
    bool of_cpu = column == &columns[COLUMN_CPU] || column == &columns[COLUMN_RUNNING];

    if (isnan(value) || !column->format)
        return (struct figure){UNITS_MISSING};
    if (row->without_cpu > 0 && (of_cpu || column == &columns[COLUMN_ALLOC]))
        return units_marked(">", column->format(value));
    return units_rough(of_cpu && row->cpu_estimated, column->format(value));
}

/* Blank if there were none, so that errors stand out. */
static struct figure share_of_responses(const struct activity_row *row, const char *class_name)
{
    double count = (double)responses_count(&row->statuses, responses_class(class_name));

    return count > 0 ? units_share(count / (double)responses_count(&row->statuses, 0))
                     : (struct figure){""};
}

static char *cell_of(const struct layout *layout, enum column_id id, const struct activity_row *row)
{
    switch (id) {
    case COLUMN_PID:
        return memory_format("%lld", (long long)row->process->status->pid);
    case COLUMN_COMM:
        return text_escape(row->process->status->comm);
    case COLUMN_TAG:
        return text_escape(row->tag ?: row->process->coverage < 1 ? "(none seen)" : "(no windows)");
    case COLUMN_4XX:
    case COLUMN_5XX:
        return memory_copy_text(share_of_responses(row, columns[id].title).text);
    case COLUMN_THREADS:
        return memory_copy_text(units_count(number_get(row->process->health.threads)).text);
    case COLUMN_HEAP:
        return memory_copy_text(units_bytes(number_get(row->process->health.heap_bytes)).text);
    case COLUMN_REMARK:
        return text_escape(remark_of_row(layout, row).text);
    default:
        return memory_copy_text(figure_of(&columns[id], row).text);
    }
}

static void widen(struct layout *layout, enum column_id id, char *cell)
{
    layout->widths[id] = MAX(layout->widths[id], text_width(cell));
    free(cell);
}

/* Some columns are shown only if a row has something for them. */
static bool is_wanted(enum column_id id, const struct activity_rows *rows)
{
    if (id == COLUMN_4XX || id == COLUMN_5XX)
        return list_any(each, rows, each->statuses.count);
    if (id == COLUMN_THREADS)
        return list_any(each, rows, number_known(each->process->health.threads));
    return id != COLUMN_HEAP ||
           list_any(each, rows, number_known(each->process->health.heap_bytes));
}

static void measure(struct layout *layout, const struct activity_rows *rows, unsigned shown)
{
    for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
        if (!(columns[id].shown & shown) || !is_wanted(id, rows))
            continue;
        layout->widths[id] = MAX(columns[id].width,
                                 (int)strlen(columns[id].title) + (columns[id].sort < SORT_COUNT));
        if (id == COLUMN_REMARK && !layout->one_process)
            list_each(each, &layout->activity->processes)
                widen(layout, id, text_escape(remark_on(each).text));
        list_each(each, rows)
            widen(layout, id, cell_of(layout, id, each));
    }
    layout->widths[COLUMN_COMM] = MIN(layout->widths[COLUMN_COMM], COMM_WIDTH_MAX);
}

static int total_width(const struct layout *layout)
{
    int width = -GAP;

    for (enum column_id id = 0; id < COLUMN_COUNT; id++)
        width += layout->widths[id] ? layout->widths[id] + GAP : 0;
    return width;
}

void lines_lay_out(struct layout *layout, const struct listing *listing,
                   const struct activity *activity, const struct activity_rows *rows, int width)
{
    /* The first to go come first. A remark shrinks to a mark, since it qualifies the figures. */
    static const enum column_id spared[] = {
        COLUMN_HEAP,    COLUMN_THREADS, COLUMN_P90, COLUMN_MAX,    COLUMN_WAITING, COLUMN_GC,
        COLUMN_BLOCKED, COLUMN_RUNNING, COLUMN_4XX, COLUMN_REMARK, COLUMN_COMM,    COLUMN_ALLOC,
        COLUMN_P50,     COLUMN_CPU,     COLUMN_5XX, COLUMN_P99,    COLUMN_PID,     COLUMN_RATE};
    int *widths = layout->widths, tag_width;

    *layout =
        (struct layout){.activity = activity, .sort = listing->sort, .one_process = listing->pid};
    measure(layout, rows, listing->pid ? IN_ONE : IN_ALL);
    tag_width = widths[COLUMN_TAG];
    widths[COLUMN_TAG] = MIN(tag_width, TAG_WIDTH_MIN);
    if (total_width(layout) > width)
        widths[COLUMN_COMM] = MIN(widths[COLUMN_COMM], COMM_WIDTH_MIN);
    for (size_t i = 0; i < ARRAY_LENGTH(spared) && total_width(layout) > width; i++) {
        if (spared[i] == COLUMN_REMARK)
            widths[COLUMN_REMARK] = MIN(widths[COLUMN_REMARK], 1);
        else if (columns[spared[i]].sort != listing->sort)
            widths[spared[i]] = 0;
    }
    widths[COLUMN_TAG] = MAX(MIN(tag_width, widths[COLUMN_TAG] + width - total_width(layout)), 1);
    /* A figure that the edge cuts short would read as another. */
    for (enum column_id id = 0; id < COLUMN_COUNT && total_width(layout) > width; id++)
        widths[id] = id == COLUMN_TAG ? widths[id] : 0;
}

char *lines_row(const struct layout *layout, const struct activity_row *row)
{
    char *line = NULL;
    size_t size = 0;
    FILE *out = memory_checked(open_memstream(&line, &size));
    int owed = 0;

    for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
        const struct column *column = &columns[id];
        bool right = column->format || id == COLUMN_PID;
        int width = layout->widths[id], blanks;
        char *cell, *fitted;

        if (!width)
            continue;
        cell = row ? cell_of(layout, id, row)
                   : memory_format("%s%s", column->sort == layout->sort ? "*" : "", column->title);
        fitted = text_fit(id == COLUMN_REMARK && width == 1 && *cell ? "!" : cell, width);
        blanks = width - text_width(fitted);
        if (*fitted)
            fprintf(out, "%*s%s", owed + (right ? blanks : 0), "", fitted);
        owed = (!*fitted ? owed + blanks : right ? 0 : blanks) + GAP;
        free(fitted);
        free(cell);
    }
    fclose(out);
    return memory_checked(line);
}

static char *escaped(char *raw)
{
    char *text = text_escape(raw);

    free(raw);
    return text;
}

char *lines_title(const struct listing *listing, const struct activity *activity, size_t omitted)
{
    time_t seconds = activity->end_unix_ns / 1000000000;
    size_t count = activity->processes.count;
    char clock[16], rest[48] = "";
    struct tm local;

    strftime(clock, sizeof(clock), "%T", localtime_r(&seconds, &local));
    if (omitted)
        snprintf(rest, sizeof(rest), ", %zu more row%s", omitted, text_plural((long long)omitted));
    return escaped(memory_format("%s  last %s, %zu process%s, by %s%s%s%s%s%s", clock,
                                 units_time((double)activity->duration_ns).text, count,
                                 count == 1 ? "" : "es", listing_sort_names[listing->sort],
                                 listing->tag ? ", tag " : "", listing->tag ? listing->tag : "",
                                 *listing->filter ? ", filter " : "", listing->filter, rest));
}

static void add_pauses(struct remark *remark, const char *kind, const struct stats *pauses)
{
    if (!(stats_get(pauses, STAT_COUNT) > 0))
        return;
    remark_add(remark, units_number(pauses->of[STAT_COUNT]).text, kind);
    remark_add(remark, "longest ", units_time(stats_get(pauses, STAT_MAX)).text);
}

char *lines_health(const struct activity_process *process)
{
    const struct health *health = &process->health;
    struct remark remark = {""};

    if (number_known(health->threads))
        remark_add(&remark, units_number(health->threads).text,
                   number_get(health->threads) == 1 ? " thread" : " threads");
    if (number_known(health->heap_bytes))
        remark_add(&remark, "heap ", units_bytes(number_get(health->heap_bytes)).text);
    if (number_known(health->live_bytes))
        remark_add(&remark, "live ", units_bytes(number_get(health->live_bytes)).text);
    add_pauses(&remark, " minor GC", &health->gc_minor_ns);
    add_pauses(&remark, " major GC", &health->gc_major_ns);
    if (number_get(health->gc_unmeasured_ns) > 0)
        remark_add(&remark, "GC unseen for ",
                   units_time(number_get(health->gc_unmeasured_ns)).text);
    if (number_get(health->gc_lost) > 0)
        remark_add(&remark, units_number(health->gc_lost).text, " GC lost");
    return *remark.text ? memory_copy_text(remark.text) : NULL;
}

char *lines_process(const struct activity_process *process)
{
    const struct process *status = process->status;
    struct remark remark = remark_on(process);

    if (!isnan(process->cpu_share))
        remark_add(&remark, cpu_share(process->cpu_share).text, " CPU in all");
    return escaped(memory_format("%s (pid %lld%s%s): %s", status->comm, (long long)status->pid,
                                 status->unit ? ", " : "", status->unit ?: "", remark.text));
}
