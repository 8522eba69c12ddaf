#include "unit.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernel/pmu.h"

static void put(const char *sysfs, const char *pmu, const char *attribute, const char *text)
{
    char path[PATH_MAX];
    FILE *file;

    snprintf(path, sizeof(path), "%s/%s", sysfs, pmu);
    mkdir(path, 0700);
    snprintf(path, sizeof(path), "%s/%s/%s", sysfs, pmu, attribute);
    file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static int make_sysfs(void **state)
{
    char *sysfs = strdup("/tmp/perfd-sysfs-XXXXXX");

    assert_non_null(mkdtemp(sysfs));
    put(sysfs, "software", "type", "1");
    put(sysfs, "uncore_imc", "type", "14");
    put(sysfs, "uncore_imc", "cpumask", "0");
    *state = sysfs;
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_sysfs(void **state)
{
    int result = nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);

    free(*state);
    return result;
}

static void assert_asks(const struct pmus *pmus, struct event event, unsigned cpu, uint32_t type,
                        uint64_t config)
{
    struct perf_event_attr attr;

    assert_int_equal(pmu_describe(pmus, &event, cpu, &attr), 0);
    assert_int_equal(attr.type, type);
    assert_int_equal(attr.config, config);
}

static const struct event instructions = {.type = PERF_TYPE_HARDWARE, .config = 1};
static const struct event l1_misses = {.type = PERF_TYPE_HW_CACHE, .config = 0x10000};
static const struct event raw = {.type = PERF_TYPE_RAW, .config = 0xc0};
static const struct event faults = {.type = PERF_TYPE_SOFTWARE, .config = 5};

static void other_pmus_are_not_cores(void **state)
{
    struct pmus pmus;

    pmu_scan(*state, &pmus);
    assert_int_equal(pmus.count, 0);
    pmu_scan("/nonexistent", &pmus);
    assert_int_equal(pmus.count, 0);
}

static void one_core_type_takes_events_as_they_are(void **state)
{
    struct pmus pmus;

    put(*state, "cpu", "type", "4");
    pmu_scan(*state, &pmus);
    assert_int_equal(pmus.count, 1);
    assert_asks(&pmus, instructions, 300, PERF_TYPE_HARDWARE, 1);
    assert_asks(&pmus, raw, 0, PERF_TYPE_RAW, 0xc0);
}

static void a_hybrid_cpu_is_asked_by_core_type(void **state)
{
    struct event big_only = {.type = 4, .config = 0x1c5, .cpu_specific = true};
    struct perf_event_attr attr;
    struct pmus pmus;

    put(*state, "cpu_atom", "type", "10");
    put(*state, "cpu_atom", "cpus", "16-19,23,8190-4000000000");
    put(*state, "cpu_core", "type", "4");
    put(*state, "cpu_core", "cpus", "0,2-11");
    pmu_scan(*state, &pmus);
    assert_int_equal(pmus.count, 2);
    assert_string_equal(pmus.list[0].name, "cpu_core");

    assert_asks(&pmus, instructions, 11, PERF_TYPE_HARDWARE, 0x400000001);
    assert_asks(&pmus, instructions, 16, PERF_TYPE_HARDWARE, 0xa00000001);
    assert_asks(&pmus, l1_misses, 23, PERF_TYPE_HW_CACHE, 0xa00010000);
    assert_asks(&pmus, raw, 0, 4, 0xc0);
    assert_asks(&pmus, raw, 19, 10, 0xc0);
    assert_asks(&pmus, faults, 19, PERF_TYPE_SOFTWARE, 5);
    assert_asks(&pmus, big_only, 2, 4, 0x1c5);
    assert_int_equal(pmu_describe(&pmus, &big_only, 16, &attr), -ENOENT);
    assert_int_equal(pmu_describe(&pmus, &instructions, 1, &attr), -ENOENT);
    assert_int_equal(pmu_describe(&pmus, &instructions, 20, &attr), -ENOENT);
    assert_int_equal(pmu_describe(&pmus, &instructions, PMU_CPUS_MAX, &attr), -ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(other_pmus_are_not_cores, make_sysfs, remove_sysfs),
        cmocka_unit_test_setup_teardown(one_core_type_takes_events_as_they_are, make_sysfs,
                                        remove_sysfs),
        cmocka_unit_test_setup_teardown(a_hybrid_cpu_is_asked_by_core_type, make_sysfs,
                                        remove_sysfs),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
