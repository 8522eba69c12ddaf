/* Reads perfctl's command line. */
#pragma once

#include "cli/command.h"

/* Takes the arguments after the program's name, and may reorder them. `commands` ends with NULL.
 * Says what is wrong and returns -EINVAL. */
int parse_command_line(struct options *options, const struct command *const *commands,
                       char **arguments);
