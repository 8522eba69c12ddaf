#include "top/lines.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "render/units.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

#define GAP 2
#define TAG_WIDTH_MIN 12
#define COMM_WIDTH_MIN 8
#define COMM_WIDTH_MAX 15

enum column_id {
    COLUMN_PID,
    COLUMN_COMM,
    COLUMN_TAG,
    COLUMN_RATE,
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

/* Those with no `format` are text. One with `of_wall` is a share of the rows' wall time. */
static const struct column {
    const char *title;
    unsigned shown;
    enum listing_sort sort;
    int width; /* of a figure: fixed, so that columns stay in place from one interval to the next */
    const char *key;
    struct figure (*format)(double value);
    bool of_wall;
} columns[COLUMN_COUNT] = {
    [COLUMN_PID] = {"pid", IN_ALL, SORT_PID, 0, NULL, NULL, false},
    [COLUMN_COMM] = {"process", IN_ALL, SORT_COUNT, 0, NULL, NULL, false},
    [COLUMN_TAG] = {"tag", IN_BOTH, SORT_TAG, 0, NULL, NULL, false},
    [COLUMN_RATE] = {"rate/s", IN_BOTH, SORT_RATE, 7, "rate", units_count, false},
    [COLUMN_P50] = {"p50", IN_BOTH, SORT_P50, 6, "p50_ns", units_time, false},
    [COLUMN_P90] = {"p90", IN_ONE, SORT_COUNT, 6, "p90_ns", units_time, false},
    [COLUMN_P99] = {"p99", IN_BOTH, SORT_P99, 6, "p99_ns", units_time, false},
    [COLUMN_MAX] = {"max", IN_ONE, SORT_COUNT, 6, "max_ns", units_time, false},
    [COLUMN_CPU] = {"CPU", IN_BOTH, SORT_CPU, 6, "cpu_share", cpu_share, false},
    [COLUMN_ALLOC] = {"alloc/s", IN_BOTH, SORT_ALLOC, 8, "alloc_rate", units_bytes, false},
    [COLUMN_RUNNING] = {"running", IN_ONE, SORT_COUNT, 7, "cpu_ns", units_share, true},
    [COLUMN_WAITING] = {"runqueue", IN_ONE, SORT_COUNT, 8, "runqueue_ns", units_share, true},
    [COLUMN_BLOCKED] = {"blocked", IN_ONE, SORT_COUNT, 7, "blocked_ns", units_share, true},
    [COLUMN_GC] = {"GC", IN_ONE, SORT_COUNT, 6, "gc_ns", units_share, true},
    [COLUMN_REMARK] = {"", IN_ALL, SORT_COUNT, 0, NULL, NULL, false},
};

struct remark {
    char text[128];
};

static void remark_add(struct remark *remark, const char *first, const char *second)
{
    size_t used = strlen(remark->text);

    snprintf(remark->text + used, sizeof(remark->text) - used, "%s%s%s", used ? ", " : "", first,
             second);
}

static struct remark remark_on(const json_t *process)
{
    struct remark remark = {""};

    if (field_integer(process, "lost"))
        remark_add(&remark, units_count(field_number(process, "lost")).text, " lost");
    if (field_present(process, "coverage") && field_number(process, "coverage") < 1)
        remark_add(&remark, units_share(field_number(process, "coverage")).text, " covered");
    if (field_true(process, "partial"))
        remark_add(&remark, "last ", units_time(field_number(process, "duration_ns")).text);
    if (!field_true(process, "measured"))
        remark_add(&remark, "measuring", "");
    if (strcmp(field_text(process, "state"), "tracing") != 0)
        remark_add(&remark, field_text(process, "state"), "");
    return remark;
}

static struct remark remark_of_row(const struct layout *layout, const json_t *row)
{
    return remark_on(listing_process(layout->interval, field_integer(row, "pid")));
}

bool lines_qualified(const struct layout *layout, const json_t *row)
{
    return remark_of_row(layout, row).text[0];
}

static struct figure figure_of(const struct column *column, const json_t *row)
{
    const json_t *source = column->of_wall ? json_object_get(row, "totals") : row;
    double whole = column->of_wall ? field_number(source, "wall_ns") : 1;

