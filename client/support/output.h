/* Output files that appear whole or not at all. Both calls return 0 or a negative errno. */
#pragma once

#include <stddef.h>

/* Whether output_write could write there now. Leaves nothing behind. */
int output_check(const char *path);

/* Replaces a regular file by a rename. A device, a pipe, or the file behind our own stdout or
 * stderr is appended to instead. */
int output_write(const char *path, const char *data, size_t size);
