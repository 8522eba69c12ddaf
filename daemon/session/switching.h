/*
 * Turns on the switch of runtime/marker_switch.h while the session wants that, and off again. A
 * process's memory can take any time to answer, so each access is a job of the session.
 */
#pragma once

#include "session/tracee.h"

struct switching {
    struct tracee *tracee;
    int memory_fd;    /* or -1 */
    const char *name; /* of what it turns on */
    bool on;
    bool written;     /* by perfd */
    uint64_t address; /* where */
};

/*
 * For a runtime that has just been found; takes `memory_fd`. One that has yet to start would
 * overwrite the switch. Here and below, `target` is the present program, or null.
 */
void switching_begin(struct switching *switching, int memory_fd, const struct target *target);
void switching_runtime_started(struct switching *switching, const struct target *target);

/* Makes a check of the switch due, if there is one. */
void switching_want_check(struct switching *switching, const struct target *target);

/* JOB_RUNTIME: reads the switch, and sets it if the session's options say so. */
void switching_check(struct switching *switching, const struct target *target);

/* JOB_RUNTIME: clears a switch that perfd has set. */
bool switching_can_restore(const struct switching *switching);
void switching_restore(struct switching *switching);

void switching_forget(struct switching *switching);
