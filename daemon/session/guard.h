/*
 * Keeps what the probes cost a process under its limit. The process earns that share of its CPU
 * time, or of the time that passes if that is more, and each hit spends its measured cost. When
 * nothing is left the probes are lifted, until it has saved enough for another burst.
 */
#pragma once

#include "session/session.h"

/* Savings stop at what this much time earns, which is also the shortest pause. */
#define GUARD_SAVINGS_NS NS_PER_S

/* What all hits so far are estimated to have cost. */
uint64_t guard_probe_ns(const struct session *session);

/* The session's limit is the lowest that a span asks for. */
void guard_choose_limit(struct session *session);

/* Lifts the probes if that is due. No job may be running. */
void guard_review(struct session *session);

/* The probes are live again. */
void guard_resumed(struct session *session);
