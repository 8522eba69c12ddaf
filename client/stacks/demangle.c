#include "stacks/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "support/memory.h"

struct output {
    char text[DEMANGLE_BYTES_MAX + 1];
    size_t length;
    jmp_buf full;
};

/* Back references let a short symbol stand for a name of any length. */
static void append(const char *part, size_t length, void *context)
{
    struct output *output = context;
    size_t taken = MIN(length, DEMANGLE_BYTES_MAX - output->length);

    memcpy(output->text + output->length, part, taken);
    output->length += taken;
    output->text[output->length] = '\0';
    if (taken < length)
        longjmp(output->full, 1);
}

static bool demangle(const char *symbol, struct output *output)
{
    if (setjmp(output->full))
        return true;
    /* Rust's older symbols are also valid C++. */
    if (rust_demangle_callback(symbol, 0, append, output))
        return true;
    output->length = 0;
    /* The demangler's own limit refuses symbols of over 1,024 bytes, which templates reach. */
    return cplus_demangle_v3_callback(symbol, DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append, output);
}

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

    struct output output = {.length = 0};

    if (strlen(plain) == DEMANGLE_BYTES_MAX || !demangle(plain, &output) || !output.length)
        return plain;
    free(plain);
    return memory_format("%s", output.text);
}
