#include "stacks/demangle.h"

#include <stdlib.h>
#include <string.h>

#include "support/memory.h"

char *demangle_symbol(const char *symbol)
{
    static const char *const marks[] = {"@",      ".cold",       ".part.",     ".isra.",
                                        ".llvm.", ".localalias", ".lto_priv.", ".constprop."};
    char *plain = memory_checked(strndup(symbol, DEMANGLE_BYTES_MAX));

    for (size_t i = 0; i < sizeof(marks) / sizeof(*marks); i++) {
        char *mark = strstr(plain, marks[i]);

        /* Rust's older scheme writes "::" as "..", as in "app..cold". */
        if (mark && mark != plain && mark[-1] != '.')
            *mark = '\0';
    }
    return plain;
}
