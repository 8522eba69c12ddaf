/*
 * The buffers of the system call in which a socket's hook runs, as pieces for the framing. They
 * are found from the task's saved registers, so no system call is hooked.
 */
#pragma once

#include <asm/unistd.h>

#include "http/framing.h"
#include "http/socket_types.h"

#define MSG_OOB 0x1
#define MSG_PEEK 0x2
#define MSG_TRUNC 0x20
#define MSG_ERRQUEUE 0x2000

#if defined(__TARGET_ARCH_x86)
#define system_call_arg3 rdx
#else
#define system_call_arg3 x2_to_x29[0]
#endif

struct user_vector {
    __u64 address;
    __u64 count; /* of bytes in an iovec, and of iovecs in a msghdr */
};

struct buffers {
    struct registers registers;
    __u64 address; /* of the only buffer; 0 if it cannot be read, or there are iovecs */
    struct user_vector vectors; /* the iovecs that are left */
    __u32 missed_bytes;         /* moved unseen before this call, and not yet made a piece */
    __u32 bytes;                /* of this call, likewise */
    __u32 position;             /* at the end of the last piece */
    __u32 piece_bytes;
    __u8 motion; /* an enum http_motion */
    bool continued;
};

static __always_inline __u32 buffers_descriptor(const struct buffers *buffers)
{
    return buffers->registers.system_call_arg1;
}

/*
 * Returns false if the bytes were moved in a way that is not known, as by io_uring, whose work can
 * also run at the end of any other call. Those of sendfile are known, though they cannot be read.
 */
__noinline int buffers_find(struct buffers *buffers, __u64 sock, __u32 flags)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct user_vector argument;
    bool reads;
    __u32 call;

    if (!buffers)
        return false;
    reads = buffers->motion == HTTP_READ;
    buffers->address = buffers->vectors.count = buffers->continued = 0;
    if ((task->flags & PF_IO_WORKER) ||
        bpf_probe_read_kernel(&buffers->registers, sizeof(buffers->registers),
                              (void *)bpf_task_pt_regs(task)))
        return false;
    call = buffers->registers.system_call;
    argument = (struct user_vector){buffers->registers.arg2, buffers->registers.system_call_arg3};
    if (call == __NR_splice)
        buffers->registers.system_call_arg1 = argument.count;
    if (socket_of_descriptor(buffers_descriptor(buffers)) != sock)
        return false;
    if (reads ? flags & MSG_TRUNC : call == __NR_sendfile || call == __NR_splice)
        return true;
    if (reads ? call == __NR_read || call == __NR_recvfrom
              : call == __NR_write || call == __NR_sendto)
        buffers->address = argument.address;
    else if (reads ? call == __NR_readv || call == __NR_preadv2
                   : call == __NR_writev || call == __NR_pwritev2)
        buffers->vectors = argument;
    else if (call == (reads ? __NR_recvmsg : __NR_sendmsg))
        /* They follow the name and its length. */
        bpf_probe_read_user(&buffers->vectors, sizeof(buffers->vectors),
                            (void *)(argument.address + 16));
    else
        return false;
    return true;
}

/* Sets the next piece, or returns false. */
__noinline int buffers_next(struct buffers *buffers, struct http_piece *piece)
{
    struct user_vector next = {0};

    if (!buffers || !piece || !buffers->bytes)
        return false;
    if (buffers->missed_bytes) {
        http_piece_set(piece, buffers->motion, 0, buffers->missed_bytes, false);
        buffers->position += buffers->piece_bytes = buffers->missed_bytes;
        buffers->missed_bytes = 0;
        return true;
    }
    if (buffers->vectors.count &&
        !bpf_probe_read_user(&next, sizeof(next), (void *)buffers->vectors.address)) {
        buffers->vectors.address += sizeof(next);
        buffers->vectors.count--;
    } else {
        next = (struct user_vector){buffers->address, buffers->bytes};
    }
    buffers->piece_bytes = lesser(next.count, buffers->bytes);
    http_piece_set(piece, buffers->motion, next.address, buffers->piece_bytes, buffers->continued);
    buffers->continued |= buffers->piece_bytes != 0;
    buffers->bytes -= buffers->piece_bytes;
    buffers->position += buffers->piece_bytes;
    return true;
}

/* The position `back` bytes before the next to be parsed, but not before the piece. */
static __always_inline __u32 buffers_position(const struct buffers *buffers,
                                              const struct http_piece *piece, __u32 back)
{
    return buffers->position -
           lesser(piece->left + piece->copied - piece->at + back, buffers->piece_bytes);
}
