#include "cli/command.h"

#include <string.h>

#include "support/text.h"

const struct command *command_find(const struct command *const *commands, const char *name)
{
    while (*commands && strcmp((*commands)->name, name) != 0)
        commands++;
    return *commands;
}

static bool takes(const struct command *command, int id)
{
    return (command ? command->options | OPTION(SOCKET) | OPTION(HELP) : OPTIONS_GLOBAL) >> id & 1;
}

static const char *help_of(const struct command *command, int id)
{
    return (command ? command->help[id] : NULL) ?: option_specs[id].help ?: option_specs[id].attach->help;
}

static void print_options(FILE *out, const struct command *command)
{
    fputs("\nOptions:\n", out);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_spec *spec = &option_specs[id];
        char usage[48], lead[64];

        if (!takes(command, id))
            continue;
        snprintf(usage, sizeof(usage), "%s%s%s %s", spec->alias ? spec->alias : "",
                 spec->alias ? ", " : "", spec->name, spec->value ? spec->value : "");
        snprintf(lead, sizeof(lead), "  %-23s ", usage);
        text_paragraph(out, lead, "%s", help_of(command, id));
    }
}

void command_help(FILE *out, const struct command *const *commands, const struct command *command)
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
        print_options(out, command);
        return;
    }
    fputs("Usage: perfctl [--socket PATH] COMMAND [OPTION]...\n\n"
          "Shows what the marked windows of a running program cost on each thread.\n\n"
          "Commands:\n",
          out);
    for (; *commands; commands++)
        fprintf(out, "  %-9s %s\n", (*commands)->name, (*commands)->summary);
    print_options(out, NULL);
    fputs("\n'perfctl COMMAND --help' lists a command's options; 'man perfctl' has the rest.\n",
          out);
}

static void print_completion(const struct command *command, int id, const char *name)
{
    const struct option_spec *spec = &option_specs[id];
    option_set rivals = OPTIONS_PROCESS >> id & 1  ? OPTIONS_PROCESS
                        : OPTIONS_FORMAT >> id & 1 ? OPTIONS_FORMAT
                                                   : (option_set)1 << id;

    printf("%s;%s", name, spec->repeats ? "*" : "");
    for (int other = 0; !spec->repeats && other < OPTION_COUNT; other++)
        if (rivals >> other & 1)
            printf("%s %s ", option_specs[other].name, option_specs[other].alias ?: "");
    printf(";%s;%s;%s\n", spec->value ?: "",
           (command ? command->choices[id] : NULL) ?: spec->choices ?: "", help_of(command, id));
}

void command_completions(const struct command *const *commands, const struct command *command)
{
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (takes(command, id))
            print_completion(command, id, option_specs[id].name);
        if (takes(command, id) && option_specs[id].alias)
            print_completion(command, id, option_specs[id].alias);
    }
    for (; !command && *commands; commands++)
        printf("%s;;;;%s\n", (*commands)->name, (*commands)->summary);
    if (command && command->operands)
        printf("%s;;;;\n", command->takes_files ? "@files" : "@command");
}
