/* What is kept of a connection, and the records of its requests. See perfd/http.h. */
#pragma once

#include "ghc/calls.h"
#include "http/arrivals.h"
#include "http/buffers.h"
#include "markers.h"
#include "sleeps.h"

#define VERSION_BYTES 10 /* of " HTTP/1.1\n" */

struct connection {
    __u32 epoch; /* the rest holds only while this is the process's hooks_epoch */
    __u32 slot;
    __u64 id;
    __u32 write_position;
    __u32 reset; /* by the peer, perhaps in the middle of a write */
    bool has_read;
    bool counted; /* as one of the protocols */
    bool ended;
    bool line_at_read;
    struct arrival line_arrival; /* of the request line that is being read */
    struct arrivals arrivals;
    struct http_framing framing;
};

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct connection);
} connections SEC(".maps");

/* What one hook works with. It is per thread because hooks can be preempted. */
struct socket_call {
    struct buffers buffers;
    struct http_piece piece;
    struct ghc_view view; /* of the calling Haskell thread; its `tso` is 0 if there is none */
    __u64 began_ns;
    int event; /* that awaits the meters */
    bool metered, has_meters;
    bool lost; /* a record */
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct socket_call);
} socket_calls SEC(".maps");

/* All that it takes to end the requests of a connection that is being closed. */
struct unanswered {
    __u64 connection;
    __u32 first, count;
    __u32 status;        /* of the first */
    __u32 ends_by_close; /* its response has no other end */
};

static __always_inline struct unanswered unanswered_of(const struct connection *connection)
{
    const struct http_framing *framing = &connection->framing;

    return (struct unanswered){.connection = connection->id,
                               .first = framing->answers,
                               .count = framing->requests - framing->answers,
                               .status = http_framing_status(framing),
                               .ends_by_close = http_framing_ends_by_close(framing)};
}

static __always_inline void http_count(struct process_state *process, enum http_count count)
{
    __sync_fetch_and_add(&process->http_counts[count], 1);
}

static __always_inline void count_loss(struct process_state *process, enum http_count count)
{
    http_count(process, count);
    __sync_fetch_and_add(&process->lost_markers, 1);
}

/* This end needs no thread, so it can come from an interrupt. */
__noinline int output_unanswered(struct process_state *process, __u32 slot,
                                 const struct unanswered *requests, enum http_outcome outcome)
{
    struct {
        struct record record;
        struct http_end end;
    } data = {{.kind = RECORD_HTTP_END, .text_bytes = sizeof(data.end)}, {.outcome = outcome}};

    if (!process || !requests || !requests->count)
        return 0;
    data.end.time_ns = bpf_ktime_get_ns();
    data.end.id.connection = requests->connection;
    data.end.id.number = requests->first + requests->count - 1;
    data.end.status = requests->count == 1 ? requests->status : 0;
    if (!output(process, slot, &data, sizeof(data))) {
        count_loss(process, HTTP_COUNT_LOST_ENDS);
        __sync_fetch_and_add(&process->gaps, 1);
    }
    return 0;
}

/* The process has ended of its own accord, and that closes the connection. */
__noinline int output_exited(struct process_state *process, __u32 slot, struct unanswered *requests)
{
    if (!requests)
        return 0;
    if (requests->count && requests->ends_by_close) {
        __u32 rest = requests->count - 1;

        requests->count = 1;
        output_unanswered(process, slot, requests, HTTP_END_EXITED);
        *requests = (struct unanswered){requests->connection, requests->first + 1, rest};
    }
    return output_unanswered(process, slot, requests, HTTP_END_ABANDONED);
}

__noinline int begin_os_record(struct process_state *process, struct os_thread *thread)
{
    struct hit hit = {bpf_get_current_task_btf(), process, thread};

    return process && thread && begin_marker(&hit, 0);
}

__noinline int end_sleep(struct process_state *process, struct os_thread *thread)
{
    struct hit hit = {bpf_get_current_task_btf(), process, thread};

    if (process && thread)
        sleep_end_late(&hit);
    return 0;
}

/* Starts the thread's record. All that one call sends have the same meters. */
static __always_inline void read_caller(struct hit *hit, struct socket_call *call)
{
    struct process_state *process = hit->process;

    end_sleep(process, hit->thread);
    call->view.tso = 0;
    if (process->layout.reg_ret)
        ghc_view_caller(process, &call->view);
    call->has_meters = call->view.tso ? ghc_begin_caller_record(process, hit->thread, &call->view)
                                      : begin_os_record(process, hit->thread);
    call->metered = true;
}

static __always_inline __u64 caller_value_count(const struct process_state *process,
                                                const struct socket_call *call)
{
    return marker_value_count(process, call->view.tso ? METER_COUNTERS : METERS_OF_OS_THREAD);
}

static __always_inline struct http_request_id request_id(const struct socket_call *call,
                                                         __u64 connection, __u32 number)
{
    return (struct http_request_id){connection, number,
                                    call->view.tso ? THREAD_HASKELL : THREAD_OS};
}

