#include "lib/ghc_versions.h"

#include <string.h>

#include "lib/memory.h"

const struct ghc_version ghc_versions[] = {
    {.name = "8.10"},
    {.name = "9.0"},
    {.name = "9.2"},
    {.name = "9.4", .is_only_read = true, .drops_primops = true},
    {.name = "9.6", .drops_primops = true, .ipe = {10, 2, 5, 6, 7, 8, .is_inline = true}},
    {.name = "9.8", .drops_primops = true, .ipe = {8, 0, 3, 4, 5, 6, false}},
    {.name = "9.10", .drops_primops = true, .ipe = {6, 0, 3, -1, 4, 5, false}},
    {.name = "9.12",
     .drops_primops = true,
     .gates_events = true,
     .ipe = {6, 0, 3, -1, 4, 5, false}},
    {.name = "9.14",
     .is_only_read = true,
     .drops_primops = true,
     .gates_events = true,
     .sets_other_counters = true,
     .ipe = {6, 0, 3, -1, 4, 5, false}},
};

const size_t ghc_version_count = ARRAY_LENGTH(ghc_versions);

const struct ghc_version *ghc_version_find(const char *text)
{
    const struct ghc_version *version = &ghc_versions[ghc_version_count - 1];

    while (version > ghc_versions && strverscmp(text, version->name) < 0)
        version--;
    return version;
}

const char *ghc_version_doubt(const char *text)
{
    const struct ghc_version *version = ghc_version_find(text);
    size_t length = strlen(version->name);

    if (strncmp(text, version->name, length) != 0 || (text[length] && text[length] != '.'))
        return "is untested, and unknown to this perfd";
    return version->is_only_read ? "is untested: perfd follows its source, but was never run on it"
                                 : NULL;
}
