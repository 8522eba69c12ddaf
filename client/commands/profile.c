#include <errno.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/sink.h"
#include "profile/caption.h"
#include "profile/formats.h"
#include "render/units.h"
#include "report/notes.h"
#include "sampling/gather.h"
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
    else if ((options->given & OPTION(ALLOC)) && (options->given & (OPTION(WALL) | OPTION(EVENT))))
        text_say("--alloc counts bytes, so it does not go with %s",
                 options->given & OPTION(WALL) ? "--wall" : "--event");
    else
        return true;
    return false;
}

static void explain_emptiness(struct collected *collected)
{
    const struct options *options = collected->options;
    const char *pattern = options->values[OPTION_WINDOW];
    const char *tags = NULL;

    if (!collected->counts.filtered &&
        !(options->given & (OPTION(WALL) | OPTION(EVENT) | OPTION(ALLOC))))
        notes_add(&collected->region, &collected->info.notes,
                  "no thread ran; --wall shows where they wait");
    if (!collected->counts.filtered && (options->given & OPTION(ALLOC)))
        notes_add(&collected->region, &collected->info.notes,
                  "no nursery became full, and no large object was made");
    if (!collected->counts.filtered || (!pattern && !options->slower_than_ns))
        return;
    list_each(tag, &collected->tags)
        tags =
            region_format(&collected->region, "%s%s'%s'", tags ?: "", tags ? ", " : "", tag->text);
    if (tags)
        notes_add(&collected->region, &collected->info.notes,
                  "samples were taken in these windows: %s", tags);
    else
        notes_add(&collected->region, &collected->info.notes,
                  "no sample was taken inside any window; one that opened "
                  "before the attach is not seen");
}

static void note_missing_samples(struct collected *collected)
{
    if (collected->counts.undecided)
        notes_add(&collected->region, &collected->info.notes,
                  "%s samples are left out because their window had not closed, and was not yet "
                  "slow",
                  units_exact((long long)collected->counts.undecided).text);
    if (!collected->counts.kept)
        explain_emptiness(collected);
}

static void say_summary(const struct collected *collected, const char *path)
{
    const struct profile_info *info = &collected->info;

    if (path)
        text_say("wrote %s samples of %s over %s to %s",
                 units_exact((long long)collected->counts.kept).text, info->subject,
                 units_time((double)info->duration_ns).text, path);
    if (info->filtered)
        text_say("%s samples are left out %s", units_exact((long long)info->filtered).text,
                 caption_why_filtered(info));
    if (info->lost)
        text_say("%s samples were lost", units_exact((long long)info->lost).text);
    if (info->coverage < 1)
        text_say("samples were taken for %s of the time", units_share(info->coverage).text);
    list_each(note, &info->notes)
        text_say("%s", note->text);
}

static bool write_profile(const struct collected *collected, enum profile_format format)
{
    const struct options *options = collected->options;
    struct sink sink;
    int error;

    sink_begin(&sink, options->output);
    error =
        formats_write(sink.out, format, collected->profile, &collected->info, options->view.limit);
    if (sink_close(&sink) < 0 || sink_explain(options->output ?: "to stdout", error) < 0)
        return false;
    if (options->output || (format != PROFILE_TOP && format != PROFILE_JSON))
        say_summary(collected, options->output);
    return true;
}

static int run(const struct options *options)
{
    int format = choose_format(options), status = STATUS_FAILED;
    struct collected collected = {.options = options};

    if (format < 0 || !are_consistent(options))
        return STATUS_USAGE;
    if (sink_check(options->output) < 0)
        return STATUS_FAILED;
    collected.profile = profile_new();
    if (gather_profile(&collected)) {
        note_missing_samples(&collected);
        if (write_profile(&collected, format) && !collected.failed)
            status = STATUS_DONE;
    }
    profile_free(collected.profile);
    region_free(&collected.region);
    return status;
}

const struct command command_profile = {
    .name = "profile",
    .summary = "show which code spent the time",
    .description = "Samples the stacks of a running Haskell or native program every 10 ms of CPU "
                   "time, until --duration, Ctrl-C or its end, and prints the top functions or "
                   "writes a file for a viewer. The program needs no markers. It needs the right "
                   "to ptrace the process. With no daemon running, a private one is started.",
    .options = OPTIONS_PROCESS | OPTION(DURATION) | (OPTIONS_TRACING & ~OPTIONS_OF_FIGURES) |
               OPTION(LIMIT) | OPTION(INTERVAL) | OPTION(EVENT) | OPTION(WALL) | OPTION(ALLOC) |
               OPTION(WINDOW) | OPTION(SLOWER_THAN) | OPTION(INCLUDE) | OPTION(EXCLUDE) |
               OPTION(RTS_THREADS) | OPTION(RTS_FRAMES) | OPTION(DEBUG_FILE) | OPTION(FORMAT) |
               OPTION(OUTPUT) | OPTION(JSON),
    .help =
        {[OPTION_INTERVAL] =
             "the time between two samples, from 1ms to 1s (default: 10ms, or 2ms with --alloc)",
         [OPTION_OUTPUT] = "write the profile there, not to stdout"},
    .run = run,
};
