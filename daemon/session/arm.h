/* Putting probes into a session's process, replacing them, and taking them out. */
#pragma once

#include "session/session.h"

/* Scans the process, and replaces its probes if its files have changed. */
void arm_begin(struct session *session);

/* After exec: nothing of the old program's runtime may be used for the new one. */
void arm_forget_program(struct session *session);

/* Removes the probes until the next scan. No job may be running. */
void arm_lift(struct session *session);

/* Removes the probes and frees what the kernel holds for a stopped session. */
void arm_close(struct session *session);
