/* The instructions to probe, and the files that hold them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <perfd/sites.h>

#define SITES_MAX 4096 /* per process */

struct site {
    uint64_t offset; /* in the file; always the start of an instruction */
    uint8_t kind;
    uint8_t operand;
    bool stepped;   /* the kernel single-steps this instruction instead of emulating it */
    uint8_t detail; /* its class in perfd/detail.h, or 0 */
    bool spare;     /* the probes of slices tell the same, though not at the very moment */
    bool marks;     /* a marker of a runtime that has such classes */
    bool allocates; /* it is probed only for a profile of allocation */
    /* Of a SITE_CALL. */
    uint16_t index;     /* in the target's `calls` */
    uint32_t semaphore; /* the offset in the file of a USDT probe's semaphore, or 0 */
    struct call_site call;
};

/* A mapped file that has sites. */
struct image {
    int fd; /* owned; the very file that is mapped, even if deleted or in another namespace */
    dev_t device;
    ino_t inode;
    struct site *sites;
    size_t site_count;
};

void site_image_clear(struct image *image);

/*
 * A copy without the sites of the `missing` classes, DETAIL_MARKERS or DETAIL_ALLOCATIONS. In each
 * image, the class that is given up first comes last. Spare sites stay only on request or without
 * slices. It borrows the files, and one free() releases it.
 */
struct image *site_images_without(const struct image *images, size_t image_count, unsigned missing,
                                  bool with_spares);

/* A site by its file, in a form that can be stored. */
struct site_place {
    uint64_t device;
    uint64_t inode;
    uint64_t offset;
    uint64_t semaphore;
};

/* The caller frees the array. */
struct site_place *site_places(const struct image *images, size_t image_count, size_t *count);
