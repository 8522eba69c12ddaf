/*
 * When a connection's bytes reached its socket. A position counts the bytes of one direction, from
 * any start, and wraps. For TCP it is the sequence number.
 */
#pragma once

#include "http/socket_types.h"

#define ARRIVALS_MAX 16 /* that are unread */
#define FIRST_ARRIVAL_BITS 16
#define STRANGERS_MAX 16384

struct arrival {
    __u64 time_ns; /* 0 if it was not seen */
    __u64 gc_ns;   /* the process's pauses until then, or GC_UNKNOWN */
};

#define GC_UNKNOWN (~0ULL)

/* The socket's hook adds at `head`, and the reader takes at `tail`. */
struct arrivals {
    __u32 head, tail;
    __u32 read_position;
    bool unsure; /* some unread bytes have no entry, and none is added until they are read */
    __u32 ends[ARRIVALS_MAX];
    struct arrival entries[ARRIVALS_MAX];
};

/*
 * Until a traced process reads from a socket, nothing tells whose it is, and before accept it is
 * nobody's. So the oldest unread bytes of all other accepted sockets are noted here, by a hash of
 * the address. An entry that another socket has taken is an arrival that was not seen.
 */
struct first_arrival {
    __u64 sock;
    __u64 time_ns;
    __u32 position;
    __u32 bytes;
    __u32 mark;
    bool opens; /* they are a TCP connection's very first */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << FIRST_ARRIVAL_BITS);
    __type(key, __u32);
    __type(value, struct first_arrival);
} first_arrivals SEC(".maps");

__u64 hooked_ns;   /* since when arrivals have been seen without a break */
__u64 followed_ns; /* when a process last began to be followed */

/* TCP connections that some other process has been seen to read since then. They are not timed. */
__u32 strangers[STRANGERS_MAX];

static __always_inline bool is_before(__u32 position, __u32 other)
{
    return (__s32)(position - other) < 0;
}

static __always_inline struct first_arrival *first_arrival_of(__u64 address)
{
    __u32 index = address * 0x9e3779b97f4a7c15 >> (64 - FIRST_ARRIVAL_BITS);

    return bpf_map_lookup_elem(&first_arrivals, &index);
}

static __always_inline __u64 gc_total_ns(const struct process_state *process, __u64 now_ns)
{
    __u64 begun_ns = READ_ONCE(process->gc_begun_ns);

    return process->gc_ns + (begun_ns ? less(now_ns, begun_ns) : 0);
}

/* Of the buffer that has just been queued, or 0 if the reader has taken it already. */
static __always_inline __u32 newest_bytes(struct sock *sock)
{
    __u32 bytes = READ_ONCE(SOCK(sock)->sk_receive_queue.prev->len);

    return socket_has_unread(sock) ? bytes : 0;
}

/* Never 0. It is of the connection's addresses and ports, and changes with `followed_ns`. */
static __always_inline __u32 stranger_mark(struct sock *sock)
{
    return (SOCK(sock)->__sk_common.skc_hash ^ (__u32)followed_ns) | 1;
}

static __always_inline __u32 *stranger_place(struct sock *sock)
{
    return &strangers[SOCK(sock)->__sk_common.skc_hash % STRANGERS_MAX];
}

static __always_inline bool is_stranger(struct sock *sock)
{
    return !socket_is_unix(sock) && *stranger_place(sock) == stranger_mark(sock);
}

static __always_inline void first_arrival_note(struct sock *sock, __u64 address)
{
    struct first_arrival *first = first_arrival_of(address);
    struct tcp_sock *tcp = socket_is_unix(sock) ? NULL : socket_as_tcp(sock);
    __u32 position = tcp ? tcp->copied_seq : 0, mark = stranger_mark(sock);
    __u32 bytes = tcp ? tcp->rcv_nxt - position : newest_bytes(sock);

    if (!first || !bytes || SOCK(sock)->sk_receive_queue.qlen != 1)
        return;
    if (tcp && first->sock == address && first->position == position)
        return;
    if (tcp && first->sock == address && first->mark == mark)
        *stranger_place(sock) = mark;
    else
        *first = (struct first_arrival){address,  bpf_ktime_get_ns(),
                                        position, bytes,
                                        mark,     tcp && !socket_had_bytes_before(tcp, position)};
}

/* Whether the first read that is seen, which began at `position`, was not the connection's first.
 */
