#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "api/backlog.h"
#include "lib/clock.h"
#include "lib/memory.h"

#define REPLY_BYTES (10UL << 20)

static void drop(struct backlog_entry *entry)
{
    entry->fd = -1;
}

static void replies_that_take_no_turn_are_bounded(void **state)
{
    struct backlog backlog = {.drop = drop};
    struct backlog_entry entries[200];

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(entries); i++) {
        entries[i] = (struct backlog_entry){.root = true};
        backlog_answered(&backlog, &entries[i], REPLY_BYTES);
        backlog_progress(&entries[0]);
        assert_true(backlog.unread_bytes <= 2 * BACKLOG_BYTES_MAX + REPLY_BYTES);
    }
    /* Thirteen fit: the one that is being read, and the newest. */
    for (size_t i = 0; i < ARRAY_LENGTH(entries); i++) {
        assert_int_equal(entries[i].fd, i == 0 || i >= ARRAY_LENGTH(entries) - 12 ? 0 : -1);
        backlog_forget(&backlog, &entries[i]);
    }
    assert_int_equal(backlog.unread_bytes, 0);
}

static void one_huge_reply_is_kept(void **state)
{
    struct backlog backlog = {.drop = drop};
    struct backlog_entry huge = {.root = true}, small = {.root = true};

    (void)state;
    backlog_answered(&backlog, &huge, 4 * BACKLOG_BYTES_MAX);
    backlog_answered(&backlog, &small, 1);
    assert_int_equal(huge.fd, 0);
}

static void a_user_displaces_none_of_roots(void **state)
{
    struct backlog backlog = {.drop = drop};
    struct backlog_entry roots[2] = {{.root = true}, {.root = true}}, users[2] = {0};

    (void)state;
    for (size_t i = 0; i < 2; i++)
        backlog_answered(&backlog, &roots[i], 2 * BACKLOG_BYTES_MAX);
    for (size_t i = 0; i < 2; i++)
        backlog_answered(&backlog, &users[i], REPLY_BYTES);
    assert_true(roots[0].fd == 0 && roots[1].fd == 0);
    assert_int_equal(users[0].fd, -1);
}

static void the_next_call_waits_for_the_rest_after_a_late_answer(void **state)
{
    struct backlog_entry first = {0}, second = {0};
    struct backlog backlog = {.drop = drop};
    uint64_t due_us;
    sd_event *loop;

    (void)state;
    assert_true(sd_event_new(&loop) >= 0 && backlog_start(&backlog, loop) >= 0);
    assert_true(backlog_admit(&backlog, &first));
    first.admitted_ns -= 40 * NS_PER_MS;
    backlog.rest_until_ns = clock_now_ns() + 3600 * NS_PER_S;
    assert_false(backlog_admit(&backlog, &second));
    backlog_answered(&backlog, &first, 0);
    sd_event_source_get_time(backlog.timer, &due_us);
    assert_int_equal(due_us, backlog.rest_until_ns / 1000 + 1);
    backlog_stop(&backlog);
    sd_event_unref(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_that_take_no_turn_are_bounded),
        cmocka_unit_test(one_huge_reply_is_kept),
        cmocka_unit_test(a_user_displaces_none_of_roots),
        cmocka_unit_test(the_next_call_waits_for_the_rest_after_a_late_answer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
