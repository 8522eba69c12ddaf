/*
 * The names of C++ and Rust functions as their authors wrote them. A crafted name can crash or
 * stall a demangler, so that runs in a child process which can do nothing but answer.
 */
#pragma once

#include "target/calls/names.h"

#define DEMANGLE_CPU_S 20 /* per file */

/* `brief` lacks the parameters that `full` has. Neither has a clone's suffix, such as ".isra.0". */
typedef void demangle_visit(void *context, const struct name *name, const char *brief,
                            const char *full);

/* Visits each name that demangles, in order. Returns false if it did not get through them all. */
bool demangle_names(const struct names *names, demangle_visit *visit, void *context);
