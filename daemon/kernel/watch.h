/*
 * The kernel's notices that a process has begun, changed its program or name, or mapped code.
 * They come through perf's side channel, which touches no process.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct watch;

/* Covers the CPUs that are online now. */
int watch_open(unsigned cpu_slots, struct watch **result);
void watch_close(struct watch *watch);

/* Readable when there are new notices. */
int watch_fd(const struct watch *watch);

/* A process may be named many times. Returns false if the kernel dropped notices. */
bool watch_read(struct watch *watch, void (*changed)(void *context, pid_t pid), void *context);
