/* Windows across changes of detail, against a simulation that knows what each thread really did. */
#include "fixture.h"

#include "model/idle.h"

#define THREADS 4
#define STEPS 200000
#define PERIOD_NS 1000

static void send_sample(struct fixture *fixture, uint64_t thread, uint64_t time_ns, uint64_t caller)
{
    uint64_t values[SAMPLE_VALUES] = {
        [SAMPLE_TIME] = time_ns, [SAMPLE_CPU] = PERIOD_NS, [SAMPLE_CALLER] = caller};

    fixture_record(fixture, RECORD_GHC_SAMPLE, thread, values, SAMPLE_VALUES, "");
}

static void send_fork(struct fixture *fixture, uint64_t parent, uint64_t child, uint64_t time_ns)
{
    uint64_t values[FORK_VALUES] = {[FORK_TIME] = time_ns,
                                    [FORK_PARENT_KIND] = THREAD_HASKELL,
                                    [FORK_CHILD] = child,
                                    [FORK_CHILD_KIND] = THREAD_HASKELL};

    fixture_record(fixture, RECORD_FORK, parent, values, FORK_VALUES, "");
}

/* From a thread whose meters stand still. */
static void mark(struct fixture *fixture, uint64_t thread, uint64_t time_ns, const char *text)
{
    uint64_t meters[METER_MAX] = {[METER_TIME] = time_ns};

    fixture_record(fixture, RECORD_GHC_EVENT, thread, meters, METER_MAX, text);
}

struct simulated {
    uint64_t meters[METER_MAX];
    bool open;
    unsigned missing;
    uint64_t start_ns, cpu_ns, alloc_bytes;
};

struct truth {
    uint64_t windows, wall_ns, alloc_bytes;
    uint64_t without[DETAIL_CLASSES];
    uint64_t cpu_ns[2]; /* of the windows with and without slices */
};

static void toggle(struct fixture *fixture, struct simulated *thread, uint64_t id, uint64_t now_ns,
                   unsigned missing, struct truth *truth)
{
    thread->meters[METER_TIME] = now_ns;
    fixture_record(fixture, RECORD_GHC_EVENT, id, thread->meters, METER_MAX,
                   thread->open ? "END:a" : "START:a");
    if (thread->open) {
        truth->windows++;
        truth->wall_ns += now_ns - thread->start_ns;
        truth->alloc_bytes += thread->alloc_bytes;
        truth->cpu_ns[(thread->missing & DETAIL_SLICES) != 0] += thread->cpu_ns;
        for (unsigned i = 0; i < DETAIL_CLASSES; i++)
            truth->without[i] += thread->missing >> i & 1;
    }
    thread->open = !thread->open;
    thread->missing = missing;
    thread->start_ns = now_ns;
    thread->cpu_ns = thread->alloc_bytes = 0;
}

/* Most windows are shorter than a period, so an estimate that was cut to fit would be far too low.
 */
static struct truth simulate(struct fixture *fixture, uint64_t seed)
{
    struct simulated threads[THREADS] = {0};
    struct truth truth = {0};
    uint64_t now_ns = 1;
    unsigned missing = 0;

    for (int step = 0; step < STEPS; step++) {
        uint64_t id = unit_random(&seed) % THREADS, ran_ns = 1 + unit_random(&seed) % 200;
        struct simulated *thread = &threads[id];

        if (unit_random(&seed) % 100 == 0) {
            missing = detail_with_earlier((1U << unit_random(&seed) % 5) >> 1);
            outages_set(&fixture->model->outages, missing, ++now_ns);
            for (int i = 0; i < THREADS; i++)
                threads[i].missing |= missing;
        }
        if (!(missing & DETAIL_SLICES))
            thread->meters[METER_CPU] += ran_ns;
        else if ((now_ns + ran_ns) / PERIOD_NS != now_ns / PERIOD_NS)
            send_sample(fixture, id + 1, now_ns + ran_ns, 0);
        now_ns += ran_ns;
        thread->cpu_ns += ran_ns;
        thread->alloc_bytes += 3 * ran_ns;
        thread->meters[METER_ALLOC] += 3 * ran_ns;
        if (unit_random(&seed) % (id ? 2 : 100) == 0)
            toggle(fixture, thread, id + 1, now_ns, missing, &truth);
    }
    return truth;
}

