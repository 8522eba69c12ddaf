"""Work that comes from a window by other ways than a plain fork: the runtime's, C's and jobs."""

import pytest

from harness import BUILD
from harness.build import build_c
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.long

NURSERY_BLOCK = 4096


def forks_cpu(row):
    return row.total("cpu_with_forks_ns") - row.total("cpu_ns")


def forks_alloc(row):
    return row.total("alloc_with_forks_bytes") - row.total("alloc_bytes")


@pytest.mark.matrix
def test_each_way_to_start_a_thread_is_one_fork_billed_once(ghc, launch, perfctl):
    workload = launch(ghc.build("Origins.hs", "-threaded", strip=True), *ghc.event_flags,
                      "+RTS", "-N2", "-qg")
    perfctl.attach(workload.pid)
    truth = workload.ask("ways")
    report = perfctl.windows(workload.pid)

    assert report["anomalies"] == NO_ANOMALIES
    assert {tag: report.row(tag).total("forks") for tag in truth} == \
        {**dict.fromkeys(truth, 1), "sleepers": 20}
    for tag in "forkOn", "forkOS", "callback", "pthread", "call-in":
        row = report.row(tag)
        # The truth leaves out the time for allocating, and for starting a thread.
        assert 0.97 < forks_cpu(row) / truth[tag]["cpu_ns"] < 1.15, tag
        assert forks_alloc(row) == pytest.approx(truth[tag]["alloc_bytes"], rel=0.01), tag
    # The child had not left its slice when the window closed.
    assert 0 <= forks_alloc(report.row("mvar")) - truth["mvar"]["alloc_bytes"] < 512
    assert -NURSERY_BLOCK <= forks_alloc(report.row("stm")) - truth["stm"]["alloc_bytes"] < 1024


def test_a_thread_from_a_foreign_call_works_for_windows_of_both_kinds(ghc, launch, perfctl):
    workload = launch(ghc.build("Origins.hs", "-threaded", strip=True), *ghc.event_flags,
                      env={"LD_PRELOAD": str(BUILD / "libperfmark.so")})
    perfctl.attach(workload.pid)
    truth = workload.ask("both")["cpu_ns"]
    report = perfctl.windows(workload.pid)

    for row in report.row("haskell"), report.row("c"):
        assert row.total("forks") == 1
        assert forks_cpu(row) == pytest.approx(truth, rel=0.03)


def test_a_thread_works_for_a_function_of_a_program_without_markers(launch, perfctl):
    workload = launch(build_c("pool.cpp", "-DPERFMARK_DISABLE"))
    perfctl.attach(workload.pid, "--func", "spawn")
    truth = workload.ask("spawn", 60_000)
    row = perfctl.windows(workload.pid).row("spawn")

    assert row.total("forks") == 1
    assert forks_cpu(row) == pytest.approx(truth, rel=0.03)


def test_a_pools_thread_works_for_the_window_whose_handle_it_gets(launch, perfctl):
    workload = launch(build_c("pool.cpp", strip=True))
    perfctl.attach(workload.pid)
    workload.ask("send", "unsent", 1, 10_000, 0)
    truth = workload.ask("send", "sent", 3, 20_000, 1)
    report = perfctl.windows(workload.pid)

    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])
    assert report.row("sent").total("forks") == 1
    assert forks_cpu(report.row("sent")) == pytest.approx(truth, rel=0.03)
    assert (report.row("unsent").total("forks"), forks_cpu(report.row("unsent"))) == (0, 0)
