#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <perfd/version.h>

#include "cli/command.h"
#include "support/memory.h"
#include "support/text.h"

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
        command_help(stderr, NULL);
        return STATUS_USAGE;
    }
    if (options_parse(&options, argv + 1) < 0) {
        fprintf(stderr, "See 'perfctl %s%s--help'.\n", options.command ? options.command->name : "",
                options.command ? " " : "");
        return STATUS_USAGE;
    }
    if (options.given & OPTION(HELP))
        command_help(stdout, options.command);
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
