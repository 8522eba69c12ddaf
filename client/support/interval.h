/* The time for which a command measures, and what ends it. */
#pragma once

#include <jansson.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Each takes a descriptor, of which 1,024 are usually allowed. */
#define INTERVAL_MAX_PROCESSES 512

struct interval {
    sigset_t signals, previous;
    int pidfds[INTERVAL_MAX_PROCESSES];
    size_t count;
};

/* Holds back SIGINT and SIGTERM until interval_close. */
void interval_open(struct interval *interval);

/* Treats SIGHUP as those two, unless it is ignored. */
void interval_end_on_hangup(struct interval *interval);

/* Call it before the span opens, so that this cannot be a later process with the same id. */
void interval_watch(struct interval *interval, pid_t pid);
void interval_unwatch_last(struct interval *interval);

/* Waits for the duration unless that is 0, a signal, the end of every watched process, or the end
 * of perfd, whose connection is `daemon_fd`. */
void interval_wait(const struct interval *interval, int64_t duration_ns, int daemon_fd);

/* For a command that works meanwhile: sleeps, and returns whether a signal has come instead. */
bool interval_interrupted(const struct interval *interval, int64_t sleep_ns);

void interval_close(struct interval *interval);
