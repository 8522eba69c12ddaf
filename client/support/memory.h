/* Allocation that never returns NULL: perfctl exits when memory runs out. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

void *memory_allocate(size_t size) __attribute__((returns_nonnull));
void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *memory_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

/* Returns what another allocator returned, unless that is NULL. */
void *memory_checked(void *block) __attribute__((returns_nonnull));
