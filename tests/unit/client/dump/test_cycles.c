#include "unit.h"

#include "dump/cycles.h"

#define THREADS 12

static bool is_in_ring(const struct dump *dump, const struct dump_thread *thread)
{
    const struct dump_thread *at = thread;

    for (size_t step = 0; at && step < dump->count; step++)
        if ((at = dump_find(dump, at->awaited_id)) == thread)
            return true;
    return false;
}

/* Some wait for nobody, and some for a thread that is not listed. */
static void exactly_the_threads_in_rings_are_found_once(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 500; round++) {
        struct dump_thread threads[THREADS] = {0};
        struct dump dump = {.threads = threads, .count = THREADS};
        int found[THREADS] = {0};

        for (size_t i = 0; i < THREADS; i++)
            threads[i] =
                (struct dump_thread){.id = i + 1, .awaited_id = unit_random(&seed) % (THREADS + 2)};
        cycles_find(&dump);
        list_each(cycle, &dump.deadlocks) {
            for (size_t i = 0; i < cycle->count; i++) {
                found[cycle->items[i] - threads]++;
                assert_int_equal(cycle->items[i]->awaited_id,
                                 cycle->items[(i + 1) % cycle->count]->id);
                assert_true(cycle->items[0]->id <= cycle->items[i]->id);
            }
        }
        for (size_t i = 0; i < THREADS; i++)
            assert_int_equal(found[i], is_in_ring(&dump, &threads[i]));
        dump_clear(&dump);
    }
}

static bool all_but_the_second_wait(void *context, const struct dump_thread *thread)
{
    (void)context;
    return thread->id != 2;
}

static void a_ring_in_which_one_went_on_is_no_deadlock(void **state)
{
    struct dump_thread threads[] = {{.id = 1, .awaited_id = 2},
                                    {.id = 2, .awaited_id = 1},
                                    {.id = 3, .awaited_id = 4},
                                    {.id = 4, .awaited_id = 3}};
    struct dump dump = {.threads = threads, .count = ARRAY_LENGTH(threads)};

    (void)state;
    cycles_find(&dump);
    cycles_confirm(&dump, all_but_the_second_wait, NULL);
    assert_int_equal(dump.deadlocks.count, 1);
    assert_int_equal(dump.deadlocks.items[0]->items[0]->id, 3);
    dump_clear(&dump);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exactly_the_threads_in_rings_are_found_once),
        cmocka_unit_test(a_ring_in_which_one_went_on_is_no_deadlock),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
