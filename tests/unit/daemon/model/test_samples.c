#include "fixture.h"

#include <jansson.h>

#include <perfd/samples.h>

#include "model/samples.h"

#define SAMPLER 7
#define INTERVAL_NS 1000

static json_t *take(struct samples *samples)
{
    struct writer out = {0};
    json_t *reply;

    write_open(&out, NULL, '{');
    samples_take(samples, &out);
    write_close(&out, '}');
    reply = json_loadb(out.text, out.bytes, 0, NULL);
    free(out.text);
    assert_non_null(reply);
    return reply;
}

static uint64_t take_count(struct samples *samples)
{
    json_t *reply = take(samples), *sample;
    uint64_t count = 0;
    size_t i;

    json_array_foreach(json_object_get(reply, "samples"), i, sample)
        count += json_integer_value(json_object_get(sample, "count"));
    json_decref(reply);
    return count;
}

static void send_block_of(struct samples *samples, uint64_t thread, enum record_kind kind,
                          uint64_t start_ns, uint64_t end_ns)
{
    struct {
        struct record head;
        uint64_t values[BLOCK_VALUES];
    } record = {{.kind = kind, .value_count = BLOCK_VALUES, .thread = thread}, {start_ns, end_ns}};

    samples_record(samples, &record.head, sizeof(record));
}

static void send_block(struct samples *samples, enum record_kind kind, uint64_t start_ns,
                       uint64_t end_ns)
{
    send_block_of(samples, 1, kind, start_ns, end_ns);
}

static void test_as_many_threads_may_wait_as_bpf_can_follow(void **state)
{
    struct fixture *fixture = *state;
    size_t queued = 0;
    struct samples *samples = samples_new(fixture->model, SAMPLER, INTERVAL_NS, &queued);

    samples_count_blocks(samples, 1);
    for (uint64_t thread = 1; thread <= THREAD_TABLE_MAX; thread++)
        send_block_of(samples, thread, RECORD_GHC_BLOCKED, 1, 0);
    send_block_of(samples, THREAD_TABLE_MAX, RECORD_GHC_UNBLOCKED, 1, 50 * INTERVAL_NS);
    assert_int_equal(take_count(samples), 50);
    assert_int_equal(samples_lost(samples), 0);
    samples_free(samples);
}

static void test_a_blocked_thread_gets_the_ticks_at_which_it_waits(void **state)
{
    struct fixture *fixture = *state;
    uint64_t seed = 4, now_ns = 1, ticks = 0;
    size_t queued = 0;
    struct samples *samples = samples_new(fixture->model, SAMPLER, INTERVAL_NS, &queued);

    samples_count_blocks(samples, now_ns);
    for (int round = 0; round < 1000; round++) {
        uint64_t start_ns = now_ns += unit_random(&seed) % 700;

        send_block(samples, RECORD_GHC_BLOCKED, start_ns, 0);
        for (uint64_t left = unit_random(&seed) % 2500; left; left--)
            ticks += ++now_ns % INTERVAL_NS == 0;
        send_block(samples, RECORD_GHC_UNBLOCKED, start_ns, now_ns);
    }
    assert_int_equal(take_count(samples), ticks);

    /* The end of this wait and the start of the next are lost. */
    send_block(samples, RECORD_GHC_BLOCKED, now_ns, 0);
    send_block(samples, RECORD_GHC_UNBLOCKED, now_ns + 5000, now_ns + 9000);
    assert_int_equal(take_count(samples), 0);
    samples_free(samples);
}

static void test_every_stack_is_queued_or_counted(void **state)
{
    static struct {
        struct stack_record head;
        char bytes[STACK_NATIVE_BYTES];
    } stack = {.head = {.record.kind = RECORD_STACK, .sampler = SAMPLER}};
    struct fixture *fixture = *state;
    uint64_t seed = 5, sent = 0;
    size_t queued = 0;
    struct samples *samples = samples_new(fixture->model, SAMPLER, INTERVAL_NS, &queued);

    for (int round = 0; round < 1500; round++) {
        static const uint32_t flags[] = {0, STACK_BLOCKED, STACK_BLOCKED | STACK_AS_BEFORE};

        stack.head.record.thread = 1 + unit_random(&seed) % 5;
        stack.head.flags = flags[unit_random(&seed) % 3];
        stack.head.pieces[0].bytes = unit_random(&seed) % STACK_NATIVE_BYTES;
        sent += stack.head.samples = 1 + unit_random(&seed) % 3;
        samples_record(samples, &stack.head.record, sizeof(stack));
        /* Too short for its pieces. */
        samples_record(samples, &stack.head.record,
                       sizeof(stack.head) + stack.head.pieces[0].bytes - 1);
    }
    assert_in_range(queued, SAMPLES_QUEUE_BYTES, SAMPLES_QUEUE_BYTES + 2 * STACK_NATIVE_BYTES);
    assert_int_equal(take_count(samples) + samples_lost(samples), sent);
    assert_int_equal(queued, 0);
    samples_free(samples);
}

static void expect_news(struct samples *samples, const char *expected)
{
    json_t *reply = take(samples), *sample;
    char news[256] = "";
    size_t i;

    json_array_foreach(json_object_get(reply, "earlier"), i, sample) {
        snprintf(news + strlen(news), sizeof(news) - strlen(news), "%s %lld;",
                 json_string_value(json_object_get(sample, "news")),
                 json_integer_value(json_object_get(sample, "time_ns")));
    }
    json_decref(reply);
    assert_string_equal(news, expected);
}

static void test_perfctl_hears_of_every_wait_that_it_must_not_count_on(void **state)
{
    struct fixture *fixture = *state;
    size_t queued = 0;
    struct samples *samples = samples_new(fixture->model, SAMPLER, INTERVAL_NS, &queued);

    samples_watch_earlier(samples, 5);
    expect_news(samples, "");
    samples_count_blocks(samples, 10);
    samples_watch_earlier(samples, 10);
    expect_news(samples, "begin 10;");
    /* It was running, and blocks twice while the heap is read. */
    send_block(samples, RECORD_GHC_BLOCKED, 20, 0);
    send_block(samples, RECORD_GHC_UNBLOCKED, 20, 30);
    send_block(samples, RECORD_GHC_BLOCKED, 40, 0);
    expect_news(samples, "blocked 20;");
    samples_end_earlier(samples, 50);
    send_block(samples, RECORD_GHC_UNBLOCKED, 0, 55);
    samples_watch_earlier(samples, 60);
    expect_news(samples, "end 50;begin 60;blocked 60;");
    expect_news(samples, "");
    send_block(samples, RECORD_GHC_UNBLOCKED, 40, 70);
    send_block(samples, RECORD_GHC_UNBLOCKED, 0, 80);
    samples_stop_at(samples, 90);
    samples_end_earlier(samples, 100);
    expect_news(samples, "ran 80;end 90;");
    samples_free(samples);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_blocked_thread_gets_the_ticks_at_which_it_waits),
        FIXTURE_TEST(test_as_many_threads_may_wait_as_bpf_can_follow),
        FIXTURE_TEST(test_every_stack_is_queued_or_counted),
        FIXTURE_TEST(test_perfctl_hears_of_every_wait_that_it_must_not_count_on),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
