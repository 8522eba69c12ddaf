/* The test program's own file, as a real ELF file whose contents the test knows. */
#pragma once

#include "unit.h"

#include <fcntl.h>
#include <link.h>

#include "binary/binary.h"

static inline int keep_bias(struct dl_phdr_info *info, size_t size, void *bias)
{
    (void)size;
    *(uint64_t *)bias = info->dlpi_addr;
    return 1;
}

/* The address that the linker gave to something in this program. */
static inline uint64_t own_address(const void *pointer)
{
    uint64_t bias = 0;

    dl_iterate_phdr(keep_bias, &bias);
    return (uintptr_t)pointer - bias;
}

static inline int own_fd(void)
{
    static int fd = -1;

    if (fd < 0)
        fd = open("/proc/self/exe", O_RDONLY);
    assert_true(fd >= 0);
    return fd;
}

static inline const struct binary *own_binary(void)
{
    static struct binary binary;

    if (!binary.elf)
        assert_int_equal(binary_open(&binary, own_fd()), 0);
    return &binary;
}
