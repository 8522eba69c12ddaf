/* All traced processes, and what they share. */
#pragma once

#include "session/session.h"
#include "session/shared.h"

/* `loop` and `settings` must outlive it. It traces nothing yet. On failure perfd must exit. */
int manager_new(sd_event *loop, const struct settings *settings, struct manager **result,
                struct failure *failure);

/*
 * Before anything is traced: records probes beside that socket, or if it is null in the place for a
 * private perfd, and clears the breakpoints that a killed perfd has left. It blocks meanwhile.
 */
void manager_take_over(struct manager *manager, const char *socket_path);

/* Has everyone let go of the sessions, and ends the event loop once no work is left. */
void manager_stop(struct manager *manager);

/* Only after the loop has ended that way, or has never run. Comes last: see debuggers_free. */
void manager_free(struct manager *manager);

/*
 * Finds the process's session, or starts one. The caller must call session_wait on it. Fails with
 * -ESRCH, with -EBUSY if it is traced with other options, or with what the kernel says.
 */
int manager_trace(struct manager *manager, pid_t pid, const struct trace_options *options,
                  struct session **result, struct failure *failure);

/* Listeners are told in the order in which they came, and must last while the loop runs. */
void manager_listen(struct manager *manager, struct session_listener *listener);
