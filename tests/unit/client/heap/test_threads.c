#include "unit.h"

#include <stdlib.h>

#include "fake.h"
#include "heap/closures.h"

#define OLD 300
#define YOUNG 40

static struct fake process;
static struct heap_threads threads;
static struct failure failure;

static int walk(void)
{
    struct heap_source source = fake_source(&process);

    heap_threads_clear(&threads);
    return heap_threads_read(&source, &threads, &failure);
}

static uint64_t *first_old_field(size_t offset)
{
    return fake_at(&process, fake_generation(&process, 1)->threads + GHC_PLAIN_HEADER + offset);
}

/* Whatever is shown is true. Returns how many are shown in full. */
static size_t check_threads(void)
{
    uint64_t mvars[FAKE_MVARS] = {0};
    size_t full = 0;

    for (const struct heap_thread *at = threads.items; at < threads.items + threads.count; at++) {
        assert_true(at == threads.items || at[-1].id < at->id);
        if (at->moved)
            continue;
        assert_int_equal(at->state, fake_state(at->id));
        assert_int_equal(strtoul(at->label, NULL, 10), at->id);
        assert_int_equal(at->stack->end, HEAP_STACK_WHOLE);
        assert_int_equal(at->stack->count, 1 + at->id % 3);
        assert_int_equal(at->other_id, at->state == HEAP_BLACKHOLE ? at->id : 0);
        assert_int_equal(at->tvar_count, at->state == HEAP_STM && at->object);
        full += at->object || at->state == HEAP_RUNNABLE;
        if (at->state != HEAP_MVAR || !at->object)
            continue;
        assert_true(!mvars[at->id % FAKE_MVARS] || mvars[at->id % FAKE_MVARS] == at->object);
        mvars[at->id % FAKE_MVARS] = at->object;
    }
    return full;
}

static void test_a_program_at_rest_is_read_whole_at_once(void **state)
{
    (void)state;
    fake_init(&process, OLD, YOUNG);
    assert_int_equal(walk(), 0);
    assert_int_equal(check_threads(), OLD + YOUNG);
    assert_int_equal(process.waits, 0);
    assert_ptr_equal(threads.items[0].stack, threads.items[3].stack);
}

static void test_a_thread_that_has_left_its_mvars_queue_is_runnable(void **state)
{
    (void)state;
    fake_init(&process, 1, 0);
    assert_int_equal(fake_state(1), HEAP_MVAR);
    *first_old_field(0) = FAKE_END;
    assert_int_equal(walk(), 0);
    assert_int_equal(threads.count, 1);
    assert_int_equal(threads.items[0].state, HEAP_RUNNABLE);
    assert_int_equal(threads.items[0].object, 0);
}

struct collector {
    uint64_t seed, minor_period, major_period;
};

static int collect_at_random(struct fake *fake, uint64_t address)
{
    struct collector *collector = fake->context;
    bool major = unit_random(&collector->seed) % collector->major_period == 0;

    (void)address;
    if (major || unit_random(&collector->seed) % collector->minor_period == 0)
        fake_collect(fake, major, fake->thread_count < 2 * OLD ? 5 : 0);
    return 0;
}

static void test_no_thread_is_wrong_or_silently_missing_among_collections(void **state)
{
    size_t complete = 0;

    (void)state;
    for (uint64_t seed = 1; seed <= 60; seed++) {
        struct collector collector = {seed, 10 + seed % 7 * 10, seed % 2 ? 100000 : 30 + 3 * seed};

        fake_init(&process, OLD, YOUNG);
        process.before_read = collect_at_random;
        process.context = &collector;
        process.waits_max = 50;
        assert_int_equal(walk(), 0);
        check_threads();
        if (threads.incomplete)
            continue;
        complete++;
        assert_true(threads.count >= OLD + YOUNG);
        assert_int_equal(threads.items[OLD + YOUNG - 1].id, OLD + YOUNG);
    }
    assert_in_range(complete, 45, 60);
}

