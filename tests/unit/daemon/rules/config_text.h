/* Loads a configuration from a text. */
#pragma once

#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/memory.h"
#include "rules/config_file.h"

static struct config config;
static struct failure failure;

static inline int load_bytes(const char *bytes, size_t length)
{
    int fd = memfd_create("perfd.conf", 0);
    char path[32];
    int result;

    assert_int_equal(write(fd, bytes, length), length);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    result = config_load(&config, &(struct config_source){.path = path}, &failure);
    close(fd);
    if (result < 0)
        assert_memory_equal(failure.message, path, strlen(path));
    return result;
}

static inline void load(const char *text)
{
    if (load_bytes(text, strlen(text)) < 0)
        fail_msg("%s", failure.message);
}

static inline void assert_refused(const char *text, const char *words)
{
    assert_int_equal(load_bytes(text, strlen(text)), -EINVAL);
    if (!strstr(failure.message, words))
        fail_msg("no '%s' in '%s'", words, failure.message);
}

/* `before`, that many x, `after`. */
static inline const char *padded(const char *before, size_t count, const char *after)
{
    static char text[20000];
    size_t length = snprintf(text, sizeof(text), "%s", before);

    memset(text + length, 'x', count);
    snprintf(text + length + count, sizeof(text) - length - count, "%s", after);
    return text;
}
