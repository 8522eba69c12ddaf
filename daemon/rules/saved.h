/*
 * The manual attaches, kept in a file beside the socket so that the next perfd takes them up, with
 * the marker switches that it must put back. perfd(8) gives the format.
 */
#pragma once

#include "session/manager.h"

struct saved {
    struct manager *manager;
    char path[PATH_MAX]; /* empty if nothing is saved */
    unsigned restoring;
    struct session_listener listener;
};

/* Begins to attach to each process of the file that still runs, and keeps the file up to date. */
void saved_restore(struct saved *saved, struct manager *manager);
