/* Where a command's data goes: stdout, or the file of -o, which appears whole or not at all. */
#pragma once

#include <stdio.h>

struct sink {
    FILE *out;
    const char *path;
    char *text;
    size_t size;
};

/* A NULL `path` is stdout. A call that fails says what is wrong and returns a negative errno. */

/* Passes on `error`, which may be 0, of writing there. */
int sink_explain(const char *path, int error);

/* For a command that has long to work before it writes. */
int sink_check(const char *path);

void sink_begin(struct sink *sink, const char *path);

/* The same, but "-" is stdout too, and none of `inputs`, which ends with NULL, is overwritten. */
int sink_open(struct sink *sink, const char *path, char *const *inputs);
int sink_close(struct sink *sink);
