/* What a command declares, and the help and completion that follow from it. */
#pragma once

#include "cli/options.h"

enum {
    STATUS_DONE,
    STATUS_FAILED,
    STATUS_USAGE,
    STATUS_REGRESSION
};

struct command {
    const char *name;
    const char *summary;
    const char *description;
    option_set options;    /* beside the global ones; one of OPTIONS_PROCESS is needed if taken */
    const char *operands;  /* what help calls them; NULL if it takes none */
    bool process_optional; /* it needs none of OPTIONS_PROCESS, though it takes them */
    bool takes_files;      /* its operands are files, and options may stand among them */
    const char *help[OPTION_COUNT];    /* where an option means something else than usual */
    const char *choices[OPTION_COUNT]; /* likewise */
    const char *why_not[OPTION_COUNT]; /* where a user may well expect it to take the option */
    int (*run)(const struct options *options); /* returns the exit status */
};

/* In these, `commands` ends with NULL, and a NULL `command` stands for perfctl itself. */

const struct command *command_find(const struct command *const *commands, const char *name);

void command_help(FILE *out, const struct command *const *commands, const struct command *command);

/*
 * What the shells' completion scripts ask for. Each line is NAME;RIVALS;VALUE;CHOICES;HELP. NAME is
 * a flag, a command, or @files or @command for the operands. RIVALS are the flags that cannot
 * follow it, or * if it may be repeated.
 */
void command_completions(const struct command *const *commands, const struct command *command);
