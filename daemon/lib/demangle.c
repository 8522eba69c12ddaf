#include "lib/demangle.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#define CUT "..."

struct output {
    char *text;
    size_t length, room;
    jmp_buf full;
};

/* A short symbol can stand for an enormous name, so this does not wait for its end. */
static void append(const char *part, size_t length, void *context)
{
    struct output *output = context;
    size_t taken = MIN(length, output->room - output->length);

    memcpy(output->text + output->length, part, taken);
    output->length += taken;
    if (taken < length)
        longjmp(output->full, 1);
}

/* Rust's older scheme is also valid C++, so Rust comes first. Its names may hold dots. */
static bool write_name(char *symbol, int options, struct output *output)
{
    if (setjmp(output->full)) {
        memcpy(output->text + output->length, CUT, sizeof(CUT));
        output->length += strlen(CUT);
        return !(options & DMGL_PARAMS);
    }
    if (rust_demangle_callback(symbol, 0, append, output))
        return true;
    output->length = 0;
    symbol[strcspn(symbol, ".")] = '\0';
    /* Its own limit would leave out every symbol of over 1,024 bytes, which templates reach. */
    return cplus_demangle_v3_callback(symbol, options | DMGL_NO_RECURSE_LIMIT, append, output);
}

size_t demangle_symbol(const char *symbol, bool with_parameters, char *name, size_t size)
{
    struct output output = {.text = name, .room = size - sizeof(CUT)};
    const char *end = strstr(symbol, ".llvm.") ?: strchr(symbol, '\0');
    char bare[DEMANGLE_BYTES_MAX];

    if (end - symbol >= DEMANGLE_BYTES_MAX)
        return 0;
    snprintf(bare, sizeof(bare), "%.*s", (int)(end - symbol), symbol);
    if (!write_name(bare, DMGL_ANSI | (with_parameters ? DMGL_PARAMS | DMGL_RET_DROP : 0), &output))
        return 0;
    name[output.length] = '\0';
    return output.length;
}
