#include "unit.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/events.h"
#include "lib/memory.h"

static struct event parse(const char *text)
{
    struct event_list list;
    struct failure failure;

    if (events_parse(text, &list, &failure) < 0)
        fail_msg("%s: %s", text, failure.message);
    assert_int_equal(list.count, 1);
    return list.events[0];
}

static void assert_refused(const char *text, const char *words)
{
    struct event_list list;
    struct failure failure;

    assert_int_equal(events_parse(text, &list, &failure), -EINVAL);
    if (!strstr(failure.message, words))
        fail_msg("%s: no '%s' in '%s'", text, words, failure.message);
}

/* The numbers are those that `perf stat -vv` prints. */
static void names_have_perfs_codes(void **state)
{
    static const struct {
        const char *typed, *name;
        uint32_t type;
        uint64_t config;
    } cases[] = {
        {"cpu-cycles", "cycles", 0, 0},
        {"Instructions", "instructions", 0, 1},
        {"CACHE_REFERENCES", "cache-references", 0, 2},
        {"cache_misses", "cache-misses", 0, 3},
        {"branches", "branch-instructions", 0, 4},
        {"branch-misses", "branch-misses", 0, 5},
        {"bus-cycles", "bus-cycles", 0, 6},
        {"idle-cycles-frontend", "stalled-cycles-frontend", 0, 7},
        {"idle-cycles-backend", "stalled-cycles-backend", 0, 8},
        {"ref-cycles", "ref-cycles", 0, 9},
        {"cpu-clock", "cpu-clock", 1, 0},
        {"task-clock", "task-clock", 1, 1},
        {"faults", "page-faults", 1, 2},
        {"cs", "context-switches", 1, 3},
        {"migrations", "cpu-migrations", 1, 4},
        {"minor-faults", "minor-faults", 1, 5},
        {"major-faults", "major-faults", 1, 6},
        {"alignment-faults", "alignment-faults", 1, 7},
        {"emulation-faults", "emulation-faults", 1, 8},
        {"dummy", "dummy", 1, 9},
        {"l1_dcache_load_misses", "L1-dcache-load-misses", 3, 0x10000},
        {"llc-stores", "LLC-stores", 3, 0x102},
        {"dtlb-prefetch-misses", "dTLB-prefetch-misses", 3, 0x10203},
        {"R01C2", "r01c2", 4, 0x1c2},
        {"r0xffffffffffffffff", "rffffffffffffffff", 4, UINT64_MAX},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct event event = parse(cases[i].typed);

        assert_string_equal(event.name, cases[i].name);
        assert_int_equal(event.type, cases[i].type);
        assert_int_equal(event.config, cases[i].config);
    }
    for (size_t i = 0; events_known_name(i); i++)
        assert_string_equal(parse(events_known_name(i)).name, events_known_name(i));
}

static void modes_restrict(void **state)
{
    struct event user = parse("CPU_CYCLES:U"), kernel = parse("r1:k"), both = parse("cycles:uk");

    (void)state;
    assert_string_equal(user.name, "cycles:u");
    assert_true(user.exclude_kernel && !user.exclude_user);
    assert_string_equal(kernel.name, "r1:k");
    assert_true(kernel.exclude_user && !kernel.exclude_kernel);
    assert_string_equal(both.name, "cycles");
    assert_false(both.exclude_user || both.exclude_kernel);
}

static void a_tasks_total_serves_only_where_it_is_the_same_figure(void **state)
{
    (void)state;
    assert_int_equal(parse("page-faults").source, EVENT_TASK_FAULTS);
    assert_int_equal(parse("page-faults:u").source, EVENT_PERF);
    assert_int_equal(parse("cs:k").source, EVENT_TASK_SWITCHES);
    assert_int_equal(parse("cs:u").source, EVENT_PERF);
    assert_int_equal(parse("task-clock").source, EVENT_TASK_CLOCK);
    assert_int_equal(parse("task-clock:k").source, EVENT_PERF);
    assert_true(parse("task-clock").in_nanoseconds && parse("cpu-clock").in_nanoseconds);
    assert_false(parse("cycles").in_nanoseconds);
}

