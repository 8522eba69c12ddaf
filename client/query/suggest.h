/* What to try on a process that gave no windows. */
#pragma once

#include <sys/types.h>

/* Says nothing unless it listens on a socket, and the user may look at it. */
void suggest_http(pid_t pid);
