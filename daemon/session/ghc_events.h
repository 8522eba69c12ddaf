/*
 * From GHC 9.12, traceEventIO does nothing while a flag in the runtime is 0. Only on request,
 * perfd sets it for as long as it traces: the one write that it ever makes to a program's data.
 */
#pragma once

#include "session/session.h"

/* On a worker thread: opens the process's memory if this runtime needs that, else gives -1. */
int ghc_events_open(pid_t pid, const struct ghc_runtime *ghc);

/* For a runtime that has just been found. One that has yet to start would overwrite the flag. */
void ghc_events_begin(struct session *session);
void ghc_events_runtime_started(struct session *session);

/* Looks at the flag, and sets it if the session's options say so. */
void ghc_events_update(struct session *session);

void ghc_events_restore(struct session *session);
void ghc_events_forget(struct session *session);