static __always_inline bool is_joined_midway(struct tcp_sock *tcp, __u64 address, __u32 position)
{
    const struct first_arrival *first = first_arrival_of(address);

    if (first && first->sock == address && first->position == position)
        return !first->opens;
    return socket_had_bytes_before(tcp, position);
}

static __always_inline void arrivals_add(struct arrivals *arrivals, __u32 end,
                                         struct arrival arrival)
{
    __u32 head = arrivals->head;

    arrivals->ends[head % ARRIVALS_MAX] = end;
    arrivals->entries[head % ARRIVALS_MAX] = arrival;
    __sync_fetch_and_add(&arrivals->head, 1);
}

/* The position after all that is known to have arrived. */
static __always_inline __u32 arrivals_end(const struct arrivals *arrivals, __u32 head)
{
    __u32 end = arrivals->ends[(head - 1) % ARRIVALS_MAX], read = arrivals->read_position;

    return head != READ_ONCE(arrivals->tail) && is_before(read, end) ? end : read;
}

static __always_inline void arrivals_note(struct arrivals *arrivals, struct sock *sock,
                                          const struct process_state *process)
{
    struct tcp_sock *tcp = socket_as_tcp(sock);
    __u32 known = arrivals_end(arrivals, arrivals->head);
    __u32 end = tcp ? tcp->rcv_nxt : known + newest_bytes(sock);
    __u64 now_ns = bpf_ktime_get_ns();

    if (arrivals->head - READ_ONCE(arrivals->tail) >= ARRIVALS_MAX)
        arrivals->unsure = true;
    if (!arrivals->unsure && end != known)
        arrivals_add(arrivals, end, (struct arrival){now_ns, gc_total_ns(process, now_ns)});
}

/* At the first read that is seen, which took `bytes` from `position` on. */
static __always_inline void arrivals_begin(struct arrivals *arrivals, struct sock *sock,
                                           __u64 address, __u32 position, __u32 bytes)
{
    struct first_arrival *entry = first_arrival_of(address);
    struct tcp_sock *tcp = socket_as_tcp(sock);
    struct first_arrival first;

    arrivals->read_position = position;
    if (!entry)
        return;
    first = *entry;
    if (first.sock != address || first.position != position || first.time_ns <= hooked_ns ||
        READ_ONCE(entry->sock) != address)
        return;
    entry->sock = 0;
    arrivals_add(arrivals, position + first.bytes, (struct arrival){first.time_ns, GC_UNKNOWN});
    arrivals->unsure = tcp ? tcp->rcv_nxt != position + first.bytes
                           : bytes >= first.bytes || SOCK(sock)->sk_receive_queue.qlen != 1;
}

/* Of the byte at `position`, which is being read at `now_ns`. */
__noinline int arrivals_find(const struct arrivals *arrivals, __u32 position, __u64 now_ns,
                             struct arrival *found)
{
    if (!arrivals || !found)
        return 0;
    for (__u32 i = 0; i < ARRIVALS_MAX && arrivals->tail + i != arrivals->head; i++) {
        __u32 at = (arrivals->tail + i) % ARRIVALS_MAX;

        if (is_before(position, arrivals->ends[at])) {
            *found = arrivals->entries[at];
            return 0;
        }
    }
    /* A reader on another CPU can be quicker than the hook. */
    *found = (struct arrival){arrivals->unsure ? 0 : now_ns, GC_UNKNOWN};
    return 0;
}

/* After a read that ended at `position`. */
__noinline int arrivals_pass(struct arrivals *arrivals, __u32 position)
{
    if (!arrivals)
        return 0;
    WRITE_ONCE(arrivals->read_position, position);
    for (__u32 i = 0; i < ARRIVALS_MAX && arrivals->tail != arrivals->head &&
                      !is_before(position, arrivals->ends[arrivals->tail % ARRIVALS_MAX]);
         i++)
        arrivals->tail++;
    return 0;
}

/* The collector's pauses since the arrival. Without a total from then, only the last is known. */
static __always_inline __u64 arrival_paused_ns(const struct arrival *arrival,
                                               const struct process_state *process, __u64 now_ns)
{
    __u64 start_ns;

    if (arrival->gc_ns != GC_UNKNOWN)
        return less(gc_total_ns(process, now_ns), arrival->gc_ns);
    if (!arrival->time_ns || !process->gc_count)
        return 0;
    start_ns = process->gc_starts_ns[(process->gc_count - 1) % GC_HISTORY] + process->gc_stopped_ns;
    return less(process->gc_ended_ns, start_ns > arrival->time_ns ? start_ns : arrival->time_ns);
}
