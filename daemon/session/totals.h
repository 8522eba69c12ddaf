/* The totals of a process and of its live threads, which send no records and must be asked. */
#pragma once

#include "session/session.h"

/* Notes what the process and its threads have used before tracing began. */
void totals_begin(struct session *session);

/* After a gap, in which threads came to and left their CPUs unseen. */
void totals_restart(struct session *session);

void totals_update(struct session *session);

/* Ends the Haskell threads whose last record was lost. Unless `now`, at most once a second. */
void totals_reap(struct session *session, bool now);

/* CPU time of the whole process, from its start. */
uint64_t totals_process_cpu_ns(const struct session *session);
