/* The socket file. */
#pragma once

#include "support/failure.h"

/*
 * Returns a listening descriptor, open to perfd's own user alone. A socket that nobody serves is
 * replaced; a live one, and any other file, is left alone and refused.
 */
int listener_open(const char *path, struct failure *failure);
