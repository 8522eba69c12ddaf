#include "launch/task.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Reads the start of a file in /proc/TID, or nothing. */
static void read_proc(pid_t tid, const char *name, char *text, size_t size)
{
    char path[64];
    ssize_t length = 0;
    int fd;

    snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        length = read(fd, text, size - 1);
        close(fd);
    }
    text[length > 0 ? length : 0] = '\0';
}

bool task_belongs_to(pid_t tid, pid_t pid)
{
    return tgkill(pid, tid, 0) == 0 || errno == EPERM;
}

bool task_blocks(pid_t tid, int signal_number)
{
    uint64_t mask = 0;

    ptrace(PTRACE_GETSIGMASK, tid, (void *)sizeof(mask), &mask);
    return mask >> (signal_number - 1) & 1;
}

pid_t task_process(pid_t tid)
{
    static const char key[] = "\nTgid:";
    char status[512];
    const char *line;

    if (task_belongs_to(tid, tid))
        return tid;
    read_proc(tid, "status", status, sizeof(status));
    line = strstr(status, key);
    return line ? (pid_t)strtol(line + strlen(key), NULL, 10) : -ESRCH;
}

/* A new task still has the registers of the call that made it, so its flags can be read without
 * waiting for the parent's event, which may come before or after. */
bool task_has_own_memory(pid_t tid)
{
    unsigned long flags;
    char call[256], *rest;
    long number;

    if (!task_belongs_to(tid, tid))
        return false;
    read_proc(tid, "syscall", call, sizeof(call));
    number = strtol(call, &rest, 10);
    flags = strtoul(rest, NULL, 16);
#ifdef SYS_vfork
    if (number == SYS_vfork)
        return false;
#endif
    if (number == SYS_clone3) {
        errno = 0;
        flags = ptrace(PTRACE_PEEKDATA, tid, (void *)flags, NULL);
        return errno || !(flags & CLONE_VM);
    }
    return number != SYS_clone || !(flags & CLONE_VM);
}
