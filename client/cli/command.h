/* The command table. Each command is defined in its own file under commands/. */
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
    const char *why_not[OPTION_COUNT]; /* where a user may well expect it to take the option */
    int (*run)(const struct options *options); /* returns the exit status */
};

extern const struct command command_attach, command_detach, command_reset, command_windows,
    command_threads, command_run, command_ps, command_status, command_metrics, command_events,
    command_doctor, command_causal, command_profile, command_slow, command_top, command_trace,
    command_report, command_diff;

const struct command *command_find(const char *name);

/* Prints the help of a command, or with NULL that of perfctl. */
void command_help(FILE *out, const struct command *command);
