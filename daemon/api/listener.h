/* The socket file. */
#pragma once

#include <stdbool.h>

#include "lib/failure.h"

#define LISTENER_PATH_MAX 109

/*
 * Returns a listening descriptor. A socket that nobody serves is replaced; a live one, and any
 * other file, is left alone and refused. Unless it is `private`, anyone may connect.
 */
int listener_open(const char *path, bool private, struct failure *failure);

/* The socket that systemd passed, with its path, or -ENOENT. */
int listener_inherit(char path[LISTENER_PATH_MAX]);
