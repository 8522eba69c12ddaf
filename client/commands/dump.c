#include <errno.h>
#include <fnmatch.h>

#include "cli/command.h"
#include "dump/foreign.h"
#include "dump/formats.h"
#include "dump/haskell.h"
#include "dump/native.h"
#include "dump/traced.h"
#include "lib/clock.h"
#include "lib/file.h"
#include "link/inspected.h"
#include "report/notes.h"
#include "stacks/space.h"
#include "support/text.h"

static int open_space(struct dump *dump, const char *debug_file, struct failure *failure)
{
    int error = space_open(dump->process.pid, dump->haskell, &dump->space);

    if (error)
        return failure_set(failure, error, "cannot read the mappings of process %d: %s",
                           dump->process.pid, strerror(-error));
    space_refresh(dump->space);
    return space_use_debug_file(dump->space, debug_file, failure);
}

static int add_haskell(struct dump *dump, const struct heap_threads *found,
                       const struct options *options, struct failure *failure)
{
    traced_add(dump, options->socket, !found->has_labels);
    if (open_space(dump, options->values[OPTION_DEBUG_FILE], failure) < 0)
        return failure->code;
    haskell_name_stacks(dump, found);
    foreign_add_calls(dump, found);
    haskell_find_deadlocks(dump, found);
    if (!found->has_labels)
        notes_add(&dump->region, &dump->notes,
                  "before GHC 9.6, a thread's label is known only if it was set while the process "
                  "was attached");
    return 0;
}

static int read_threads(struct dump *dump, struct heap_threads *found,
                        const struct options *options, struct failure *failure)
{
    int error;

    dump->began_ns = clock_now_ns();
    error = haskell_read(dump, found, failure);
    if (error != -ENOEXEC)
        return error ?: add_haskell(dump, found, options, failure);
    if (open_space(dump, options->values[OPTION_DEBUG_FILE], failure) < 0)
        return failure->code;
    native_read(dump);
    traced_add(dump, options->socket, false);
    return 0;
}

static void print_dump(struct dump *dump, const struct options *options)
{
    const char *pattern = options->values[OPTION_LABEL];

    for (size_t i = 0; pattern && i < dump->count; i++) {
        const char *label = dump->threads[i].label ?: "";

        dump->threads[i].hidden = fnmatch(pattern, label, 0) != 0 && strcmp(pattern, label) != 0;
    }
    space_advise(dump->space, &dump->region, &dump->notes);
    if (options->given & OPTION(JSON))
        dump_print_json(stdout, dump);
    else
        dump_print_text(stdout, dump, options->view.limit ?: DUMP_GROUPS_SHOWN,
                        pattern || (options->given & OPTION(RTS_THREADS)));
}

static int run(const struct options *options)
{
    struct dump dump = {.keeps_runtime_frames = options->given & OPTION(RTS_FRAMES)};
    struct heap_threads found = {0};
    struct failure failure;
    SCOPED_FD memory_fd = -1;
    int error;

    if ((options->given & OPTION(JSON)) && (options->given & OPTION(LIMIT))) {
        text_say("-n counts the groups of the text, and JSON has every thread");
        return STATUS_USAGE;
    }
    dump.memory_fd = memory_fd =
        inspected_open(options->pid, &options->selector, options->socket, "dump", &dump.process);
    if (memory_fd < 0)
        return STATUS_FAILED;
    error = read_threads(&dump, &found, options, &failure);
    if (inspected_is_gone(memory_fd) || (!error && !dump.haskell && !dump.count))
        error = failure_set(&failure, -ESRCH,
                            "process %d ended, or began another program, while it was read",
                            dump.process.pid);
    if (error)
        text_say("%s", failure.message);
    else
        print_dump(&dump, options);
    if (dump.space)
        space_close(dump.space);
    dump_clear(&dump);
    heap_threads_clear(&found);
    return error ? STATUS_FAILED : STATUS_DONE;
}

const struct command command_dump = {
    .name = "dump",
    .summary = "show what every thread is doing now",
    .description =
        "Lists the Haskell threads of a running program, or the OS threads of a native one, "
        "grouped "
        "by state and stack, with what they wait for. If the process is attached, it adds the time "
        "waited and the open windows. It sets no probes, does not stop the program and needs no "
        "daemon. It needs the right to ptrace the process.",
    .options = OPTIONS_PROCESS | OPTION(LABEL) | OPTION(LIMIT) | OPTION(RTS_THREADS) |
               OPTION(RTS_FRAMES) | OPTION(DEBUG_FILE) | OPTION(JSON),
    .help = {[OPTION_UNIT] = "the one process of a systemd unit; .service may be left out",
             [OPTION_COMM] = "the one process with this name, of which 15 bytes count",
             [OPTION_LIMIT] = "only the first K groups of threads (default: 50)",
             [OPTION_RTS_FRAMES] = "show the frames of GHC's runtime, such as stg_catch_frame"},
    .run = run,
};
