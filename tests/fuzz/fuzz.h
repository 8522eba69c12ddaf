/* What the libFuzzer targets share. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __LINE__))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline _Noreturn void fuzz_fail(const char *condition, int line)
{
    fprintf(stderr, "line %d: %s does not hold\n", line, condition);
    abort();
}

/* The caller closes the descriptor. */
static inline int fuzz_file(const uint8_t *data, size_t size)
{
    int fd = memfd_create("input", 0);

    REQUIRE(write(fd, data, size) == (ssize_t)size);
    return fd;
}
