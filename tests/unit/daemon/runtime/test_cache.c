#include "unit.h"

#include "lib/memory.h"
#include "runtime/cache.h"

static void put(struct target_cache *cache, struct stat file, const struct stat *debug,
                size_t sites)
{
    struct findings findings = {.sites = memory_zeroed(sites, sizeof(struct site)),
                                .site_count = sites};

    cache_put(cache, &file, debug, &(struct question){0}, &findings);
    findings_clear(&findings);
}

/* The number of sites, or 0 if the file is not there. */
static size_t get(struct target_cache *cache, struct stat file, const struct stat *debug)
{
    struct findings findings = {0};
    size_t sites =
        cache_get(cache, &file, debug, &(struct question){0}, &findings) ? findings.site_count : 0;

    findings_clear(&findings);
    return sites;
}

static void a_changed_file_or_another_debug_file_misses(void **state)
{
    struct target_cache *cache = target_cache_new();
    const struct stat debug = {.st_ino = 9};

    (void)state;
    put(cache, (struct stat){.st_ino = 1}, NULL, 3);
    assert_int_equal(get(cache, (struct stat){.st_ino = 1}, NULL), 3);
    assert_int_equal(get(cache, (struct stat){.st_ino = 1, .st_dev = 1}, NULL), 0);
    assert_int_equal(get(cache, (struct stat){.st_ino = 1, .st_size = 1}, NULL), 0);
    assert_int_equal(get(cache, (struct stat){.st_ino = 1, .st_ctim.tv_nsec = 1}, NULL), 0);
    assert_int_equal(get(cache, (struct stat){.st_ino = 1}, &debug), 0);
    put(cache, (struct stat){.st_ino = 1}, &debug, 5);
    assert_int_equal(get(cache, (struct stat){.st_ino = 1}, &debug), 5);
    assert_int_equal(get(cache, (struct stat){.st_ino = 1}, NULL), 3);
    target_cache_free(cache);
}

static void expect_limit(size_t files, size_t sites)
{
    struct target_cache *cache = target_cache_new();

    for (size_t i = 0; i < files; i++)
        put(cache, (struct stat){.st_ino = i}, NULL, sites);
    assert_int_equal(get(cache, (struct stat){.st_ino = 0}, NULL), sites);
    put(cache, (struct stat){.st_ino = files}, NULL, sites);
    for (size_t i = 0; i <= files; i++)
        assert_int_equal(get(cache, (struct stat){.st_ino = i}, NULL), i == 1 ? 0 : sites);
    target_cache_free(cache);
}

static void the_least_recently_used_goes_at_either_limit(void **state)
{
    (void)state;
    expect_limit(CACHE_ENTRIES_MAX, 1);
    expect_limit(CACHE_SITES_MAX / SITES_MAX, SITES_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_file_or_another_debug_file_misses),
        cmocka_unit_test(the_least_recently_used_goes_at_either_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
