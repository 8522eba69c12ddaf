#include "unit.h"

#include <errno.h>
#include <string.h>

#include "rules/rule.h"

static const struct identity shop = {.uid = 33,
                                     .comm = "worker",
                                     .exe = "/srv/releases/7/bin/app",
                                     .unit = "shop@a\\x2db.service",
                                     .cgroup = "/system.slice/shop@a\\x2db.service/payload"};

#define MATCH(...) rule_find(&(struct rule){__VA_ARGS__}, 1, &shop)

static void each_key_matches_as_documented(void **state)
{
    (void)state;
    assert_non_null(MATCH(.exe = "/srv/releases/7/bin/app"));
    assert_non_null(MATCH(.exe = "/srv/*/app"));
    assert_non_null(MATCH(.comm = "w?rk[e]r"));
    assert_non_null(MATCH(.unit = "shop@*"));
    assert_non_null(MATCH(.unit = "shop@a\\x2db"));
    assert_non_null(MATCH(.unit = "shop@a\\x2db.service"));
    assert_non_null(MATCH(.cgroup = "/system.slice"));
    assert_non_null(MATCH(.cgroup = "*/payload"));
    assert_non_null(MATCH(.cgroup = "*"));
    assert_non_null(MATCH(.has_user = true, .uid = 33));
    assert_non_null(MATCH(.exe = "*", .comm = "worker", .unit = "*"));

    assert_null(MATCH(.exe = "/srv/releases"));
    assert_null(MATCH(.exe = "*/ap"));
    assert_null(MATCH(.comm = "work"));
    assert_null(MATCH(.comm = "Worker"));
    assert_null(MATCH(.unit = "shop"));
    assert_null(MATCH(.unit = "*.scope"));
    assert_null(MATCH(.cgroup = "/system"));
    assert_null(MATCH(.cgroup = "/payload"));
    assert_null(MATCH(.has_user = true, .uid = 0));
    assert_null(MATCH(.exe = "*", .comm = "worker", .unit = "other"));
}

static void what_a_process_lacks_matches_no_pattern(void **state)
{
    static const struct identity kernel_thread = {.comm = "kworker"}, no_unit = {.exe = "/a"};
    static const struct rule rules[] = {{.unit = "*"}, {.name = "all"}};

    (void)state;
    assert_null(rule_find(rules, 2, &kernel_thread));
    assert_ptr_equal(rule_find(rules, 2, &no_unit), rules + 1);
    assert_ptr_equal(rule_find(rules, 2, &shop), rules);
}

static void a_service_is_named_by_rule_unit_or_process(void **state)
{
    static const struct identity in_scope = {.comm = "app", .unit = "session-3.scope"};
    static const struct rule named = {.service = "front"}, unnamed = {.name = "rule"};
    char service[RULE_TEXT_MAX];

    (void)state;
    rule_service(&named, &shop, service);
    assert_string_equal(service, "front");
    rule_service(&unnamed, &shop, service);
    assert_string_equal(service, "shop@a\\x2db");
    rule_service(NULL, &in_scope, service);
    assert_string_equal(service, "app");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_key_matches_as_documented),
        cmocka_unit_test(what_a_process_lacks_matches_no_pattern),
        cmocka_unit_test(a_service_is_named_by_rule_unit_or_process),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
