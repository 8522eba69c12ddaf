/* What `attach`, `detach` and `reset` share: one call for each process that the options name. */
#pragma once

#include "cli/command.h"
#include "link/replies.h"

struct each {
    const char *method;
    /* Whether it takes the tracing options, and --unit and --comm choose among the running
     * processes. Else they choose among the attached ones. */
    bool traces;
    void (*announce)(const struct process *attached); /* or NULL */
};

/* Goes on after a refusal. Returns the exit status. */
int each_call(const struct options *options, const struct each *each);
