/* Stack samples, added up by thread and stack. The formats in formats.h write it out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "stacks/frame.h"

/* Past these, samples keep their weight under one frame or thread that says so. */
#define PROFILE_FRAMES_MAX 262144
#define PROFILE_STACK_NODES_MAX 4194304
#define PROFILE_THREADS_MAX 4096
#define PROFILE_ENTRIES_MAX 4194304 /* pairs of a thread and a stack */
/* A longer name or path is cut to this many bytes, and ends in "...". */
#define PROFILE_TEXT_MAX 4096

/* What was measured. It belongs to the caller. */
struct profile_info {
    const char *subject; /* such as "shop (pid 4242)" */
    const char *measure; /* "cpu", "wall", or a counter's name */
    bool in_nanoseconds; /* else weights are counts of that counter */
    int64_t interval_ns; /* between samples */
    int64_t start_unix_ns;
    int64_t duration_ns;
    double coverage;          /* the share of that time in which samples were taken */
    uint64_t lost;            /* samples that never arrived */
    uint64_t filtered;        /* samples that the options left out */
    const char *const *notes; /* sentences that qualify it; ends with NULL */
};

struct profile_thread {
    int pid;
    bool haskell;
    uint64_t id;
    const char *label; /* or NULL */
};

struct profile;

struct profile *profile_new(void);
void profile_free(struct profile *profile);

/* These two copy what they are given, and return a number that stands for it. The frames come
 * innermost first. A thread's last label holds. */
uint32_t profile_stack(struct profile *profile, const struct frame *frames, size_t count);
uint32_t profile_thread(struct profile *profile, const struct profile_thread *thread);

/* `weight` is that of all `samples` together. */
void profile_add(struct profile *profile, uint32_t thread, uint32_t stack, uint64_t samples,
                 uint64_t weight);
