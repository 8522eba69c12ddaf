/* A process's figures since they last went to the history. */
#pragma once

#include "history/digest.h"
#include "session/session.h"

/* Sets `session->recording`, a span that is not among the session's and so holds nothing. */
void recording_begin(struct session *session);

/* Drops the figures. */
void recording_end(struct session *session);

/*
 * Adds the figures to the digest of their service, build and hour in the list, which gets one if
 * need be, and starts afresh. With no list they are dropped. Returns by how much the list has
 * grown.
 */
size_t recording_cut(struct session *session, struct digest **digests);
