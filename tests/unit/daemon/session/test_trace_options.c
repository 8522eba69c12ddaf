#include "unit.h"

#include <errno.h>
#include <stdlib.h>

#include "session/trace_options.h"

static struct failure failure;

static struct trace_options read_members(const char *text, size_t bytes)
{
    json_t *object = json_loadb(text, bytes, 0, NULL);
    struct trace_options options = {0};

    assert_non_null(object);
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        const json_t *value = json_object_get(object, attach_options[id].wire);

        assert_int_equal(trace_options_read(&options, id, value, &failure), 0);
    }
    json_decref(object);
    return options;
}

static struct trace_options with(enum attach_id id, const char *text)
{
    struct trace_options options = {0};

    assert_int_equal(trace_options_parse(&options, id, text, &failure), 0);
    return options;
}

static void the_saved_state_of_the_first_release_is_read(void **state)
{
    static const char text[] =
        "{\"events\":\"minor-faults,cpu-clock:u\",\"functions\":[\"f\"],\"usdt\":[\"p:a,p:b\"],"
        "\"whole_process\":true,\"enable_ghc_events\":false,\"max_overhead\":0}";
    struct trace_options options = read_members(text, sizeof(text) - 1);

    (void)state;
    assert_string_equal(options.events.events[1].name, "cpu-clock:u");
    assert_int_equal(options.wanted.count, 2);
    assert_true(options.whole_process && !options.enable_ghc_events);
    assert_true(options.max_overhead_percent == OVERHEAD_UNLIMITED);
}

static void every_option_is_saved_and_compared(void **state)
{
    static const char *const values[] = {
        [KIND_SWITCH] = "yes",        [KIND_EVENTS] = "cs,r1",  [KIND_PERCENT] = "2.5",
        [KIND_FUNCTIONS] = "libc:f*", [KIND_PAIRS] = "p:a,p:b", [KIND_ROUTES] = "GET /users/:name"};

    (void)state;
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        const struct attach_option *option = &attach_options[id];
        struct trace_options asked = with(id, values[option->kind]), own = {0}, restored;
        bool refused = option->later == LATER_REFUSED;
        struct writer out = {0};

        write_open(&out, NULL, '{');
        trace_options_save(&asked, &out);
        write_close(&out, '}');
        restored = read_members(out.text, out.bytes);
        free(out.text);
        assert_true(trace_options_same(&restored, &asked));
        assert_true(restored.max_overhead_percent == asked.max_overhead_percent);

        assert_int_equal(trace_options_same(&own, &asked), option->kind == KIND_PERCENT);
        assert_int_equal(trace_options_join(&restored, &asked, &failure), 0);
        assert_int_equal(trace_options_join(&own, &asked, &failure), refused ? -EBUSY : 0);
        assert_int_equal(trace_options_same(&own, &asked), !refused);
        trace_options_drop_refusable(&asked);
        assert_int_equal(trace_options_join(&own, &asked, &failure), 0);
    }
}

static void a_refused_request_changes_nothing(void **state)
{
    struct trace_options own = with(ATTACH_EVENTS, "cs,r1"),
                         asked = with(ATTACH_EVENTS, "r1, context-switches");

    (void)state;
    assert_int_equal(trace_options_join(&own, &asked, &failure), 0);
    asked.enable_ghc_events = asked.whole_process = true;
    assert_true(trace_options_switch_on(&asked));
    assert_int_equal(trace_options_join(&own, &asked, &failure), -EBUSY);
    assert_string_equal(failure.message, "without --whole-process");
    assert_false(own.enable_ghc_events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_saved_state_of_the_first_release_is_read),
        cmocka_unit_test(every_option_is_saved_and_compared),
        cmocka_unit_test(a_refused_request_changes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
