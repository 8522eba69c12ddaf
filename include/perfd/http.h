/*
 * What BPF tells of the HTTP requests that a process serves.
 *
 * RECORD_HTTP_BEGIN comes from the thread that has just read a request's first line, and
 * RECORD_HTTP_END from the one that has written the last byte of its response, or has found the
 * connection dead. Each has that thread's id, losses and meters as in its markers, and one of the
 * structs below in place of the text. An end other than HTTP_END_ANSWERED has no thread and no
 * meters. Pipelined requests end in the order in which they began.
 */
#pragma once

#include <linux/types.h>

#define HTTP_TEXT_MAX 256 /* with the NUL */

struct http_request_id {
    __u64 connection;  /* never 0, and never used again */
    __u32 number;      /* grows by 1 with each request of the connection */
    __u32 thread_kind; /* an enum thread_kind: that of the record's `thread` and meters */
};

enum http_begin_flag {
    HTTP_BEGIN_AT_READ = 1 << 0, /* its arrival was not seen, so `arrival_ns` is its first read */
    HTTP_BEGIN_CUT = 1 << 1,     /* the path was longer */
};

/* The record ends with the NUL of `text`. */
struct http_begin {
    struct http_request_id id;
    __u64 arrival_ns; /* of its first bytes at the socket; not after METER_TIME */
    __u64 paused_ns;  /* the collector's pauses since then, as far as they are known */
    __u64 flags;
    char text[HTTP_TEXT_MAX]; /* the method, a space and the path, without the query */
};

enum http_outcome {
    HTTP_END_ANSWERED,   /* the kernel has taken the whole response */
    HTTP_END_ABANDONED,  /* the connection ended before that */
    HTTP_END_UNFOLLOWED, /* BPF lost its place in the connection, so the real end will not be seen
                          */
    HTTP_END_EXITED, /* the response ends with the connection, which the process's exit has closed
                      */
};

/* If it is abandoned or unfollowed, all of the connection's earlier requests have ended too.
 */
struct http_end {
    struct http_request_id id;
    __u32 status;  /* 0 if none was sent */
    __u32 outcome; /* an enum http_outcome */
    __u64 time_ns; /* of an end that has no meters */
};

/* The programs that run for the whole host, and so are attached only while a process needs them. */
enum hook_set {
    HOOKS_SOCKETS = 1 << 0,
    HOOKS_CLOSES = 1 << 1, /* of UNIX sockets */
};

#define HOOK_SETS 2
#define HOOKED_PIDS 4096

/* Running totals of a process, in its struct process_state. */
enum http_count {
    /* Accepted connections, by what was first read from them. */
    HTTP_COUNT_PLAIN,
    HTTP_COUNT_TLS,
    HTTP_COUNT_HTTP2,
    HTTP_COUNT_OTHER,
    HTTP_COUNT_UNFOLLOWED, /* times that a connection's bytes could not be followed */
    HTTP_COUNT_UNSEEN_IO,  /* reads and writes of sockets that cannot be seen, as io_uring's */
    HTTP_COUNT_AT_READ,    /* requests with HTTP_BEGIN_AT_READ */
    /* Records that were lost. Each also counts in `lost_markers` and in its thread's losses. */
    HTTP_COUNT_LOST_BEGINS,
    HTTP_COUNT_LOST_ENDS,
    HTTP_COUNTS,
};
