/*
 * The manual attaches, kept in a file beside the socket so that the next perfd takes them up, with
 * the GHC flags that it must put back. perfd(8) gives the format.
 */
#pragma once

#include "session/manager.h"

/* Does nothing unless the manager has a state_path. A failure is logged, and tracing goes on. */
void saved_write(struct manager *manager);

/* Begins an errand for each process of the file that still runs. */
void saved_restore(struct manager *manager);
