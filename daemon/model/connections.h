/* The HTTP requests that await their responses. Each has a window, so PROCESS_WINDOWS_MAX bounds
 * them. */
#pragma once

#include <perfd/http.h>

#include "model/state.h"

struct connection {
    uint64_t id;
    struct request *requests; /* oldest first; never none */
    UT_hash_handle hh;
};

struct request {
    struct window *window; /* it is on no thread once the reader's meters are not its own */
    struct connection *connection;
    struct thread *reader; /* null once that has ended */
    char *new_route; /* what it is called while it is open, if no tag has that text; else null */
    uint32_t number;
    bool cut;           /* the path was longer */
    bool overlaps;      /* it arrived before the last start or end of a window on its thread */
    unsigned status;    /* set as it ends */
    uint64_t early_ns;  /* from its arrival until it was read */
    uint64_t paused_ns; /* the collector's part of that */
    struct request *prev, *next;               /* of the connection */
    struct request *reader_prev, *reader_next; /* of the reader */
    char text[];                               /* as in struct http_begin */
};

/* Null if it has no open request. */
struct connection *connections_find(struct model *model, uint64_t id);

struct request *connections_add(struct model *model, struct thread *reader,
                                struct http_request_id id, const char *text, size_t bytes);
void connections_remove(struct model *model, struct request *request);