static __always_inline bool output_request(struct process_state *process, struct os_thread *thread,
                                           struct socket_call *call, enum record_kind kind,
                                           __u64 value_count, __u64 text_bytes)
{
    thread->record.kind = kind;
    thread->record.value_count = value_count;
    thread->record.text_bytes = text_bytes;
    if (call->has_meters && output(process, thread->slot, &thread->record,
                                   sizeof(struct record) + 8 * value_count + text_bytes))
        return true;
    call->lost = true;
    count_loss(process, kind == RECORD_HTTP_END ? HTTP_COUNT_LOST_ENDS : HTTP_COUNT_LOST_BEGINS);
    return false;
}

__noinline int output_begin(struct process_state *process, struct os_thread *thread,
                            struct socket_call *call, const struct connection *connection)
{
    __u64 value_count, bytes, now_ns, arrival_ns;
    struct http_begin *begin;

    if (!process || !thread || !call || !connection)
        return 0;
    value_count = caller_value_count(process, call);
    bytes = lesser(connection->framing.text_bytes, HTTP_TEXT_MAX - 1);
    barrier_var(value_count);
    barrier_var(bytes);
    if (value_count > METER_MAX || bytes >= HTTP_TEXT_MAX)
        return 0;
    now_ns = thread->values[METER_TIME];
    arrival_ns = connection->line_arrival.time_ns;
    begin = (struct http_begin *)&thread->values[value_count];
    begin->id = request_id(call, connection->id, call->piece.request);
    begin->arrival_ns = lesser(arrival_ns, now_ns);
    begin->paused_ns = arrival_paused_ns(&connection->line_arrival, process, now_ns);
    begin->flags = connection->line_at_read ? HTTP_BEGIN_AT_READ : 0;
    if (connection->framing.text_cut || bytes < connection->framing.text_bytes)
        begin->flags |= HTTP_BEGIN_CUT;
    bpf_probe_read_kernel(begin->text, bytes, connection->framing.text);
    begin->text[bytes] = '\0';
    if (output_request(process, thread, call, RECORD_HTTP_BEGIN, value_count,
                       offsetof(struct http_begin, text) + bytes + 1) &&
        connection->line_at_read)
        http_count(process, HTTP_COUNT_AT_READ);
    return 0;
}

/* The request and its status are those of the call's piece. */
__noinline int output_answer(struct process_state *process, struct os_thread *thread,
                             struct socket_call *call, __u64 connection)
{
    __u64 value_count;

    if (!process || !thread || !call)
        return 0;
    value_count = caller_value_count(process, call);
    barrier_var(value_count);
    if (value_count > METER_MAX)
        return 0;
    *(struct http_end *)&thread->values[value_count] = (struct http_end){
        request_id(call, connection, call->piece.request), call->piece.status, HTTP_END_ANSWERED};
    output_request(process, thread, call, RECORD_HTTP_END, value_count, sizeof(struct http_end));
    return 0;
}

static __always_inline void count_protocol(struct process_state *process,
                                           struct connection *connection, enum http_count count)
{
    http_count(process, count);
    connection->counted = true;
}

static __always_inline void note_line_arrival(struct connection *connection,
                                              const struct socket_call *call, __u32 least_bytes)
{
    arrivals_find(&connection->arrivals,
                  buffers_position(&call->buffers, &call->piece, least_bytes), call->began_ns,
                  &connection->line_arrival);
    connection->line_at_read = !connection->line_arrival.time_ns;
    if (connection->line_at_read)
        connection->line_arrival.time_ns = call->began_ns;
}

/* Acts on the call's event. */
__noinline int take_event(struct process_state *process, struct os_thread *thread,
                          struct socket_call *call, struct connection *connection)
{
    if (!process || !thread || !call || !connection)
        return 0;
    switch (call->event) {
    case HTTP_BEGINNING:
        note_line_arrival(connection, call, connection->framing.text_bytes);
        break;
    case HTTP_REQUEST:
        if (!connection->counted)
            count_protocol(process, connection, HTTP_COUNT_PLAIN);
        if (!call->piece.split)
            note_line_arrival(connection, call, connection->framing.text_bytes + VERSION_BYTES);
        output_begin(process, thread, call, connection);
        break;
    case HTTP_ANSWERED:
        output_answer(process, thread, call, connection->id);
        break;
    case HTTP_DROPPED:
        output_unanswered(process, thread->slot,
                          &(struct unanswered){connection->id, call->piece.request, 1},
                          HTTP_END_UNFOLLOWED);
        /* fall through */
    case HTTP_GIVEN_UP:
    case HTTP_MISSED:
        http_count(process, HTTP_COUNT_UNFOLLOWED);
        break;
    case HTTP_TLS:
        count_protocol(process, connection, HTTP_COUNT_TLS);
        break;
    case HTTP_2:
        count_protocol(process, connection, HTTP_COUNT_HTTP2);
        break;
    }
    return 0;
}
