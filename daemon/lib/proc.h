/* What /proc says about a process and the host. Functions return 0 or a negative errno. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_thread {
    pid_t tid;
    char comm[16];
    bool running; /* on a CPU, or waiting for one */
    bool forked;  /* it has not called exec; true of all threads but the main one */
    uint64_t cpu_ns;
    uint64_t slices;
};

/* The threads that have not ended, oldest first. The caller frees `*threads`. */
int proc_threads(pid_t pid, struct proc_thread **threads, size_t *count);

/* Their number, at a cost that does not grow with it. */
int proc_thread_count(pid_t pid, uint64_t *count);

/* A thread that has not ended: the main one if possible, else the oldest. Or -ESRCH. */
pid_t proc_live_thread(pid_t pid);

/* The process that `tid` belongs to, or -ESRCH. */
pid_t proc_thread_group(pid_t tid);

/* The process that ptraces it, unless that is one that is known to set no breakpoints; else 0. */
pid_t proc_debugger(pid_t pid);

/* Gives up to `max` children that were forked and have run no other program. Returns how many. */
size_t proc_forked_children(pid_t pid, pid_t *children, size_t max);

/* The name of its main thread, or an empty text. */
void proc_comm(pid_t pid, char *text, size_t size);

/* CPU time of all its threads, past and present. */
int proc_cpu_ns(pid_t pid, uint64_t *cpu_ns);

/* A descriptor for its memory, which stays with the present program: after exec it reads nothing.
 */
int proc_open_memory(pid_t pid, bool writable);

/* A descriptor for its root directory, or -1. */
int proc_open_root(pid_t tid);

int proc_own_rss_bytes(uint64_t *bytes);

/* Both give an empty text where the host does not say. */
void proc_cpu_model(char *text, size_t size);
void proc_cpu_governor(char *text, size_t size);
