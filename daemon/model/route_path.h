/* A request's target, as segments that may be shown. */
#pragma once

#include <stdbool.h>

#include "lib/route_patterns.h"
#include "model/route_segment.h"

#define ROUTE_TARGET_MAX 1024 /* bytes that are looked at */

struct route_text {
    const char *text;
    size_t bytes;
};

struct route_path {
    size_t count;
    struct route_text segments[ROUTE_SEGMENTS_MAX]; /* they point into `store` */
    bool has_more;                                  /* than these segments */
    char store[ROUTE_TARGET_MAX];
};

/*
 * Decodes the segments of a path or an absolute URL, without the host, the query, the fragment and
 * parameters after a semicolon, even if their marks are escaped. Where the target is `cut`, the
 * unfinished segment is left out, as half an identifier may not look like one. Returns false for a
 * target that has no path, such as that of CONNECT.
 */
bool route_path_split(struct route_path *path, const char *target, size_t bytes, bool cut);

/* Collapses identifiers, escapes what is not printable, and keeps what fits in ROUTE_PATH_MAX. */
void route_path_show(struct route_path *shown, const struct route_path *path);

/* As Perfmark.Wai spells it, secrets and all, so only for comparing. Returns the bytes written. */
size_t route_path_as_marked(const char *target, size_t bytes, char *out, size_t room);
