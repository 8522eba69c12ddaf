#include "unit.h"

#include <string.h>

#include "lib/identity.h"
#include "lib/memory.h"

#define ID "0123456789abcdef00112233445566778899aabbccddeeff0123456789abcdef"

static void cgroups_give_unit_and_container(void **state)
{
    static const struct {
        const char *text, *cgroup, *unit, *container;
    } cases[] = {
        {"0::/system.slice/a.service\n", "/system.slice/a.service", "a.service", ""},
        {"0::/user@1.service/app.slice/b.scope/c", "/user@1.service/app.slice/b.scope/c", "b.scope",
         ""},
        {"0::/docker-" ID ".scope\n", "/docker-" ID ".scope", "docker-" ID ".scope",
         "0123456789ab"},
        {"10:cpu:/x.service\n0::/kubepods/" ID "\n", "/kubepods/" ID, "", "0123456789ab"},
        {"2:cpu:/\n1:name=systemd:/a.service\n0::/b.service\n", "/a.service", "a.service", ""},
        {"0::/.service/a.services/0123456789abcdef\n", "/.service/a.services/0123456789abcdef", "",
         ""},
        {"0::/../a:b.service\n", "/../a:b.service", "a:b.service", ""},
        {"0::/a.service\n", "/a.service", "a.service", ""},
        {"0::/\n", "/", "", ""},
        {"10:cpu:/a.service\n", "", "", ""},
        {"", "", "", ""},
    };
    struct identity identity;

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        identity_parse_cgroups(cases[i].text, &identity);
        assert_string_equal(identity.cgroup, cases[i].cgroup);
        assert_string_equal(identity.unit, cases[i].unit);
        assert_string_equal(identity.container, cases[i].container);
    }
}

static void a_long_path_is_cut(void **state)
{
    char text[4096] = "0::/a.service/";
    struct identity identity;

    (void)state;
    memset(text + strlen(text), 'x', 4000);
    identity_parse_cgroups(text, &identity);
    assert_int_equal(strlen(identity.cgroup), sizeof(identity.cgroup) - 1);
    assert_string_equal(identity.unit, "a.service");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cgroups_give_unit_and_container),
        cmocka_unit_test(a_long_path_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
