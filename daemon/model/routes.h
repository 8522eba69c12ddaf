/* The tags of one process's HTTP requests. Strangers choose the paths, so each kind has a quota. */
#pragma once

#include "lib/route_patterns.h"

#define ROUTE_VALUES_MAX 100 /* of one segment; any more share ROUTE_OTHER */
#define ROUTE_OTHER ":other"
#define ROUTE_OVERFLOW "/" ROUTE_OTHER "/*" /* the path of a new route whose quota is spent */

/* Tags by the status that first made them. History and Prometheus keep 512 for a service. */
#define ROUTES_SERVED_MAX 1200 /* 1xx, 2xx and 304 */
#define ROUTES_CROWDED 800     /* from so many of those on, busy segments count as full */
#define ROUTES_REFUSED_MAX 40  /* 404, and what else a server says of a path that it lacks */
#define ROUTES_FAILED_MAX 40   /* 5xx */
#define ROUTES_UNSURE_MAX 120  /* the rest, such as 302, 401 and no response */
#define ROUTES_TAGS_MAX 2048   /* with those of one set of patterns, and of overflows */

/* The bytes as they came, with no NUL. */
struct route_request {
    const char *method, *path;
    size_t method_bytes, path_bytes;
    bool cut; /* the path was longer */
};

struct routes *routes_new(void);
void routes_free(struct routes *routes);

/* Replaces the patterns, which come before all other rules. */
void routes_fix(struct routes *routes, const struct route_patterns *patterns);

/*
 * The tag of a request that has ended; its status is 0 if it got no response. The text is printable
 * UTF-8 of at most TAG_SHOWN_MAX bytes, and lasts until the next call.
 */
const char *routes_tag(struct routes *routes, const struct route_request *request, unsigned status);

/* The tag that it would get if it succeeded now. No quota bounds these, so none may be kept. */
const char *routes_peek(struct routes *routes, const struct route_request *request);

/* The tag that Perfmark.Wai gives it, only for comparing. Returns its length, and adds no NUL. */
size_t routes_marked_tag(const struct route_request *request, char *out, size_t room);
