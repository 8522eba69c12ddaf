#include "config_text.h"

#define RULE "[rule a]\n"
#define MATCHING RULE "comm = a\n"

static void every_key_is_read(void **state)
{
    const struct rule *rule = config.rules;

    (void)state;
    load("[Rule \"my shop\"]\r\nEXE = '/srv/my app/*'\r\ncomm = web ; why\r\nunit = shop-*\r\n"
         "cgroup = /a.slice/\r\nuser = root\r\nservice = Shop\r\nevents = cs\r\n"
         "Whole_Process = YES\r\nenable-ghc-events = on\r\nmax-overhead = 2.5 %\r\n"
         "[rule b]\r\nuser = 61001\r\n[daemon]\r\nevents = r1");
    assert_int_equal(config.rule_count, 2);
    assert_string_equal(rule->name, "my shop");
    assert_string_equal(rule->exe, "/srv/my app/*");
    assert_string_equal(rule->comm, "web");
    assert_string_equal(rule->unit, "shop-*");
    assert_string_equal(rule->cgroup, "/a.slice");
    assert_string_equal(rule->service, "Shop");
    assert_int_equal(rule->options.events.count, 1);
    assert_string_equal(rule->options.events.events[0].name, "context-switches");
    assert_true(rule->has_user && rule->uid == 0);
    assert_true(rule->options.whole_process && rule->options.enable_ghc_events);
    assert_true(rule->options.max_overhead_percent == 2.5);

    rule++;
    assert_true(rule->has_user && rule->uid == 61001);
    assert_false(rule->exe[0] || rule->options.whole_process || rule->options.enable_ghc_events);
    assert_true(rule->options.max_overhead_percent == 5 && rule->options.privileged);
    assert_string_equal(rule->options.events.events[0].name, "r1");
}

static void values_take_the_form_that_the_kernel_shows(void **state)
{
    (void)state;
    load(RULE "comm = a-very-long-process-name\ncgroup = /\nmax-overhead = Off\n");
    assert_string_equal(config.rules->comm, "a-very-long-pro");
    assert_string_equal(config.rules->cgroup, "*");
    assert_true(config.rules->options.max_overhead_percent == 0);
    load(RULE "comm = [abcdefghijklmnop]*\n");
    assert_string_equal(config.rules->comm, "[abcdefghijklmnop]*");
}

static void mistakes_are_named_with_their_line(void **state)
{
    static const char *const cases[][2] = {
        {MATCHING "func = libc:\n", ":3: expected SYMBOL or LIBRARY:SYMBOL"},
        {MATCHING "func = a\nfunc = b\nusdt = a:b\n", ":5: expected PROVIDER:START,PROVIDER:END"},
        {"[rule]\ncomm = a\n", ":1: a rule needs a name"},
        {MATCHING MATCHING, ":3: there is already a rule named a"},
        {"\n" RULE "service = s\n", ":2: rule a would match every process"},
        {RULE "[rule b]\ncomm = b\n", ":1: rule a would match every process"},
        {MATCHING "COMM = b\n", ":3: comm is given twice"},
        {RULE "exe = app\n", ":2: exe is matched against a whole path"},
        {RULE "exe = \"\"\n", ":2: exe has no value"},
        {RULE "cgroup = system.slice\n", ":2: cgroup is a path"},
        {RULE "user = no such user\n", ":2: there is no user"},
        {RULE "user = -1\n", ":2: there is no user"},
        {RULE "user = 4294967295\n", ":2: there is no user"},
        {RULE "user = 4294967296\n", ":2: there is no user"},
        {MATCHING "events = cylces\n", ":3: unknown event"},
        {MATCHING "whole-process = maybe\n", ":3: expected yes or no"},
    };
    static const char *const percentages[] = {"0", "0.001", "-5", "101", "nan", "2,5", "5%%", "%"};

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
    for (size_t i = 0; i < ARRAY_LENGTH(percentages); i++)
        assert_refused(padded(MATCHING "max-overhead = ", 0, percentages[i]),
                       ":3: expected a percentage");
}

static void limits_are_exact(void **state)
{
    char text[4096];
    size_t length = 0;

    (void)state;
    load(padded("[rule ", 63, "]\ncomm = a\n"));
    assert_refused(padded("[rule ", 64, "]\ncomm = a\n"), "up to 63 bytes");
    load(padded(RULE "exe = /", 254, ""));
    assert_int_equal(strlen(config.rules->exe), 255);
    assert_refused(padded(RULE "exe = /", 255, ""), "longer than 255 bytes");

    for (int i = 0; i < 128; i++)
        length += snprintf(text + length, sizeof(text) - length, "[rule r%d]\ncomm = a\n", i);
    load(text);
    assert_int_equal(config.rule_count, 128);
    assert_refused(padded(text, 0, MATCHING), ":257: more than 128 rules");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_key_is_read),
        cmocka_unit_test(values_take_the_form_that_the_kernel_shows),
        cmocka_unit_test(mistakes_are_named_with_their_line),
        cmocka_unit_test(limits_are_exact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
