/* What perfctl's flags mean, and their values on one command line. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "cli/option_table.h"
#include "export/address.h"
#include "link/selection.h"
#include "render/render.h"
#include "report/view.h"

#define OPTION_ID(id, ...) OPTION_##id,
enum option_id {
    OPTION_TABLE(OPTION_ID, OPTION_ID) OPTION_COUNT
};

typedef uint64_t option_set;
_Static_assert(OPTION_COUNT <= 64, "an option_set has a bit for each");

#define OPTION(name) ((option_set)1 << OPTION_##name)
#define OPTIONS_GLOBAL (OPTION(SOCKET) | OPTION(HELP) | OPTION(VERSION))
#define OPTIONS_PROCESS (OPTION(PID) | OPTION(UNIT) | OPTION(COMM))
#define OPTION_BIT(id, ...) | OPTION(id)
#define OPTIONS_TRACING (0 ATTACH_OPTIONS(OPTION_BIT))
/* Those of them that only add metrics, and so mean nothing to a profile. */
#define OPTIONS_OF_FIGURES (OPTION(EVENTS) | OPTION(WHOLE_PROCESS))
#define OPTION_BIT_IF_LATER(id, kind, later, ...) | ((later) == LATER_APPLIED ? OPTION(id) : 0)
/* Those of them that a process which is already traced takes up. */
#define OPTIONS_APPLIED_LATER (0 ATTACH_OPTIONS(OPTION_BIT_IF_LATER))
#define OPTIONS_VIEW                                                                               \
    (OPTION(BY) | OPTION(TAG) | OPTION(METRIC) | OPTION(SORT) | OPTION(LIMIT) | OPTION(DETAIL) |   \
     OPTION(OTHERS) | OPTION(CORRECTED) | OPTION(HISTOGRAM))
#define OPTIONS_FORMAT ((option_set)(0 RENDER_FORMATS(OPTION_BIT)))
#define OPTION_LIST_MAX 64

struct option_list {
    const char *items[OPTION_LIST_MAX];
    size_t count;
};

struct option_spec {
    const char *name;  /* with its dashes */
    const char *alias; /* or NULL */
    const char *value; /* what help calls its value; NULL if it takes none */
    const char *help;  /* NULL if `attach` has it */
    const struct attach_option *attach;
    const char *choices; /* for completion: words, or one of @files, @pids, @units and @comms */
    bool (*read)(const char *text, void *field); /* NULL takes any name, into `values` alone */
    size_t offset;                               /* of that field in struct options, or 0 */
    const char *needs;                           /* what `read` takes, in words */
    bool repeats;
};

extern const struct option_spec option_specs[OPTION_COUNT];

/* Strings point into argv. */
struct options {
    const struct command *command; /* NULL only with --help or --version */
    option_set given;
    const char *values[OPTION_COUNT]; /* as typed, for those that the command itself checks */
    struct option_list includes, excludes, attach_lists[ATTACH_COUNT];
    const char *socket;
    const char *output;
    union address listen;
    pid_t pid; /* 0 if the selector applies */
    struct selector selector;
    int64_t duration_ns; /* these three are 0 unless given */
    int64_t interval_ns;
    int64_t slower_than_ns;
    enum render_format format;
    struct view view;
    char **operands; /* ends with NULL */
    size_t operands_before_to;
};

/* `value` is NULL for a flag that takes none. Returns NULL, or what the value should have been. */
const char *options_store(struct options *options, enum option_id id, const char *value);

/* Reads 250ms, 1.5s, 2m or a bare number of seconds: above zero and at most a year. */
int options_parse_duration(const char *text, int64_t *duration_ns);

/* Reads 5, 2.5 or 5%. Returns -1 for anything else. */
double options_parse_percent(const char *text);

/* The parameters of Attach, Measure and Follow. */
json_t *options_trace_request(const struct options *options, pid_t pid);
