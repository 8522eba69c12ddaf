#include "launch/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch/signals.h"
#include "lib/file.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "support/text.h"

#define TRACE_OPTIONS                                                                              \
    (PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE)
#define WAIT_FLAGS (__WALL | __WNOTHREAD)
/* The kernel's PID_MAX_LIMIT. */
#define MAX_TASKS (1 << 22)
/* Stops answered after the command's end; survivors that are signalled hard never run out. */
#define MAX_LAST_STOPS 4096

struct tracer {
    const struct tracer_hooks *hooks;
    const char *name;
    pid_t command;
    int gate;      /* a byte here lets the command exec; closing it without one cancels */
    uint8_t *seen; /* a bit for each task that is past its first stop */
    bool command_stopped, command_ended, expired;
    int stop_signal;
    struct tracer_result result;
    int error;
};

static bool task_belongs_to(pid_t tid, pid_t pid)
{
    return tgkill(pid, tid, 0) == 0 || errno == EPERM;
}

static bool task_blocks(pid_t tid, int signal_number)
{
    uint64_t mask = 0;

    ptrace(PTRACE_GETSIGMASK, tid, (void *)sizeof(mask), &mask);
    return mask >> (signal_number - 1) & 1;
}

/* False for a thread, and for a child of vfork or CLONE_VM. At its first stop a task still has the
 * registers of the call that made it, so its flags can be read without waiting for the parent's
 * event, which may come before or after. */
static bool task_has_own_memory(pid_t tid)
{
    unsigned long flags;
    char path[32], call[256], *rest;
    long number;

    if (!task_belongs_to(tid, tid))
        return false;
    snprintf(path, sizeof(path), "/proc/%d/syscall", tid);
    file_read_text(AT_FDCWD, path, call, sizeof(call));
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

/* Returns what the bit was. */
static bool set_seen(struct tracer *tracer, unsigned long tid, bool seen)
{
    uint8_t *byte = &tracer->seen[tid % MAX_TASKS / 8], bit = 1U << tid % 8;
    bool before = *byte & bit;

    *byte = seen ? *byte | bit : *byte & ~bit;
    return before;
}

static void hold(struct tracer *tracer, pid_t pid)
{
    if (pid > 0 && !tracer->command_ended && !tracer->expired)
        follow_process(tracer->hooks->follow, pid);
}

static bool is_hold_signal(pid_t tid, int number)
{
    siginfo_t info;

    return number == SIGCHLD && ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) == 0 &&
           info.si_code == SI_KERNEL;
}

/* A task may be killed at any moment, so a failing request needs no handling: its end follows. */
static void handle_stop(struct tracer *tracer, pid_t tid, int status)
{
    int event = status >> 16, number = WSTOPSIG(status);
    bool group_stop = event == PTRACE_EVENT_STOP && number != SIGTRAP;
    unsigned long former;

    if (!set_seen(tracer, tid, true) && task_has_own_memory(tid))
        hold(tracer, tid);
    if (event == PTRACE_EVENT_EXEC) {
        /* A thread that calls exec takes over the leader's id, and its own ends unannounced. */
        if (ptrace(PTRACE_GETEVENTMSG, tid, NULL, &former) == 0 && former != (unsigned long)tid)
            set_seen(tracer, former, false);
        tracer->result.executed = true;
        hold(tracer, tid);
        if (!tracer->expired && task_blocks(tid, SIGCHLD))
            follow_unheld(tracer->hooks->follow, tid);
    } else if (event == 0 && is_hold_signal(tid, number)) {
        hold(tracer, task_belongs_to(tid, tid) ? tid : proc_thread_group(tid));
        number = 0;
    }
    if (event == PTRACE_EVENT_STOP &&
        (tid == tracer->command ||
         (group_stop != tracer->command_stopped && task_belongs_to(tid, tracer->command)))) {
        tracer->command_stopped = group_stop;
        tracer->stop_signal = number;
    }
    if (group_stop)
        ptrace(PTRACE_LISTEN, tid, NULL, NULL);
    else
        ptrace(PTRACE_CONT, tid, NULL, (void *)(long)(event ? 0 : number));
}