static int keep_running(struct fake *fake, uint64_t address)
{
    (void)address;
    *first_old_field(ghc_tso_layouts[GHC_TSO_9_10].bytes - GHC_WORD) = fake->reads;
    return 0;
}

static void test_a_thread_that_never_rests_is_marked(void **state)
{
    (void)state;
    fake_init(&process, OLD, 0);
    process.before_read = keep_running;
    assert_int_equal(walk(), 0);
    assert_int_equal(check_threads(), OLD - 1);
    assert_true(threads.items[OLD - 1].moved);
    assert_int_equal(threads.items[OLD - 1].stack->end, HEAP_STACK_MOVED);
}

static void test_old_threads_that_the_marker_holds_are_said_to_be_missing(void **state)
{
    (void)state;
    fake_init(&process, OLD, YOUNG);
    fake_generation(&process, 1)->blocks = 0;
    fake_generation(&process, 1)->threads = FAKE_END;
    assert_int_equal(walk(), 0);
    assert_int_equal(threads.count, YOUNG);
    assert_non_null(strstr(threads.incomplete, "non-moving"));
}

static int fail_in_old_heap(struct fake *fake, uint64_t address)
{
    return address >= FAKE_HEAP + 2 * FAKE_SPACE_BYTES ? *(int *)fake->context : 0;
}

static void test_each_failure_names_its_cause(void **state)
{
    struct {
        int error, result;
        const char *words;
    } cases[] = {{-ESRCH, -ESRCH, "ended"},
                 {-ENODATA, -ENODATA, "swapped out"},
                 {-EFAULT, -EBADMSG, "no sense"}};

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        fake_init(&process, OLD, YOUNG);
        process.before_read = fail_in_old_heap;
        process.context = &cases[i].error;
        assert_int_equal(walk(), cases[i].result);
        assert_non_null(strstr(failure.message, cases[i].words));
    }
    fake_init(&process, OLD, YOUNG);
    *first_old_field(GHC_TSO_NEXT) = fake_generation(&process, 1)->threads;
    assert_int_equal(walk(), -EBADMSG);

    fake_init(&process, OLD, YOUNG);
    fake_tail(&process, 0)->old_blocks = 1;
    assert_int_equal(walk(), -EAGAIN);
}

static void test_closures_have_sizes_and_constructors_names(void **state)
{
    struct ghc_way way = {true, GHC_PLAIN_HEADER, &ghc_tso_layouts[GHC_TSO_9_10]};
    struct heap_source source = fake_source(&process);
    uint64_t code = fake_code(GHC_CONSTR);
    struct heap_reader reader;
    char name[16];

    (void)state;
    fake_init(&process, 2, 0);
    *fake_at(&process, code - 24) = 8;
    memcpy(fake_at(&process, code + 8), "main:Main.Leaf", 15);
    heap_reader_init(&reader, &source);
    assert_true(heap_constructor_name(&reader, &way, code, name, sizeof(name)));
    assert_string_equal(name, "main:Main.Leaf");
    assert_false(heap_constructor_name(&reader, &way, code, name, 14));
    assert_false(heap_constructor_name(&reader, &way, fake_code(GHC_FUN), name, sizeof(name)));

    /* A label, two chunks and a thread follow one another. */
    uint64_t at = *first_old_field(way.tso->label);

    for (size_t i = 0; i < 4; i++)
        at += GHC_WORD * heap_closure_words(&reader, &way, at);
    assert_int_equal(at, process.free[1]);
    heap_reader_clear(&reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_program_at_rest_is_read_whole_at_once),
        cmocka_unit_test(test_a_thread_that_has_left_its_mvars_queue_is_runnable),
        cmocka_unit_test(test_no_thread_is_wrong_or_silently_missing_among_collections),
        cmocka_unit_test(test_a_thread_that_never_rests_is_marked),
        cmocka_unit_test(test_old_threads_that_the_marker_holds_are_said_to_be_missing),
        cmocka_unit_test(test_each_failure_names_its_cause),
        cmocka_unit_test(test_closures_have_sizes_and_constructors_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
