#include "fixture.h"

#include "model/requests.h"
#include "model/threads.h"

#define THREADS 8
#define CONNECTIONS 12

/* Time passes only while a thread works, and it allocates a byte for each nanosecond. */
static uint64_t now_ns, used_ns[THREADS];
static uint32_t losses[THREADS];
static enum thread_kind kind;

static int setup(void **state)
{
    now_ns = 1000000;
    kind = THREAD_HASKELL;
    memset(used_ns, 0, sizeof(used_ns));
    memset(losses, 0, sizeof(losses));
    return fixture_setup(state);
}

static void work(struct fixture *fixture, uint64_t id, uint64_t ns)
{
    uint64_t used = used_ns[id] += ns;

    now_ns += ns;
    fixture_record(fixture, RECORD_PROGRESS, id,
                   (uint64_t[PROGRESS_VALUES]){now_ns, kind, used, used}, PROGRESS_VALUES, "");
}

static void send(struct fixture *fixture, enum record_kind record_kind, uint64_t id,
                 const void *text, size_t bytes)
{
    struct {
        struct record head;
        uint64_t meters[METER_MAX];
        struct http_begin room;
    } record = {
        {record_kind, METER_MAX, bytes, losses[id], id},
        .meters = {[METER_TIME] = now_ns, [METER_CPU] = used_ns[id], [METER_ALLOC] = used_ns[id]}};

    memcpy(&record.room, text, bytes);
    assert_true(
        model_record(fixture->model, &record, sizeof(record) - sizeof(record.room) + bytes));
    work(fixture, id, 0);
}

static void mark(struct fixture *fixture, uint64_t id, const char *text)
{
    send(fixture, RECORD_GHC_EVENT, id, text, strlen(text) + 1);
}

/* It arrived `early_ns` ago, and the collector took a quarter of that. */
static void begin(struct fixture *fixture, uint64_t id, uint64_t connection, uint32_t number,
                  const char *text, uint64_t early_ns)
{
    struct http_begin hit = {
        {connection, number, kind}, .arrival_ns = now_ns - early_ns, .paused_ns = early_ns / 4};

    snprintf(hit.text, sizeof(hit.text), "%s", text);
    send(fixture, RECORD_HTTP_BEGIN, id, &hit,
         offsetof(struct http_begin, text) + strlen(text) + 1);
}

static void finish(struct fixture *fixture, uint64_t id, uint64_t connection, uint32_t number,
                   uint32_t status, enum http_outcome outcome)
{
    struct http_end hit = {{connection, number, kind}, .status = status, .outcome = outcome};
    struct {
        struct record head;
        struct http_end hit;
    } bare = {{.kind = RECORD_HTTP_END, .text_bytes = sizeof(hit)}, hit};

    if (outcome == HTTP_END_ANSWERED)
        send(fixture, RECORD_HTTP_END, id, &hit, sizeof(hit));
    else
        assert_true(model_record(fixture->model, &bare, sizeof(bare)));
}

static void answer(struct fixture *fixture, uint64_t id, uint64_t connection, uint32_t number)
{
    finish(fixture, id, connection, number, 200, HTTP_END_ANSWERED);
}

static void spawn(struct fixture *fixture, uint64_t parent, uint64_t child)
{
    fixture_record(fixture, RECORD_FORK, parent,
                   (uint64_t[FORK_VALUES]){now_ns, kind, child, kind, 0, used_ns[child]},
                   FORK_VALUES, "");
    work(fixture, child, 0);
}

static const struct stat_summary *stat(const struct fixture *fixture, const char *tag,
                                       enum metric metric)
{
    return figures_stat(&fixture_row(fixture, tag)->figures, metric);
}

static const struct slow_window *slowest(const struct fixture *fixture, const char *tag)
{
    struct slow_list list;

    slow_list(&fixture->tally->slow, fixture_row(fixture, tag)->key.tag, 0, UINT64_MAX, &list);
    assert_true(list.count);
    return list.windows[0];
}

static void test_a_window_opens_at_the_arrival(void **state)
{
    struct fixture *fixture = *state;

    begin(fixture, 1, 9, 0, "GET /users/42", 400);
    spawn(fixture, 1, 2);
    work(fixture, 1, 100);
    work(fixture, 2, 30);
    finish(fixture, 1, 9, 0, 201, HTTP_END_ANSWERED);
    assert_int_equal(stat(fixture, "GET /users/:id", METRIC_WALL)->total, 530);
    assert_int_equal(stat(fixture, "GET /users/:id", METRIC_CPU)->total, 100);
    assert_int_equal(stat(fixture, "GET /users/:id", METRIC_RUNQUEUE)->total, 330);
    assert_int_equal(stat(fixture, "GET /users/:id", METRIC_GC)->total, 100);
    assert_int_equal(stat(fixture, "GET /users/:id", METRIC_CPU_WITH_FORKS)->total, 130);
    assert_int_equal(stat(fixture, "GET /users/:id", METRIC_QUEUED)->count, 0);
    assert_int_equal(slowest(fixture, "GET /users/:id")->start_ns, 1000000 - 400);
    assert_int_equal(slowest(fixture, "GET /users/:id")->status, 201);
    assert_int_equal(fixture->tally->cpu_in_windows_ns, 130);
}

