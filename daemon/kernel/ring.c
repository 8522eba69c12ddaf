#include "kernel/ring.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "lib/memory.h"

/* Writers read the consumer's position, so it is published in steps, not per record. */
#define PUBLISH_BYTES 16384

struct ring {
    int fd;
    size_t bytes;
    size_t page_bytes;
    uint64_t *consumer;
    const uint64_t *producer; /* then a page on, the data, mapped twice so that no record wraps */
    uint64_t position;
    uint64_t published;
};

int ring_create_map(size_t bytes)
{
    return bpf_map_create(BPF_MAP_TYPE_RINGBUF, "perfd_ring", 0, 0, bytes, NULL);
}

int ring_open(int fd, size_t bytes, struct ring **result)
{
    size_t page_bytes = sysconf(_SC_PAGESIZE);
    struct ring *ring;

    if (fd < 0)
        return fd;
    ring = memory_zeroed(1, sizeof(*ring));
    ring->fd = fd;
    ring->bytes = bytes;
    ring->page_bytes = page_bytes;
    ring->consumer = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ring->producer = mmap(NULL, page_bytes + 2 * bytes, PROT_READ, MAP_SHARED, fd, page_bytes);
    if (ring->consumer == MAP_FAILED || ring->producer == MAP_FAILED) {
        int error = -errno;

        ring_free(ring);
        return error;
    }
    *result = ring;
    return 0;
}

void ring_free(struct ring *ring)
{
    if (!ring)
        return;
    if (ring->consumer != MAP_FAILED)
        munmap(ring->consumer, ring->page_bytes);
    if (ring->producer != MAP_FAILED)
        munmap((void *)ring->producer, ring->page_bytes + 2 * ring->bytes);
    close(ring->fd);
    free(ring);
}

int ring_fd(const struct ring *ring)
{
    return ring->fd;
}

size_t ring_bytes(const struct ring *ring)
{
    return ring->bytes;
}

uint64_t ring_end(const struct ring *ring)
{
    return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

size_t ring_unread(const struct ring *ring, uint64_t end)
{
    return end > ring->position ? end - ring->position : 0;
}

static void publish(struct ring *ring)
{
    ring->published = ring->position;
    __atomic_store_n(ring->consumer, ring->position, __ATOMIC_RELEASE);
}

const void *ring_next(struct ring *ring, uint64_t end, size_t *bytes)
{
    const char *data = (const char *)ring->producer + ring->page_bytes;

    if (ring->position - ring->published >= PUBLISH_BYTES)
        publish(ring);
    while (ring->position < end) {
        const char *header = data + (ring->position & (ring->bytes - 1));
        uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);

        if (length & BPF_RINGBUF_BUSY_BIT)
            break;
        *bytes = length & ~BPF_RINGBUF_DISCARD_BIT;
        ring->position += (BPF_RINGBUF_HDR_SZ + *bytes + 7) & ~(size_t)7;
        if (!(length & BPF_RINGBUF_DISCARD_BIT))
            return header + BPF_RINGBUF_HDR_SZ;
    }
    publish(ring);
    return NULL;
}
