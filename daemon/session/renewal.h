/* Scans a session's process, and replaces its probes if its files have changed. */
#pragma once

struct session;

/* JOB_SCAN. */
void renewal_begin(struct session *session);
