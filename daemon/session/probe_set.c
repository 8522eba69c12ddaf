#include "session/probe_set.h"

#include <stdlib.h>

#include "lib/memory.h"
#include "lib/proc.h"
#include "lib/test_switch.h"
#include "lib/timer.h"
#include "session/debuggers.h"

struct retiring {
    struct job job;
    struct tracee *tracee;
    struct probes *probes;
};

static int on_debugger_poll(sd_event_source *source, uint64_t due_us, void *context)
{
    struct tracee *tracee = context;

    (void)due_us;
    if (tracee_is_traced(tracee) && proc_debugger(tracee->pid))
        timer_start(source, DEBUGGER_POLL_US);
    else
        tracee_report(tracee, LIFE_PROBES_LOST);
    return 0;
}

int probe_set_init(struct probe_set *set, struct tracee *tracee)
{
    set->tracee = tracee;
    return timer_new(tracee->manager->loop, DEBUGGER_POLL_US / 10, on_debugger_poll, tracee,
                     &set->debugger_timer);
}

void probe_set_clear(struct probe_set *set)
{
    sd_event_source_disable_unref(set->debugger_timer);
    if (set->program != set->target)
        target_free(set->program);
    target_free(set->target);
}

void probe_set_take_target(struct probe_set *set, struct target *target)
{
    struct target *old_target = set->target, *old_program = set->program;

    set->target = target;
    if (target_is_traceable(target) || !old_program || !target_is_traceable(old_program))
        set->program = target;
    if (old_program != set->program && old_program != old_target)
        target_free(old_program);
    if (old_target != set->program)
        target_free(old_target);
}

static unsigned forced_out(void)
{
    return (test_switch("PERFD_TEST_NO_WAKEUPS") ? DETAIL_WAKEUPS : 0) |
           (test_switch("PERFD_TEST_NO_SLICES") ? DETAIL_SLICES : 0) |
           (test_switch("PERFD_TEST_NO_COLLECTIONS") ? DETAIL_COLLECTIONS : 0) |
           (test_switch("PERFD_TEST_NO_FORKS") ? DETAIL_FORKS : 0) |
           (test_switch("PERFD_TEST_NO_SWITCHES") ? DETAIL_SWITCHES : 0);
}

void probe_set_leave_out(struct probe_set *set, unsigned too_costly)
{
    unsigned left_out = detail_with_earlier(too_costly | set->unneeded_detail | forced_out());
    unsigned changed = left_out ^ set->left_out;

    if (!changed)
        return;
    set->left_out = left_out;
    if (!set->target || set->tracee->life.job == JOB_SCAN || target_detail(set->target) ||
        (changed & DETAIL_SWITCHES))
        tracee_report(set->tracee, LIFE_CODE_CHANGED);
}

void probe_set_skip_markers(struct probe_set *set, bool skips)
{
    bool returns = set->skips_markers && !skips && !set->wants_markers;

    set->skips_markers = skips;
    if (returns)
        tracee_report(set->tracee, LIFE_CODE_CHANGED);
}

static void run_retiring(struct job *job)
{
    struct retiring *retiring = (struct retiring *)job;

    if (probes_close_unless_debugged(retiring->probes))
        retiring->probes = NULL;
}

static void finish_retiring(struct job *job)
{
    struct retiring *retiring = (struct retiring *)job;

    if (retiring->probes)
        debuggers_keep(retiring->tracee->manager->debuggers, retiring->probes);
    tracee_report(retiring->tracee, LIFE_RETIRED);
    free(retiring);
}

void probe_set_retire(struct probe_set *set, struct probes *probes)
{
    struct retiring *retiring;

    if (!probes)
        return;
    retiring = memory_zeroed(1, sizeof(*retiring));
    *retiring =
        (struct retiring){{.run = run_retiring, .done = finish_retiring}, set->tracee, probes};
    tracee_report(set->tracee, LIFE_RETIRING);
    pool_submit(set->tracee->manager->closers, &retiring->job);
}

void probe_set_replace(struct probe_set *set, struct probes *probes)
{
    probes_yield_to(set->live, probes);
    probe_set_retire(set, set->live);
    set->live = probes;
}

void probe_set_await_debugger(struct probe_set *set, bool in_the_way)
{
    set->met_debugger |= in_the_way;
    if (in_the_way)
        timer_ensure(set->debugger_timer, DEBUGGER_POLL_US);
    else
        timer_stop(set->debugger_timer);
}
