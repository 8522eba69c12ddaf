#include <string.h>

#include "census/formats.h"
#include "census/take.h"
#include "cli/command.h"
#include "cli/sink.h"
#include "lib/file.h"
#include "link/inspected.h"
#include "stacks/space.h"
#include "support/text.h"

/* In a --duration with no --interval. */
#define DEFAULT_INTERVALS 20

static int64_t interval_of(const struct options *options)
{
    if (options->interval_ns || !options->duration_ns)
        return options->interval_ns;
    return (options->duration_ns + DEFAULT_INTERVALS - 1) / DEFAULT_INTERVALS;
}

static const char *path_of(const struct options *options)
{
    return options->output && strcmp(options->output, "-") != 0 ? options->output : NULL;
}

static bool is_usable(const struct options *options)
{
    enum census_format format = census_format_of(options->output, CENSUS_JSON);
    int64_t interval_ns = interval_of(options);

    if (format != CENSUS_JSON && (options->given & OPTION(JSON)))
        text_say("the extension of %s names another format than --json", options->output);
    else if (options->values[OPTION_HOLDERS] && !*options->values[OPTION_HOLDERS])
        text_say("--holders needs the name of a kind, or a part of it");
    else if (options->values[OPTION_HOLDERS] && interval_ns)
        text_say("--holders is of one moment, and --interval and --duration take a series");
    else if (format == CENSUS_HP && !interval_ns)
        text_say("a .hp file holds a series; give --interval or --duration");
    else if (options->duration_ns && interval_ns > options->duration_ns)
        text_say("--interval is longer than --duration");
    else if (interval_ns && options->duration_ns / interval_ns >= CENSUS_SERIES_MAX)
        text_say("a series holds at most %d censuses; give a longer --interval", CENSUS_SERIES_MAX);
    else
        return true;
    return false;
}

/* With the text beside it, a saved census has every kind. */
static int show(struct census *census, const struct options *options)
{
    const char *path = path_of(options);
    bool json = options->given & OPTION(JSON);
    enum census_format format = census_format_of(path, CENSUS_JSON);
    struct sink sink;
    int error = 0;

    if (path) {
        sink_begin(&sink, path);
        census_print(sink.out, census, format,
                     format != CENSUS_JSON || json ? options->view.limit : 0);
        error = sink_close(&sink);
    }
    /* What took long to measure is not lost to a full disk. */
    if (!path || !json || error)
        census_print(stdout, census, json ? CENSUS_JSON : CENSUS_TEXT, options->view.limit);
    return error ? STATUS_FAILED : STATUS_DONE;
}

static int inspect(const struct census_plan *plan, const struct options *options)
{
    struct region region = {0};
    struct failure failure;
    struct census *census;
    int status = STATUS_FAILED;

    if (space_use_debug_file(plan->space, options->values[OPTION_DEBUG_FILE], &failure) < 0) {
        text_say("%s", failure.message);
    } else if ((census = census_take(&region, plan))) {
        space_advise(plan->space, &region, &census->notes);
        status = show(census, options);
    }
    region_free(&region);
    return status;
}

static int run(const struct options *options)
{
    struct identity process;
    struct census_plan plan = {.process = &process,
                               .after_gc = options->given & OPTION(AFTER_GC),
                               .holders = options->values[OPTION_HOLDERS],
                               .chains = options->given & OPTION(JSON) ? options->view.limit : 0,
                               .interval_ns = interval_of(options),
                               .duration_ns = options->duration_ns};
    SCOPED_FD memory_fd = -1;
    int error, status;

    if (!is_usable(options))
        return STATUS_USAGE;
    if (sink_check(path_of(options)) < 0)
        return STATUS_FAILED;
    plan.memory_fd = memory_fd = inspected_open(options->pid, &options->selector, options->socket,
                                                "read the heap of", &process);
    if (memory_fd < 0)
        return STATUS_FAILED;
    if ((error = space_open(process.pid, true, &plan.space))) {
        text_say("cannot read the mappings of process %d: %s", process.pid, strerror(-error));
        return STATUS_FAILED;
    }
    status = inspect(&plan, options);
    space_close(plan.space);
    return status;
}

const struct command command_heap = {
    .name = "heap",
    .summary = "show what fills a Haskell program's heap",
    .description =
        "Splits the resident memory of a running Haskell program into its parts, and counts the "
        "data by constructor, thunk and function. With --interval or --duration it takes a series, "
        "and ranks the kinds by growth. With --holders it shows what keeps one kind alive. It "
        "shows no data, sets no probes, does not stop the "
        "program and needs no daemon. It needs the right to ptrace the process.",
    .options = OPTIONS_PROCESS | OPTION(LIMIT) | OPTION(AFTER_GC) | OPTION(HOLDERS) |
               OPTION(INTERVAL) | OPTION(DURATION) | OPTION(DEBUG_FILE) | OPTION(OUTPUT) |
               OPTION(JSON),
    .help = {[OPTION_UNIT] = "the one process of a systemd unit; .service may be left out",
             [OPTION_COMM] = "the one process with this name, of which 15 bytes count",
             [OPTION_LIMIT] =
                 "only the first K kinds or chains (default: 20 or 5, and more in JSON)",
             [OPTION_INTERVAL] = "take a census this often (default: a twentieth of --duration)",
             [OPTION_DURATION] = "take a series for this long (default: until Ctrl-C)",
             [OPTION_OUTPUT] =
                 "save it there too: as JSON, unless FILE ends in .hp, .html or .txt"},
    .run = run,
};
