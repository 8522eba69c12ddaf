#include "daemon/model/fixture.h"

static void window(struct fixture *fixture, uint64_t thread, const char *tag, uint64_t wall_ns)
{
    char text[RECORD_TEXT_MAX];

    snprintf(text, sizeof(text), "START:%s", tag);
    fixture_event(fixture, thread, 1000, text);
    snprintf(text, sizeof(text), "END:%s", tag);
    fixture_event(fixture, thread, 1000 + wall_ns, text);
}

static void tags_past_the_limit_share_a_row(void **state)
{
    struct fixture *fixture = *state;

    for (unsigned i = 0; i < 3 * TAGS_MAX; i++) {
        char tag[16];

        snprintf(tag, sizeof(tag), "t%u", i);
        window(fixture, 1, tag, 10);
    }
    assert_int_equal(HASH_COUNT(fixture->tally->rows), TAGS_MAX + 1);
    assert_int_equal(fixture_row(fixture, TAG_OVERFLOW)->figures.sums[TAG_WINDOWS], 2 * TAGS_MAX);
    /* They still pair by their own text. */
    fixture_event(fixture, 1, 0, "START:one");
    fixture_event(fixture, 1, 5, "END:another");
    assert_int_equal(fixture_sum(fixture).wall_ns, 30 * TAGS_MAX);
}

static void long_tags_are_cut_and_kept_apart(void **state)
{
    struct fixture *fixture = *state;
    char tag[1001] = "";
    const struct row *first;

    memset(tag, 'x', 1000);
    window(fixture, 1, tag, 10);
    tag[999] = 'y';
    window(fixture, 1, tag, 10);
    first = fixture->tally->rows;
    assert_int_equal(HASH_COUNT(first), 2);
    assert_non_null(strstr(first->key.tag->text, "[cut "));
    assert_string_not_equal(first->key.tag->text, ((struct row *)first->hh.next)->key.tag->text);
}

static void ended_threads_fold_by_label_with_exact_totals(void **state)
{
    struct fixture *fixture = *state;
    uint64_t threads = 20000, cpu_ns = 0;
    const struct tally_thread *thread;

    for (uint64_t id = 1; id <= threads; id++) {
        fixture_record(fixture, RECORD_GHC_LABEL, id, NULL, 0, id % 2 ? "odd" : "even");
        window(fixture, id, "request", id);
        fixture_end_thread(fixture, id, 7);
    }
    assert_int_equal(HASH_COUNT(fixture->tally->rows), TALLY_ENDED_MAX + 2);
    assert_int_equal(fixture_sum(fixture).windows, threads);
    assert_int_equal(fixture_sum(fixture).wall_ns, threads * (threads + 1) / 2);
    for (thread = fixture->tally->threads; thread; thread = thread->hh.next)
        cpu_ns += thread->usage.cpu_ns;
    for (thread = fixture->tally->folded[THREAD_HASKELL]; thread; thread = thread->hh.next)
        cpu_ns += thread->usage.cpu_ns;
    assert_int_equal(cpu_ns, 7 * threads);
}

static void live_threads_with_their_own_labels_stay_bounded(void **state)
{
    struct fixture *fixture = *state;
    uint64_t threads = 3 * TALLY_THREADS_MAX;

    for (uint64_t id = 1; id <= threads; id++) {
        char label[32];

        snprintf(label, sizeof(label), "connection %u", (unsigned)id);
        fixture_record(fixture, RECORD_GHC_LABEL, id, NULL, 0, label);
        window(fixture, id, "request", 10);
    }
    assert_int_equal(HASH_COUNT(fixture->tally->rows), TALLY_ROWS_MAX + TALLY_LABELS_MAX + 1);
    assert_int_equal(fixture_sum(fixture).windows, threads);
}

static void busy_threads_fold_when_their_histograms_fill_the_memory(void **state)
{
    struct fixture *fixture = *state;
    uint64_t threads = 8000, rounds = 60, seed = 2, own_rows = 0;

    for (uint64_t round = 0; round < rounds; round++) {
        for (uint64_t id = 1; id <= threads; id++)
            window(fixture, id, "request", 1000 + unit_random(&seed) % (1000ULL << round % 24));
    }
    assert_in_range(fixture->tally->bytes[false], TALLY_BYTES_MAX / 2, TALLY_BYTES_MAX + 65536);
    assert_int_equal(fixture_sum(fixture).windows, threads * rounds);
    /* A thread's row has all of its windows, or is gone. */
    for (const struct row *row = fixture->tally->rows; row; row = row->hh.next) {
        own_rows += !row->key.thread->folded;
        assert_true(row->key.thread->folded || row->figures.sums[TAG_WINDOWS] == rounds);
    }
    assert_in_range(own_rows, 1, threads - 1);
}

static void a_late_reading_does_not_revive_a_thread(void **state)
{
    struct fixture *fixture = *state;
    struct thread_key key = {4, THREAD_HASKELL};

    model_thread_usage(fixture->model, key, &(struct thread_usage){1, 30, 0}, false);
    fixture_end_thread(fixture, 4, 100);
    model_thread_usage(fixture->model, key, &(struct thread_usage){1, 100, 0}, false);
    assert_int_equal(HASH_COUNT(fixture->tally->threads), 1);
    assert_int_equal(fixture->tally->threads->usage.cpu_ns, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(tags_past_the_limit_share_a_row),
        FIXTURE_TEST(long_tags_are_cut_and_kept_apart),
        FIXTURE_TEST(ended_threads_fold_by_label_with_exact_totals),
        FIXTURE_TEST(live_threads_with_their_own_labels_stay_bounded),
        FIXTURE_TEST(busy_threads_fold_when_their_histograms_fill_the_memory),
        FIXTURE_TEST(a_late_reading_does_not_revive_a_thread),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
