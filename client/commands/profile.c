#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "profile/formats.h"
#include "render/units.h"
#include "report/report.h"
#include "sampling/gather.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/output.h"
#include "support/text.h"

#define INTERVAL_NS_MIN 1000000
#define INTERVAL_NS_MAX 1000000000

/* Says what is wrong and returns -EINVAL. */
static int choose_format(const struct options *options)
{
    const char *name = options->values[OPTION_FORMAT];
    int format = name                            ? formats_by_name(name)
                 : options->given & OPTION(JSON) ? PROFILE_JSON
                 : options->output               ? formats_by_extension(options->output)
                                                 : PROFILE_TOP;

    if (name && (options->given & OPTION(JSON)))
        text_say("give --json or --format, not both");
    else if (format < 0 && name)
        text_say("--format needs top, folded, svg, speedscope or pprof, not '%s'", name);
    else if (format < 0)
        text_say("the name '%s' does not tell the format: end it with .txt, .folded, .svg, .json "
                 "or .pprof, or give --format",
                 options->output);
    else if (format == PROFILE_PPROF && !options->output && isatty(STDOUT_FILENO))
        text_say("pprof is a binary format: give -o FILE");
    else
        return format;
    return -EINVAL;
}

static bool are_consistent(const struct options *options)
{
    if (options->interval_ns &&
        (options->interval_ns < INTERVAL_NS_MIN || options->interval_ns > INTERVAL_NS_MAX))
        text_say("--interval needs a time from 1ms to 1s, not '%s'",
                 options->values[OPTION_INTERVAL]);
    else if ((options->given & OPTION(WALL)) && (options->given & OPTION(EVENT)))
        text_say("--wall adds time, so it does not go with --event");
    else
        return true;
    return false;
}

static void explain_emptiness(struct harvest *harvest)
{
    const struct options *options = harvest->options;
    const char *pattern = options->values[OPTION_WINDOW], *tag;
    char *tags = NULL;
    json_t *seen;

    if (!harvest->counts.filtered && !(options->given & (OPTION(WALL) | OPTION(EVENT))))
        report_note(harvest->remarks, "no thread ran; --wall shows where they wait");
    if (!harvest->counts.filtered || (!pattern && !options->slower_than_ns))
        return;
    json_object_foreach(harvest->tags, tag, seen) {
        char *longer = memory_format("%s%s'%s'", tags ? tags : "", tags ? ", " : "", tag);

        free(tags);
        tags = longer;
    }
    if (tags)
        report_note(harvest->remarks, "samples were taken in these windows: %s", tags);
    else
        report_note(harvest->remarks, "no sample was taken inside any window; one that opened "
                                      "before the attach is not seen");
    free(tags);
}

/* Returns a list that ends with NULL, for the caller to free. */
static const char **list_notes(struct harvest *harvest)
{
    const json_t *notes, *note;
    const char **list;
    size_t i;

    if (harvest->counts.undecided)
        report_note(harvest->remarks,
                    "%s samples are left out because their window had not closed, and was not yet "
                    "slow",
                    units_exact((long long)harvest->counts.undecided).text);
    if (!harvest->counts.kept)
        explain_emptiness(harvest);
    notes = json_object_get(harvest->remarks, "notes");
    list = memory_zeroed(json_array_size(notes) + 1, sizeof(*list));
    json_array_foreach(notes, i, note)
        list[i] = json_string_value(note);
    return list;
}

static void say_summary(const struct gathered *gathered, const char *path)
{
    const struct profile_info *info = &gathered->info;

    if (path)
        text_say("wrote %s samples of %s over %s to %s",
                 units_exact((long long)gathered->harvest.counts.kept).text, info->subject,
                 units_time((double)info->duration_ns).text, path);
    if (info->filtered)
        text_say("%s samples are left out by the filters",
                 units_exact((long long)info->filtered).text);
    if (info->lost)
        text_say("%s samples were lost", units_exact((long long)info->lost).text);
    if (info->coverage < 1)
        text_say("samples were taken for %s of the time", units_share(info->coverage).text);
    for (const char *const *note = info->notes; *note; note++)
        text_say("%s", *note);
}

static int write_profile(const struct gathered *gathered, enum profile_format format)
{
    const struct options *options = gathered->harvest.options;
    char *data = NULL;
    size_t size = 0;
    FILE *out = options->output ? memory_checked(open_memstream(&data, &size)) : stdout;
    int error =
        formats_write(out, format, gathered->harvest.profile, &gathered->info, options->view.limit);

    if (options->output) {
        if (fclose(out) != 0 && !error)
            error = -ENOMEM;
        if (!error)
            error = output_write(options->output, data, size);
        free(data);
    }
    if (error)
        text_say("cannot write %s: %s", options->output ? options->output : "to stdout",
                 strerror(-error));
    else if (options->output || (format != PROFILE_TOP && format != PROFILE_JSON))
        say_summary(gathered, options->output);
    return error;
}

static int run(const struct options *options)
{
    int format = choose_format(options), status = STATUS_FAILED, error;
    struct gathered gathered;

    if (format < 0 || !are_consistent(options))
        return STATUS_USAGE;
    if (options->output && (error = output_check(options->output))) {
        text_say("cannot write %s: %s", options->output, strerror(-error));
        return STATUS_FAILED;
    }
    if (gather_profile(options, &gathered)) {
        const char **notes = list_notes(&gathered.harvest);

        gathered.info.notes = notes;
        if (write_profile(&gathered, format) == 0 && !gathered.failed)
            status = STATUS_DONE;
        free(notes);
    }
    gather_clear(&gathered);
    return status;
}

const struct command command_profile = {
    .name = "profile",
    .summary = "show which code spent the time",
    .description = "Samples the stacks of a running Haskell or native program every 10 ms of CPU "
                   "time, until --duration, Ctrl-C or its end, and prints the top functions or "
                   "writes a file for a viewer. The program needs no markers. It needs the right "
                   "to ptrace the process. With no daemon running, a private one is started.",
    .options = OPTIONS_PROCESS | OPTION(DURATION) | OPTION(ENABLE_GHC_EVENTS) | OPTION(FUNC) |
               OPTION(USDT) | OPTION(LIMIT) | OPTION(INTERVAL) | OPTION(EVENT) | OPTION(WALL) |
               OPTION(WINDOW) | OPTION(SLOWER_THAN) | OPTION(INCLUDE) | OPTION(EXCLUDE) |
               OPTION(RTS_THREADS) | OPTION(FORMAT) | OPTION(OUTPUT) | OPTION(JSON),
    .help = {[OPTION_INTERVAL] = "the time between two samples, from 1ms to 1s (default: 10ms)",
             [OPTION_OUTPUT] = "write the profile there, not to stdout"},
    .run = run,
};
