/* SPDX-License-Identifier: MIT */
/*
 * The hooks on sockets that turn HTTP requests into records. This object shares the maps of
 * perfd.bpf.c, and is loaded when a process first has --http. Its programs run for every socket on
 * the host, so each begins with a test that is cheap to fail.
 */
#pragma clang diagnostic ignored "-Wunused-function"

#include "http/requests.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define EPIPE 32
#define ECONNRESET 104
#define SHUT_RD 0
#define CALL_STEPS_MAX (1 << 20) /* events and buffers of one system call */
#define UNIX_UNANSWERED_MAX 16384
#define CONTINUE_BYTES 25 /* of a bare "100 Continue" */
#define SIGNAL_MASK 0x7f  /* of an exit code */
#define DISPATCH_NS 100   /* what a hook costs before and after it can read the clock */

__u16 hooked_pids[HOOKED_PIDS]; /* how many holds there are on the pids with these low bits */
bool sees_closes;               /* on_system_call is attached */
bool missed_closes;             /* it has not been for a while, and has yet to look for those */
__u64 last_connection;

/*
 * No tracepoint shows that a UNIX socket is closed, so that is seen at the system call, where the
 * socket's storage is out of reach. These are the ones with unanswered requests, by address.
 */
struct unix_unanswered {
    struct unanswered requests;
    __u32 slot, epoch;
    __u32 descriptor;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, UNIX_UNANSWERED_MAX);
    __type(key, __u64);
    __type(value, struct unix_unanswered);
} unix_unanswered SEC(".maps");

static __always_inline bool may_be_hooked(struct task_struct *task)
{
    return hooked_pids[(pid_namespace ? task_id(task->group_leader) : task->tgid) % HOOKED_PIDS];
}

/* 0 unless its requests are being followed. */
static __always_inline __u32 hooks_epoch(const struct process_state *process)
{
    __u32 epoch = READ_ONCE(process->epoch), hooks = READ_ONCE(process->hooks_epoch);

    return epoch && hooks >= epoch && (process->flags & PROCESS_HTTP) ? hooks : 0;
}

/* The verifier allows no arithmetic on the pointer itself. */
static __always_inline __u64 address_of(struct sock *sock)
{
    __u64 address = 0;

    bpf_probe_read_kernel(&address, sizeof(address), &sock);
    return address;
}

/* The connection of a socket that a hooked process has read, in whatever context. */
static __always_inline struct connection *connection_find(struct sock *sock,
                                                          struct process_state **process)
{
    struct connection *connection =
        SOCK(sock)->sk_bpf_storage ? bpf_sk_storage_get(&connections, sock, NULL, 0) : NULL;
    __u32 slot;

    if (!connection || !connection->epoch)
        return NULL;
    slot = connection->slot;
    *process = bpf_map_lookup_elem(&processes, &slot);
    return *process && hooks_epoch(*process) == connection->epoch ? connection : NULL;
}

/* Like thread_at_probe, but there is no trap to pay for. If it gives a call, end with call_leave.
 */
