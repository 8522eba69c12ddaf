#include "cli/command.h"

#include <string.h>

#include "support/text.h"

static const struct command *const commands[] = {
    &command_windows, &command_threads, &command_slow,   &command_top,    &command_profile,
    &command_causal,  &command_trace,   &command_run,    &command_report, &command_diff,
    &command_attach,  &command_detach,  &command_reset,  &command_ps,     &command_status,
    &command_metrics, &command_events,  &command_doctor,
};

#define COMMANDS_END (commands + sizeof(commands) / sizeof(*commands))

const struct command *command_find(const char *name)
{
    for (const struct command *const *command = commands; command < COMMANDS_END; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return NULL;
}

static void print_options(FILE *out, option_set options, const struct command *command)
{
    fputs("\nOptions:\n", out);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &option_specs[id];
        char usage[48], lead[64];

        if (!(options >> id & 1))
            continue;
        snprintf(usage, sizeof(usage), "%s%s%s %s", spec->alias ? spec->alias : "",
                 spec->alias ? ", " : "", spec->name, spec->value ? spec->value : "");
        snprintf(lead, sizeof(lead), "  %-23s ", usage);
        text_paragraph(out, lead, "%s",
                       command && command->help[id] ? command->help[id] : spec->help);
    }
}

void command_help(FILE *out, const struct command *command)
{
    if (command) {
        fprintf(out, "Usage: perfctl %s%s [OPTION]...%s%s\n\n", command->name,
                (command->options & OPTION(PID)) && !command->process_optional
                    ? " --pid N|--unit NAME|--comm NAME"
                    : "",
                !command->operands     ? ""
                : command->takes_files ? " "
                                       : " -- ",
                command->operands ? command->operands : "");
        text_paragraph(out, "", "%s", command->description);
        print_options(out, command->options | OPTION(SOCKET) | OPTION(HELP), command);
        return;
    }
    fputs("Usage: perfctl [--socket PATH] COMMAND [OPTION]...\n\n"
          "Shows what the marked windows of a running program cost on each thread.\n\n"
          "Commands:\n",
          out);
    for (const struct command *const *each = commands; each < COMMANDS_END; each++)
        fprintf(out, "  %-9s %s\n", (*each)->name, (*each)->summary);
    print_options(out, OPTIONS_GLOBAL, NULL);
    fputs("\n'perfctl COMMAND --help' lists a command's options; 'man perfctl' has the rest.\n",
          out);
}
