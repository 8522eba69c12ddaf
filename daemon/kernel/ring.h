/*
 * The reading end of a BPF ring buffer. libbpf's reader cannot stop at a position, which a reply
 * needs in order to hold all that came before it and still finish under a flood.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RING_BYTES_MIN (256 * 1024)

struct ring;

/* `bytes` is a power of two. Returns a descriptor or a negative errno. */
int ring_create_map(size_t bytes);

/* Takes the descriptor, even on failure; a negative one is passed on as the error. */
int ring_open(int fd, size_t bytes, struct ring **result);
void ring_free(struct ring *ring);

int ring_fd(const struct ring *ring);
size_t ring_bytes(const struct ring *ring);

/* The position after the last record that has been begun. */
uint64_t ring_end(const struct ring *ring);

/* Bytes before `end` that have not been read; 0 once reading has passed it. */
size_t ring_unread(const struct ring *ring, uint64_t end);

/*
 * The next record before `end`, valid until the next call. Null at `end`, and at a record whose
 * writer has not finished.
 */
const void *ring_next(struct ring *ring, uint64_t end, size_t *bytes);
