#include "cli/options.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "support/text.h"

#define DIGITS "0123456789"
#define YEAR_NS (366 * 86400e9)

const struct option_spec option_specs[OPTION_COUNT] = {
    [OPTION_PID] = {"--pid", "-p", "N", "the process"},
    [OPTION_UNIT] = {"--unit", NULL, "NAME",
                     "the processes of a systemd unit; .service may be left out"},
    [OPTION_COMM] = {"--comm", NULL, "NAME",
                     "the processes with this name, of which 15 bytes count"},
    [OPTION_DURATION] = {"--duration", NULL, "T",
                         "measure for this long: 250ms, 5s, 2m; a bare number is seconds"},
    [OPTION_EVENTS] = {"--events", NULL, "LIST",
                       "counters, such as cycles,instructions:u; 'perfctl events' lists them"},
    [OPTION_WHOLE_PROCESS] = {"--whole-process", NULL, NULL,
                              "also measure what the whole process uses during each window"},
    [OPTION_ENABLE_GHC_EVENTS] = {"--enable-ghc-events", NULL, NULL,
                                  "GHC 9.12 and later: switch on traceEventIO in the live "
                                  "process, until the trace ends"},
    [OPTION_MAX_OVERHEAD] = {"--max-overhead", NULL, "PERCENT",
                             "trace in bursts if the probes would cost more than this"},
    [OPTION_FUNC] =
        {"--func", NULL, "SYMBOL",
         "make each call of this function a window; a glob, or LIBRARY:SYMBOL; repeatable"},
    [OPTION_USDT] = {"--usdt", NULL, "PROVIDER:START,PROVIDER:END",
                     "make windows from two probes that the program has; repeatable"},
    [OPTION_BY] = {"--by", NULL, "thread|label|tag", "what a row stands for (default: thread)"},
    [OPTION_TAG] = {"--tag", NULL, "GLOB", "only the tags that match"},
    [OPTION_METRIC] = {"--metric", NULL, "LIST", "only these metrics, such as wall,cpu,cycles"},
    [OPTION_SORT] = {"--sort", NULL, "METRIC[:STAT]",
                     "largest first (default: cpu:total); METRIC may be count; STAT is total, "
                     "count, mean, min, max, stddev, p50, p90, p99 or p999"},
    [OPTION_LIMIT] = {"-n", NULL, "K", "only the first K rows"},
    [OPTION_DETAIL] = {"--detail", NULL, NULL, "every statistic, in a table per tag and metric"},
    [OPTION_OTHERS] = {"--others", NULL, NULL,
                       "list the other threads that ran meanwhile; implies --whole-process"},
    [OPTION_CORRECTED] = {"--corrected", NULL, NULL,
                          "subtract the cost of the markers from wall and CPU time"},
    [OPTION_SINCE] = {"--since", NULL, "TIME",
                      "read the history from then on: 2h, yesterday, 2026-03-01 14:00"},
    [OPTION_UNTIL] = {"--until", NULL, "TIME", "read the history up to then"},
    [OPTION_BUILD] = {"--build", NULL, "ID", "read the history of the build whose id starts so"},
    [OPTION_HISTOGRAM] = {"--histogram", NULL, NULL, "draw the distribution of each row"},
    [OPTION_INTERVAL] = {"--interval", NULL, "T", "the time between two samples or updates"},
    [OPTION_EVENT] = {"--event", NULL, "NAME",
                      "sample on this counter, such as cache-misses, and not on CPU time"},
    [OPTION_WALL] = {"--wall", NULL, NULL, "add the time for which threads were blocked"},
    [OPTION_WINDOW] = {"--window", NULL, "GLOB", "only samples inside a window whose tag matches"},
    [OPTION_SLOWER_THAN] = {"--slower-than", NULL, "T",
                            "only samples inside a window that took longer than this"},
    [OPTION_INCLUDE] = {"--include", NULL, "GLOB", "only threads whose label matches; repeatable"},
    [OPTION_EXCLUDE] = {"--exclude", NULL, "GLOB", "no threads whose label matches; repeatable"},
    [OPTION_RTS_THREADS] = {"--rts-threads", NULL, NULL,
                            "keep the threads of GHC's runtime, such as TimerManager"},
    [OPTION_FORMAT] = {"--format", NULL, "NAME",
                       "top, folded, svg, speedscope or pprof (default: by the file's extension)"},
    [OPTION_PROGRESS] = {"--progress", NULL, "TAG",
                         "predict the time per point or window with this tag"},
    [OPTION_LATENCY] = {"--latency", NULL, "TAG", "predict the mean latency of this window"},
    [OPTION_LINES] = {"--lines", NULL, NULL, "try source lines, and not windows"},
    [OPTION_TO] = {"--to", NULL, NULL, "stands between several old files and several new ones"},
    [OPTION_THRESHOLD] = {"--threshold", NULL, "PERCENT",
                          "a metric may be this much worse (default: 5)"},
    [OPTION_STAT] = {"--stat", NULL, "mean|p50|p99", "the statistic to compare (default: mean)"},
    [OPTION_ALLOW_MISSING] =
        {"--allow-missing", NULL, NULL,
         "do not fail for a tag or metric that has gone or has too few windows"},
    [OPTION_HTML] = {"--html", NULL, NULL, "write one self-contained web page"},
    [OPTION_OUTPUT] = {"--output", "-o", "FILE", "write the report there, not to stdout"},
    [OPTION_LISTEN] = {"--listen", NULL, "ADDRESS:PORT",
                       "serve over HTTP; a bare port means loopback"},
    [OPTION_JSON] = {"--json", NULL, NULL, "print JSON"},
    [OPTION_CSV] = {"--csv", NULL, NULL, "print CSV"},
    [OPTION_SOCKET] = {"--socket", NULL, "PATH",
                       "perfd's socket (default: $PERFD_SOCKET, else /run/perfd/perfd.sock)"},
    [OPTION_HELP] = {"--help", "-h", NULL, "print this help"},
    [OPTION_VERSION] = {"--version", NULL, NULL, "print the version"},
};