static __always_inline struct socket_call *call_enter(struct hit *hit, __u32 slot)
{
    __u64 began_ns = bpf_ktime_get_ns();
    struct socket_call *call =
        bpf_task_storage_get(&socket_calls, hit->task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    struct probe_cost *cost;

    if (!call || !thread_adopt(hit, slot, READ_ONCE(hit->process->epoch))) {
        __sync_fetch_and_add(&hit->process->gaps, 1);
        http_count(hit->process, HTTP_COUNT_UNFOLLOWED);
        return NULL;
    }
    cost = &hit->thread->cost;
    cost->before_hit_ns = cost->cpu_ns;
    cost->cpu_ns += DISPATCH_NS;
    cost->until_ns = call->began_ns = began_ns;
    cost->stamp = 0;
    cost->in_probe = true;
    call->event = call->metered = call->lost = 0;
    return call;
}

static __always_inline void call_leave(struct hit *hit, struct socket_call *call)
{
    struct os_thread *thread = hit->thread;
    /* Unlike a probe, a hook can take long over a long head. */
    __u64 now_ns = bpf_ktime_get_ns();

    if (call->lost && call->view.tso)
        ghc_count_loss(hit, call->view.id);
    else if (call->lost)
        thread->losses++;
    cost_read(hit, now_ns);
    thread->cost.in_probe = false;
    spend(hit->process, thread->slot, 0,
          now_ns -
              (call->began_ns > thread->meters.time_ns ? call->began_ns : thread->meters.time_ns));
}

struct feeding {
    struct process_state *process;
    struct os_thread *thread;
    struct socket_call *call;
    struct connection *connection;
};

/* Stops at the first event that needs the meters. They are read outside, where the stack is free.
 */
static long feed_step(__u32 index, struct feeding *feeding)
{
    struct socket_call *call = feeding->call;

    if (!call->event)
        call->event = http_framing_next(&feeding->connection->framing, &call->piece);
    if (!call->event) {
        int more = buffers_next(&call->buffers, &call->piece);

        /* Newer clang knows that it is 0 or 1 and would just flip it, but the verifier does not. */
        barrier_var(more);
        return !more;
    }
    if (!call->metered && (call->event == HTTP_REQUEST || call->event == HTTP_ANSWERED))
        return 1;
    take_event(feeding->process, feeding->thread, call, feeding->connection);
    call->event = HTTP_NOTHING;
    return 0;
}

__noinline int feed(struct process_state *process, struct os_thread *thread,
                    struct socket_call *call, struct connection *connection)
{
    struct feeding feeding = {process, thread, call, connection};

    if (process && thread && call && connection)
        bpf_loop(CALL_STEPS_MAX, feed_step, &feeding, 0);
    return 0;
}

__noinline int connection_begin(struct connection *connection, __u32 slot, __u32 epoch,
                                __u32 write_position)
{
    if (!connection)
        return 0;
    /* A read that fails leaves zeroes. New storage is all zeroes already. */
    if (connection->id)
        bpf_probe_read_kernel(connection, sizeof(*connection), NULL);
    connection->id = __sync_fetch_and_add(&last_connection, 1) + 1;
    connection->slot = slot;
    connection->write_position = write_position;
    connection->arrivals.unsure = true;
    WRITE_ONCE(connection->epoch, epoch);
    return 0;
}

__noinline int connection_abandon(struct process_state *process, struct connection *connection)
{
    struct unanswered requests;

    if (!process || !connection || connection->ended)
        return 0;
    connection->ended = true;
    requests = unanswered_of(connection);
    return output_unanswered(process, connection->slot, &requests, HTTP_END_ABANDONED);
}

/* The end of the stream takes a sequence number too. */
static __always_inline __u32 tcp_read_position(struct sock *sock, struct tcp_sock *tcp)
{
    return tcp->copied_seq -
           ((SOCK(sock)->sk_shutdown & RCV_SHUTDOWN) && tcp->copied_seq == tcp->rcv_nxt);
}

static __always_inline bool http_is_in_body(const struct http_stream *stream)
{
    return stream->state == HTTP_IN_BODY || stream->state == HTTP_IN_CHUNK ||
           stream->state == HTTP_UNTIL_CLOSE;
}

/*
 * The bytes that were read unseen, as by splice, before the `bytes` of this call. TCP's sequence
 * numbers tell, and elsewhere the arrivals do.
 */
static __always_inline __u32 missed_reading(struct sock *sock, struct connection *connection,
                                            __u32 bytes)
{
    struct arrivals *arrivals = &connection->arrivals;
    struct tcp_sock *tcp = socket_as_tcp(sock);
    __u32 end = arrivals_end(arrivals, READ_ONCE(arrivals->head));
    __s32 missed;

    if (!connection->has_read) {
        __u32 position = tcp ? tcp_read_position(sock, tcp) - bytes : 0;

        connection->has_read = true;
        if (tcp && is_joined_midway(tcp, address_of(sock), position))
            http_framing_join(&connection->framing,
                              tcp->bytes_sent && tcp->bytes_sent != CONTINUE_BYTES);
        arrivals_begin(arrivals, sock, address_of(sock), position, bytes);
        return 0;
    }
    if (tcp)
        end = tcp_read_position(sock, tcp);
    else if (socket_has_unread(sock) || !http_is_in_body(&connection->framing.in))
        return 0;
    missed = end - bytes - arrivals->read_position;
    return missed > 0 ? missed : 0;
}

static __always_inline __u32 missed_writing(struct sock *sock, const struct connection *connection,
                                            __u32 bytes)
{
    struct tcp_sock *tcp = socket_as_tcp(sock);
    __s32 missed = tcp ? tcp->write_seq - bytes - connection->write_position : 0;

    return missed > 0 ? missed : 0;
}

/* After each call on a UNIX socket. */
__noinline int note_unix_unanswered(struct process_state *process, struct connection *connection,
                                    __u64 address, __u32 descriptor)
{
    struct unix_unanswered entry = {.descriptor = descriptor};

    if (!process || !connection)
        return 0;
    entry.requests = unanswered_of(connection);
    entry.slot = connection->slot;
    entry.epoch = connection->epoch;
    if (entry.requests.count && !process->asked_hooks) {
        process->asked_hooks = HOOKS_CLOSES;
        ask_attention(process, connection->slot, ATTENTION_HOOKS);
    }
    if (entry.requests.ends_by_close && !sees_closes) {
        connection->ended = true;
        http_count(process, HTTP_COUNT_UNFOLLOWED);
        output_unanswered(process, connection->slot, &entry.requests, HTTP_END_UNFOLLOWED);
    }
    if (entry.requests.count && !connection->ended)
        bpf_map_update_elem(&unix_unanswered, &address, &entry, BPF_ANY);
    else
        bpf_map_delete_elem(&unix_unanswered, &address);
    return 0;
}

/* Ends what is noted of the UNIX socket at this address, which is closed. */
__noinline int end_unix_unanswered(__u64 address, bool exited)
{
    struct unix_unanswered *found = bpf_map_lookup_elem(&unix_unanswered, &address), entry;
    struct process_state *process;

    if (!found)
        return 0;
    entry = *found;
    if (bpf_map_delete_elem(&unix_unanswered, &address))
        return 0;
    process = bpf_map_lookup_elem(&processes, &entry.slot);
    if (!process || hooks_epoch(process) != entry.epoch)
        return 0;
    if (exited)
        return output_exited(process, entry.slot, &entry.requests);
    return output_unanswered(process, entry.slot, &entry.requests, HTTP_END_ABANDONED);
}

static long end_if_closed(void *map, const __u64 *address, struct unix_unanswered *entry,
                          void *unused)
{
    if (!socket_is_open(*address))
        end_unix_unanswered(*address, false);
    return 0;
}

static long end_if_of_slot(void *map, const __u64 *address, struct unix_unanswered *entry,
                           const __u32 *slot)
{
    if (entry->slot == *slot)
        end_unix_unanswered(*address, true);
    return 0;
}

/* A reply that is no response, to what was no request, shows another protocol. */
static __always_inline bool is_other_protocol(const struct connection *connection)
{
    return !connection->counted && connection->framing.in.state == HTTP_ADRIFT &&
           !connection->framing.restart;
}

static __always_inline void follow_call(struct hit *hit, struct socket_call *call,
                                        struct connection *connection, struct sock *sock,
                                        enum http_motion motion, __u32 bytes, __u32 flags)
{
    const struct http_framing *framing = &connection->framing;
    struct buffers *buffers = &call->buffers;
    struct arrivals *arrivals = &connection->arrivals;
    bool reads = motion == HTTP_READ, known;

    buffers->motion = motion;
    buffers->bytes = bytes;
    buffers->missed_bytes =
        reads ? missed_reading(sock, connection, bytes) : missed_writing(sock, connection, bytes);
    buffers->position = reads ? arrivals->read_position : connection->write_position;
    known = buffers_find(buffers, address_of(sock), flags);
    if ((!known || buffers->missed_bytes) &&
        !http_is_in_body(reads ? &framing->in : &framing->out)) {
        http_count(hit->process, HTTP_COUNT_UNSEEN_IO);
        connection->counted |= !known;
    }
    buffers_next(buffers, &call->piece);
    feed(hit->process, hit->thread, call, connection);
    if (call->event) {
        read_caller(hit, call);
        feed(hit->process, hit->thread, call, connection);
    }
    if (reads) {
        __u32 head = READ_ONCE(arrivals->head);

        arrivals_pass(arrivals, buffers->position);
        if (!socket_has_unread(sock)) {
            arrivals->tail = head;
            arrivals->unsure = false;
        }
    } else {
        /* With the one in on_state, this barrier lets one of the two see what the other did. */
        __sync_lock_test_and_set(&connection->write_position, buffers->position);
        if (is_other_protocol(connection))
            count_protocol(hit->process, connection, HTTP_COUNT_OTHER);
    }
}

/* A read or a write has moved `result` bytes, or has failed. */
static __always_inline int on_moved(struct sock *sock, enum http_motion motion, int result,
                                    __u32 flags)
{
    struct hit hit = {.task = bpf_get_current_task_btf()};
    struct connection *connection;
    struct socket_call *call;
    __u32 slot, epoch;

    if (!may_be_hooked(hit.task) || !sock || (flags & (MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) ||
        (result <= 0 && result != -EPIPE && result != -ECONNRESET))
        return 0;
    hit.process = process_of_task(hit.task, &slot);
    epoch = hit.process ? hooks_epoch(hit.process) : 0;
    if (!epoch)
        return 0;
    spend(hit.process, slot, 0, DISPATCH_NS);
    connection = bpf_sk_storage_get(&connections, sock, NULL, 0);
    if (!connection || connection->epoch != epoch) {
        struct tcp_sock *tcp;

        if (result < 0 || !socket_is_accepted(sock))
            return 0;
        /* A socket whose close was not seen may have had this one's address. */
        if (!connection && socket_is_unix(sock))
            end_unix_unanswered(address_of(sock), false);
        connection = bpf_sk_storage_get(&connections, sock, NULL, BPF_SK_STORAGE_GET_F_CREATE);
        if (!connection) {
            http_count(hit.process, HTTP_COUNT_UNFOLLOWED);
            return 0;
        }
        tcp = socket_as_tcp(sock);
        connection_begin(connection, slot, epoch,
                         tcp ? tcp->write_seq - (motion == HTTP_READ ? 0 : result) : 0);
        connection->framing.accepted = socket_seems_accepted(sock);
    }
    if (connection->ended || http_framing_done(&connection->framing))
        return 0;
    call = call_enter(&hit, slot);
    if (!call)
        return 0;
    if (result > 0)
        follow_call(&hit, call, connection, sock, motion, result, flags);
    if (result < 0 || READ_ONCE(connection->reset) ||
        (!socket_is_unix(sock) && SOCK(sock)->__sk_common.skc_state == TCP_CLOSE))
        connection_abandon(hit.process, connection);
    if (socket_is_unix(sock))
        note_unix_unanswered(hit.process, connection, address_of(sock),
                             buffers_descriptor(&call->buffers));
    call_leave(&hit, call);
    return 0;
}

/* The current thread closes a connection of the process in `slot`, or shuts down its writing. */
static __always_inline void on_close(struct hit *hit, __u32 slot, struct unanswered *requests)
{
    struct socket_call *call = NULL;

    if (requests->count && requests->ends_by_close &&
        task_id(hit->task->group_leader) == hit->process->pid) {
        if (!(hit->task->flags & PF_EXITING)) {
            call = call_enter(hit, slot);
        } else if (!(((struct task_struct___hooks *)hit->task)->exit_code & SIGNAL_MASK)) {
            /* One that is killed may not have sent all that it meant to. */
            output_exited(hit->process, slot, requests);
            return;
        }
    }
    if (call) {
        read_caller(hit, call);
        call->piece.request = requests->first++;
        call->piece.status = requests->status;
        requests->count--;
        requests->status = 0;
        output_answer(hit->process, hit->thread, call, requests->connection);
        call_leave(hit, call);
    }
    output_unanswered(hit->process, slot, requests, HTTP_END_ABANDONED);
}

static __always_inline int on_arrival(struct sock *sock)
{
    struct process_state *process;
    struct connection *connection = connection_find(sock, &process);

    if (!connection || !connection->has_read) {
        if (!is_stranger(sock) && socket_seems_accepted(sock))
            first_arrival_note(sock, address_of(sock));
    } else if (!http_framing_done(&connection->framing)) {
        arrivals_note(&connection->arrivals, sock, process);
        spend(process, connection->slot, 0, DISPATCH_NS);
    }
    return 0;
}

/* Only close and shutdown lead to the first two of these states. The last can come of a reset. */
SEC("tp_btf/inet_sock_set_state")
int on_state(__u64 *arguments)
{
    struct sock *sock = (struct sock *)arguments[0];
    struct hit hit = {.task = bpf_get_current_task_btf()};
    int state = arguments[2];
    struct connection *connection;
    struct unanswered requests;

    if (state != TCP_FIN_WAIT1 && state != TCP_LAST_ACK && state != TCP_CLOSE)
        return 0;
    connection = connection_find(sock, &hit.process);
    if (!connection || connection->ended)
        return 0;
    if (state == TCP_CLOSE) {
        struct tcp_sock *tcp = socket_as_tcp(sock);

        /* The hook of a write that is under way may yet find its response whole. */
        __sync_lock_test_and_set(&connection->reset, true);
        /* The server can still read a request that came before the reset. That read ends it. */
        if (connection->framing.requests == connection->framing.answers)
            return 0;
        if (!tcp || tcp->write_seq == READ_ONCE(connection->write_position))
            connection_abandon(hit.process, connection);
        return 0;
    }
    connection->ended = true;
    requests = unanswered_of(connection);
    on_close(&hit, connection->slot, &requests);
    return 0;
}

/* This slows every system call, so it is attached only for servers on UNIX sockets. */
SEC("tp_btf/sys_enter")
int on_system_call(__u64 *arguments)
{
    const struct registers *registers = (struct registers *)arguments[0];
    struct hit hit = {.task = bpf_get_current_task_btf()};
    __u64 number = arguments[1], address, how = 0, descriptor = 0;
    struct unix_unanswered *entry;
    struct unanswered requests;
    __u32 slot;

    if (number != __NR_close && number != __NR_shutdown && number != __NR_exit_group)
        return 0;
    if (missed_closes) {
        missed_closes = false;
        bpf_for_each_map_elem(&unix_unanswered, end_if_closed, NULL, 0);
    }
    if (!may_be_hooked(hit.task))
        return 0;
    hit.process = process_of_task(hit.task, &slot);
    if (!hit.process)
        return 0;
    if (number == __NR_exit_group) {
        if (hit.process->asked_hooks)
            bpf_for_each_map_elem(&unix_unanswered, end_if_of_slot, &slot, 0);
        return 0;
    }
    bpf_probe_read_kernel(&descriptor, sizeof(descriptor), &registers->system_call_arg1);
    bpf_probe_read_kernel(&how, sizeof(how), &registers->arg2);
    address = socket_of_descriptor(descriptor);
    entry = bpf_map_lookup_elem(&unix_unanswered, &address);
    /* A copy of the descriptor can be closed while the connection goes on. */
    if (!entry || entry->epoch != hooks_epoch(hit.process) ||
        (number == __NR_close ? entry->descriptor != (__u32)descriptor : (int)how == SHUT_RD))
        return 0;
    requests = entry->requests;
    bpf_map_delete_elem(&unix_unanswered, &address);
    on_close(&hit, slot, &requests);
    return 0;
}

/* From Linux 6.3 on there are tracepoints. */

SEC("tp_btf/sk_data_ready")
int tracepoint_arrival(__u64 *arguments)
{
    return on_arrival((struct sock *)arguments[0]);
}

SEC("tp_btf/sock_recv_length")
int tracepoint_read(__u64 *arguments)
{
    return on_moved((struct sock *)arguments[0], HTTP_READ, arguments[1], arguments[2]);
}

SEC("tp_btf/sock_send_length")
int tracepoint_write(__u64 *arguments)
{
    return on_moved((struct sock *)arguments[0], HTTP_WRITTEN, arguments[1], 0);
}

/* Before that, the functions that the tracepoints were later put in, or around, are hooked. */

SEC("fentry/sock_def_readable")
int function_arrival(__u64 *arguments)
{
    return on_arrival((struct sock *)arguments[0]);
}

#define ON_RETURN(function, motion, result, flags)                                                 \
    SEC("fexit/" #function) int function_##function(__u64 *arguments)                              \
    {                                                                                              \
        return on_moved(((struct socket *)arguments[0])->sk, motion, result, flags);               \
    }

ON_RETURN(inet_recvmsg, HTTP_READ, arguments[4], arguments[3])
ON_RETURN(inet6_recvmsg, HTTP_READ, arguments[4], arguments[3])
ON_RETURN(unix_stream_recvmsg, HTTP_READ, arguments[4], arguments[3])
ON_RETURN(inet_sendmsg, HTTP_WRITTEN, arguments[3], 0)
ON_RETURN(inet6_sendmsg, HTTP_WRITTEN, arguments[3], 0)
ON_RETURN(unix_stream_sendmsg, HTTP_WRITTEN, arguments[3], 0)
ON_RETURN(inet_sendpage, HTTP_WRITTEN, arguments[5], 0)
ON_RETURN(unix_stream_sendpage, HTTP_WRITTEN, arguments[5], 0)
