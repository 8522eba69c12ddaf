/* Where a command's data goes: stdout, or the file of -o, which appears whole or not at all. */
#pragma once

#include <stdio.h>

struct sink {
    FILE *out;
    const char *path;
    char *text;
    size_t size;
};

/* `path` is NULL or "-" for stdout. `inputs` ends with NULL, and none of them is overwritten.
 * Both calls say what is wrong and return a negative errno. */
int sink_open(struct sink *sink, const char *path, char *const *inputs);
int sink_close(struct sink *sink);
