/* What this host offers perfd, and how to mend what it lacks. Needs no privileges. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "lib/failure.h"

struct check {
    const char *name;
    enum check_state {
        CHECK_OK,
        CHECK_WARNING, /* perfd works, with fewer or noisier figures */
        CHECK_FAILED   /* perfd cannot trace */
    } state;
    char detail[384];
    char cure[256]; /* empty if there is nothing to mend */
};

#define DOCTOR_CHECKS_MAX 16

/* Returns the number of checks filled in. */
size_t doctor_examine(struct check checks[DOCTOR_CHECKS_MAX]);

#define FEATURES_BTF_PATH "/sys/kernel/btf/vmlinux"

/* Distributions backport, so the version of a kernel does not tell these. */
struct kernel_features {
    char missing[224]; /* those that perfd cannot do without, as a list in words; empty if none */
    bool sched_exit;   /* the tracepoint sched_exit_tp */
    bool run_delay;    /* each task's wait for a CPU */
    bool socket_tracepoints; /* those of Linux 6.3 */
    bool system_call_tracepoint;
};

/* Harmless on any kernel, and needs no privileges. Returns false if the kernel has no BTF. */
bool features_examine(struct kernel_features *features);

/* Fails, and says what is missing, unless sockets can be hooked for --http. */
int features_check_sockets(const struct kernel_features *features, struct failure *failure);
