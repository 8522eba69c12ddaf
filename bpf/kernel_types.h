/* The few kernel types that the programs read. CO-RE fixes their offsets at load time. */
#pragma once

#include <linux/types.h>

#define CORE __attribute__((preserve_access_index))

#define SIGNAL_GROUP_EXIT 0x4
#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define SIGCHLD 17

#if defined(__TARGET_ARCH_x86)
/* struct pt_regs, as far as it is ABI. */
struct registers {
    __u64 r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, arg2, arg1;
    __u64 orig_rax, ip, cs, flags, sp;
};
#else
struct registers {
    __u64 arg1, arg2, x2_to_x29[28], link, sp, ip, flags;
};
#endif

struct rq {
    __u64 clock;
    __u64 clock_task;
    __u64 prev_irq_time;
    __u64 prev_steal_time_rq;
} CORE;

struct cfs_rq {
    struct rq *rq;
} CORE;

struct sched_entity {
    __u64 sum_exec_runtime;
    struct cfs_rq *cfs_rq;
} CORE;

struct sched_info {
    unsigned long pcount;
    unsigned long long run_delay;
    unsigned long long last_arrival;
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

struct task_struct {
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
    struct signal_struct *signal;
    sigset_t blocked;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
} CORE;
