/* GHC's version: the text that `+RTS --info` prints beside the key "GHC version". */
#include <string.h>

#include "runtime/ghc/search/steps.h"

static bool take_version(struct analysis *analysis, uint64_t address)
{
    char text[sizeof(analysis->result->version) + 1] = {0};

    if (!address)
        return false;
    binary_read(analysis->binary, address, text, sizeof(text) - 1);

    size_t length = strspn(text, "0123456789.");

    if (length == sizeof(text) - 1 || text[length] != '\0' || !strchr(text, '.'))
        return false;
    memcpy(analysis->result->version, text, length + 1);
    return true;
}

static void search_function(struct analysis *analysis, const struct function *function)
{
    SCOPED_FLOW flow = flow_function(analysis->code, function->start);

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        for (size_t i = 0; step_calls(step) && i < 4; i++) {
            uint64_t key = value_as_address(step_argument(step, i));

            if (strings_is(analysis->binary, key, "GHC version") &&
                take_version(analysis, value_as_address(step_argument(step, i + 1))))
                return;
        }
    }
}

void version_find(struct analysis *analysis)
{
    /* Another key of that function, and one that programs are less likely to hold themselves. */
    uint64_t landmark = strings_find(analysis->binary, "Host vendor");
    const struct function *function = NULL;

    while (landmark && (function = code_next_user(analysis->code, function, landmark)))
        search_function(analysis, function);
    analysis->version = ghc_version_find(analysis->result->version);
}
