#include "target/live_code.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define NEAR_BYTES 16 /* compared on each side of a site: a hook's jump, or any instruction */
#define READ_BYTES (2 * NEAR_BYTES) /* so that a no-op that reaches into those is seen whole */

/* How many bytes from here on a tracer may have changed, which leaves every boundary in place. */
static size_t traced_bytes(const uint8_t *file, const uint8_t *live, size_t size)
{
#ifdef __aarch64__
    uint32_t word = 0;

    (void)file;
    memcpy(&word, live, MIN(size, sizeof(word)));
    return (word & 0xffe0001f) == 0xd4200000 ? sizeof(word) : 0; /* brk */
#else
    /* The kernel rewrites a probed long no-op into a call. */
    static const uint8_t five[] = {0x0f, 0x1f, 0x44, 0, 0};
    static const uint8_t ten[] = {0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};

    if (size >= sizeof(ten) && memcmp(file, ten, sizeof(ten)) == 0)
        return sizeof(ten);
    if (size >= sizeof(five) && memcmp(file, five, sizeof(five)) == 0)
        return sizeof(five);
    return live[0] == 0xcc;
#endif
}

/* What cannot be read has been unmapped meanwhile. */
static bool is_patched(int file_fd, int memory_fd, const struct mapping *mapping, uint64_t offset)
{
    uint64_t place = offset - mapping->offset, before = MIN(place, READ_BYTES);
    uint8_t file[2 * READ_BYTES], live[2 * READ_BYTES];
    ssize_t size = MIN(before + READ_BYTES, mapping->end - mapping->start - (place - before));

    size = pread(file_fd, file, size, (off_t)(offset - before));
    if (size <= 0 || pread(memory_fd, live, size, (off_t)(mapping->start + place - before)) != size)
        return false;
    for (size_t i = 0; i < (size_t)size && i < before + NEAR_BYTES;) {
        size_t skipped = traced_bytes(file + i, live + i, size - i);

        if (!skipped && file[i] != live[i] && i + NEAR_BYTES >= before)
            return true;
        i += skipped ?: 1;
    }
    return false;
}

static const char *objection(int file_fd, int memory_fd, const struct mapping *mapping,
                             const struct site *site)
{
    if (site->offset - mapping->offset >= mapping->end - mapping->start)
        return NULL;
    if (mapping->writable)
        return "is in writable memory, where the kernel places no probe";
    if (is_patched(file_fd, memory_fd, mapping, site->offset))
        return "has been patched in memory, as by a hook, so that a probe could corrupt it";
    return NULL;
}

const struct site *live_code_check(pid_t tid, const struct maps *maps,
                                   const struct mapping *mapping, int path_fd,
                                   const struct site *sites, size_t count, const char **reason)
{
    const struct site *found = NULL;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/mem", tid);

    int memory_fd = open(path, O_RDONLY | O_CLOEXEC), file_fd = maps_open(path_fd);

    for (size_t i = 0; !found && i < maps->count; i++) {
        if (maps->items[i].inode != mapping->inode ||
            strcmp(maps->items[i].path, mapping->path) != 0)
            continue;
        for (size_t j = 0; !found && j < count; j++) {
            *reason = objection(file_fd, memory_fd, &maps->items[i], &sites[j]);
            found = *reason ? &sites[j] : NULL;
        }
    }
    if (memory_fd >= 0)
        close(memory_fd);
    if (file_fd >= 0)
        close(file_fd);
    return found;
}
