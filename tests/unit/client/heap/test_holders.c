#include "unit.h"

#include "fake_groups.h"
#include "heap/holders.h"

static struct fake process;
static struct heap_source source;
static struct heap_holders_options options;
static struct failure failure;

static int set_up(void **state)
{
    (void)state;
    fake_init(&process, 6, 5);
    fake_init_groups(&process);
    source = fake_source(&process);
    options = (struct heap_holders_options){
        .name = "MVar#", .chains_max = 5, .memory_bytes_max = HOLDERS_MEMORY_BYTES_MAX};
    return 0;
}

static int search(void)
{
    struct heap_holders holders;
    int error = heap_holders_read(&source, NULL, &options, &holders, &failure);

    assert_true(!error || !holders.count);
    heap_holders_clear(&holders);
    return error;
}

static void test_a_heap_past_the_limit_is_refused_unread(void **state)
{
    (void)state;
    assert_int_equal(heap_holders_check_size(&source, &options, &failure), 0);
    options.memory_bytes_max = FAKE_HEAP_BYTES / 32;
    assert_int_equal(heap_holders_check_size(&source, &options, &failure), -E2BIG);
    assert_int_equal(process.reads, 0);
    assert_int_equal(search(), -E2BIG);
    assert_non_null(strstr(failure.message, "the limit is 2 GiB"));
}

/* Only the search reads the young threads, after the pass over the heap. */
static int collect_late(struct fake *fake, uint64_t address)
{
    if (address == FAKE_HEAP + FAKE_SPACE_BYTES && fake->context && *(size_t *)fake->context) {
        --*(size_t *)fake->context;
        fake_generation(fake, 1)->collections += 2;
    }
    return 0;
}

static void test_a_search_that_is_overtaken_is_repeated_or_refused(void **state)
{
    size_t collections = 1;

    (void)state;
    process.before_read = collect_late;
    process.context = &collections;
    assert_int_equal(search(), 0);
    assert_int_equal(collections, 0);
    collections = SIZE_MAX;
    assert_int_equal(search(), -EAGAIN);
    assert_non_null(strstr(failure.message, "major collections"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_a_heap_past_the_limit_is_refused_unread, set_up),
        cmocka_unit_test_setup(test_a_search_that_is_overtaken_is_repeated_or_refused, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