static void test_a_marker_that_outlives_the_response_is_a_child(void **state)
{
    struct fixture *fixture = *state;
    const struct slow_window *slow;

    begin(fixture, 1, 9, 0, "GET /a", 0);
    work(fixture, 1, 10);
    mark(fixture, 1, "START:handler");
    mark(fixture, 1, "START:query");
    work(fixture, 1, 200);
    mark(fixture, 1, "END:query");
    work(fixture, 1, 50);
    answer(fixture, 1, 9, 0);
    work(fixture, 1, 3);
    mark(fixture, 1, "END:handler");
    slow = slowest(fixture, "GET /a");
    assert_int_equal(slow->self_wall_ns, 10);
    assert_int_equal(slow->child_count, 1);
    assert_string_equal(slow_children(slow)->tag->text, "handler");
    assert_int_equal(slow_children(slow)->cpu_ns, 250);
    assert_int_equal(stat(fixture, "handler", METRIC_CPU)->total, 253);
    assert_int_equal(fixture_row(fixture, "handler")->figures.sums[TAG_SELF_CPU_NS], 53);
    assert_int_equal(fixture->tally->cpu_in_windows_ns, 263);
}

static void test_the_middleware_counts_only_what_has_no_window(void **state)
{
    static const char *const tags[] = {"anything\t", "GET /users/:id"};
    struct fixture *fixture = *state;
    char text[64];

    for (uint32_t i = 0; i < 4; i++) {
        if (i < 2)
            begin(fixture, 1, 9, i, "GET /users/7", 0);
        snprintf(text, sizeof(text), "START:%s", tags[i % 2]);
        mark(fixture, 1, text);
        work(fixture, 1, 10);
        if (i < 2)
            answer(fixture, 1, 9, i);
        snprintf(text, sizeof(text), "END:%s", tags[i % 2]);
        mark(fixture, 1, text);
        assert_int_equal(fixture_sum(fixture).windows, i + 1);
    }
    assert_int_equal(stat(fixture, "anything", METRIC_WALL)->count, 1);
    assert_int_equal(fixture_sum(fixture).unmatched_end, 0);
}

static void test_a_thread_that_a_request_started_has_its_own_requests(void **state)
{
    struct fixture *fixture = *state;

    begin(fixture, 1, 9, 0, "GET /a", 0);
    spawn(fixture, 1, 2);
    begin(fixture, 2, 10, 0, "GET /b", 0);
    work(fixture, 2, 70);
    answer(fixture, 2, 10, 0);
    answer(fixture, 1, 9, 0);
    assert_int_equal(stat(fixture, "GET /a", METRIC_CPU_WITH_FORKS)->total, 0);
    assert_int_equal(stat(fixture, "GET /b", METRIC_CPU)->total, 70);
}

static void test_os_threads_that_pass_requests_around_are_not_believed(void **state)
{
    struct fixture *fixture = *state;

    kind = THREAD_OS;
    begin(fixture, 1, 9, 0, "GET /a", 5);
    answer(fixture, 2, 9, 0);
    begin(fixture, 2, 9, 1, "GET /b", 5);
    answer(fixture, 2, 9, 1);
    now_ns += REQUESTS_MOVING_NS;
    begin(fixture, 2, 9, 2, "GET /c", 5);
    answer(fixture, 2, 9, 2);
    assert_int_equal(fixture_row(fixture, "GET /a")->key.thread->key.id, 1);
    assert_true(slowest(fixture, "GET /a")->shared && slowest(fixture, "GET /b")->shared);
    assert_int_equal(stat(fixture, "GET /c", METRIC_CPU)->count, 1);
}

