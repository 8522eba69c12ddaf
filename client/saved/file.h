/* Saved reports, read from files that may be damaged, foreign or in another encoding. */
#pragma once

#include <jansson.h>

#define SAVED_MAX_BYTES (256UL << 20)

/* Returns a report that saved_check has passed, or says what is wrong and returns NULL. The path
 * "-" is stdin. */
json_t *saved_load(const char *path);

/* The same from memory, where a NUL follows the `size` bytes. The caller frees `*problem`. */
json_t *saved_parse(const char *data, size_t size, char **problem);

/* What messages call a path. */
const char *saved_name(const char *path);
