#include "fixture.h"

#define MINUTE_NS (60 * 1000000000ULL)

struct closed {
    uint64_t end_ns, wall_ns;
};

static void window(struct fixture *fixture, const char *tag, uint64_t start_ns, uint64_t wall_ns)
{
    char text[64];

    snprintf(text, sizeof(text), "START:%s", tag);
    fixture_event(fixture, 1, start_ns, text);
    snprintf(text, sizeof(text), "END:%s", tag);
    fixture_event(fixture, 1, start_ns + wall_ns, text);
}

static struct slow_list listed(const struct fixture *fixture, const char *tag, uint64_t since_ns,
                               uint64_t until_ns)
{
    struct slow_list list;

    slow_list(&fixture->tally->slow, fixture_row(fixture, tag)->key.tag, since_ns, until_ns, &list);
    return list;
}

/* Every window of that time that is slower than `dropped_ns` is listed, and no other time's. */
static void assert_honest(const struct slow_list *list, const struct closed *all, size_t count,
                          uint64_t since_ns, uint64_t until_ns)
{
    size_t slower = 0;

    for (size_t i = 0; i < count; i++)
        slower += all[i].end_ns >= since_ns && all[i].end_ns < until_ns &&
                  all[i].wall_ns > list->dropped_ns;
    for (size_t i = 0; i < list->count; i++) {
        uint64_t wall_ns = slow_wall_ns(list->windows[i]);

        assert_in_range(list->windows[i]->start_ns + wall_ns, since_ns, until_ns - 1);
        assert_true(i == 0 || wall_ns <= slow_wall_ns(list->windows[i - 1]));
        slower -= wall_ns > list->dropped_ns;
    }
    assert_int_equal(slower, 0);
}

static void the_last_hour_is_exact_whatever_came_before(void **state)
{
    static struct closed all[12000];
    struct fixture *fixture = *state;
    uint64_t seed = 1, now_ns = 100 * MINUTE_NS;

    slow_expire(&fixture->tally->slow);
    for (size_t i = 0; i < sizeof(all) / sizeof(*all); i++) {
        /* Mostly falling, so that older windows would hide the newer ones. */
        uint64_t wall_ns = 1 + unit_random(&seed) % (1000000000 >> (i / 500 % 10));
        uint64_t horizon_ns, since_ns, until_ns;
        struct slow_list list;

        now_ns += i % 3000 == 2999 ? 65 * MINUTE_NS : unit_random(&seed) % 4000000000;
        window(fixture, "w", now_ns, wall_ns);
        all[i] = (struct closed){now_ns += wall_ns, wall_ns};
        if (i % 37)
            continue;
        horizon_ns = slow_horizon_ns(now_ns);
        assert_in_range(now_ns - horizon_ns, 60 * MINUTE_NS, 70 * MINUTE_NS);
        list = listed(fixture, "w", horizon_ns, UINT64_MAX);
        assert_honest(&list, all, i + 1, horizon_ns, UINT64_MAX);
        assert_true(!list.dropped_ns ||
                    (list.count == SLOW_KEPT &&
                     slow_wall_ns(list.windows[SLOW_KEPT - 1]) >= list.dropped_ns));

        since_ns = horizon_ns + unit_random(&seed) % (now_ns - horizon_ns);
        until_ns = since_ns + 1 + unit_random(&seed) % (now_ns - since_ns);
        list = listed(fixture, "w", since_ns, until_ns);
        assert_honest(&list, all, i + 1, since_ns, until_ns);
    }
}

static void a_measurement_forgets_nothing_for_its_age(void **state)
{
    struct fixture *fixture = *state;

    window(fixture, "w", 1, 900);
    window(fixture, "w", 1000 * MINUTE_NS, 5);
    assert_int_equal(slow_wall_ns(listed(fixture, "w", 0, UINT64_MAX).windows[0]), 900);
}

static void memory_is_bounded_and_each_tag_keeps_its_slowest(void **state)
{
    struct fixture *fixture = *state;
    char tag[16];

    for (uint64_t wall_ns = 1; wall_ns <= SLOW_KEPT; wall_ns++) {
        for (int i = 0; i < TAGS_MAX; i++) {
            snprintf(tag, sizeof(tag), "t%d", i);
            window(fixture, tag, 1000, wall_ns);
        }
    }
    assert_in_range(fixture->tally->slow.bytes, SLOW_BYTES_MAX, SLOW_BYTES_MAX + 1024);
    assert_int_equal(slow_wall_ns(listed(fixture, tag, 0, UINT64_MAX).windows[0]), SLOW_KEPT);
    assert_true(listed(fixture, tag, 0, UINT64_MAX).dropped_ns > 0);
}

static void children_are_the_windows_directly_inside(void **state)
{
    struct fixture *fixture = *state;
    const struct slow_window *outer;
    const struct slow_child *children;
    char tag[16];

    fixture_event(fixture, 1, 0, "START:outer");
    fixture_event(fixture, 1, 10, "START:child");
    window(fixture, "grandchild", 20, 10);
    fixture_event(fixture, 1, 50, "END:child");
    fixture_event(fixture, 1, 60, "START:never closed");
    window(fixture, "child", 70, 6);
    for (uint64_t i = 0; i < 20; i++) {
        snprintf(tag, sizeof(tag), "t%d", (int)i);
        window(fixture, tag, 100 + 10 * i, 2);
    }
    fixture_event(fixture, 1, 1000, "END:outer");

    outer = listed(fixture, "outer", 0, UINT64_MAX).windows[0];
    children = slow_children(outer);
    assert_int_equal(outer->child_count, SLOW_CHILD_TAGS_MAX + 1);
    assert_string_equal(children[0].tag->text, "child");
    assert_int_equal(children[0].count, 2);
    assert_int_equal(children[0].wall_ns, 46);
    assert_int_equal(children[0].cpu_ns, 23);
    assert_null(children[SLOW_CHILD_TAGS_MAX].tag);
    assert_int_equal(children[SLOW_CHILD_TAGS_MAX].count, 20 - (SLOW_CHILD_TAGS_MAX - 1));
    assert_int_equal(outer->self_wall_ns, 1000 - 46 - 40);

    window(fixture, "next", 2000, 5);
    assert_int_equal(listed(fixture, "next", 0, UINT64_MAX).windows[0]->child_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_last_hour_is_exact_whatever_came_before),
        FIXTURE_TEST(a_measurement_forgets_nothing_for_its_age),
        FIXTURE_TEST(memory_is_bounded_and_each_tag_keeps_its_slowest),
        FIXTURE_TEST(children_are_the_windows_directly_inside),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
