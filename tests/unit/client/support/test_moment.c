#include "unit.h"

#include <stdlib.h>

#include "lib/clock.h"
#include "support/moment.h"

/* 2026-03-30 12:00:00 in Central Europe, the day after its clocks went forward. */
#define NOW_S 1774864800LL
#define HOUR_S 3600LL

static void times_are_read_in_local_time(void **state)
{
    static const struct {
        const char *text;
        int64_t ago_s;
    } cases[] = {{"now", 0},
                 {"90", 90},
                 {"30m", 1800},
                 {"1.5h", 5400},
                 {"8d", 192 * HOUR_S},
                 {"today", 12 * HOUR_S},
                 {"9:30", 9000},
                 {"yesterday", 35 * HOUR_S},
                 {"yesterday 14:00", 22 * HOUR_S},
                 {"2026-03-29", 35 * HOUR_S},
                 {"2026-03-28 12:00", 47 * HOUR_S},
                 {"2026-03-30T11:59:58", 2},
                 {"2026-03-30T09:00:00Z", HOUR_S},
                 {"2026-03-30 09:00 UTC", HOUR_S},
                 {"2026-03-30T14:30:00+05:30", HOUR_S},
                 {"2026-03-29 22:00:00 -0800", 4 * HOUR_S},
                 {"2026-03-29T02:30Z", 63 * HOUR_S / 2},
                 {"@1774864700", 100}};
    int64_t unix_ns;

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_int_equal(moment_parse(cases[i].text, NOW_S * NS_PER_S, &unix_ns), 0);
        assert_int_equal(unix_ns, (NOW_S - cases[i].ago_s) * NS_PER_S);
    }
    assert_int_equal(moment_parse("2026-01-02 03:04:05.678", 0, &unix_ns), 0);
    assert_string_equal(moment_exact(unix_ns).text, "2026-01-02 03:04:05.678");
    assert_int_equal(moment_parse("yesterday", (NOW_S + 48 * HOUR_S) * NS_PER_S, &unix_ns), 0);
    assert_string_equal(moment_text(unix_ns).text, "2026-03-31 00:00:00");
}

static void what_is_no_time_is_refused(void **state)
{
    static const char *const texts[] = {"",
                                        "soon",
                                        "-2h",
                                        "2x",
                                        "1e3",
                                        "99999d",
                                        "24:00",
                                        "12:60",
                                        "12:5",
                                        ":",
                                        "todayish",
                                        "today ",
                                        "2026-02-29",
                                        "2026-13-01",
                                        "2026-3-1",
                                        "9999-01-01",
                                        "1969-01-01",
                                        "2026-03-01 14",
                                        "2026-03-01 14:00 CET",
                                        "2026-03-01 14:00 ",
                                        "2026-03-01 14:00+1",
                                        "14:00Z",
                                        "1774864700",
                                        "20260330",
                                        "@",
                                        "@-5",
                                        "@1e9",
                                        "@1774864700000",
                                        "2026-03-29 02:30"};
    int64_t unix_ns;

    (void)state;
    for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
        if (moment_parse(texts[i], NOW_S * NS_PER_S, &unix_ns) == 0)
            fail_msg("'%s' was taken", texts[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_are_read_in_local_time),
        cmocka_unit_test(what_is_no_time_is_refused),
    };

    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
