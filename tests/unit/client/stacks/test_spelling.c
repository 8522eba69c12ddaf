#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/demangle.h"
#include "stacks/haskell_symbol.h"
#include "stacks/symbols.h"

static void check(char *(*spell)(const char *), const char *symbol, const char *expected)
{
    char *name = spell(symbol);

    assert_string_equal(name ? name : "(none)", expected ? expected : "(none)");
    free(name);
}

static char *of_binding(const char *binding)
{
    return haskell_symbol_of_binding("Main", binding);
}

static char *of_table(const char *table)
{
    return haskell_symbol_of_table("Main", table);
}

static void test_a_worker_reads_as_its_function_from_every_source(void **state)
{
    (void)state;
    check(of_binding, "$wfib", "Main.fib");
    check(of_binding, "<$>", "Main.<$>");
    check(of_table, "$wfib_info", "Main.fib");
    check(of_table, "$wfib_r2I7_info", "Main.fib");
    check(of_table, "$s$wfib_r2I7_info", "Main.$sfib");
    check(of_table, "$wgo_s1Ab_info", "Main.go_s1Ab");
    check(of_table, "go_right_info", "Main.go_right");
    check(of_table, "block_c1Ab_info", NULL);
    check(of_table, "_info", NULL);
}

static void test_haskell_symbols_read_as_their_source(void **state)
{
    static const char *const cases[][2] = {
        {"Main_zdwfib_info", "Main.fib"},
        {"base_GHCziBase_zpzp_info", "GHC.Base.++"},
        {"HUnitzm1zi6_TestziHUnit_runzuallzq_slow", "Test.HUnit.run_all'"},
        {"base_GHCziShow_zdwzdcshowsPrec_info", "GHC.Show.$cshowsPrec"},
        {"ghczmprim_GHCziTypes_Izh_con_info", "GHC.Types.I#"},
        {"ghczmprim_GHCziTuple_Z3T_con_info", "GHC.Tuple.(,,)"},
        {"ghczmprim_GHCziTypes_ZMZN_con_info", "GHC.Types.[]"},
        {"ZZoo_zzipz3bbUz0e9U_info", "Zoo.zipλé"},
        {"_Main_zdwgo_s2kw_entry", "Main.go_s2kw"},
        {"_Main_zdwchurn_r37K_entry", "Main.churn"},
        {"base_GHCziList_dropzuzdszdwunsafeDrop_info", "GHC.List.drop_$sunsafeDrop"},
        {"Main_zzdw_info", "Main.zdw"},
        {"s1Ab_info", NULL},
        {"stg_IND_STATIC_info", NULL},
        {"get_cpu_info", NULL},
        {"Main_z_info", NULL},
        {"Main_Z99999999T_info", NULL},
    };

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
        check(haskell_symbol_decode, cases[i][0], cases[i][1]);
    assert_true(haskell_symbol_is_code("stg_ap_p_fast"));
    assert_false(haskell_symbol_is_code("stg_exit"));
    assert_false(haskell_symbol_is_code("__gmpn_addmul_1"));
}

static void test_copies_of_a_function_share_its_name(void **state)
{
    (void)state;
    check(symbols_readable_name, "parse.constprop.0.isra.0", "parse");
    check(symbols_readable_name, "memcpy@@GLIBC_2.14", "memcpy");
    check(symbols_readable_name, "runtime.main", "runtime.main");
    check(symbols_readable_name, "_ZN4shop3payEi.cold", "shop::pay");
    check(symbols_readable_name, "_ZN4shop3pay17h0123456789abcdefE.llvm.42", "shop::pay");
    check(symbols_readable_name, "_RNvCs1234_4shop3pay", "shop::pay");
}

static void test_a_name_that_doubles_is_cut(void **state)
{
    char symbol[1024] = "_Z1fI1AIiiE";
    size_t length = strlen(symbol);

    (void)state;
    for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        length += snprintf(symbol + length, 16, "S0_IS%c_S%c_E", *digit, *digit);
    snprintf(symbol + length, 4, "Evv");

    char *name = symbols_readable_name(symbol);

    assert_int_equal(strlen(name), DEMANGLE_BYTES_MAX);
    assert_string_equal(name + DEMANGLE_BYTES_MAX - 3, "...");
    free(name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_worker_reads_as_its_function_from_every_source),
        cmocka_unit_test(test_haskell_symbols_read_as_their_source),
        cmocka_unit_test(test_copies_of_a_function_share_its_name),
        cmocka_unit_test(test_a_name_that_doubles_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
