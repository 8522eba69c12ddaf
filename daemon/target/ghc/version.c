/* GHC's version: the text that `+RTS --info` prints beside the key "GHC version". */
#include <stdlib.h>
#include <string.h>

#include "target/ghc/runtime.h"

static bool take_version(struct runtime *runtime, uint64_t address)
{
    char text[sizeof(runtime->result->version) + 1] = {0};

    if (!address)
        return false;
    binary_read(runtime->code.binary, address, text, sizeof(text) - 1);

    size_t length = strspn(text, "0123456789.");

    if (length == sizeof(text) - 1 || text[length] != '\0' || !strchr(text, '.'))
        return false;
    memcpy(runtime->result->version, text, length + 1);
    return true;
}

static void search_function(struct runtime *runtime, const struct function *function)
{
    SCOPED_FLOW flow = flow_function(&runtime->code, function->start);

    for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++) {
        for (size_t i = 0; step_calls(step) && i < 4; i++) {
            uint64_t key = value_as_address(step_argument(step, i));

            if (strings_is(runtime->code.binary, key, "GHC version") &&
                take_version(runtime, value_as_address(step_argument(step, i + 1))))
                return;
        }
    }
}

void version_find(struct runtime *runtime)
{
    /* Another key of that function, and one that programs are less likely to hold themselves. */
    uint64_t landmark = strings_find(runtime->code.binary, "Host vendor");
    const struct function *function = NULL;

    while (landmark && (function = code_next_user(&runtime->code, function, landmark)))
        search_function(runtime, function);
}

bool version_at_least(const struct runtime *runtime, int major, int minor)
{
    char *rest;
    long found = strtol(runtime->result->version, &rest, 10);

    return *rest == '.' &&
           (found > major || (found == major && strtol(rest + 1, NULL, 10) >= minor));
}
