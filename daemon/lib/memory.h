/*
 * Allocation that ends the program when memory runs out. Every table has a limit, so that is not an
 * expected event, and perfd's end is safe for the traced programs: their probes go with it.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

void *memory_allocate(size_t size) __attribute__((malloc, returns_nonnull));
void *memory_zeroed(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_copy_text(const char *text) __attribute__((malloc, returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *memory_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

/* Returns the array with room for one more item than `count`, doubling it if it is full. */
void *memory_grow(void *items, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

/* Returns what another allocator returned, unless that is NULL. */
void *memory_checked(void *block) __attribute__((returns_nonnull));