static void test_each_unmeasured_request_has_its_cause(void **state)
{
    struct fixture *fixture = *state;

    begin(fixture, 1, 9, 0, "GET /a", 0);
    begin(fixture, 1, 9, 1, "GET /a", 0);
    fixture_end_thread(fixture, 1, 0);
    finish(fixture, 2, 9, 1, 0, HTTP_END_ABANDONED);
    assert_int_equal(fixture_sum(fixture).unclosed, 2);
    assert_int_equal(fixture->tally->tags->sums[TAG_HUNG_UP], 2);

    begin(fixture, 2, 10, 0, "GET /a", 0);
    finish(fixture, 2, 10, 0, 0, HTTP_END_UNFOLLOWED);
    begin(fixture, 2, 11, 0, "GET /a", 0);
    begin(fixture, 2, 12, 0, "GET /a", 0);
    model_expect_losses(fixture->model, true);
    model_expect_losses(fixture->model, false);
    assert_int_equal(fixture_sum(fixture).broken, 3);

    begin(fixture, 2, 13, 0, "GET /a", 0);
    model_pause(fixture->model);
    answer(fixture, 2, 13, 0);
    begin(fixture, 2, 14, 0, "GET /a", 0);
    model_cut_requests(fixture->model);
    assert_int_equal(fixture_sum(fixture).cut, 2);

    for (uint64_t i = 0; i < PROCESS_WINDOWS_MAX + 5; i++)
        begin(fixture, 2, 100 + i, 0, "GET /a", 0);
    assert_int_equal(fixture_sum(fixture).evicted, 5);
    assert_int_equal(fixture_sum(fixture).windows, 0);
}

static void see_name(void *name, const struct window_view *window)
{
    snprintf(name, 32, "%s", window->name);
}

static void test_open_requests_have_names_and_leave_no_tags(void **state)
{
    struct fixture *fixture = *state;
    char path[32], name[32];

    for (uint32_t i = 0; i < 26 * 26 * 26; i++) {
        snprintf(path, sizeof(path), "GET /x%c%c%c", 'a' + i % 26, 'a' + i / 26 % 26,
                 'a' + i / 676);
        begin(fixture, 1, 9, i, path, 0);
        model_open_windows(fixture->model, (struct thread_key){1, kind}, see_name, name);
        assert_string_equal(name, path);
        finish(fixture, 1, 9, i, 404, HTTP_END_ANSWERED);
    }
    assert_true(HASH_COUNT(fixture->model->window_tags.tags) < 100);
}

/* What a random run has really done. */
struct truth {
    struct observer observer;
    struct open_request {
        uint64_t arrival_ns, reader, reader_used_ns;
        bool alone;
    } requests[CONNECTIONS][4];
    uint32_t begun[CONNECTIONS], ended[CONNECTIONS];
    const struct open_request *closing;
    uint64_t answered, failed, hung_up, measured, alone;
    bool lossy;
};

static void check_closed(struct observer *observer, const struct window_view *window,
                         const struct measurement *measured)
{
    struct truth *truth = (struct truth *)observer;
    const struct open_request *request = truth->closing;
    const uint64_t *values;

    if (!measured || !measured->status)
        return;
    values = measured->values;
    truth->measured++;
    assert_int_equal(window->start_ns, request->arrival_ns);
    assert_int_equal(window->thread.id, request->reader);
    assert_int_equal(values[METRIC_WALL], now_ns - request->arrival_ns);
    assert_int_equal(metric_set_has(&measured->present, METRIC_CPU), !measured->shared);
    if (!truth->lossy)
        assert_int_equal(measured->shared, !request->alone);
    if (measured->shared)
        return;
    truth->alone++;
    assert_int_equal(values[METRIC_CPU], used_ns[request->reader] - request->reader_used_ns);
    assert_int_equal(values[METRIC_WALL], values[METRIC_CPU] + values[METRIC_RUNQUEUE] +
                                              values[METRIC_BLOCKED] + values[METRIC_GC]);
}

/* The thread turns to `request`, so none of the others that it has read is alone. */
static void turn_to(struct truth *truth, uint64_t id, struct open_request *request)
{
    for (size_t i = 0; i < CONNECTIONS; i++) {
        for (uint32_t number = truth->ended[i]; number != truth->begun[i]; number++) {
            struct open_request *other = &truth->requests[i][number % 4];

            if (other != request && other->reader == id)
                other->alone = request->alone = false;
        }
    }
}

static void end_some(struct fixture *fixture, struct truth *truth, uint64_t id, size_t at,
                     uint64_t *seed)
{
    uint32_t number = truth->ended[at], status = unit_random(seed) % 3 ? 200 : 503;
    struct open_request *request = &truth->requests[at][number % 4];

    id = unit_random(seed) % 8 ? request->reader : id;
    truth->closing = request;
    truth->ended[at]++;
    if (truth->lossy && unit_random(seed) % 20 == 0) {
        losses[id]++;
        model_expect_losses(fixture->model, true);
        model_expect_losses(fixture->model, false);
    } else if (unit_random(seed) % 10 == 0) {
        truth->hung_up++;
        finish(fixture, id, at + 1, number, 0, HTTP_END_ABANDONED);
    } else {
        request->alone &= id == request->reader;
        turn_to(truth, id, request);
        truth->answered++;
        truth->failed += status == 503;
        finish(fixture, id, at + 1, number, status, HTTP_END_ANSWERED);
    }
}

