#include "lib/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

static bool errors_only;

__attribute__((format(printf, 1, 0))) static void write_line(const char *format, va_list arguments)
{
    char line[1024];

    vsnprintf(line, sizeof(line), format, arguments);
    /* Process names and paths are untrusted: they must not forge lines or drive the terminal. */
    for (char *byte = line; *byte; byte++) {
        if ((unsigned char)*byte < ' ' || *byte == 0x7f)
            *byte = '?';
    }
    fprintf(stderr, "perfd: %s\n", line);
}

void log_info(const char *format, ...)
{
    va_list arguments;

    if (errors_only)
        return;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

void log_errors_only(void)
{
    errors_only = true;
}
