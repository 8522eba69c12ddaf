#include "unit.h"

#include <perfmark.h>
#include <unistd.h>

#include "lib/metric.h"
#include "runtime/ghc/facts.h"
#include "runtime/survey.h"

/* This program, which has a marker and no Haskell. */
static int scan_self(void **state)
{
    static const struct wanted nothing;
    struct target_cache *cache = target_cache_new();
    struct failure failure;
    struct target *target;
    int error = survey_process(cache, getpid(), &(struct target_request){.wanted = &nothing},
                               &target, &failure);

    perfmark_point("scanned");
    target_cache_free(cache);
    *state = target;
    return error;
}

static int free_target(void **state)
{
    target_free(*state);
    return 0;
}

static void add_ghc(struct target *target, struct ghc_facts facts)
{
    struct runtime *ghc = target->runtimes[RUNTIME_ghc];

    ghc->present = true;
    ((struct ghc_process *)ghc)->facts = facts;
    assert_int_equal(ghc->ops->finish_scan(ghc, &(struct runtime_scan){.pid = getpid()}, NULL), 0);
}

static void an_absent_runtime_offers_nothing(void **state)
{
    assert_true(target_is_traceable(*state));
    assert_string_equal(target_runtime(*state)->ops->name, "native");
    assert_int_equal(target_runtime(*state)->marker_use, MARKERS_USED);
    assert_int_equal(target_needs_met(*state, THREAD_HASKELL), NEEDS_GC);
    assert_string_equal(target_runtime(NULL)->ops->name, "native");
}

static void what_a_runtime_lacks_has_its_reason_and_spares_other_threads(void **state)
{
    add_ghc(*state, (struct ghc_facts){.no_gc = "no collector"});
    assert_string_equal(target_traced_runtime(*state)->ops->name, "ghc");
    assert_int_equal(target_needs_met(*state, THREAD_HASKELL),
                     NEEDS_HASKELL | NEEDS_ALLOC | NEEDS_FORKS | NEEDS_WAKEUPS);
    assert_int_equal(target_needs_met(*state, THREAD_OS), NEEDS_GC | NEEDS_FORKS);
    assert_string_equal(target_why_unmet(*state, NEEDS_HASKELL | NEEDS_GC), "no collector");
    assert_null(target_why_unmet(*state, NEEDS_HASKELL | NEEDS_ALLOC));
}

static void a_refused_runtime_is_named_but_not_traced(void **state)
{
    add_ghc(*state, (struct ghc_facts){.refused = "unknown", .marker_use = MARKERS_USED});
    assert_string_equal(target_runtime(*state)->refused, "unknown");
    assert_int_equal(target_runtime(*state)->marker_use, MARKERS_UNUSED);
    assert_string_equal(target_traced_runtime(*state)->ops->name, "native");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, scan_self, free_target)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_absent_runtime_offers_nothing),
        TEST(what_a_runtime_lacks_has_its_reason_and_spares_other_threads),
        TEST(a_refused_runtime_is_named_but_not_traced),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