int options_parse_duration(const char *text, int64_t *duration_ns)
{
    static const struct {
        const char *suffix;
        double ns;
    } units[] = {{"", 1e9},  {"ns", 1},   {"us", 1e3},   {"ms", 1e6},
                 {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
    char *end;
    double number = strtod(text, &end);

    /* strtod alone would also take signs, exponents, hexadecimal and "nan". */
    if (end == text || end != text + strspn(text, DIGITS "."))
        return -EINVAL;
    for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++) {
        double ns = number * units[i].ns;

        if (strcmp(end, units[i].suffix) == 0 && ns >= 1 && ns <= YEAR_NS) {
            *duration_ns = llround(ns);
            return 0;
        }
    }
    return -EINVAL;
}

/* Returns 0 unless it is a whole number from 1 to INT_MAX. */
static int parse_positive(const char *text)
{
    long long number = strtoll(text, NULL, 10);

    return text[strspn(text, DIGITS)] == '\0' && number <= INT_MAX ? (int)number : 0;
}

double options_parse_percent(const char *text)
{
    char *end;
    double percent = strtod(text, &end);
    bool decimal = end == text + strspn(text, DIGITS ".") && (!*end || strcmp(end, "%") == 0);

    return decimal && end > text && isfinite(percent) ? percent : -1;
}

static bool is_utf8(const char *text)
{
    json_t *string = json_string(text);
    bool valid = string != NULL;

    json_decref(string);
    return valid;
}

static const char *store_duration(int64_t *duration_ns, const char *value)
{
    return options_parse_duration(value, duration_ns) == 0
               ? NULL
               : "a time above 0 and up to a year, such as 250ms, 5s or 2m";
}

static const char *store_item(struct option_list *list, const char *value)
{
    if (list->count == OPTION_LIST_MAX)
        return "no more than 64 values";
    list->items[list->count++] = value;
    return *value && is_utf8(value) ? NULL : "a name or a pattern";
}

/* Returns NULL, or what the value should have been. */
static const char *store_value(struct options *options, enum option_id id, const char *value)
{
    struct view *view = &options->view;

    options->values[id] = value;
    switch (id) {
    case OPTION_PID:
        options->pid = parse_positive(value);
        return options->pid ? NULL : "a process id";
    case OPTION_UNIT:
        options->selector.unit = value;
        return *value ? NULL : "the name of a unit";
    case OPTION_COMM:
        options->selector.comm = value;
        return *value ? NULL : "the name of a process";
    case OPTION_MAX_OVERHEAD:
        options->max_overhead_percent = options_parse_percent(value);
        return options->max_overhead_percent >= 0.01 && options->max_overhead_percent <= 100
                   ? NULL
                   : "a percentage from 0.01 to 100";
    case OPTION_LIMIT:
        view->limit = parse_positive(value);
        return view->limit ? NULL : "a number of rows above 0";
    case OPTION_DURATION:
        return store_duration(&options->duration_ns, value);
    case OPTION_INTERVAL:
        return store_duration(&options->interval_ns, value);
    case OPTION_SLOWER_THAN:
        return store_duration(&options->slower_than_ns, value);
    case OPTION_FUNC:
        return store_item(&options->funcs, value);
    case OPTION_USDT:
        return store_item(&options->usdts, value);
    case OPTION_INCLUDE:
        return store_item(&options->includes, value);
    case OPTION_EXCLUDE:
        return store_item(&options->excludes, value);
    case OPTION_BY:
        return view_parse_by(view, value) == 0 ? NULL : "thread, label or tag";
    case OPTION_SORT:
        return view_parse_sort(view, value) == 0
                   ? NULL
                   : "a metric, alone or with :total, :count, :mean, :min, :max, :stddev, :p50, "
                     ":p90, :p99 or :p999";
    case OPTION_METRIC:
        view->metrics = value;
        return value[strspn(value, ", ")] ? NULL : "a list of metrics";
    case OPTION_EVENTS:
        options->events = value;
        return is_utf8(value) ? NULL : "a list of event names";
    case OPTION_LISTEN:
        return address_parse(&options->listen, value) == 0
                   ? NULL
                   : "a port, alone or after a numeric address, such as 9737, 127.0.0.1:9737 or "
                     "[::1]:9737";
    case OPTION_TAG:
        view->tag = value;
        return NULL;
    case OPTION_OUTPUT:
        options->output = value;
        return *value ? NULL : "a file name";
    case OPTION_SOCKET:
        options->socket = value;
        return *value ? NULL : "a path";
    default:
        return *value && is_utf8(value) ? NULL : "a value";
    }
}

/* Matches NAME, --NAME=VALUE and -xVALUE. An abbreviation would break with each new option. */
static bool matches(const char *argument, const char *name, const char **value)
{
    size_t length = name ? strlen(name) : 0;

    if (!name || strncmp(argument, name, length) != 0)
        return false;
    if (argument[length] == '\0')
        *value = NULL;
    else if (name[1] != '-')
        *value = argument + length;
    else if (argument[length] == '=')
        *value = argument + length + 1;
    else
        return false;
    return true;
}

/* Returns how many arguments the option took, or -EINVAL. */
static int parse_option(struct options *options, char **arguments)
{
    const struct command *command = options->command;
    const struct option_spec *spec = option_specs;
    const char *value = NULL, *expected;
    option_set bit = 1;
    int taken = 1;

    for (; spec < option_specs + OPTION_COUNT; spec++, bit <<= 1)
        if (matches(*arguments, spec->name, &value) || matches(*arguments, spec->alias, &value))
            break;
    if (spec == option_specs + OPTION_COUNT)
        text_say("unknown option '%s'", *arguments);
    else if (!(bit & OPTIONS_GLOBAL) && !command)
        text_say("%s belongs after the command", spec->name);
    else if (!(bit & OPTIONS_GLOBAL) && command->why_not[spec - option_specs])
        text_say("%s does not take %s: %s", command->name, spec->name,
                 command->why_not[spec - option_specs]);
    else if (!(bit & OPTIONS_GLOBAL) && !(bit & command->options))
        text_say("%s does not take %s", command->name, spec->name);
    else if (!spec->value && value)
        text_say("%s takes no value", spec->name);
    else if (spec->value && !value && !(value = arguments[taken++]))
        text_say("%s needs a value: %s %s", spec->name, spec->name, spec->value);
    else if ((value || bit == OPTION(TO)) &&
             (options->given & bit & ~(OPTIONS_GLOBAL | OPTIONS_REPEATABLE)))
        text_say("%s is given twice", spec->name);
    else if (value && (expected = store_value(options, spec - option_specs, value)))
        text_say("%s needs %s, not '%s'", spec->name, expected, value);
    else {
        options->given |= bit;
        return taken;
    }
    return -EINVAL;
}

static int check_complete(const struct options *options)
{
    const struct command *command = options->command;

    if (options->given & (OPTION(HELP) | OPTION(VERSION)))
        return 0;
    if (!command)
        text_say("no command given");
    else if (!command->operands && *options->operands)
        text_say("unexpected argument '%s'", *options->operands);
    else if (command->operands && !*options->operands)
        text_say("%s needs %s", command->name, command->operands);
    else if ((command->options & OPTION(PID)) && !command->process_optional &&
             !(options->given & OPTIONS_PROCESS))
        text_say("%s needs --pid N, --unit NAME or --comm NAME", command->name);
    else if (__builtin_popcountll(options->given & OPTIONS_PROCESS) > 1)
        text_say("give only one of --pid, --unit and --comm");
    else if ((options->given & OPTIONS_FORMAT) == OPTIONS_FORMAT)
        text_say("give --json or --csv, not both");
    else if ((options->given & OPTION(CSV)) && (options->given & OPTION(OTHERS)))
        text_say("CSV has no place for --others; use --json");
    else if ((options->given & OPTION(CSV)) && (options->given & OPTION(HISTOGRAM)))
        text_say("CSV has no place for --histogram; use --json");
    else if ((options->given & OPTION(HTML)) && (options->given & OPTIONS_FORMAT))
        text_say("give only one of --html, --json and --csv");
    else
        return 0;
    return -EINVAL;
}

static bool is_option(const char *argument)
{
    return argument[0] == '-' && argument[1];
}

/* Gathers the operands at the start of `arguments`, and parses the options among them. */
static int gather_files(struct options *options, char **arguments)
{
    char **next = options->operands = arguments;
    bool ended = false;

    for (int taken; *arguments; arguments += taken) {
        taken = 1;
        if (ended || !is_option(*arguments))
            *next++ = *arguments;
        else if (strcmp(*arguments, "--") == 0)
            ended = true;
        else if ((taken = parse_option(options, arguments)) < 0)
            return taken;
        if (!(options->given & OPTION(TO)))
            options->operands_before_to = next - options->operands;
    }
    *next = NULL;
    return 0;
}

int options_parse(struct options *options, char **arguments)
{
    *options = (struct options){0};
    while (*arguments && strcmp(*arguments, "--") != 0) {
        int taken = 1;

        if (is_option(*arguments)) {
            taken = parse_option(options, arguments);
        } else if (options->command) {
            break;
        } else if (strcmp(*arguments, "help") == 0) {
            options->given |= OPTION(HELP);
        } else if (!(options->command = command_find(*arguments))) {
            text_say("unknown command '%s'", *arguments);
            return -EINVAL;
        }
        if (taken < 0)
            return taken;
        arguments += taken;
    }
    if (!options->command || !options->command->takes_files)
        options->operands = *arguments && strcmp(*arguments, "--") == 0 ? arguments + 1 : arguments;
    else if (gather_files(options, arguments) < 0)
        return -EINVAL;
    options->format = options->given & OPTION(JSON)  ? RENDER_JSON
                      : options->given & OPTION(CSV) ? RENDER_CSV
                                                     : RENDER_TABLE;
    options->view.fold = options->format == RENDER_TABLE;
    options->view.detail = options->given & OPTION(DETAIL);
    options->view.histogram = options->given & OPTION(HISTOGRAM);
    options->view.others = options->given & OPTION(OTHERS);
    options->view.corrected = options->given & OPTION(CORRECTED);
    return check_complete(options);
}

static json_t *list_of(const struct option_list *list)
{
    json_t *array = list->count ? json_array() : NULL;

    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_string(list->items[i]));
    return array;
}

json_t *options_trace_request(const struct options *options, pid_t pid)
{
    bool whole_process = options->given & (OPTION(WHOLE_PROCESS) | OPTION(OTHERS));
    bool ghc_events = options->given & OPTION(ENABLE_GHC_EVENTS);
    bool guarded = options->given & OPTION(MAX_OVERHEAD);

    return json_pack("{s:i,s:{s:s*,s:o*,s:o*,s:o*,s:o*,s:o*}}", "pid", pid, "options", "events",
                     options->events, "whole_process", whole_process ? json_true() : NULL,
                     "enable_ghc_events", ghc_events ? json_true() : NULL, "max_overhead",
                     guarded ? json_real(options->max_overhead_percent) : NULL, "functions",
                     list_of(&options->funcs), "usdt", list_of(&options->usdts));
}
