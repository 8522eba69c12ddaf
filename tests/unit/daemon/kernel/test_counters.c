/* The bookkeeping of counters.c, on a made-up machine that stands in for pmu.c and the BPF map. */
#include "unit.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "kernel/counters.h"
#include "kernel/pmu.h"

#define CPUS 6
#define FDS_MAX 1024

static struct machine {
    bool has_pmu;
    bool offline[CPUS];
    unsigned standing_still; /* a bit for each generic hardware event */
    unsigned opens_left;
    bool pinned_fit;
    uint64_t now_ns;
    struct opened {
        struct pmu_request request;
        struct event event;
        bool dead;
    } opened[FDS_MAX];
    int map[COUNTERS_MAX * CPUS]; /* 0 for no entry */
} machine;

void pmu_scan(const char *directory, struct pmus *pmus)
{
    (void)directory;
    pmus->count = machine.has_pmu;
}

int pmu_open(const struct pmus *pmus, const struct pmu_request *request)
{
    int fd;

    if (request->event->type != PERF_TYPE_SOFTWARE && pmus->count == 0)
        return -ENOENT;
    if (!request->own_thread && request->cpu < CPUS && machine.offline[request->cpu])
        return -ENODEV;
    if (machine.opens_left == 0)
        return -EMFILE;
    machine.opens_left--;
    fd = open("/dev/null", O_RDONLY);
    assert_in_range(fd, 1, FDS_MAX - 1);
    machine.opened[fd] = (struct opened){.request = *request, .event = *request->event};
    return fd;
}

int pmu_read(int fd, struct pmu_reading *reading)
{
    const struct opened *opened = &machine.opened[fd];
    uint64_t time_ns = opened->dead ? 1 : ++machine.now_ns;
    bool still = opened->event.type != PERF_TYPE_HARDWARE ||
                 machine.standing_still & 1U << opened->event.config;

    if (opened->request.pinned && !machine.pinned_fit)
        return -EBUSY;
    *reading = (struct pmu_reading){still ? 0 : time_ns, time_ns, time_ns};
    return 0;
}

int bpf_map_update_elem(int fd, const void *key, const void *value, __u64 flags)
{
    (void)fd, (void)flags;
    machine.map[*(const uint32_t *)key] = *(const int *)value;
    return 0;
}

int bpf_map_delete_elem(int fd, const void *key)
{
    (void)fd;
    machine.map[*(const uint32_t *)key] = 0;
    return 0;
}

static int entry(int id, int cpu)
{
    return machine.map[id * CPUS + cpu];
}

static int entries(void)
{
    int count = 0;

    for (int i = 0; i < COUNTERS_MAX * CPUS; i++)
        count += machine.map[i] != 0;
    return count;
}

static struct counter_set acquire(struct counters *counters, const char *text)
{
    struct event_list list;
    struct counter_set set;
    struct failure failure;

    assert_int_equal(events_parse(text, &list, &failure), 0);
    counters_acquire(counters, &list, &set);
    return set;
}

static void assert_unavailable(const struct counter_set *set, size_t index, const char *words)
{
    assert_int_equal(set->id[index], -1);
    if (!strstr(set->unavailable[index], words))
        fail_msg("no '%s' in '%s'", words, set->unavailable[index]);
}

static int start(void **state)
{
    machine = (struct machine){.has_pmu = true, .opens_left = ~0U, .pinned_fit = true};
    *state = counters_new(-1, CPUS, true);
    return 0;
}

static int stop(void **state)
{
    counters_free(*state);
    return entries();
}

static void processes_share_what_they_have_in_common(void **state)
{
    struct counter_set one = acquire(*state, "page-faults,cycles,r1");
    struct counter_set two = acquire(*state, "r0001,cycles:u");
    int closed = entry(one.id[1], 0);

    assert_int_equal(one.id[0], -1);
    assert_string_equal(one.unavailable[0], "");
    assert_int_equal(one.id[2], two.id[0]);
    assert_int_equal(entries(), 3 * CPUS);
    counters_release(*state, &one);
    counters_release(*state, &one);
    assert_int_equal(entries(), 2 * CPUS);
    assert_int_equal(fcntl(closed, F_GETFD), -1);
    counters_release(*state, &two);
    assert_int_equal(entries(), 0);
}

static void assert_grouped(int leader, int member, int cpu)
{
    assert_int_not_equal(entry(leader, cpu), 0);
    assert_int_equal(machine.opened[entry(member, cpu)].request.group_fd, entry(leader, cpu));
}

