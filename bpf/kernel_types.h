/* The few kernel types that the programs read. CO-RE fixes their offsets at load time. */
#pragma once

#include <linux/types.h>

#define CORE __attribute__((preserve_access_index))

#define SIGNAL_GROUP_EXIT 0x4
#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define PF_FORKNOEXEC 0x40
#define SIGCHLD 17
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED 0x4
#define TASK_TRACED 0x8
#define TASK_FROZEN 0x8000             /* by the freezer of cgroup v1 */
#define JOBCTL_TRAP_FREEZE (1UL << 23) /* by that of v2 */

#if defined(__TARGET_ARCH_x86)
/* struct pt_regs, as far as it is ABI. */
struct registers {
    __u64 r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, arg2, arg1;
    __u64 system_call, ip, cs, flags, sp;
};
#define system_call_arg1 arg1
#else
struct registers {
    __u64 arg1, arg2, x2_to_x29[28], link, sp, ip, flags, system_call_arg1;
    __u32 system_call;
};
#endif

struct rq {
    __u64 clock;
    __u64 clock_task;
    __u64 prev_irq_time;
    __u64 prev_steal_time_rq;
} CORE;

struct hrtimer {
    __s64 _softexpires;
} CORE;

struct cfs_bandwidth {
    __s64 period;
    struct hrtimer period_timer;
    __u64 throttled_time;
} CORE;

struct task_group {
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
} CORE;

struct cfs_rq {
    struct rq *rq;
    struct task_group *tg;
} CORE;

struct sched_entity {
    __u64 sum_exec_runtime;
    __u64 nr_migrations;
    struct cfs_rq *cfs_rq;
} CORE;

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
    unsigned long long last_arrival;
    unsigned long long last_queued;
} CORE;

struct ns_common {
    unsigned int inum;
} CORE;

struct pid_namespace {
    struct ns_common ns;
} CORE;

struct upid {
    int nr;
    struct pid_namespace *ns;
} CORE;

struct pid {
    unsigned int level;
    struct upid numbers[1];
} CORE;

typedef struct {
    int counter;
} CORE atomic_t;

typedef struct {
    unsigned long sig[1];
} CORE sigset_t;

struct signal_struct {
    atomic_t live;
    unsigned int flags;
} CORE;

struct qstr {
    const unsigned char *name;
} CORE;

struct dentry {
    struct qstr d_name;
} CORE;

struct path {
    struct dentry *dentry;
} CORE;

struct inode {
    unsigned short i_mode;
} CORE;

struct file {
    struct path f_path;
    struct inode *f_inode;
    void *private_data;
} CORE;

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
} CORE;

struct files_struct {
    struct fdtable *fdt;
} CORE;

struct in6_addr {
    __u32 words[4];
};

struct sock_common {
    __be32 skc_daddr;
    __be16 skc_dport;
    unsigned short skc_family;
    struct in6_addr skc_v6_daddr;
} CORE;

struct sock {
    struct sock_common __sk_common;
    __u16 sk_type;
    __u16 sk_protocol;
} CORE;

struct socket {
    struct sock *sk;
} CORE;

struct sockaddr_un {
    unsigned short sun_family;
};

struct unix_address {
    int len;
    struct sockaddr_un name[];
} CORE;

struct unix_sock {
    struct unix_address *addr;
    struct unix_sock *peer;
} CORE;

struct task_struct {
    unsigned int __state;
    unsigned long jobctl;
    unsigned int flags;
    unsigned int ptrace;
    void *bpf_storage;
    struct sched_entity se;
    struct sched_info sched_info;
    int pid;
    int tgid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time;
    __u64 utime;
    __u64 stime;
    unsigned long nvcsw;
    unsigned long nivcsw;
    unsigned long min_flt;
    unsigned long maj_flt;
    char comm[16];
    struct files_struct *files;
    struct signal_struct *signal;
    sigset_t blocked;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
} CORE;
