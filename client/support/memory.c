#include "support/memory.h"

#include <stdio.h>
#include <stdlib.h>

void *memory_checked(void *block)
{
    if (!block) {
        fputs("perfctl: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return block;
}

void *memory_allocate(size_t size)
{
    return memory_checked(malloc(size ? size : 1));
}

void *memory_zeroed(size_t count, size_t size)
{
    return memory_checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *block, size_t count, size_t size)
{
    return memory_checked(reallocarray(block, count ? count : 1, size));
}

char *memory_vformat(const char *format, va_list arguments)
{
    char *text;

    return memory_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *memory_format(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    text = memory_vformat(format, arguments);
    va_end(arguments);
    return text;
}
