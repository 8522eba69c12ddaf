/* What a descriptor stands for. It is read as a wait begins, since the number is soon reused. */
#pragma once

#include "output.h"

#define FILE_TYPE_MASK 0170000
#define FILE_TYPE_PIPE 0010000
#define FILE_TYPE_SOCKET 0140000
#define FAMILY_UNIX 1
#define FAMILY_IPV4 2
#define FAMILY_IPV6 10
#define PROTOCOL_TCP 6
#define PROTOCOL_UDP 17
#define PROTOCOL_MPTCP 262
#define SOCKET_STREAM 1
#define SOCKET_DATAGRAM 2

/* Null unless the current task has it open. */
static __always_inline struct file *file_of_descriptor(__u32 descriptor)
{
    struct task_struct *task = (void *)bpf_get_current_task();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = NULL;

    if (descriptor < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + descriptor);
    return file;
}

static __always_inline void target_read_unix(struct wait_target *target, struct unix_sock *sock)
{
    struct unix_address *address;
    __u64 bytes;

    target->kind = TARGET_UNIX;
    if (!bpf_core_type_exists(struct unix_sock))
        return;
    address = BPF_CORE_READ(sock, peer, addr);
    /* The path follows the family. */
    bytes = (__u64)BPF_CORE_READ(address, len) - 2;
    barrier_var(bytes);
    if (bytes <= sizeof(target->name) &&
        !bpf_probe_read_kernel(target->name, bytes,
                               (char *)address + bpf_core_field_offset(address->name) + 2))
        target->name_bytes = bytes;
}

static __always_inline void target_read_socket(struct wait_target *target, struct sock *sock)
{
    __u32 family = BPF_CORE_READ(sock, __sk_common.skc_family);
    __u32 protocol = BPF_CORE_READ(sock, sk_protocol), type = BPF_CORE_READ(sock, sk_type);

    target->kind = TARGET_SOCKET;
    if (family == FAMILY_UNIX)
        target_read_unix(target, (struct unix_sock *)sock);
    if (family != FAMILY_IPV4 && family != FAMILY_IPV6)
        return;
    if (type == SOCKET_STREAM && (protocol == PROTOCOL_TCP || protocol == PROTOCOL_MPTCP))
        target->kind = TARGET_TCP;
    else if (type == SOCKET_DATAGRAM && protocol == PROTOCOL_UDP)
        target->kind = TARGET_UDP;
    else
        return;
    target->port = BPF_CORE_READ(sock, __sk_common.skc_dport);
    if (!target->port)
        return;
    if (family == FAMILY_IPV4 && !bpf_core_read(target->name, 4, &sock->__sk_common.skc_daddr))
        target->name_bytes = 4;
    if (family == FAMILY_IPV6 && bpf_core_field_exists(sock->__sk_common.skc_v6_daddr) &&
        !bpf_core_read(target->name, 16, &sock->__sk_common.skc_v6_daddr))
        target->name_bytes = 16;
}

__noinline int target_read(struct wait_target *target, __u32 descriptor)
{
    struct file *file = file_of_descriptor(descriptor);
    __u32 type;
    long bytes;

    if (!target)
        return 0;
    target->kind = TARGET_NONE;
    target->name_bytes = target->port = 0;
    if (!file)
        return 0;
    type = BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE_MASK;
    if (type == FILE_TYPE_SOCKET) {
        struct socket *socket = BPF_CORE_READ(file, private_data);

        target_read_socket(target, BPF_CORE_READ(socket, sk));
        return 0;
    }
    target->kind = type == FILE_TYPE_PIPE ? TARGET_PIPE : TARGET_FILE;
    bytes = bpf_probe_read_kernel_str(target->name, sizeof(target->name),
                                      BPF_CORE_READ(file, f_path.dentry, d_name.name));
    target->name_bytes = bytes > 0 ? bytes - 1 : 0;
    return 0;
}

/* Sends a record whose values are set, with as much of its target as is in use. */
static __always_inline bool output_wait(struct process_state *process, __u32 slot,
                                        struct wait_record *wait, enum ring_share share)
{
    __u64 bytes = wait->target.kind ? TARGET_HEAD_BYTES + wait->target.name_bytes : 0;

    barrier_var(bytes);
    if (bytes > sizeof(wait->target))
        return false;
    wait->record.value_count = WAITED_VALUES;
    wait->record.text_bytes = bytes;
    return output_within(process, slot, wait, offsetof(struct wait_record, target) + bytes, share);
}
