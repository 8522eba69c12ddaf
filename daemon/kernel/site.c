#include "kernel/site.h"

#include <stdlib.h>

#include "lib/file.h"
#include "lib/memory.h"

void site_image_clear(struct image *image)
{
    file_close(&image->fd);
    free(image->sites);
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
