
#include "report/report.h"
#include "census/formats.h"
#include "cli/command.h"
#include "cli/sink.h"
#include "html/page.h"
#include "saved/file.h"
#include "saved/fit.h"
#include "support/text.h"

static const char *obstacle_for_threads(const struct report *report, const struct options *options)
{
    option_set allowed = OPTION(LIMIT) | (options->view.by == ROWS_BY_TAG ? 0 : OPTION(BY));
    option_set refused = options->given & OPTIONS_VIEW & ~allowed;

    if ((options->given & OPTION(BY)) && options->view.by == ROWS_BY_THREAD &&
        report_threads_by_label(report))
        return "--by thread: it was saved by label, and its rows cannot be split again";
    if (!refused)
        return NULL;
    return region_format(report->region, "%s: it holds totals per thread, and no windows",
                         option_specs[__builtin_ctzll(refused)].name);
}

static void print(FILE *out, struct report *report, const struct view *view,
                  const struct options *options)
{
    bool threads = report_shows_threads(report), has_windows = report->windows.present;

    if (options->given & OPTION(HTML)) {
        page_print(out, report, view, threads);
    } else if (!threads || (has_windows && options->format == RENDER_JSON)) {
        render_windows(out, report, view, options->format);
    } else {
        if (has_windows)
            text_say("no window closed; these are the totals per thread");
        render_threads(out, report, view, options->format);
    }
}

static int show(struct report *report, const struct options *options)
{
    struct view view = options->view;
    const char *obstacle = report->windows.present
                               ? saved_fit_view(&view, options->given & OPTION(BY), report)
                               : obstacle_for_threads(report, options);
    struct sink sink;

    if (obstacle) {
        text_say("%s does not allow %s", saved_name(options->operands[0]), obstacle);
        return STATUS_FAILED;
    }
    if (sink_open(&sink, options->output, options->operands) < 0)
        return STATUS_FAILED;
    print(sink.out, report, &view, options);
    return sink_close(&sink) < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int show_census(struct census *census, const struct options *options)
{
    option_set refused = options->given & ((OPTIONS_VIEW & ~OPTION(LIMIT)) | OPTION(CSV));
    enum census_format format = options->given & OPTION(HTML) ? CENSUS_PAGE
                                : options->given & OPTION(JSON)
                                    ? CENSUS_JSON
                                    : census_format_of(options->output, CENSUS_TEXT);
    const char *name = saved_name(options->operands[0]);
    struct sink sink;

    if (refused) {
        text_say("%s does not allow %s: it is a census of a heap", name,
                 option_specs[__builtin_ctzll(refused)].name);
        return STATUS_FAILED;
    }
    if (format == CENSUS_HP && !census_is_series(census)) {
        text_say("a .hp file holds a series, and %s has one census", name);
        return STATUS_FAILED;
    }
    if (sink_open(&sink, options->output, options->operands) < 0)
        return STATUS_FAILED;
    census_print(sink.out, census, format, options->view.limit);
    return sink_close(&sink) < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int run(const struct options *options)
{
    struct region region = {0};
    struct saved saved;
    int status = STATUS_FAILED;

    if (options->operands[1]) {
        text_say("report shows one file; 'perfctl diff' compares several");
        return STATUS_USAGE;
    }
    saved = saved_load(&region, options->operands[0]);
    if (saved.report)
        status = show(saved.report, options);
    else if (saved.census)
        status = show_census(saved.census, options);
    region_free(&region);
    return status;
}

const struct command command_report = {
    .name = "report",
    .summary = "show a saved report, or make a web page of it",
    .description =
        "Shows a report that windows, threads, run or heap saved with --json, with every "
        "option that its data allows. FILE may be - for stdin. It needs no daemon.",
    .options = OPTIONS_VIEW | OPTION(HTML) | OPTION(OUTPUT) | OPTIONS_FORMAT,
    .operands = "FILE",
    .takes_files = true,
    .run = run,
};
