/* One OS thread at rest, from /proc: its system call and its stack. Nothing stops it. */
#pragma once

#include "stacks/unwind.h"

#define TASK_STEPS_MAX 256
#define TASK_STACK_BYTES_MAX (256 << 10)
#define TASK_NO_CALL (-1)

struct task {
    pid_t tid, inner_tid; /* here, and in its own namespace */
    char name[16];
    char state;        /* as in /proc/PID/status */
    uint64_t switches; /* it has not run while this stays the same and `at_rest` holds */
    bool at_rest;      /* off its CPU all through the reading; only then is the rest set */
    long system_call;  /* or TASK_NO_CALL, as in a page fault */
    uint64_t arguments[6];
    struct unwound unwound;
    struct unwind_step steps[TASK_STEPS_MAX];
};

/* Only up to `switches`. Returns false if the thread has ended. */
bool task_read_status(pid_t pid, pid_t tid, struct task *task);

/* By a signal or a debugger. */
bool task_is_stopped(const struct task *task);

/* All of it, a few times over if the thread moves meanwhile. Returns the same. */
bool task_read(pid_t pid, pid_t tid, int memory_fd, struct space *space, struct task *task);
