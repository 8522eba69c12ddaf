/* A perfd of our own, for when none runs. These calls say on stderr why they fail. */
#pragma once

#include <sys/types.h>

#include "link/replies.h"

struct private_daemon {
    pid_t pid;    /* 0 if there is none */
    int lifeline; /* its stdin: it ends when this closes, even if we are killed */
    char *directory;
    char *socket;
};

/* Returns once it accepts connections. Needs private_stop whatever it returns. */
int private_start(struct private_daemon *daemon);

/* Waits until it has removed its probes and ended. */
void private_stop(struct private_daemon *daemon);

/* What `perfd --doctor` prints, decoded; or NULL. */
void *private_doctor(const struct shape *shape);
