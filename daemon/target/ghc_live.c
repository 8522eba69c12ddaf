#include "target/ghc_live.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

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

static int read_exactly(int memory_fd, uint64_t address, void *buffer, size_t size)
{
    ssize_t length = pread(memory_fd, buffer, size, (off_t)address);

    if (length == 0)
        return -ESRCH;
    return length == (ssize_t)size ? 0 : -EFAULT;
}

int ghc_events_get(int memory_fd, const struct ghc_runtime *ghc, bool *enabled)
{
    uint8_t flag;

    if (!ghc->events_flag_address)
        return -EOPNOTSUPP;

    int result = read_exactly(memory_fd, ghc->events_flag_address, &flag, 1);

    if (result < 0)
        return result;
    if (flag > 1)
        return -EBADMSG;
    *enabled = flag;
    return 0;
}

int ghc_events_set(int memory_fd, const struct ghc_runtime *ghc, bool enabled)
{
    uint8_t flag = enabled;
    bool before;
    int result = ghc_events_get(memory_fd, ghc, &before);

    if (result < 0 || before == enabled)
        return result;

    ssize_t length = pwrite(memory_fd, &flag, 1, (off_t)ghc->events_flag_address);

    if (length < 0)
        return -errno;
    return length == 1 ? 0 : -ESRCH;
}

int ghc_events_set_through(pid_t tid, int memory_fd, const struct ghc_runtime *ghc, bool enabled)
{
    uint8_t flag = enabled;
    struct iovec from = {&flag, 1}, to = {(void *)ghc->events_flag_address, 1};
    bool before;
    int result = ghc_events_get(memory_fd, ghc, &before);

    if (result < 0 || before == enabled)
        return result;
    return process_vm_writev(tid, &from, 1, &to, 1, 0) == 1 ? 0 : -errno;
}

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
static void read_bucket(int memory_fd, uint64_t link, size_t *budget, ghc_label_found *found,
                        void *context)
{
    for (uint64_t address, again; *budget; --*budget) {
        char label[LABEL_BYTES_MAX + 1] = {0};
        struct cell cell, after;

        if (read_exactly(memory_fd, link, &address, sizeof(address)) < 0 || !address ||
            read_exactly(memory_fd, address, &cell, sizeof(cell)) < 0)
            return;
        if (pread(memory_fd, label, LABEL_BYTES_MAX, (off_t)cell.data) > 0 &&
            read_exactly(memory_fd, link, &again, sizeof(again)) == 0 && again == address &&
            read_exactly(memory_fd, address, &after, sizeof(after)) == 0 && after.key == cell.key &&
            after.data == cell.data)
            found(context, cell.key, label);
        link = address + offsetof(struct cell, next);
    }
}

int ghc_labels_read(int memory_fd, const struct ghc_runtime *ghc, ghc_label_found *found,
                    void *context)
{
    uint64_t address, buckets[SEGMENT_BUCKETS];
    size_t budget = LABELS_MAX;
    struct table table;

    if (!ghc->label_table_address)
        return 0;

    int result = read_exactly(memory_fd, ghc->label_table_address, &address, sizeof(address));

    if (result < 0 || !address) /* null until the runtime has started */
        return result;
    result = read_exactly(memory_fd, address, &table, sizeof(table));
    if (result < 0)
        return result;
    if (!table_is_sound(&table))
        return -EBADMSG;
    for (int32_t i = 0; i < table.max + table.split; i++) {
        uint64_t segment = table.segments[i / SEGMENT_BUCKETS];
        size_t bucket = i % SEGMENT_BUCKETS;

        if (bucket == 0) {
            result = read_exactly(memory_fd, segment, buckets, sizeof(buckets));
            if (result < 0)
                return result;
        }
        if (buckets[bucket])
            read_bucket(memory_fd, segment + bucket * sizeof(uint64_t), &budget, found, context);
    }
    return budget ? 0 : -E2BIG;
}
