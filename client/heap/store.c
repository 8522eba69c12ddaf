#include "heap/store.h"

#include "lib/hash.h"

struct stored {
    UT_hash_handle hh;
    uint64_t data[];
};

struct heap_store {
    struct stored *blobs, *stacks[HEAP_STACK_UNREAD + 1];
    size_t stack_count, stack_bytes;
};

struct heap_store *heap_store_new(void)
{
    return memory_zeroed(1, sizeof(struct heap_store));
}

void heap_store_free(struct heap_store *store)
{
    if (!store)
        return;
    HASH_RELEASE(store->blobs, free);
    for (size_t i = 0; i < ARRAY_LENGTH(store->stacks); i++)
        HASH_RELEASE(store->stacks[i], free);
    free(store);
}

const void *heap_store_bytes(struct heap_store *store, const void *data, size_t bytes)
{
    struct stored *item;

    HASH_FIND(hh, store->blobs, data, bytes, item);
    if (!item) {
        item = memory_zeroed(1, sizeof(*item) + bytes + 1);
        memcpy(item->data, data, bytes);
        HASH_ADD_KEYPTR(hh, store->blobs, item->data, bytes, item);
    }
    return item->data;
}

const struct heap_stack *heap_store_stack(struct heap_store *store, enum heap_stack_end end,
                                          const uint64_t *addresses, size_t count)
{
    static const uint64_t none[1];
    size_t bytes = count * sizeof(*addresses);
    struct heap_stack *stack;
    struct stored *item;

    addresses = count ? addresses : none;
    HASH_FIND(hh, store->stacks[end], addresses, bytes, item);
    if (!item && count && store->stack_bytes > HEAP_STORE_BYTES_MAX) {
        end = HEAP_STACK_UNREAD;
        count = bytes = 0;
        HASH_FIND(hh, store->stacks[end], none, bytes, item);
    }
    if (item)
        return (const struct heap_stack *)item->data;
    item = memory_allocate(sizeof(*item) + sizeof(*stack) + bytes);
    store->stack_bytes += sizeof(*item) + sizeof(*stack) + bytes;
    stack = (struct heap_stack *)item->data;
    *stack = (struct heap_stack){end, store->stack_count++, count};
    memcpy(stack->addresses, addresses, bytes);
    HASH_ADD_KEYPTR(hh, store->stacks[end], stack->addresses, bytes, item);
    return stack;
}

size_t heap_store_stack_count(const struct heap_store *store)
{
    return store->stack_count;
}
