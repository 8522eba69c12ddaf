/* The kernel's sockets, as far as the hooks read them. */
#pragma once

#include "targets.h"

#define TCP_FIN_WAIT1 4
#define TCP_CLOSE 7
#define TCP_LAST_ACK 9
#define RCV_SHUTDOWN 1
#define SOCK_BINDPORT_LOCK 8

struct sk_buff {
    unsigned int len;
} CORE;

struct sk_buff_head {
    struct sk_buff *prev;
    __u32 qlen;
} CORE;

struct sock___hooks {
    struct {
        unsigned int skc_hash;
        unsigned char skc_state;
    } CORE __sk_common;
    struct sk_buff_head sk_receive_queue;
    struct socket *sk_socket;
    void *sk_bpf_storage;
    __u32 sk_max_ack_backlog;
    __u8 sk_shutdown;
    __u8 sk_userlocks : 4;
} CORE;

struct inet_bind_bucket {
    signed char fastreuse;
} CORE;

struct inet_connection_sock {
    struct inet_bind_bucket *icsk_bind_hash;
    void *icsk_ulp_ops;
} CORE;

struct tcp_sock {
    struct inet_connection_sock inet_conn;
    __u32 rcv_nxt;
    __u32 copied_seq;
    __u32 write_seq;
    __u64 bytes_received;
    __u64 bytes_sent;
} CORE;

struct task_struct___hooks {
    int exit_code;
} CORE;

struct unix_address___hooks {
    struct {
        atomic_t refs;
    } CORE refcnt;
} CORE;

#define SOCK(sock) ((struct sock___hooks *)(sock))

static __always_inline bool socket_is_unix(struct sock *sock)
{
    return sock->__sk_common.skc_family == FAMILY_UNIX;
}

/* Null unless its sequence numbers count the bytes that the program moves, as under kTLS they do
 * not. */
static __always_inline struct tcp_sock *socket_as_tcp(struct sock *sock)
{
    struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sock);

    return tcp && !tcp->inet_conn.icsk_ulp_ops ? tcp : NULL;
}

/* An accepted socket inherits its listener's backlog, or shares its name. This is the quick test.
 */
static __always_inline bool socket_seems_accepted(struct sock *sock)
{
    struct unix_sock *local;

    if (sock->sk_type != SOCKET_STREAM)
        return false;
    if (!socket_is_unix(sock))
        return SOCK(sock)->sk_max_ack_backlog != 0;
    local = bpf_skc_to_unix_sock(sock);
    return local && local->addr;
}

static __always_inline bool socket_is_accepted(struct sock *sock)
{
    struct unix_sock *local;
    struct tcp_sock *tcp;

    if (!socket_seems_accepted(sock)) {
        /* A backlog can be 0. The port of an outgoing connection is marked as such, or as bound. */
        tcp = bpf_skc_to_tcp_sock(sock);
        return tcp && tcp->inet_conn.icsk_bind_hash &&
               BPF_CORE_READ(tcp, inet_conn.icsk_bind_hash, fastreuse) >= 0 &&
               !(BPF_CORE_READ_BITFIELD_PROBED(SOCK(sock), sk_userlocks) & SOCK_BINDPORT_LOCK);
    }
    local = bpf_skc_to_unix_sock(sock);
    /* A client may have a name too, but has it to itself. */
    return !local || !BPF_CORE_READ(local, peer, addr) ||
           BPF_CORE_READ((struct unix_address___hooks *)local->addr, refcnt.refs.counter) > 1;
}

/* Whether the peer sent anything before `position`. It is exact only under the socket's lock. */
static __always_inline bool socket_had_bytes_before(struct tcp_sock *tcp, __u32 position)
{
    __u64 received = READ_ONCE(tcp->bytes_received);

    return received > READ_ONCE(tcp->rcv_nxt) - position;
}

/* Whether the followed socket that was at this address is still open. Its memory may be free. */
static __always_inline bool socket_is_open(__u64 address)
{
    return BPF_CORE_READ(SOCK(address), sk_socket) && BPF_CORE_READ(SOCK(address), sk_bpf_storage);
}

static __always_inline bool socket_has_unread(struct sock *sock)
{
    return READ_ONCE(SOCK(sock)->sk_receive_queue.qlen) != 0;
}

/* The address of the struct sock that the current task has under that descriptor, if it is one. */
__noinline __u64 socket_of_descriptor(__u32 descriptor)
{
    struct file *file = file_of_descriptor(descriptor);
    struct socket *socket = BPF_CORE_READ(file, private_data);

    if ((BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE_MASK) != FILE_TYPE_SOCKET)
        return 0;
    return (__u64)BPF_CORE_READ(socket, sk);
}
