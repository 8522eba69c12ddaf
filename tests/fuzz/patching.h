/* The mutator of the targets that read ELF files. */
#pragma once

#include "fuzz.h"

#define PATCH_BYTES 32
#define HEADERS_BYTES 2048

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* Changes bytes in place, since an insertion spoils every offset. Headers are at both ends. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (size < HEADERS_BYTES + PATCH_BYTES || seed % 64 == 0)
        return LLVMFuzzerMutate(data, size, max_size);

    size_t last = size - PATCH_BYTES, near = rand_r(&seed) % HEADERS_BYTES;

    if (seed % 4 == 0) {
        LLVMFuzzerMutate(data + (seed % 8 ? near : last - near), PATCH_BYTES, PATCH_BYTES);
        return size;
    }
    for (size_t patches = 1 + rand_r(&seed) % (size / HEADERS_BYTES); patches; patches--)
        LLVMFuzzerMutate(data + rand_r(&seed) % last, PATCH_BYTES, PATCH_BYTES);
    return size;
}