static void take_step(struct fixture *fixture, struct truth *truth, uint64_t *seed)
{
    static const char *const paths[] = {"GET /a", "GET /b/1", "POST /b/2"};
    static const char *const markers[] = {"START:m",    "END:m",     "START:GET /a",
                                          "END:GET /a", "START:w\t", "END:w\t"};
    uint64_t id = unit_random(seed) % THREADS, choice = unit_random(seed) % 16;
    size_t at = unit_random(seed) % CONNECTIONS;
    uint32_t open = truth->begun[at] - truth->ended[at];

    work(fixture, id, unit_random(seed) % 100);
    if (choice < 2 && open < 4) {
        struct open_request *request = &truth->requests[at][truth->begun[at] % 4];

        *request = (struct open_request){now_ns - unit_random(seed) % 900, id, used_ns[id], true};
        turn_to(truth, id, request);
        begin(fixture, id, at + 1, truth->begun[at]++, paths[unit_random(seed) % 3],
              now_ns - request->arrival_ns);
    } else if (choice < 10 && open) {
        end_some(fixture, truth, id, at, seed);
    } else if (choice == 10) {
        uint64_t child = unit_random(seed) % THREADS;
        const struct thread *known = threads_find(fixture->model, (struct thread_key){child, kind});

        if (!known || (!known->windows && !known->requests))
            spawn(fixture, id, child);
    } else if (choice > 13) {
        mark(fixture, id, markers[unit_random(seed) % 6]);
    }
}

static void test_random_servers_count_each_request_and_each_nanosecond_once(void **state)
{
    for (uint64_t run = 0; run < 40; run++) {
        struct truth truth = {.observer.closed = check_closed, .lossy = run % 2};
        uint64_t seed = run, used = 0, statuses = 0, failed = 0, hung_up = 0;
        struct fixture *fixture;

        fixture_teardown(state);
        setup(state);
        fixture = *state;
        DL_APPEND(fixture->model->observers, &truth.observer);
        for (size_t i = 0; i < CONNECTIONS; i++)
            truth.begun[i] = truth.ended[i] = UINT32_MAX - 3;
        for (int step = 0; step < 2000; step++)
            take_step(fixture, &truth, &seed);
        fixture->model->observers = NULL;

        for (const struct row *row = fixture->tally->rows; row; row = row->hh.next) {
            for (size_t i = 0; i < row->figures.statuses.count; i++) {
                const struct status_count *each = &row->figures.statuses.list[i];

                statuses += each->count;
                failed += each->status == 503 ? each->count : 0;
            }
        }
        for (const struct tag_counts *counts = fixture->tally->tags; counts;
             counts = counts->hh.next)
            hung_up += counts->sums[TAG_HUNG_UP];
        for (size_t id = 0; id < THREADS; id++)
            used += used_ns[id];
        assert_true(truth.alone > 10 && truth.measured > truth.alone + 10);
        assert_int_equal(statuses, truth.measured);
        assert_int_equal(fixture->tally->shared_requests, truth.measured - truth.alone);
        assert_true(fixture->tally->cpu_in_windows_ns <= used);
        if (truth.lossy) {
            assert_true(truth.measured + fixture_sum(fixture).broken >= truth.answered);
            continue;
        }
        assert_int_equal(statuses, truth.answered);
        assert_int_equal(failed, truth.failed);
        assert_int_equal(hung_up, truth.hung_up);
    }
}

#define REQUESTS_TEST(test) cmocka_unit_test_setup_teardown(test, setup, fixture_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        REQUESTS_TEST(test_a_window_opens_at_the_arrival),
        REQUESTS_TEST(test_a_marker_that_outlives_the_response_is_a_child),
        REQUESTS_TEST(test_the_middleware_counts_only_what_has_no_window),
        REQUESTS_TEST(test_a_thread_that_a_request_started_has_its_own_requests),
        REQUESTS_TEST(test_os_threads_that_pass_requests_around_are_not_believed),
        REQUESTS_TEST(test_each_unmeasured_request_has_its_cause),
        REQUESTS_TEST(test_open_requests_have_names_and_leave_no_tags),
        REQUESTS_TEST(test_random_servers_count_each_request_and_each_nanosecond_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
