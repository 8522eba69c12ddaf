#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <perfd/version.h>

#include "cli/parse.h"
#include "lib/memory.h"
#include "support/text.h"

extern const struct command command_windows, command_threads, command_slow, command_top,
    command_profile, command_dump, command_heap, command_causal, command_trace, command_run,
    command_report, command_diff, command_attach, command_detach, command_reset, command_ps,
    command_status, command_metrics, command_events, command_doctor;

static const struct command *const commands[] = {
    &command_windows, &command_threads, &command_slow,
    &command_top,     &command_profile, &command_dump,
    &command_heap,    &command_causal,  &command_trace,
    &command_run,     &command_report,  &command_diff,
    &command_attach,  &command_detach,  &command_reset,
    &command_ps,      &command_status,  &command_metrics,
    &command_events,  &command_doctor,  NULL,
};

/* Keeps our own descriptors off 0, 1 and 2. What was closed is closed again in what we run. */
static void occupy_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    struct options options;
    int status = STATUS_DONE;

    occupy_standard_descriptors();
    text_setup();
    json_set_alloc_funcs(memory_allocate, free);
    if (argc < 2) {
        command_help(stderr, commands, NULL);
        return STATUS_USAGE;
    }
    if (strcmp(argv[1], "__complete") == 0) {
        command_completions(commands, command_find(commands, argv[2] ?: ""));
        return STATUS_DONE;
    }
    if (parse_command_line(&options, commands, argv + 1) < 0) {
        fprintf(stderr, "See 'perfctl %s%s--help'.\n", options.command ? options.command->name : "",
                options.command ? " " : "");
        return STATUS_USAGE;
    }
    if (options.given & OPTION(HELP))
        command_help(stdout, commands, options.command);
    else if (options.given & OPTION(VERSION))
        puts("perfctl " PERFD_VERSION);
    else
        status = options.command->run(&options);
    errno = 0;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        text_say("cannot write to stdout%s%s", errno ? ": " : "", errno ? strerror(errno) : "");
        return status ? status : STATUS_FAILED;
    }
    return status;
}
