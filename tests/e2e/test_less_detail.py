"""Over the limit, the costly probes go and the markers stay."""

import contextlib
import statistics
import time

import pytest
from pytest import approx

from harness import MS, wait_until
from harness.daemon import either_kind_of_uprobe
from harness.gdb import Gdb
from harness.host import first_in_line
from harness.report import NO_ANOMALIES, Report

pytestmark = pytest.mark.service

# Otherwise full detail would return by itself, at a time that depends on the machine's load.
no_trials = pytest.mark.parametrize("perfd", [{"PERFD_TEST_NO_TRIALS": "1"}], indirect=True,
                                    ids=["no-trials"])


@pytest.fixture
def handoffs(launch, ghc):
    command = [ghc.build("Handoffs.hs", "-threaded"), *ghc.event_flags, "+RTS", "-I0", "-RTS"]
    return lambda **how: launch(*command, **how)


def attach(perfd, workload):
    return perfd.call("Attach", pid=workload.pid, options={"max_overhead": None})["process"]


def without(perfd, workload):
    return perfd.traced(workload.pid)["without"]


def work_until_less_detail(perfd, workload):
    """Returns the number of windows."""
    steps = []

    def step():
        steps.append(workload.ask("chan", 5))
        return "slices" in without(perfd, workload)

    wait_until(step, "less detail")
    return 5 * len(steps)


@pytest.mark.parametrize("kind, ms", [("chan", 3000), ("tbqueue", 1000), ("stm", 1000),
                                      ("fork", 1000), ("alloc", 1000)])
def test_every_window_is_counted_and_timed(perfd, handoffs, kind, ms):
    workload = handoffs()
    trips = 1000 * 20 * MS // workload.ask(kind, 20)["cpu_ns"]
    attach(perfd, workload)
    walls_ns = sorted(workload.ask(kind, trips, ms)["walls_ns"])
    report = perfd.report(workload.pid)
    [slow] = perfd.perfctl.json("slow", "--pid", workload.pid, "-n", 10)["slow"]

    assert report.counts() == {"w": len(walls_ns) + 4}
    assert (report["biased"], report["coverage"], report["anomalies"]) == (False, 1, NO_ANOMALIES)
    assert sum(window["metrics"]["wall_ns"] >= ms * MS for window in slow["windows"]) == 4
    # The program's own times include its markers, and whatever else came between two windows.
    row = max(report.rows("w"), key=lambda row: row["count"])
    assert row.stat("wall_ns", "p50") == approx(statistics.median(walls_ns), rel=0.1)
    assert row.stat("wall_ns", "p99") <= 1.1 * (walls_ns + [ms * MS * 2] * 4)[
        (len(walls_ns) + 4) * 99 // 100]
    # An allocator that gets little of a CPU stays under the limit.
    assert kind == "alloc" or "less detail" in perfd.log()


@pytest.mark.parametrize("kind, gone", [("chan", "slices"), ("fork", "forks")])
def test_full_detail_returns_once_it_has_been_paid_for(perfd, handoffs, kind, gone):
    workload, twin = (handoffs(preexec_fn=first_in_line) for _ in range(2))
    probes = attach(perfd, workload)["probes"]
    began_ns = time.monotonic_ns()
    extras_ns = []

    def step():
        own_ns, twin_ns = (each.ask(kind, 1)["cpu_ns"] for each in (workload, twin))
        # Probes make a step ten times as slow. The noise of the many others would drown that.
        extras_ns.append(own_ns - twin_ns if own_ns > 3 * twin_ns else 0)
        entry = perfd.traced(workload.pid)
        return gone in entry["without"] and entry

    assert wait_until(step, "less detail")["probes"] < probes
    wait_until(lambda: not without(perfd, workload), "full detail")
    achieved = sum(extras_ns) / (time.monotonic_ns() - began_ns)
    print(f"achieved {achieved:.2%}")

    assert 0 < achieved < 1.5 * 0.05
    assert perfd.traced(workload.pid)["probes"] == probes
    assert perfd.report(workload.pid).counts() == {"w": len(extras_ns)}


@either_kind_of_uprobe
def test_no_limit_brings_detail_back_at_once_and_no_marker_is_missed(perfd, handoffs):
    workload = handoffs()
    attach(perfd, workload)
    count = work_until_less_detail(perfd, workload)
    workload.send("chan", 4000, 700)
    with perfd.connect() as connection:
        reply = connection.call("Measure", pid=workload.pid, options={"unlimited": True})
        assert not without(perfd, workload)
        count += len(workload.receive()["walls_ns"]) + 4
        assert not Report(connection.call("Windows", span=reply["span"])["report"])["biased"]
    report = perfd.report(workload.pid)

    assert report.counts() == {"w": count} and report["markers"] == 2 * count
    assert (report["coverage"], report["anomalies"]) == (1, NO_ANOMALIES)


@no_trials
def test_status_and_ps_say_what_is_missing_and_why(perfd, perfctl, handoffs):
    workload = handoffs()
    attach(perfd, workload)
    work_until_less_detail(perfd, workload)
    status, listed = (" ".join(perfctl(command).stdout.split()) for command in ("status", "ps"))

    assert "Not probed now: wakeups, slices" in status and "more than the limit" in status
    assert "yes, less detail" in listed
    assert perfd.traced(workload.pid)["without_reason"] == "limit"
    workload.finish()
    perfd.wait_state(workload.pid, "ended")
    assert "Not probed now" not in perfctl("status").stdout


@no_trials
def test_detail_returns_only_once_a_debugger_has_left(perfd, handoffs):
    workload = handoffs()
    attach(perfd, workload)
    count = work_until_less_detail(perfd, workload)
    with contextlib.closing(Gdb()) as gdb, perfd.connect() as connection:
        gdb.attach(workload.pid)
        connection.call("Attach", pid=workload.pid, options={"unlimited": True})
        assert perfd.traced(workload.pid)["without_reason"] == "debugger"
        gdb.leave()
        wait_until(lambda: not without(perfd, workload), "full detail")
    workload.ask("chan", 1)
    assert perfd.report(workload.pid).counts() == {"w": count + 1}
