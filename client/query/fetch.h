/* Asking perfd for no more of a report than will be shown. */
#pragma once

#include "cli/options.h"
#include "link/daemon.h"

struct query {
    struct connection *connection;
    const struct options *options;
    struct region *region; /* for the report */
    const char *key;       /* "pid" or "span" */
    json_int_t value;
};

/* These return what connection_read_report does. */

/* For --pid, perfd groups the rows and `view` is changed to match. */
struct report *fetch_windows(const struct query *query, struct view *view);

/* In the range of the options. */
struct report *fetch_slow(const struct query *query);

struct report *fetch_threads(const struct query *query);
