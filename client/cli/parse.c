#include "cli/parse.h"

#include <errno.h>
#include <string.h>

#include "support/text.h"

/* Matches NAME, --NAME=VALUE and -xVALUE. An abbreviation would break with each new option. */
static bool matches(const char *argument, const char *name, const char **value)
{
    size_t length = name ? strlen(name) : 0;

    if (!name || strncmp(argument, name, length) != 0)
        return false;
    if (argument[length] == '\0')
        *value = NULL;
    else if (name[1] != '-')
        *value = argument + length;
    else if (argument[length] == '=')
        *value = argument + length + 1;
    else
        return false;
    return true;
}

/* Returns how many arguments the option took, or -EINVAL. */
static int parse_option(struct options *options, char **arguments)
{
    const struct command *command = options->command;
    const struct option_spec *spec = option_specs;
    const char *value = NULL, *expected;
    option_set bit = 1;
    int taken = 1;

    for (; spec < option_specs + OPTION_COUNT; spec++, bit <<= 1)
        if (matches(*arguments, spec->name, &value) || matches(*arguments, spec->alias, &value))
            break;
    if (spec == option_specs + OPTION_COUNT)
        text_say("unknown option '%s'", *arguments);
    else if (!(bit & OPTIONS_GLOBAL) && !command)
        text_say("%s belongs after the command", spec->name);
    else if (!(bit & OPTIONS_GLOBAL) && command->why_not[spec - option_specs])
        text_say("%s does not take %s: %s", command->name, spec->name,
                 command->why_not[spec - option_specs]);
    else if (!(bit & OPTIONS_GLOBAL) && !(bit & command->options))
        text_say("%s does not take %s", command->name, spec->name);
    else if (!spec->value && value)
        text_say("%s takes no value", spec->name);
    else if (spec->value && !value && !(value = arguments[taken++]))
        text_say("%s needs a value: %s %s", spec->name, spec->name, spec->value);
    else if ((value || bit == OPTION(TO)) && !spec->repeats &&
             (options->given & bit & ~OPTIONS_GLOBAL))
        text_say("%s is given twice", spec->name);
    else if ((expected = options_store(options, spec - option_specs, value)))
        text_say("%s needs %s, not '%s'", spec->name, expected, value);
    else
        return taken;
    return -EINVAL;
}

static int check_complete(const struct options *options)
{
    option_set formats = options->given & OPTIONS_FORMAT;
    const struct command *command = options->command;

    if (options->given & (OPTION(HELP) | OPTION(VERSION)))
        return 0;
    if (!command)
        text_say("no command given");
    else if (!command->operands && *options->operands)
        text_say("unexpected argument '%s'", *options->operands);
    else if (command->operands && !*options->operands)
        text_say("%s needs %s", command->name, command->operands);
    else if ((command->options & OPTION(PID)) && !command->process_optional &&
             !(options->given & OPTIONS_PROCESS))
        text_say("%s needs --pid N, --unit NAME or --comm NAME", command->name);
    else if (__builtin_popcountll(options->given & OPTIONS_PROCESS) > 1)
        text_say("give only one of --pid, --unit and --comm");
    else if (__builtin_popcountll(formats) > 1)
        text_say("give %s or %s, not both", option_specs[__builtin_ctzll(formats)].name,
                 option_specs[63 - __builtin_clzll(formats)].name);
    else if ((options->given & OPTION(CSV)) && (options->given & OPTION(OTHERS)))
        text_say("CSV has no place for --others; use --json");
    else if ((options->given & OPTION(CSV)) && (options->given & OPTION(HISTOGRAM)))
        text_say("CSV has no place for --histogram; use --json");
    else if ((options->given & OPTION(HTML)) && (options->given & OPTIONS_FORMAT))
        text_say("give only one of --html, --json and --csv");
    else
        return 0;
    return -EINVAL;
}

static bool is_option(const char *argument)
{
    return argument[0] == '-' && argument[1];
}

/* Gathers the operands at the start of `arguments`, and parses the options among them. */
static int gather_files(struct options *options, char **arguments)
{
    char **next = options->operands = arguments;
    bool ended = false;

    for (int taken; *arguments; arguments += taken) {
        taken = 1;
        if (ended || !is_option(*arguments))
            *next++ = *arguments;
        else if (strcmp(*arguments, "--") == 0)
            ended = true;
        else if ((taken = parse_option(options, arguments)) < 0)
            return taken;
        if (!(options->given & OPTION(TO)))
            options->operands_before_to = next - options->operands;
    }
    *next = NULL;
    return 0;
}

#define FORMAT_IF_GIVEN(id, ...)                                                                   \
    if (options->given & OPTION(id))                                                               \
        options->format = RENDER_##id;

int parse_command_line(struct options *options, const struct command *const *commands,
                       char **arguments)
{
    *options = (struct options){0};
    while (*arguments && strcmp(*arguments, "--") != 0) {
        int taken = 1;

        if (is_option(*arguments)) {
            taken = parse_option(options, arguments);
        } else if (options->command) {
            break;
        } else if (strcmp(*arguments, "help") == 0) {
            options->given |= OPTION(HELP);
        } else if (!(options->command = command_find(commands, *arguments))) {
            text_say("unknown command '%s'", *arguments);
            return -EINVAL;
        }
        if (taken < 0)
            return taken;
        arguments += taken;
    }
    if (!options->command || !options->command->takes_files)
        options->operands = *arguments && strcmp(*arguments, "--") == 0 ? arguments + 1 : arguments;
    else if (gather_files(options, arguments) < 0)
        return -EINVAL;
    options->format = RENDER_TABLE;
    RENDER_FORMATS(FORMAT_IF_GIVEN)
    options->view.fold = options->format == RENDER_TABLE;
    /* Which thread took a request is chance, so a table has a row for each route. */
    if (options->view.fold && (options->given & (OPTION(HTTP) | OPTION(ROUTE))) &&
        !(options->given & OPTION(BY)) && options->command &&
        (options->command->options & OPTION(BY)))
        options->view.by = ROWS_BY_TAG;
    return check_complete(options);
}
