/* Questions about a task that the caller holds in a ptrace stop. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool task_belongs_to(pid_t tid, pid_t pid);

bool task_blocks(pid_t tid, int signal_number);

/* The id of its thread group, or a negative errno. */
pid_t task_process(pid_t tid);

/* At its first stop: false for a thread, and for a child of vfork or CLONE_VM. */
bool task_has_own_memory(pid_t tid);