static void a_ratio_is_one_group_whoever_asked_first(void **state)
{
    struct counter_set first = acquire(*state, "instructions");
    struct counter_set both = acquire(*state, "cycles,instructions,cycles:u");
    struct counter_set last = acquire(*state, "cycles");
    int leader = first.id[0];

    assert_int_equal(machine.opened[entry(both.id[2], 0)].request.group_fd, -1);
    counters_release(*state, &first);
    counters_release(*state, &both);
    for (int cpu = 0; cpu < CPUS; cpu++)
        assert_grouped(leader, last.id[0], cpu);
    counters_release(*state, &last);
    assert_int_equal(entries(), 0);
}

static void take_offline(int cpu)
{
    machine.offline[cpu] = true;
    for (int id = 0; id < COUNTERS_MAX; id++)
        machine.opened[entry(id, cpu)].dead = true;
}

static void cpus_may_be_missing_and_return(void **state)
{
    struct counter_set filler, leader, member;
    int untouched;

    machine.offline[0] = machine.offline[5] = true;
    /* This gives the member a lower id than its leader. */
    filler = acquire(*state, "r1");
    leader = acquire(*state, "cycles");
    counters_release(*state, &filler);
    member = acquire(*state, "instructions");
    assert_int_equal(entries(), 2 * 4);
    untouched = entry(leader.id[0], 1);

    take_offline(2);
    counters_refresh(*state);
    assert_int_equal(entries(), 2 * 3);

    take_offline(3);
    memset(machine.offline, 0, sizeof(machine.offline));
    counters_refresh(*state);
    for (int cpu = 0; cpu < CPUS; cpu++) {
        assert_false(machine.opened[entry(leader.id[0], cpu)].dead);
        assert_grouped(leader.id[0], member.id[0], cpu);
    }
    assert_int_equal(entry(leader.id[0], 1), untouched);
}

static void what_stands_still_is_unavailable(void **state)
{
    struct counter_set set;

    machine.standing_still = 1 << PERF_COUNT_HW_CPU_CYCLES;
    set = acquire(*state, "cycles,instructions,r1");
    assert_unavailable(&set, 0, "stands still");
    assert_true(set.id[1] >= 0 && set.id[2] >= 0);

    machine.standing_still = ~0U;
    set = acquire(*state, "r2,minor-faults");
    assert_unavailable(&set, 0, "stands still");
    assert_true(set.id[1] >= 0);
}

static void without_times_counters_are_pinned_and_apart(void **state)
{
    struct counters *counters = counters_new(-1, CPUS, false);
    struct counter_set set = acquire(counters, "cycles,instructions");

    (void)state;
    assert_true(machine.opened[entry(set.id[1], 0)].request.pinned);
    assert_int_equal(machine.opened[entry(set.id[1], 0)].request.group_fd, -1);
    machine.pinned_fit = false;
    set = acquire(counters, "r1");
    assert_unavailable(&set, 0, "no hardware counter is free");
    counters_free(counters);
}

static void failures_leave_nothing_open(void **state)
{
    struct counter_set set;

    machine.has_pmu = false;
    machine.opens_left = CPUS - 1;
    set = acquire(*state, "cycles,minor-faults,dummy,cs:u,task-clock:k");
    assert_string_equal(set.unavailable[0], "this machine has no hardware counters");
    assert_unavailable(&set, 1, "out of file descriptors");
    assert_unavailable(&set, 2, "never counts");
    assert_unavailable(&set, 3, "drop the :u");
    assert_unavailable(&set, 4, "user from kernel");
    assert_int_equal(entries(), 0);
}

static void the_host_has_a_limit(void **state)
{
    struct counter_set set;
    char name[16];

    for (int i = 0; i < COUNTERS_MAX; i++) {
        snprintf(name, sizeof(name), "r%x", i);
        assert_int_equal(acquire(*state, name).id[0], i);
    }
    set = acquire(*state, "cycles,r5");
    assert_unavailable(&set, 0, "64 different events");
    assert_int_equal(set.id[1], 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(processes_share_what_they_have_in_common, start, stop),
        cmocka_unit_test_setup_teardown(a_ratio_is_one_group_whoever_asked_first, start, stop),
        cmocka_unit_test_setup_teardown(cpus_may_be_missing_and_return, start, stop),
        cmocka_unit_test_setup_teardown(what_stands_still_is_unavailable, start, stop),
        cmocka_unit_test_setup_teardown(without_times_counters_are_pinned_and_apart, start, stop),
        cmocka_unit_test_setup_teardown(failures_leave_nothing_open, start, stop),
        cmocka_unit_test_setup_teardown(the_host_has_a_limit, start, stop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
