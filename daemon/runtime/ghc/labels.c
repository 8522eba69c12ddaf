#include "runtime/ghc/labels.h"

#include <unistd.h>

#include "runtime/live_data.h"

/* The runtime's HashTable (rts/Hash.c): a directory of segments of buckets, each a list. */
#define TABLE_SEGMENTS 1024
#define SEGMENT_BUCKETS 1024
#define LABELS_MAX 100000
#define LABEL_BYTES_MAX 256

struct table {
    int32_t split, max, mask1, mask2, key_count, bucket_count;
    uint64_t segments[TABLE_SEGMENTS];
};

struct cell {
    uint64_t key, data, next;
};

static bool table_is_sound(const struct table *table)
{
    return table->max >= SEGMENT_BUCKETS && table->max <= TABLE_SEGMENTS * SEGMENT_BUCKETS &&
           table->mask1 == table->max - 1 && table->mask2 == 2 * table->max - 1 &&
           table->split >= 0 && table->split < table->max &&
           table->max + table->split <= TABLE_SEGMENTS * SEGMENT_BUCKETS;
}

/*
 * The program runs on while we read. A label counts only if its cell is the same afterwards:
 * the runtime takes a cell out of its list before it frees the text.
 */
static void read_bucket(int memory_fd, uint64_t link, size_t *budget, runtime_label_found *found,
                        void *context)
{
    for (uint64_t address, again; *budget; --*budget) {
        char label[LABEL_BYTES_MAX + 1] = {0};
        struct cell cell, after;

        if (live_data_read(memory_fd, link, &address, sizeof(address)) < 0 || !address ||
            live_data_read(memory_fd, address, &cell, sizeof(cell)) < 0)
            return;
        if (pread(memory_fd, label, LABEL_BYTES_MAX, (off_t)cell.data) > 0 &&
            live_data_read(memory_fd, link, &again, sizeof(again)) == 0 && again == address &&
            live_data_read(memory_fd, address, &after, sizeof(after)) == 0 &&
            after.key == cell.key && after.data == cell.data)
            found(context, (struct thread_key){cell.key, THREAD_HASKELL}, label);
        link = address + offsetof(struct cell, next);
    }
}

void ghc_labels_read(int memory_fd, uint64_t table_address, runtime_label_found *found,
                     void *context)
{
    uint64_t address, buckets[SEGMENT_BUCKETS];
    size_t budget = LABELS_MAX;
    struct table table;

    /* The pointer is null until the runtime has started. */
    if (live_data_read(memory_fd, table_address, &address, sizeof(address)) < 0 || !address ||
        live_data_read(memory_fd, address, &table, sizeof(table)) < 0 || !table_is_sound(&table))
        return;
    for (int32_t i = 0; i < table.max + table.split; i++) {
        uint64_t segment = table.segments[i / SEGMENT_BUCKETS];
        size_t bucket = i % SEGMENT_BUCKETS;

        if (bucket == 0 && live_data_read(memory_fd, segment, buckets, sizeof(buckets)) < 0)
            return;
        if (buckets[bucket])
            read_bucket(memory_fd, segment + bucket * sizeof(uint64_t), &budget, found, context);
    }
}
