#include "unit.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "target/ghc_live.h"
#include "target/proc.h"

static int memory_fd;

static void only_a_boolean_byte_is_written(void **state)
{
    static volatile uint8_t flags[3] = {7, 0, 7};
    struct ghc_runtime ghc = {0};
    bool enabled;

    (void)state;
    assert_int_equal(ghc_events_set(memory_fd, &ghc, true), -EOPNOTSUPP);
    ghc.events_flag_address = (uintptr_t)&flags[1];
    assert_int_equal(ghc_events_set(memory_fd, &ghc, true), 0);
    assert_int_equal(ghc_events_get(memory_fd, &ghc, &enabled), 0);
    assert_true(enabled);
    assert_true(flags[0] == 7 && flags[1] == 1 && flags[2] == 7);
    ghc.events_flag_address++;
    assert_int_equal(ghc_events_set(memory_fd, &ghc, false), -EBADMSG);
    assert_int_equal(flags[2], 7);
}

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

static void sum_labels(void *context, uint64_t thread_id, const char *label)
{
    *(uint64_t *)context += thread_id * strlen(label);
}

static void labels_come_from_every_bucket_of_a_sound_table(void **state)
{
    struct ghc_runtime ghc = {.label_table_address = (uintptr_t)&table_pointer};
    struct cell second = {10, "bb", NULL}, first = {1, "a", &second}, split = {100, "ccc", NULL};
    uint64_t sum = 0;

    (void)state;
    buckets[0][5] = &first;
    buckets[1][0] = &split;
    assert_int_equal(ghc_labels_read(memory_fd, &ghc, sum_labels, &sum), 0);
    assert_int_equal(sum, 321);
    second.next = &first;
    assert_int_equal(ghc_labels_read(memory_fd, &ghc, sum_labels, &sum), -E2BIG);
    table.mask1 = 5;
    assert_int_equal(ghc_labels_read(memory_fd, &ghc, sum_labels, &sum), -EBADMSG);
    memset(buckets, 0, sizeof(buckets));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_boolean_byte_is_written),
        cmocka_unit_test(labels_come_from_every_bucket_of_a_sound_table),
    };

    memory_fd = proc_open_memory(getpid(), true);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
