#include "kernel/site.h"

#include <stdlib.h>

#include <perfd/detail.h>

#include "lib/file.h"
#include "lib/memory.h"

void site_image_clear(struct image *image)
{
    file_close(&image->fd);
    free(image->sites);
}

struct image *site_images_without(const struct image *images, size_t image_count, unsigned missing,
                                  bool with_spares)
{
    size_t site_count = 0;
    struct image *copies;
    struct site *next;

    for (size_t i = 0; i < image_count; i++)
        site_count += images[i].site_count;
    copies = memory_zeroed(1, (image_count + 1) * sizeof(*copies) + site_count * sizeof(*next));
    next = (struct site *)(copies + image_count);
    for (size_t i = 0; i < image_count; i++) {
        copies[i] = images[i];
        copies[i].sites = next;
        for (unsigned bit = 1U << DETAIL_CLASSES; bit; bit >>= 1) {
            for (size_t j = 0; !(bit & missing) && j < images[i].site_count; j++) {
                if ((images[i].sites[j].marks && (missing & DETAIL_MARKERS)) ||
                    (images[i].sites[j].allocates && (missing & DETAIL_ALLOCATIONS)))
                    continue;
                if (images[i].sites[j].detail == (bit & DETAIL_ALL) &&
                    (!images[i].sites[j].spare || with_spares || (missing & DETAIL_SLICES)))
                    *next++ = images[i].sites[j];
            }
        }
        copies[i].site_count = next - copies[i].sites;
    }
    return copies;
}

struct site_place *site_places(const struct image *images, size_t image_count, size_t *count)
{
    struct site_place *places = memory_zeroed(1, sizeof(*places));

    *count = 0;
    for (const struct image *image = images; image < images + image_count; image++) {
        places = memory_resize(places, *count + image->site_count + 1, sizeof(*places));
        for (const struct site *site = image->sites; site < image->sites + image->site_count;
             site++)
            places[(*count)++] =
                (struct site_place){image->device, image->inode, site->offset, site->semaphore};
    }
    return places;
}
