#include "runtime/breakpoints.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/processor.h"
#include "lib/file.h"
#include "lib/maps.h"
#include "lib/memory.h"
#include "lib/proc.h"

bool breakpoints_has(int file_fd, int memory_fd, const struct mapping *mapping, uint64_t offset)
{
    uint8_t in_file[PROCESSOR_CODE_BYTES_MAX], live[PROCESSOR_CODE_BYTES_MAX];
    uint64_t distance = offset - mapping->offset;
    ssize_t size = (ssize_t)PROCESSOR.breakpoint.size;

    return distance < mapping->end - mapping->start &&
           pread(file_fd, in_file, size, (off_t)offset) == size &&
           pread(memory_fd, live, size, (off_t)(mapping->start + distance)) == size &&
           memcmp(in_file, live, size) != 0;
}

static void search_mapping(int path_fd, int memory_fd, const struct mapping *mapping,
                           const struct site_place *places, size_t count, struct target *found)
{
    struct image image = {.fd = -1};
    struct stat status;

    if (fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    for (const struct site_place *place = places; place < places + count; place++) {
        if (place->device != status.st_dev || place->inode != status.st_ino)
            continue;
        if (image.fd < 0)
            image = (struct image){file_reopen(path_fd), status.st_dev, status.st_ino, NULL, 0};
        if (!breakpoints_has(image.fd, memory_fd, mapping, place->offset))
            continue;
        image.sites = memory_resize(image.sites, image.site_count + 1, sizeof(*image.sites));
        image.sites[image.site_count++] =
            (struct site){.offset = place->offset, .semaphore = place->semaphore};
    }
    if (image.site_count) {
        found->images = memory_resize(found->images, found->image_count + 1, sizeof(image));
        found->images[found->image_count++] = image;
    } else {
        site_image_clear(&image);
    }
}

struct target *breakpoints_find(pid_t pid, const struct site_place *places, size_t count)
{
    struct target *found = memory_zeroed(1, sizeof(*found));
    int memory_fd = proc_open_memory(pid, false);
    pid_t tid = proc_live_thread(pid);
    struct maps maps;

    if (memory_fd < 0)
        return found;
    maps_read(pid, tid, &maps);
    for (size_t i = 0; i < maps.count; i++) {
        int path_fd = maps_locate(tid, &maps.items[i]);

        if (path_fd < 0)
            continue;
        search_mapping(path_fd, memory_fd, &maps.items[i], places, count, found);
        close(path_fd);
    }
    maps_clear(&maps);
    close(memory_fd);
    return found;
}
