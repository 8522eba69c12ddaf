#include "session/limiting.h"

#include <sys/param.h>

#include "lib/log.h"
#include "lib/proc.h"
#include "lib/test_switch.h"
#include "lib/timer.h"
#include "session/parts.h"
#include "session/session.h"

static void give_up_detail(struct session *session)
{
    if (!session->guard.backoff_ns)
        log_info("process %d: its probes cost more than %g%%, so it is traced in less detail",
                 session->tracee.pid, session->guard.percent);
    guard_give_up(&session->guard);
    if (test_switch("PERFD_TEST_NO_TRIALS"))
        session->guard.trial_ns += 3600 * NS_PER_S;
}

static void lift(struct session *session)
{
    struct tracee *tracee = &session->tracee;

    if (!session->guard.lifts)
        log_info("process %d: its probes cost more than %g%%, so it is traced in bursts",
                 tracee->pid, session->guard.percent);
    __atomic_store_n(&tracee->state->epoch, 0, __ATOMIC_SEQ_CST);
    coverage_lose(&session->coverage, clock_now_ns());
    probe_set_replace(&session->probes, NULL);
    timer_start(session->pause_timer,
                guard_lift(&session->guard, totals_cpu_ns(&session->totals)) / 1000);
    tracee_report(tracee, LIFE_LIFTED);
}

/* Cheaper probes take a scan, which can fail. */
static bool keeps_costly_probes(const struct session *session)
{
    return session->probes.scan_failure.code && !(session->tracee.life.needs & NEED_SCAN) &&
           (session->guard.too_costly & ~session->tracee.state->missing_detail);
}

void limiting_review(struct session *session)
{
    struct guard *guard = &session->guard;
    struct guard_reading now = session_read_cost(session);
    enum guard_verdict verdict = guard_settle(guard, now);

    if (keeps_costly_probes(session))
        verdict = GUARD_LIFT;
    /* The probes would stay and cost as before, with nothing to show for it. */
    if ((verdict == GUARD_LESS_DETAIL || verdict == GUARD_LIFT) &&
        proc_debugger(session->tracee.pid))
        guard_overrule(guard);
    else if (verdict == GUARD_LESS_DETAIL)
        give_up_detail(session);
    else if (verdict == GUARD_LIFT)
        lift(session);
    probe_set_leave_out(&session->probes, guard->too_costly);
    /* A process that has come to rest brings no review of itself. */
    if (guard->too_costly)
        timer_start(session->detail_timer,
                    MAX(metric_gain(now.time_ns, guard->trial_ns), GUARD_SAVINGS_NS) / 1000);
}
