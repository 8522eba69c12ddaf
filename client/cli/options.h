/* The option table, and the command line parsed by it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "export/address.h"
#include "link/selection.h"
#include "render/render.h"
#include "report/view.h"

enum option_id {
    OPTION_PID,
    OPTION_UNIT,
    OPTION_COMM,
    OPTION_DURATION,
    OPTION_EVENTS,
    OPTION_WHOLE_PROCESS,
    OPTION_ENABLE_GHC_EVENTS,
    OPTION_MAX_OVERHEAD,
    OPTION_FUNC,
    OPTION_USDT,
    OPTION_BY,
    OPTION_TAG,
    OPTION_METRIC,
    OPTION_SORT,
    OPTION_LIMIT,
    OPTION_DETAIL,
    OPTION_OTHERS,
    OPTION_CORRECTED,
    OPTION_SINCE,
    OPTION_UNTIL,
    OPTION_BUILD,
    OPTION_HISTOGRAM,
    OPTION_INTERVAL,
    OPTION_EVENT,
    OPTION_WALL,
    OPTION_WINDOW,
    OPTION_SLOWER_THAN,
    OPTION_INCLUDE,
    OPTION_EXCLUDE,
    OPTION_RTS_THREADS,
    OPTION_FORMAT,
    OPTION_PROGRESS,
    OPTION_LATENCY,
    OPTION_LINES,
    OPTION_TO,
    OPTION_THRESHOLD,
    OPTION_STAT,
    OPTION_ALLOW_MISSING,
    OPTION_HTML,
    OPTION_OUTPUT,
    OPTION_LISTEN,
    OPTION_JSON,
    OPTION_CSV,
    OPTION_SOCKET,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
};

typedef uint64_t option_set;

#define OPTION(name) ((option_set)1 << OPTION_##name)
#define OPTIONS_GLOBAL (OPTION(SOCKET) | OPTION(HELP) | OPTION(VERSION))
#define OPTIONS_PROCESS (OPTION(PID) | OPTION(UNIT) | OPTION(COMM))
#define OPTIONS_TRACING                                                                            \
    (OPTION(EVENTS) | OPTION(MAX_OVERHEAD) | OPTION(WHOLE_PROCESS) | OPTION(ENABLE_GHC_EVENTS) |   \
     OPTION(FUNC) | OPTION(USDT))
#define OPTIONS_VIEW                                                                               \
    (OPTION(BY) | OPTION(TAG) | OPTION(METRIC) | OPTION(SORT) | OPTION(LIMIT) | OPTION(DETAIL) |   \
     OPTION(OTHERS) | OPTION(CORRECTED) | OPTION(HISTOGRAM))
#define OPTIONS_FORMAT (OPTION(JSON) | OPTION(CSV))
#define OPTIONS_REPEATABLE (OPTION(FUNC) | OPTION(USDT) | OPTION(INCLUDE) | OPTION(EXCLUDE))
#define OPTION_LIST_MAX 64

struct option_list {
    const char *items[OPTION_LIST_MAX];
    size_t count;
};

struct option_spec {
    const char *name;  /* with its dashes */
    const char *alias; /* or NULL */
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *help;
};

extern const struct option_spec option_specs[OPTION_COUNT];

/* Strings point into argv. */
struct options {
    const struct command *command; /* NULL only with --help or --version */
    option_set given;
    const char *values[OPTION_COUNT]; /* as typed, for those that the command itself checks */
    struct option_list funcs, usdts, includes, excludes;
    const char *socket;
    const char *events;
    const char *output;
    union address listen;
    pid_t pid; /* 0 if the selector applies */
    struct selector selector;
    double max_overhead_percent;
    int64_t duration_ns; /* these three are 0 unless given */
    int64_t interval_ns;
    int64_t slower_than_ns;
    enum render_format format;
    struct view view;
    char **operands; /* ends with NULL */
    size_t operands_before_to;
};

/* Takes the arguments after the program's name, and may reorder them. Says what is wrong and
 * returns -EINVAL. */
int options_parse(struct options *options, char **arguments);

/* Reads 250ms, 1.5s, 2m or a bare number of seconds: above zero and at most a year. */
int options_parse_duration(const char *text, int64_t *duration_ns);

/* Reads 5, 2.5 or 5%. Returns -1 for anything else. */
double options_parse_percent(const char *text);

/* The parameters of Attach, Measure and Follow. */
json_t *options_trace_request(const struct options *options, pid_t pid);
