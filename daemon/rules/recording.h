/* A process's figures since they last went to the history. */
#pragma once

#include "history/digest.h"
#include "observe/attachment.h"

/* A span that is not among the session's, and so holds nothing. */
struct span *recording_begin(struct session *session);

/* Drops the figures. */
void recording_end(struct span *span);

/*
 * Adds the figures to the digest of their service, build and hour in the list, which gets one if
 * need be, and starts afresh. If `dropping`, only their time is added, and with no list not even
 * that. Returns by how much the list has grown.
 */
size_t recording_cut(struct span *span, struct digest **digests, bool dropping);
