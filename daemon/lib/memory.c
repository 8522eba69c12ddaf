#include "lib/memory.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *memory_checked(void *block)
{
    if (!block)
        errx(EXIT_FAILURE, "out of memory");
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

void *memory_grow(void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 16;
    return memory_resize(items, *capacity, size);
}

char *memory_copy_text(const char *text)
{
    return memory_checked(strdup(text));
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
