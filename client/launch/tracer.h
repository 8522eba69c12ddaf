/* Runs a command under ptrace, only to hold each of its processes at the moments when new code
 * has appeared in it. The kernel lets them all go on if perfctl dies. */
#pragma once

#include "launch/follow.h"

struct tracer_hooks {
    /* Hears of each process that is held: after its fork or exec, or at perfd's hold signal. */
    struct follow *follow;
    /* The command's process exists and has not run. A negative result cancels it. */
    int (*prepare)(void *context, pid_t pid);
    /* `duration_ns`, unless 0, has passed. Neither a hook nor `follow` is called after this. */
    void (*expired)(void *context);
    int64_t duration_ns;
    void *context;
};

struct tracer_result {
    int status;    /* as a shell gives it */
    bool executed; /* false if the command could not be run, which has been said */
};

/* Returns when the command itself has ended and its surviving descendants are let go. The hooks
 * are called on another thread. A failure to start is said, unless it is `prepare`'s. */
int tracer_run(char *const command[], const struct tracer_hooks *hooks,
               struct tracer_result *result);
