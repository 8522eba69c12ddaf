/* The traced process, as each part of its session knows it. */
#pragma once

#include "model/model.h"
#include "session/life.h"
#include "session/shared.h"
#include "session/trace_options.h"

struct tracee {
    struct manager *manager;
    struct session *session; /* for listeners */
    pid_t pid;
    int pidfd;
    int slot;
    struct process_state *state; /* shared with BPF until the session stops, then a copy */
    struct trace_options options;
    struct model *model;
    struct life life;
    sd_event_source *due;
};

/* Has the session take its next steps as soon as the present callback of the loop has returned. */
void tracee_wake(struct tracee *tracee);

/* Passes the event to its life, and wakes it. */
void tracee_report(struct tracee *tracee, enum life_event event);

void tracee_tell(const struct tracee *tracee, enum session_event event);
bool tracee_is_traced(const struct tracee *tracee);
bool tracee_exited(const struct tracee *tracee);
