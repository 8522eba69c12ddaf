/*
 * The kernel's notices that a process has begun, changed its program or name, or mapped code.
 * They come through perf's side channel, which touches no process.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct watch;

struct notice {
    enum {
        NOTICE_FORK,
        NOTICE_EXEC,
        NOTICE_RENAME,
        NOTICE_CODE, /* a file was mapped in a way that can take probes */
    } kind;
    pid_t pid;
    pid_t parent; /* of a fork */
    uint64_t time_ns;
};

/* Covers the CPUs that are online now. */
int watch_open(unsigned cpu_slots, struct watch **result);
void watch_close(struct watch *watch);

/* Readable when there are new notices. */
int watch_fd(const struct watch *watch);

/* Passes on the notices in order of time. Returns false if the kernel dropped some. */
bool watch_read(struct watch *watch, void (*take)(void *context, const struct notice *notice),
                void *context);
