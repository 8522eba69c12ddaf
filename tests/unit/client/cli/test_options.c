#include "client/sample.h"

#include "cli/parse.h"

static const struct command windows = {.name = "windows",
                                       .options = OPTIONS_PROCESS | OPTIONS_TRACING | OPTIONS_VIEW |
                                                  OPTIONS_FORMAT};
static const struct command run = {.name = "run", .options = OPTIONS_FORMAT, .operands = "COMMAND"};
static const struct command *const commands[] = {&windows, &run, NULL};

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})

static void durations_read_as_people_write_them(void **state)
{
    static const struct {
        const char *text;
        int64_t ns;
    } good[] = {{"250ms", 250000000}, {"1.5s", 1500000000}, {"2m", 120000000000},
                {"3", 3000000000},    {".1", 100000000},    {"7us", 7000}};
    static const char *const bad[] = {"",    "0",  "-1", "+1",    "1e3", "0x10",  "nan",  "inf",
                                      "1 s", " 1", "5x", "1.2.3", "s",   "0.1ns", "9999d"};
    int64_t ns;

    (void)state;
    for (size_t i = 0; i < sizeof(good) / sizeof(*good); i++) {
        assert_int_equal(options_parse_duration(good[i].text, &ns), 0);
        assert_int_equal(ns, good[i].ns);
    }
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_true(options_parse_duration(bad[i], &ns) < 0);
}

static void values_follow_in_any_usual_way(void **state)
{
    struct options options;
    json_t *request;

    (void)state;
    assert_int_equal(parse_command_line(&options, commands,
                                        WORDS("--socket", "a", "windows", "--pid=42", "-n3",
                                              "--tag", "--json", "--socket=b", "--others")),
                     0);
    assert_ptr_equal(options.command, &windows);
    assert_int_equal(options.view.limit, 3);
    assert_string_equal(options.view.tag, "--json");
    assert_string_equal(options.socket, "b");
    assert_int_equal(options.format, RENDER_TABLE);
    request = options_trace_request(&options, options.pid);
    assert_json(request, "{'pid': 42, 'options': {'whole_process': true}}");
    json_decref(request);
}

static void options_of_an_attach_go_by_their_names_on_the_wire(void **state)
{
    struct options options;
    json_t *request;

    (void)state;
    assert_int_equal(parse_command_line(&options, commands,
                                        WORDS("windows", "-p1", "--func=a", "--usdt=p:a,p:b",
                                              "--func=b", "--events=cs", "--max-overhead=2.5%")),
                     0);
    request = options_trace_request(&options, 1);
    assert_json(request, "{'pid': 1, 'options': {'events': 'cs', 'max_overhead': 2.5, 'functions': "
                         "['a', 'b'], 'usdt': ['p:a,p:b']}}");
    json_decref(request);
}

static void the_options_of_a_command_to_run_are_its_own(void **state)
{
    struct options options;

    (void)state;
    assert_int_equal(parse_command_line(&options, commands, WORDS("run", "--csv", "ls", "--json")),
                     0);
    assert_int_equal(options.format, RENDER_CSV);
    assert_string_equal(options.operands[1], "--json");
    assert_int_equal(parse_command_line(&options, commands, WORDS("run", "--", "--help")), 0);
    assert_string_equal(options.operands[0], "--help");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_read_as_people_write_them),
        cmocka_unit_test(values_follow_in_any_usual_way),
        cmocka_unit_test(options_of_an_attach_go_by_their_names_on_the_wire),
        cmocka_unit_test(the_options_of_a_command_to_run_are_its_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