static void lists_drop_blanks_and_repeats(void **state)
{
    struct event_list list;
    struct failure failure;

    (void)state;
    assert_int_equal(events_parse(" cycles ,\tcs,,CPU-CYCLES, cycles:u,", &list, &failure), 0);
    assert_int_equal(list.count, 3);
    assert_string_equal(list.events[1].name, "context-switches");
    assert_string_equal(list.events[2].name, "cycles:u");
    assert_int_equal(events_parse("r1,r2,r3,r4,r5,r6,r7,r8,r9,ra,rb,rc,r1", &list, &failure), 0);
    assert_int_equal(list.count, EVENTS_MAX);
    assert_refused("r1,r2,r3,r4,r5,r6,r7,r8,r9,ra,rb,rc,rd", "a process can have 12");
}

static void mistakes_are_named(void **state)
{
    char long_name[500] = {0};

    (void)state;
    assert_refused("cycles,instrutcions", "\"instrutcions\"; the nearest name is \"instructions\"");
    assert_refused("CACHE_MISS:u", "nearest name is \"cache-misses\"");
    assert_refused("instr", "nearest name is \"instructions\"");
    assert_refused("pagefaults", "nearest name is \"page-faults\"");
    assert_refused("cycles:pp", "unknown modifier \":pp\"");
    assert_refused("cycles instructions", "commas");
    assert_refused("\033[2J", "byte 0x1b");
    assert_refused("cache\u2013misses", "byte 0xe2");
    assert_refused("r12345678901234567", "unknown event");
    assert_refused(":u", "unknown event");
    assert_refused(" , ", "empty");
    assert_refused(memset(long_name, 'x', sizeof(long_name) - 1), "longer than");
}

/* main has libpfm4 assume a Skylake. The codes are those of Intel's manual. */
static void cpu_specific_names_go_through_libpfm(void **state)
{
    (void)state;
#ifdef __x86_64__
    struct event event = parse("BR-MISP-RETIRED.Conditional:u");

    assert_string_equal(event.name, "br_misp_retired.conditional:u");
    assert_int_equal(event.type, PERF_TYPE_RAW);
    assert_int_equal(event.config & 0xffff, 0x01c5);
    assert_true(event.cpu_specific && event.exclude_kernel && !event.exclude_user);
    event = parse("mem_load_retired:l1_miss");
    assert_int_equal(event.config & 0xffff, 0x08d1);
    assert_false(event.exclude_kernel || event.exclude_user);
    assert_refused("mem_load_retired.l1_mis", "nearest name is \"mem_load_retired.l1_miss\"");
#else
    skip();
#endif
}

static bool make_ratio(const char *one, const char *other)
{
    struct event first = parse(one), second = parse(other);

    return events_make_ratio(&first, &second);
}

static void ratios_need_the_same_mode(void **state)
{
    (void)state;
    assert_true(make_ratio("cycles", "instructions"));
    assert_true(make_ratio("cache-misses:u", "cache-references:u"));
    assert_true(make_ratio("branches", "branch-misses"));
    assert_false(make_ratio("cycles", "instructions:u"));
    assert_false(make_ratio("cycles", "cache-misses"));
    assert_false(make_ratio("cpu-clock", "task-clock"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_have_perfs_codes),
        cmocka_unit_test(modes_restrict),
        cmocka_unit_test(a_tasks_total_serves_only_where_it_is_the_same_figure),
        cmocka_unit_test(lists_drop_blanks_and_repeats),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(cpu_specific_names_go_through_libpfm),
        cmocka_unit_test(ratios_need_the_same_mode),
    };

    setenv("LIBPFM_FORCE_PMU", "skl", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
