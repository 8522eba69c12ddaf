#include "unit.h"

#include "fake_groups.h"
#include "heap/census.h"

#define TOTAL_BYTES (1600 + 2400 + GHC_BLOCK + 1000 + 96 + 5000)

static struct fake process;
static struct heap_census census;
static struct heap_census_options options;
static struct failure failure;
static uint64_t chosen_page;
static size_t times_left;

static int set_up(void **state)
{
    (void)state;
    fake_init(&process, 3, 2);
    fake_init_groups(&process);
    options = (struct heap_census_options){0};
    return 0;
}

static int take(void)
{
    struct heap_source source = fake_source(&process);

    heap_census_clear(&census);
    return heap_census_read(&source, NULL, &options, &census, &failure);
}

static void check_kind(const char *name, enum heap_kind_type type, int64_t count, uint64_t bytes)
{
    struct heap_kind found = {0};

    for (size_t i = 0; i < census.count; i++) {
        if (strcmp(census.kinds[i].name, name) == 0 && census.kinds[i].type == type)
            found = census.kinds[i];
    }
    assert_int_equal(found.count, count);
    assert_int_equal(found.bytes, bytes);
}

static void check_constructors(int64_t count)
{
    check_kind("[unknown constructor]", HEAP_KIND_CONSTRUCTOR, count, 16 * count);
}

static void test_each_use_of_blocks_is_counted(void **state)
{
    (void)state;
    assert_int_equal(take(), 0);
    check_constructors(FAKE_ROW_OBJECTS);
    check_kind("[unknown Haskell code]", HEAP_KIND_THUNK, FAKE_ROW_OBJECTS, 2400);
    check_kind("[unknown Haskell code]", HEAP_KIND_FUNCTION, 2, 32);
    check_kind("[unused space]", HEAP_KIND_OTHER, -1, GHC_BLOCK - 32);
    check_kind("[pinned blocks]", HEAP_KIND_PINNED, -1, 1000);
    check_kind("MVar#", HEAP_KIND_OTHER, 3, 96);
    check_kind("ByteArray#", HEAP_KIND_BYTES, 1, 5000);
    assert_int_equal(census.total_bytes, TOTAL_BYTES);

    struct heap_memory memory = {.rss_bytes = FAKE_HEAP_BYTES + FAKE_STATIC_BYTES,
                                 .old_bytes = (GHC_FIRST_BLOCK + 3 + 8) * GHC_BLOCK,
                                 .young_bytes = 3 * FAKE_SPACE_BYTES,
                                 .large_bytes = 2 * GHC_BLOCK,
                                 .pinned_bytes = GHC_BLOCK,
                                 .free_bytes = (FAKE_YOUNG - FAKE_FREE) * GHC_BLOCK,
                                 .outside_heap_bytes = FAKE_STATIC_BYTES};

    assert_memory_equal(&census.memory, &memory, sizeof(memory));
}

static void test_the_rest_of_an_evaluated_thunk_is_no_object(void **state)
{
    uint64_t *thunks = fake_at(&process, FAKE_BLOCK(FAKE_THUNKS));

    (void)state;
    thunks[3] = fake_code(GHC_BLACKHOLE);
    /* A field that happens to be the address of code. */
    thunks[5] = fake_code(GHC_CONSTR);
    assert_int_equal(take(), 0);
    check_constructors(FAKE_ROW_OBJECTS);
    check_kind("[evaluated thunk]", HEAP_KIND_OTHER, 1, 24);
    check_kind("[unknown Haskell code]", HEAP_KIND_THUNK, FAKE_ROW_OBJECTS - 1, 2400 - 24);
}

static void test_nonsense_is_counted_as_not_understood(void **state)
{
    (void)state;
    memset(fake_at(&process, FAKE_BLOCK(FAKE_CONSTRUCTORS) + 160), 0x55, 48);
    *fake_at(&process, FAKE_BLOCK(FAKE_LARGE) + GHC_WORD) = 1 << 30;
    fake_descriptor(&process, FAKE_THUNKS)->blocks = 1000;
    assert_int_equal(take(), 0);
    check_constructors(FAKE_ROW_OBJECTS - 3);
    assert_int_equal(census.not_understood_bytes, 48 + 5000 + GHC_BLOCK);
    check_kind("[not understood]", HEAP_KIND_OTHER, -1, census.not_understood_bytes);
    check_kind("MVar#", HEAP_KIND_OTHER, 3, 96);
}

static int refuse_chosen_page(void *context, uint64_t address, size_t count, void *into)
{
    return chosen_page - address < count * HEAP_PAGE
               ? -ENODATA
               : fake_read_pages(context, address, count, into);
}

static void test_what_is_swapped_out_has_a_row_and_hides_nothing_else(void **state)
{
    struct heap_source source = fake_source(&process);

    (void)state;
    source.read_pages = refuse_chosen_page;
    chosen_page = FAKE_BLOCK(FAKE_THUNKS);
    heap_census_clear(&census);
    assert_int_equal(heap_census_read(&source, NULL, &options, &census, &failure), 0);
    check_kind("[swapped out]", HEAP_KIND_OTHER, -1, 2400);
    assert_int_equal(census.swapped_bytes, 2400);
    check_constructors(FAKE_ROW_OBJECTS);
    assert_int_equal(census.total_bytes, TOTAL_BYTES);
}

