/* Output files that appear whole or not at all. The calls return 0 or a negative errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether output_write could write there now. Leaves nothing behind. */
int output_check(const char *path);

/* Replaces a regular file by a rename. A device, a pipe, or the file behind our own stdout or
 * stderr is appended to instead. */
int output_write(const char *path, const char *data, size_t size);

/* The same, a piece at a time. */
struct output;

/* On success, `*result` needs output_finish or output_abandon, which free it. */
int output_open(const char *path, bool gzip, struct output **result);

/* The first failure sticks: later calls, and output_finish, return it too. */
int output_append(struct output *output, const char *data, size_t size);

/* Puts the file in place. If that fails, what was there before stays. */
int output_finish(struct output *output);
void output_abandon(struct output *output);
