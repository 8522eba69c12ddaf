/* A perfd of our own, for when none runs. These calls say on stderr why they fail. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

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

/* What `perfd --doctor` prints, or NULL. */
json_t *private_doctor(void);
