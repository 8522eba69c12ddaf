#include "cli/sink.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/memory.h"
#include "support/output.h"
#include "support/text.h"

static bool is_input(const char *path, char *const *inputs)
{
    struct stat file, input;

    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
        return false;
    for (; *inputs; inputs++)
        if ((strcmp(*inputs, "-") == 0 ? fstat(STDIN_FILENO, &input) : stat(*inputs, &input)) ==
                0 &&
            input.st_dev == file.st_dev && input.st_ino == file.st_ino)
            return true;
    return false;
}

int sink_explain(const char *path, int error)
{
    if (error)
        text_say("cannot write %s: %s", path, strerror(-error));
    return error;
}

int sink_check(const char *path)
{
    return path ? sink_explain(path, output_check(path)) : 0;
}

void sink_begin(struct sink *sink, const char *path)
{
    *sink = (struct sink){.path = path};
    sink->out = path ? memory_checked(open_memstream(&sink->text, &sink->size)) : stdout;
}

int sink_open(struct sink *sink, const char *path, char *const *inputs)
{
    if (path && strcmp(path, "-") == 0)
        path = NULL;
    if (path && is_input(path, inputs)) {
        text_say("cannot write %s: that would replace a report that was read", path);
        return -EEXIST;
    }
    sink_begin(sink, path);
    return 0;
}

int sink_close(struct sink *sink)
{
    int error;

    if (!sink->path) {
        fflush(stdout);
        return 0;
    }
    error = fclose(sink->out) == 0 ? output_write(sink->path, sink->text, sink->size) : -ENOMEM;
    free(sink->text);
    return sink_explain(sink->path, error);
}