    if (!column->format || !field_present(source, column->key) || whole <= 0)
        return (struct figure){UNITS_MISSING};
    return column->format(field_number(source, column->key) / whole);
}

static char *cell_of(const struct layout *layout, enum column_id id, const json_t *row)
{
    switch (id) {
    case COLUMN_PID:
        return memory_format("%lld", field_integer(row, "pid"));
    case COLUMN_COMM:
        return text_escape(field_text(row, "comm"));
    case COLUMN_TAG:
        return text_escape(field_present(row, "tag") ? field_text(row, "tag") : "(no windows)");
    case COLUMN_REMARK:
        return text_escape(remark_of_row(layout, row).text);
    default:
        return memory_format("%s", figure_of(&columns[id], row).text);
    }
}

static void widen(struct layout *layout, enum column_id id, char *cell)
{
    layout->widths[id] = MAX(layout->widths[id], text_width(cell));
    free(cell);
}

static void measure(struct layout *layout, const json_t *rows, unsigned shown)
{
    const json_t *each;
    size_t i;

    for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
        if (!(columns[id].shown & shown))
            continue;
        layout->widths[id] = MAX(columns[id].width,
                                 (int)strlen(columns[id].title) + (columns[id].sort < SORT_COUNT));
        if (id == COLUMN_REMARK) {
            json_array_foreach(json_object_get(layout->interval, "processes"), i, each)
                widen(layout, id, text_escape(remark_on(each).text));
            continue;
        }
        json_array_foreach(rows, i, each)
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

void lines_lay_out(struct layout *layout, const struct listing *listing, const json_t *interval,
                   const json_t *rows, int width)
{
    /* The first to go come first. A remark shrinks to a mark, since it qualifies the figures. */
    static const enum column_id spared[] = {
        COLUMN_P90,     COLUMN_MAX,    COLUMN_WAITING, COLUMN_GC,    COLUMN_BLOCKED,
        COLUMN_RUNNING, COLUMN_REMARK, COLUMN_COMM,    COLUMN_ALLOC, COLUMN_P50,
        COLUMN_CPU,     COLUMN_P99,    COLUMN_PID,     COLUMN_RATE};
    int *widths = layout->widths, tag_width;

    *layout = (struct layout){.interval = interval, .sort = listing->sort};
    measure(layout, rows, listing->pid ? IN_ONE : IN_ALL);
    tag_width = widths[COLUMN_TAG];
    widths[COLUMN_TAG] = MIN(tag_width, TAG_WIDTH_MIN);
    if (total_width(layout) > width)
        widths[COLUMN_COMM] = MIN(widths[COLUMN_COMM], COMM_WIDTH_MIN);
    for (size_t i = 0; i < sizeof(spared) / sizeof(*spared) && total_width(layout) > width; i++) {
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

/* With no row, the heading. */
static char *make_line(const struct layout *layout, const json_t *row)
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
        owed = (*fitted ? 0 : owed) + (right ? 0 : blanks) + GAP;
        free(fitted);
        free(cell);
    }
    fclose(out);
    return memory_checked(line);
}

char *lines_heading(const struct layout *layout)
{
    return make_line(layout, NULL);
}

char *lines_row(const struct layout *layout, const json_t *row)
{
    return make_line(layout, row);
}

static char *escaped(char *raw)
{
    char *text = text_escape(raw);

    free(raw);
    return text;
}

char *lines_title(const struct listing *listing, const json_t *interval, size_t omitted)
{
    time_t seconds = field_integer(interval, "end_unix_ns") / 1000000000;
    size_t count = json_array_size(json_object_get(interval, "processes"));
    char clock[16], rest[48] = "";
    struct tm local;

    strftime(clock, sizeof(clock), "%T", localtime_r(&seconds, &local));
    if (omitted)
        snprintf(rest, sizeof(rest), ", %zu more row%s", omitted, text_plural((long long)omitted));
    return escaped(memory_format("%s  last %s, %zu process%s, by %s%s%s%s%s%s", clock,
                                 units_time(field_number(interval, "duration_ns")).text, count,
                                 count == 1 ? "" : "es", listing_sort_names[listing->sort],
                                 listing->tag ? ", tag " : "", listing->tag ? listing->tag : "",
                                 *listing->filter ? ", filter " : "", listing->filter, rest));
}

char *lines_process(const json_t *process)
{
    struct remark remark = remark_on(process);

    if (field_present(process, "cpu_share"))
        remark_add(&remark, cpu_share(field_number(process, "cpu_share")).text, " CPU in all");
    return escaped(memory_format(
        "%s (pid %lld%s%s): %s", field_text(process, "comm"), field_integer(process, "pid"),
        field_present(process, "unit") ? ", " : "", field_text(process, "unit"), remark.text));
}