static void each_metric_is_exact_or_estimated_without_bias_or_absent(void **state)
{
    struct fixture *fixture = *state;
    struct truth truth = simulate(fixture, 17);
    struct tally *grouped = tally_grouped(fixture->tally, false);
    const struct figures *figures = &grouped->rows->figures;
    const uint64_t *sums = figures->sums;
    uint64_t whole = truth.windows - truth.without[0], sliced = truth.windows - truth.without[1];

    assert_true(whole > 1000 && sliced > whole + 1000 && truth.without[3] > 1000);
    assert_int_equal(fixture_sum(fixture).broken, 0);
    assert_int_equal(sums[TAG_WINDOWS], truth.windows);
    assert_int_equal(figures_stat(figures, METRIC_WALL)->total, truth.wall_ns);
    assert_int_equal(figures_stat(figures, METRIC_ALLOC)->total, truth.alloc_bytes);
    assert_memory_equal(sums + TAG_WITHOUT_CLASS, truth.without, sizeof(truth.without));

    assert_int_equal(figures_stat(figures, METRIC_CPU)->count, sliced);
    assert_int_equal(figures_stat(figures, METRIC_CPU)->total, truth.cpu_ns[false]);
    assert_int_equal(figures_stat(figures, METRIC_CPU_WITH_FORKS)->total, truth.cpu_ns[false]);
    assert_int_equal(sums[TAG_CPU_ESTIMATES], truth.without[1]);
    assert_in_range(sums[TAG_CPU_ESTIMATED_NS], truth.cpu_ns[true] / 100 * 97,
                    truth.cpu_ns[true] / 100 * 103);
    assert_int_equal(sums[TAG_WITH_FORKS_ESTIMATES], truth.without[1] - truth.without[3]);

    assert_int_equal(figures_stat(figures, METRIC_FORKS)->count, truth.windows - truth.without[3]);
    assert_int_equal(figures_stat(figures, METRIC_ALLOC_WITH_FORKS)->count, sliced);
    assert_int_equal(figures_stat(figures, METRIC_FAULTS)->count, sliced);
    assert_int_equal(figures_stat(figures, METRIC_RUNQUEUE)->count, whole);
    assert_int_equal(figures_stat(figures, METRIC_BLOCKED_MVAR)->count, whole);
    assert_int_equal(figures_stat(figures, METRIC_GC)->count, whole);
    tally_free(grouped);
}

static void a_record_that_is_read_late_is_judged_by_its_own_time(void **state)
{
    struct fixture *fixture = *state;

    outages_set(&fixture->model->outages, DETAIL_WAKEUPS, 100);
    outages_set(&fixture->model->outages, 0, 200);
    for (uint64_t start_ns = 10; start_ns < 300; start_ns += 80) {
        mark(fixture, 1, start_ns, "START:a");
        mark(fixture, 1, start_ns + 20, "END:a");
    }
    assert_int_equal(fixture_row(fixture, "a")->figures.sums[TAG_REDUCED], 2);
}

static void samples_of_forks_and_callbacks_count_with_forks(void **state)
{
    struct fixture *fixture = *state;
    const uint64_t *sums;

    outages_set(&fixture->model->outages, detail_with_earlier(DETAIL_SLICES), 1);
    mark(fixture, 1, 10, "START:a");
    send_fork(fixture, 1, 2, 20);
    send_sample(fixture, 1, 30, 0);
    send_sample(fixture, 2, 40, 0);
    mark(fixture, 2, 50, "point");
    send_sample(fixture, 3, 60, 1 + 1);
    send_sample(fixture, 3, 70, 1 + 1);
    send_sample(fixture, 4, 80, 0);
    mark(fixture, 1, 1000000, "END:a");

    sums = fixture_row(fixture, "a")->figures.sums;
    assert_int_equal(sums[TAG_CPU_ESTIMATED_NS], PERIOD_NS);
    assert_int_equal(sums[TAG_WITH_FORKS_ESTIMATED_NS], 4 * PERIOD_NS);
}

static void without_a_timer_cpu_time_is_absent(void **state)
{
    struct fixture *fixture = *state;
    const struct figures *figures;

    outages_set(&fixture->model->outages, DETAIL_ALL | OUTAGE_SAMPLES, 1);
    mark(fixture, 1, 10, "START:a");
    outages_set(&fixture->model->outages, 0, 20);
    fixture_event(fixture, 1, 100, "END:a");

    figures = &fixture_row(fixture, "a")->figures;
    assert_int_equal(figures_stat(figures, METRIC_WALL)->total, 90);
    assert_int_equal(figures_stat(figures, METRIC_CPU)->count + figures->sums[TAG_CPU_ESTIMATES],
                     0);
}

static void only_idle_threads_are_forgotten_and_labelled_ones_last(void **state)
{
    struct fixture *fixture = *state;
    uint64_t now_ns = IDLE_NS_MIN + 1000, *ids;

    mark(fixture, 1, 1, "START:long");
    model_thread_label(fixture->model, (struct thread_key){2, THREAD_HASKELL}, "named", false);
    for (uint64_t id = 2; id <= 6; id++)
        mark(fixture, id, id, "point");
    mark(fixture, 7, now_ns, "point");

    assert_int_equal(idle_choose(fixture->model, 4, now_ns, &ids), 3);
    assert_memory_equal(ids, ((uint64_t[]){3, 4, 5}), 3 * sizeof(*ids));
    mark(fixture, 4, now_ns, "point");
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(idle_forget(fixture->model, ids[i], now_ns), ids[i] != 4);
    free(ids);
    assert_int_equal(HASH_COUNT(fixture->model->threads), 5);
    mark(fixture, 1, now_ns, "END:long");
    assert_int_equal(fixture_sum(fixture).windows, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_metric_is_exact_or_estimated_without_bias_or_absent),
        FIXTURE_TEST(a_record_that_is_read_late_is_judged_by_its_own_time),
        FIXTURE_TEST(samples_of_forks_and_callbacks_count_with_forks),
        FIXTURE_TEST(without_a_timer_cpu_time_is_absent),
        FIXTURE_TEST(only_idle_threads_are_forgotten_and_labelled_ones_last),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
