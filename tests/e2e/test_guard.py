"""The limit on overhead, against the workload's own clock."""

import statistics
import time

import pytest
from pytest import approx

from harness import wait_until
from harness.build import build_c
from harness.host import files_with_changed_code, first_in_line
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.service


@pytest.fixture(params=["c", "haskell"])
def workload(request, launch, ghc):
    """It must get enough of a CPU to pass its limit."""
    command = [build_c("load.c")] if request.param == "c" else \
        [ghc.build("Load.hs", "-threaded"), *ghc.event_flags, "+RTS", "-I0"]
    return launch(*command, preexec_fn=first_in_line)


def guard(perfd, workload, percent):
    perfd.call("Attach", pid=workload.pid, options={"max_overhead": percent} if percent else {})


def live_share(report):
    """The coverage, without what lost markers took from it."""
    return report["coverage"] * (1 + report["anomalies"]["lost"] / report["markers"])


def work_until(perfd, workload, state, work):
    wait_until(lambda: (work(), perfd.traced(workload.pid)["state"])[1] == state, state)


def test_the_overhead_stays_near_the_limit(perfd, workload):
    guard(perfd, workload, 2)
    began_ns = time.monotonic_ns()
    steps = []

    def work():
        own = workload.ask("pace", 30)
        entry = perfd.traced(workload.pid)
        seen = entry["markers"] + entry["lost"] - sum(step["seen"] for step in steps)
        steps.append({**own, "seen": seen})

    # Whole cycles, so that each burst is paid for by its pause.
    for state in ("paused", "tracing") * 2:
        work_until(perfd, workload, state, work)
    report = perfd.report(workload.pid)
    achieved = sum(step["extra_ns"] for step in steps if step["seen"]) \
        / (time.monotonic_ns() - began_ns)
    traced = [step for step in steps if step["seen"] == step["markers"]]
    print(f"achieved {achieved:.2%}, estimated {report['overhead']:.2%}, "
          f"coverage {report['coverage']:.2%}")

    # On a busy machine the workload idles between steps, and so can stay well below the limit.
    assert achieved < 1.5 * 0.02
    assert report["overhead"] == approx(achieved, rel=0.5)
    duration_ns = report["span"]["duration_ns"]
    assert sum(step["wall_ns"] for step in traced) <= live_share(report) * duration_ns \
        <= duration_ns - sum(step["wall_ns"] for step in steps if not step["seen"])
    assert report["biased"] and report["coverage"] < 1


def test_no_window_spans_a_pause(perfd, perfctl, workload):
    guard(perfd, workload, 0.5)
    workload.ask("start", "long")
    wait_until(lambda: workload.ask("pace", 20) and not files_with_changed_code(workload.pid),
               "the probes to be lifted")
    perfd.wait_state(workload.pid, "tracing")
    workload.ask("end", "long")
    workload.ask("start", "short")
    workload.ask("end", "short")
    report = perfctl.windows(workload.pid)
    anomalies = report["anomalies"]

    assert not report.rows("long") and report.tag("long")["cut"] == 1
    assert report.counts()["short"] == 1
    assert 2 * sum(report.counts().values()) + anomalies["cut"] + anomalies.get("broken", 0) \
        + sum(tag.get("late_ends", 0) for tag in report["tags"]) == report["markers"]
    assert report["biased"] and any("biased" in note for note in report["notes"])
    table = perfctl("windows", "--pid", workload.pid)
    assert "biased" in table.stdout + table.stderr
    service, = perfd.call("Services")["services"]
    assert service["cut"] == anomalies["cut"] and service["covered_ns"] < service["traced_ns"]

    perfctl("reset", "--pid", workload.pid)
    report = perfctl.windows(workload.pid)
    assert (report["biased"], report["coverage"], report["anomalies"]) == (False, 1, NO_ANOMALIES)


def test_p99_holds_while_windows_are_short_beside_a_burst(perfd, workload):
    guard(perfd, workload, 0.5)
    long_ns = []
    for state in ("paused", "tracing", "paused"):
        work_until(perfd, workload, state, lambda: long_ns.extend(workload.ask("mix", 10, 500)))
    report = perfd.report(workload.pid)
    row = report.row("w")

    assert report["biased"] and row["count"] < 50 * len(long_ns)
    # One window in 50 is long, so p99 is the median of those.
    assert row.stat("cpu_ns", "p99") == approx(statistics.median(long_ns), rel=0.05)
    assert row.stat("cpu_ns", "p90") < 100_000


@pytest.mark.parametrize("percent, batches", [(5, 5), (None, 500)], ids=["light", "no-limit"])
def test_the_guard_stays_out_of_the_way(perfd, workload, percent, batches):
    guard(perfd, workload, percent)
    workload.ask("pace", batches)
    report = perfd.report(workload.pid)

    assert report["markers"] + report["anomalies"]["lost"] == 200 * batches
    assert (report["biased"], live_share(report)) == (False, approx(1, abs=1e-9))
    assert perfd.traced(workload.pid)["overhead"] > 0


@pytest.mark.parametrize("end", ["detach", "exit", "stop"])
def test_a_pause_delays_no_end(perfd, launch, end):
    workload = launch(build_c("load.c"))
    guard(perfd, workload, 0.01)
    work_until(perfd, workload, "paused", lambda: workload.ask("pace", 100))
    if end == "detach":
        perfd.call("Detach", pid=workload.pid)
        assert perfd.traced(workload.pid) is None
    elif end == "stop":
        perfd.stop()
    else:
        workload.finish()
        perfd.wait_state(workload.pid, "ended")
        assert perfd.report(workload.pid)["biased"]
