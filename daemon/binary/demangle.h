/*
 * The names of C++ and Rust functions as their authors wrote them. A crafted name can crash or
 * stall a demangler, so that runs in a child process which can do nothing but answer.
 */
#pragma once

#include "binary/names.h"

#define DEMANGLE_CPU_S 20 /* per file */

/* `brief` lacks the parameters that `full` has. Neither has a clone's suffix, such as ".isra.0". A
 * `brief` that is too long is cut, and ends in "...". */
typedef void demangle_visit(void *context, const struct name *name, const char *brief,
                            const char *full);

/*
 * Visits each name that demangles, in order. Fails with -EBADMSG if a name stopped the child, and
 * with another negative errno if that could not be started or confined.
 */
int demangle_names(const struct names *names, demangle_visit *visit, void *context);
