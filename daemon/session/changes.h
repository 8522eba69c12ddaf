/*
 * Has traced processes' probes renewed after new libraries and forks. It reads the kernel's
 * notices, which need no probe in the process, and only while something is traced.
 */
#pragma once

#include "session/shared.h"

int changes_new(struct manager *manager, struct changes **result);
void changes_free(struct changes *changes);

/* Before the session's first scan, so that nothing falls between the two. */
int changes_follow(struct changes *changes, struct session *session, struct failure *failure);
void changes_unfollow(struct changes *changes, struct session *session);

/* Passes on the notices so far. */
void changes_catch_up(struct changes *changes);

/* After a CPU has come or gone. */
void changes_rewatch(struct changes *changes);
