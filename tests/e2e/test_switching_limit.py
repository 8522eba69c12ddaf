"""Programs that switch OS threads all the time keep their windows under the limit."""

import os
import statistics

import pytest
from pytest import approx

from harness import BUILD, MS, wait_until
from harness.build import build_c
from harness.host import first_in_line
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.service


def assert_whole(report, count):
    assert report.counts() == {"w": count}
    assert (report["biased"], report["coverage"], report["anomalies"]) == (False, 1, NO_ANOMALIES)


def on_one_cpu():
    """There a switch takes least time, so that metering it costs most."""
    first_in_line()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


@pytest.mark.parametrize("kind", ["chan", "tbqueue"])
def test_handoffs_with_the_bound_main_thread(perfd, launch, ghc, kind):
    workload = launch(ghc.build("Handoffs.hs", "-threaded"), *ghc.event_flags, "+RTS", "-I0",
                      preexec_fn=on_one_cpu)
    trips = 100 * MS // int(statistics.median(workload.ask("bound", kind, 100, 50)["walls_ns"]))
    perfd.call("Attach", pid=workload.pid, options={"max_overhead": None})
    walls_ns = workload.ask("bound", kind, max(trips, 50), 2000)["walls_ns"]
    report = perfd.report(workload.pid)

    assert_whole(report, len(walls_ns) + 4)
    assert "slices" in report["reduced"] and "switches" not in report["reduced"]


def test_a_native_program_under_the_default_limit(perfd, launch):
    workload = launch(build_c("switching.c"), preexec_fn=first_in_line)
    perfd.call("Attach", pid=workload.pid, options={"max_overhead": None})
    walls_ns = workload.ask("pass", 2000, 1000)["walls_ns"]
    report = perfd.report(workload.pid)

    assert_whole(report, 2000)
    assert report.row("w").stat("wall_ns", "p50") == approx(statistics.median(walls_ns), rel=0.1)


@pytest.mark.parametrize("perfd", [{"PERFD_TEST_NO_TRIALS": "1"}], indirect=True, ids=["no-trials"])
def test_cpu_time_is_absent_without_switches_and_right_once_they_return(perfd, launch):
    workload = launch(build_c("switching.c"), preexec_fn=first_in_line)
    perfd.call("Attach", pid=workload.pid, options={"max_overhead": 1})
    wait_until(lambda: workload.ask("pass", 10, 10_000)
               and perfd.traced(workload.pid)["without"] == ["switches"], "less detail")
    perfd.call("Reset", pid=workload.pid)
    missed = perfd.traced(workload.pid)["missed_switches"]
    workload.ask("pass", 20, 10_000)
    report = perfd.report(workload.pid)

    assert_whole(report, 20)
    assert report.row("w")["reduced"]["switches"] == 20
    assert not {"cpu_ns", "blocked_ns", "runqueue_ns"} & report.row("w")["metrics"].keys()
    assert "cpu_in_windows_ns" not in report["process"]
    assert perfd.traced(workload.pid)["missed_switches"] == missed
    table = perfd.perfctl("windows", "--pid", workload.pid)
    assert "context switches were not metered" in " ".join((table.stdout + table.stderr).split())

    perfd.call("Attach", pid=workload.pid, options={"unlimited": True})
    wait_until(lambda: not perfd.traced(workload.pid)["without"], "full detail")
    perfd.call("Reset", pid=workload.pid)
    own = workload.ask("pass", 5, 20_000)
    report = perfd.report(workload.pid)
    assert "reduced" not in report
    assert report.row("w").stat("cpu_ns", "total") == approx(own["cpu_ns"], rel=0.1)


@pytest.mark.parametrize("gone", ["SLICES", "SWITCHES"])
def test_c_markers_in_a_haskell_program_need_only_the_switches(start_perfd, launch, ghc, gone):
    perfctl = start_perfd(env={f"PERFD_TEST_NO_{gone}": "1"}).perfctl
    workload = launch(ghc.build("Origins.hs", "-threaded", strip=True), *ghc.event_flags,
                      env={"LD_PRELOAD": str(BUILD / "libperfmark.so")})
    perfctl.attach(workload.pid)
    waited_ns = workload.ask("both")["cpu_ns"]
    report = perfctl.windows(workload.pid)
    row = report.row("c")

    assert report.counts() == {"haskell": 1, "c": 1}
    if gone == "SLICES":
        assert row.total("cpu_ns") < waited_ns / 2 < row.total("blocked_ns")
    else:
        assert not {"cpu_ns", "blocked_ns"} & row["metrics"].keys()
        assert "cpu_with_forks_ns" not in report.row("haskell")["metrics"]
