#include "unit.h"

#include <string.h>
#include <unistd.h>

#include "lib/proc.h"
#include "runtime/ghc/labels.h"

static int memory_fd;

struct cell {
    uint64_t key;
    const char *label;
    struct cell *next;
};

static struct cell *buckets[2][1024];
static struct {
    int split, max, mask1, mask2, keys, bucket_count;
    struct cell **segments[1024];
} table = {1, 1024, 1023, 2047, 3, 1025, {buckets[0], buckets[1]}}, *table_pointer = &table;

static void sum_labels(void *context, struct thread_key thread, const char *label)
{
    *(uint64_t *)context += thread.id * strlen(label);
}

static void labels_come_from_every_bucket_of_a_sound_table(void **state)
{
    uint64_t address = (uintptr_t)&table_pointer;
    struct cell second = {10, "bb", NULL}, first = {1, "a", &second}, split = {100, "ccc", NULL};
    uint64_t sum = 0;

    (void)state;
    buckets[0][5] = &first;
    buckets[1][0] = &split;
    ghc_labels_read(memory_fd, address, sum_labels, &sum);
    assert_int_equal(sum, 321);
    /* A list that loops is read up to the limit of 100,000 labels. */
    second.next = &first;
    sum = 0;
    ghc_labels_read(memory_fd, address, sum_labels, &sum);
    assert_int_equal(sum, 50000 * 21);
    table.mask1 = 5;
    sum = 0;
    ghc_labels_read(memory_fd, address, sum_labels, &sum);
    assert_int_equal(sum, 0);
    memset(buckets, 0, sizeof(buckets));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(labels_come_from_every_bucket_of_a_sound_table),
    };

    memory_fd = proc_open_memory(getpid(), false);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
