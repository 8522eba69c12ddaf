#include "runtime/native/semaphores.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "binary/binary.h"
#include "lib/log.h"
#include "lib/maps.h"
#include "lib/proc.h"
#include "runtime/live_data.h"

/* For a loader that has mapped a file's code and not yet its data. */
#define LOADER_WAITS 100
#define LOADER_WAIT_US 1000

/* One file in the process. */
struct loaded {
    pid_t pid;
    const struct image *image;
    struct binary binary;
    int memory_fd;
    struct maps maps; /* all of the file's, or none before they are needed */
};

static const struct binary_segment *segment_of(const struct binary *binary, uint64_t offset)
{
    for (size_t i = 0; i < binary->segment_count; i++) {
        if (offset - binary->segments[i].offset < binary->segments[i].size)
            return &binary->segments[i];
    }
    return NULL;
}

static bool has_copy(const struct binary *binary, uint64_t offset)
{
    const struct binary_segment *own = segment_of(binary, offset);
    uint64_t page_bytes = sysconf(_SC_PAGESIZE), page = offset - offset % page_bytes;

    for (const struct binary_segment *other = binary->segments; own && other < own; other++) {
        if (other->writable && other->offset < page + page_bytes &&
            other->offset + other->size > page)
            return true;
    }
    return false;
}

static bool maps_image(pid_t tid, const struct mapping *mapping, const struct image *image)
{
    int fd = maps_locate(tid, mapping);
    struct stat status;
    bool same = fd >= 0 && fstat(fd, &status) == 0 && status.st_dev == image->device &&
                status.st_ino == image->inode;

    if (fd >= 0)
        close(fd);
    return same;
}

/* The memory is opened first, so that after an exec it reads nothing at the new addresses. */
static bool find_mappings(struct loaded *file)
{
    pid_t tid = proc_live_thread(file->pid);
    struct maps code;

    if (file->memory_fd < 0)
        file->memory_fd = live_data_open(file->pid);
    maps_clear(&file->maps);
    maps_read(file->pid, tid, &code);
    for (size_t i = 0; !file->maps.count && i < code.count; i++) {
        if (maps_image(tid, &code.items[i], file->image))
            maps_read_file(file->pid, tid, &code.items[i], &file->maps);
    }
    maps_clear(&code);
    return file->memory_fd >= 0 && file->maps.count;
}

/* Where the mapping has that offset of the file, or 0. */
static uint64_t address_in(const struct mapping *mapping, uint64_t offset)
{
    uint64_t within = offset - mapping->offset;

    return within < mapping->end - mapping->start ? mapping->start + within : 0;
}

/* The semaphore that the site's code tests, or 0 while that is not mapped. */
static uint64_t true_address(const struct loaded *file, const struct site *site)
{
    const struct binary_segment *code = segment_of(&file->binary, site->offset);
    const struct binary_segment *data = segment_of(&file->binary, site->semaphore);
    const struct mapping *mapping = file->maps.items, *end = mapping + file->maps.count;
    uint64_t address;

    while (mapping < end && !(mapping->executable && address_in(mapping, site->offset)))
        mapping++;
    if (mapping == end || !code)
        return 0;
    address = address_in(mapping, site->offset) - (code->address + site->offset - code->offset) +
              (data->address + site->semaphore - data->offset);
    for (; mapping < end; mapping++) {
        if (mapping->writable && address_in(mapping, site->semaphore) == address)
            return address;
    }
    return 0;
}

/* One probe can belong to several pairs, and is then several sites. */
static bool is_repeat(const struct image *image, const struct site *site)
{
    for (const struct site *other = image->sites; other < site; other++) {
        if (other->offset == site->offset && other->semaphore == site->semaphore)
            return true;
    }
    return false;
}

/* The kernel also probes, and counts, the copies of a site in mappings that are not code. */
static uint16_t count_breakpoints(const struct loaded *file, uint32_t semaphore)
{
    const struct image *image = file->image;
    const struct code_bytes *breakpoint = &PROCESSOR.breakpoint;
    uint16_t count = 0;

    for (const struct site *site = image->sites; site < image->sites + image->site_count; site++) {
        if (site->semaphore != semaphore || is_repeat(image, site))
            continue;
        for (size_t i = 0; i < file->maps.count; i++) {
            uint64_t address = address_in(&file->maps.items[i], site->offset);
            unsigned char code[PROCESSOR_CODE_BYTES_MAX];

            count += address && !live_data_read(file->memory_fd, address, code, breakpoint->size) &&
                     memcmp(code, breakpoint->bytes, breakpoint->size) == 0;
        }
    }
    return count;
}

/* Fails with -ENOENT if the file is not loaded whole. */
static int mend(struct loaded *file, const struct site *site)
{
    uint64_t address = true_address(file, site);
    uint16_t value, count;
    int error;

    for (int i = 0; !address && i < LOADER_WAITS && find_mappings(file); i++) {
        address = true_address(file, site);
        if (!address)
            usleep(LOADER_WAIT_US);
    }
    if (!address)
        return -ENOENT;
    error = live_data_read(file->memory_fd, address, &value, sizeof(value));
    if (error)
        return error;
    /* Counted last: the breakpoints show that the file is still there. */
    count = count_breakpoints(file, site->semaphore);
    if (value >= count)
        return 0;
    return live_data_write(file->pid, file->memory_fd, address, &count, sizeof(count));
}

static bool is_first_of_semaphore(const struct image *image, const struct site *site)
{
    const struct site *first = image->sites;

    while (site->semaphore && first->semaphore != site->semaphore)
        first++;
    return site->semaphore && first == site;
}

static void mend_image(pid_t pid, const struct image *image)
{
    struct loaded file = {.pid = pid, .image = image, .memory_fd = -1};
    int error = 0;

    for (size_t i = 0; !error && i < image->site_count; i++) {
        const struct site *site = &image->sites[i];

        if (!is_first_of_semaphore(image, site))
            continue;
        if (!file.binary.elf)
            error = binary_open(&file.binary, image->fd);
        if (!error && has_copy(&file.binary, site->semaphore))
            error = mend(&file, site);
    }
    if (error && error != -ESRCH && error != -ENOENT && error != -EFAULT)
        log_error("process %d: cannot raise a USDT semaphore: %s", pid, strerror(-error));
    if (file.memory_fd >= 0)
        close(file.memory_fd);
    maps_clear(&file.maps);
    binary_close(&file.binary);
}

void semaphores_mend(const struct target *target, pid_t pid)
{
    for (size_t i = 0; i < target->image_count; i++)
        mend_image(pid, &target->images[i]);
}