static int collect_while_read(struct fake *fake, uint64_t address)
{
    if (address == FAKE_BLOCK(FAKE_CONSTRUCTORS) && times_left) {
        times_left--;
        fake_collect(fake, true, 0);
        fake_descriptor(fake, FAKE_CONSTRUCTORS)->free -= 16;
    }
    return 0;
}

static void test_an_overtaken_census_is_taken_again_or_refused(void **state)
{
    (void)state;
    process.before_read = collect_while_read;
    times_left = HEAP_CENSUS_TRIES - 1;
    assert_int_equal(take(), 0);
    assert_int_equal(census.tries, HEAP_CENSUS_TRIES);
    check_constructors(FAKE_ROW_OBJECTS - (HEAP_CENSUS_TRIES - 1));

    times_left = HEAP_CENSUS_TRIES;
    assert_int_equal(take(), -EAGAIN);
    assert_non_null(strstr(failure.message, "major collection overtook"));
    assert_int_equal(census.count, 0);
}

/* A census looks at each megablock twice: as it begins, and when its turn comes. */
static int promote_after_first_look(void *context, uint64_t address, enum heap_page_state *states)
{
    if (times_left-- == 1) {
        fake_descriptor(&process, FAKE_FREE)->blocks--;
        fake_row(&process, FAKE_YOUNG - 1, GHC_CONSTR, 2);
    }
    return fake_page_states(context, address, states);
}

static void test_what_is_promoted_during_a_census_is_left_for_the_next(void **state)
{
    struct heap_source source = fake_source(&process);

    (void)state;
    source.page_states = promote_after_first_look;
    times_left = 2;
    heap_census_clear(&census);
    assert_int_equal(heap_census_read(&source, NULL, &options, &census, &failure), 0);
    check_constructors(FAKE_ROW_OBJECTS);
    assert_int_equal(take(), 0);
    check_constructors(2L * FAKE_ROW_OBJECTS);
}

static void test_garbage_is_bounded_by_the_runtimes_own_factor(void **state)
{
    (void)state;
    fake_generation(&process, 1)->max_blocks = 3 * 4UL;
    assert_int_equal(take(), 0);
    /* Three blocks surely survived, as many as the large and the pinned group fill. */
    assert_int_equal(census.maybe_garbage_bytes, TOTAL_BYTES - 6000);

    memset(fake_at(&process, FAKE_FLAGS), 0, sizeof(struct ghc_flags));
    assert_int_equal(take(), 0);
    assert_int_equal(census.maybe_garbage_bytes, -1);
}

static void test_a_minor_collection_does_not_hide_the_runtimes_options(void **state)
{
    (void)state;
    fake_tail(&process, 0)->old_threads = fake_generation(&process, 0)->threads;
    assert_int_equal(take(), 0);
    assert_int_equal(census.maybe_garbage_bytes, TOTAL_BYTES);
    check_kind("MVar#", HEAP_KIND_OTHER, 3, 96);
}

static bool collect_while_awaited(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)context;
    (void)done_bytes;
    if (!total_bytes)
        fake_collect(&process, --times_left == 0, 0);
    return true;
}

static bool refuse(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    (void)context;
    return done_bytes != total_bytes;
}

static void test_only_a_major_collection_ends_the_wait_for_one(void **state)
{
    (void)state;
    options = (struct heap_census_options){.after_gc = true, .timeout_ns = 1};
    assert_int_equal(take(), -ETIMEDOUT);
    options = (struct heap_census_options){.after_gc = true, .progress = refuse};
    assert_int_equal(take(), -EINTR);

    options.progress = collect_while_awaited;
    times_left = 3;
    assert_int_equal(take(), 0);
    assert_int_equal(times_left, 0);
    assert_int_equal(census.major_collections, 2);
    heap_census_clear(&census);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_each_use_of_blocks_is_counted, set_up),
        cmocka_unit_test_setup(test_the_rest_of_an_evaluated_thunk_is_no_object, set_up),
        cmocka_unit_test_setup(test_nonsense_is_counted_as_not_understood, set_up),
        cmocka_unit_test_setup(test_what_is_swapped_out_has_a_row_and_hides_nothing_else, set_up),
        cmocka_unit_test_setup(test_an_overtaken_census_is_taken_again_or_refused, set_up),
        cmocka_unit_test_setup(test_what_is_promoted_during_a_census_is_left_for_the_next, set_up),
        cmocka_unit_test_setup(test_garbage_is_bounded_by_the_runtimes_own_factor, set_up),
        cmocka_unit_test_setup(test_a_minor_collection_does_not_hide_the_runtimes_options, set_up),
        cmocka_unit_test_setup(test_only_a_major_collection_ends_the_wait_for_one, set_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
