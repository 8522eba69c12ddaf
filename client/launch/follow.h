/* Has perfd trace each process of a command, and gathers their reports at the end. Whatever goes
 * wrong with perfd, the command runs on, and the report says what it lacks. */
#pragma once

#include "link/daemon.h"

/* How long a process is held for perfd. After that, no further process is. */
#define FOLLOW_TIMEOUT_SECONDS 20

struct followed_span {
    int64_t span, pid;
    RECORD;
};

/* All zeroes but for the first two. */
struct follow {
    struct daemon *daemon;
    json_t *request; /* of Follow, and owned; its pid is set for each call */
    pid_t command;
    struct region region;
    struct opened *opened;                        /* Follow's last reply for the command */
    struct strings gaps;                          /* sentences on what was not traced */
    struct LIST_OF(struct followed_span) running; /* of reported processes that have not ended */
    size_t more_gaps;
    bool given_up;
};

/* Returns once the probes are out of the reported processes that run on. */
void follow_free(struct follow *follow);

/* Follows the command before its exec. Says why it cannot. */
int follow_first(struct follow *follow, pid_t command);

void follow_process(struct follow *follow, pid_t pid);

/* Records that the process will not be held while it loads its libraries. */
void follow_unheld(struct follow *follow, pid_t pid);

/* The merged report, with threads, whose notes say what it lacks; with `say_gaps`, so does
 * stderr. If there is none, it says why and returns NULL. It lasts until follow_free. */
struct report *follow_report(struct follow *follow, bool say_gaps);
