/* Whether a process listens on a socket, from /proc alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define LISTENING_FDS_MAX 1024 /* that are looked at; a server opens its sockets early */
#define LISTENING_UNIX 0       /* in place of a port */

/* Each network namespace's sockets are read once. All zeroes is an empty one. */
struct listening {
    struct listening_socket *sockets;
    struct listening_socket *namespaces;
    bool found_unix; /* some process that was asked about listens on a UNIX socket */
};

/* Its lowest TCP port, or else LISTENING_UNIX; or -1 if it has neither or may not be looked at. */
int listening_port(struct listening *listening, pid_t pid);

void listening_clear(struct listening *listening);
