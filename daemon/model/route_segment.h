/* Identifiers in a segment of a path, by the rules of the Haskell module Perfmark.Route. */
#pragma once

#include <stddef.h>

#define ROUTE_ID ":id"
#define ROUTE_SEGMENT_MAX 256                           /* bytes; a longer one is an identifier */
#define ROUTE_COLLAPSED_MAX (2 * ROUTE_SEGMENT_MAX + 2) /* "1-a-1" grows */

/* Takes a decoded segment, and returns the length of `out`, which gets no NUL. */
size_t route_segment_collapse(const char *text, size_t bytes, char out[ROUTE_COLLAPSED_MAX]);
