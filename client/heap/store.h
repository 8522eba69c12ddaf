/* One copy of each stack, label and set of TVars, however many threads have it. */
#pragma once

#include "heap/thread.h"

#define HEAP_STORE_BYTES_MAX (160UL << 20) /* past this, new stacks are HEAP_STACK_UNREAD */

struct heap_store *heap_store_new(void);
void heap_store_free(struct heap_store *store);

/* The copy is aligned for words, and followed by a zero byte. */
const void *heap_store_bytes(struct heap_store *store, const void *data, size_t bytes);

const struct heap_stack *heap_store_stack(struct heap_store *store, enum heap_stack_end end,
                                          const uint64_t *addresses, size_t count);
size_t heap_store_stack_count(const struct heap_store *store);