static void handle(struct tracer *tracer, pid_t tid, int status)
{
    if (WIFSTOPPED(status)) {
        handle_stop(tracer, tid, status);
        return;
    }
    set_seen(tracer, tid, false);
    if (tid == tracer->command) {
        signals_forget_command();
        tracer->command_ended = true;
        tracer->result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

static void serve(struct tracer *tracer)
{
    int status;
    pid_t tid;

    while (!tracer->command_ended) {
        if (!tracer->expired && tracer->result.executed && signals_alarm_rang()) {
            tracer->expired = true;
            tracer->hooks->expired(tracer->hooks->context);
        }
        /* perfctl stops with the command only once no other task is waiting for it. */
        tid = tracer->command_stopped ? waitpid(-1, &status, WAIT_FLAGS | WNOHANG) : -1;
        if (tid == 0)
            signals_join_stop(tracer->stop_signal);
        if (tid <= 0)
            tid = waitpid(-1, &status, WAIT_FLAGS);
        if (tid > 0) {
            handle(tracer, tid, status);
        } else if (errno != EINTR) {
            tracer->error = -errno;
            text_say("lost track of %s: %s", tracer->name, strerror(errno));
            return;
        }
    }
    for (int i = 0; i < MAX_LAST_STOPS && (tid = waitpid(-1, &status, WAIT_FLAGS | WNOHANG)) > 0;
         i++)
        handle(tracer, tid, status);
}

/* The tracer is a thread because its end makes the kernel detach every survivor at once, in any
 * state. PTRACE_DETACH needs each to stop first, which one in vfork or asleep on a disk cannot. */
static void *trace(void *data)
{
    struct tracer *tracer = data;

    if (ptrace(PTRACE_SEIZE, tracer->command, NULL, (void *)(long)TRACE_OPTIONS) < 0) {
        tracer->error = -errno;
        text_say("cannot ptrace %s: %s; is perfctl itself being traced, or ptrace forbidden here? "
                 "'perfctl windows --pid N' does without it",
                 tracer->name, strerror(errno));
        return NULL;
    }
    set_seen(tracer, tracer->command, true);
    tracer->error = tracer->hooks->prepare(tracer->hooks->context, tracer->command);
    if (tracer->error)
        return NULL;
    signals_forward(tracer->command);
    if (tracer->hooks->duration_ns)
        signals_set_alarm(tracer->hooks->duration_ns);
    /* This fails only if the command has been killed, which serve finds out. */
    if (write(tracer->gate, "", 1) < 0)
        errno = 0;
    serve(tracer);
    return NULL;
}

static void run_child(char *const command[], const int gate[2], const sigset_t *mask)
{
    char byte;
    int error;

    close(gate[1]);
    if (read(gate[0], &byte, 1) != 1)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    error = errno;
    text_say("cannot run %s: %s", command[0],
             error == ENOENT && !strchr(command[0], '/') ? "command not found" : strerror(error));
    _exit(error == ENOENT ? 127 : 126);
}

int tracer_run(char *const command[], const struct tracer_hooks *hooks,
               struct tracer_result *result)
{
    struct tracer tracer = {.hooks = hooks, .name = command[0], .command = -1};
    int gate[2] = {-1, -1}, error;
    pthread_t thread;
    sigset_t mask;

    signals_block(&mask);
    if (pipe2(gate, O_CLOEXEC) == 0)
        tracer.command = fork();
    if (tracer.command == 0)
        run_child(command, gate, &mask);
    error = tracer.command < 0 ? errno : 0;
    /* Only now, as the command keeps the dispositions that perfctl was given. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    close(gate[0]);
    tracer.gate = gate[1];
    tracer.seen = memory_zeroed(MAX_TASKS / 8, 1);
    if (!error)
        error = pthread_create(&thread, NULL, trace, &tracer);
    if (error) {
        text_say("cannot start %s: %s", command[0], strerror(error));
        tracer.error = -error;
    } else {
        pthread_join(thread, NULL);
    }
    close(gate[1]);
    if (tracer.command > 0 && !tracer.command_ended)
        waitpid(tracer.command, NULL, 0);
    signals_restore(&mask);
    free(tracer.seen);
    *result = tracer.result;
    return tracer.error;
}
