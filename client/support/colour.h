/* Whether to colour output, and the few colours that perfctl uses. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COLOUR_BOLD "\x1b[1m"
#define COLOUR_DIM "\x1b[2m"
#define COLOUR_RED "\x1b[31m"
#define COLOUR_GREEN "\x1b[32m"
#define COLOUR_YELLOW "\x1b[33m"
#define COLOUR_CYAN "\x1b[36m"
#define COLOUR_RESET "\x1b[0m"

/* Only on a terminal that is not dumb, and unless NO_COLOR is set and not empty. */
static inline bool colour_wanted(FILE *stream)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");

    return !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0) &&
           isatty(fileno(stream));
}
