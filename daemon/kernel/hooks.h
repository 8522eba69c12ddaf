/*
 * The hooks of bpf/http.bpf.c. Unlike probes they run for the whole host, so each set is attached
 * only while it is held. Holding and releasing are slow, and may happen on any thread.
 */
#pragma once

#include "kernel/kernel.h"

struct hooks;

/* Loads nothing yet. */
struct hooks *hooks_new(struct kernel *kernel);
void hooks_free(struct hooks *hooks);

/* `sets` are of enum hook_set. Holds all of them for the process, or none. */
int hooks_hold(struct hooks *hooks, pid_t pid, unsigned sets, struct failure *failure);
void hooks_release(struct hooks *hooks, pid_t pid, unsigned sets);

/* Says that a process for which they are held has just got PROCESS_HTTP. It never waits. */
void hooks_begin_following(struct hooks *hooks);
