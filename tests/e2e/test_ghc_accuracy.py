"""The figures of Haskell windows. tests/workloads/haskell/Measure.hs says how truth is had."""

import pytest
from pytest import approx

from harness import MS
from harness.host import files_with_changed_code
from harness.report import NO_ANOMALIES

pytestmark = [pytest.mark.matrix, pytest.mark.accuracy]

RUNTIMES = {"N1": (["-threaded"], "-N1"), "N2": (["-threaded"], "-N2"), "non-threaded": ([], "")}


@pytest.fixture
def start(traced, haskell):
    def start_on(runtime, *flags):
        linking, rts = RUNTIMES[runtime]
        return traced(*haskell("Accuracy.hs", *linking, *flags, rts=f"-A64k {rts}"))

    return start_on


def check(report, tag, own):
    """Checks the one window of that tag on the thread that measured `own`, and returns its row."""
    row = report.row(tag, kind="haskell", id=own["id"])
    assert row["count"] == 1
    assert row.total("cpu_ns") == approx(own["cpu_ns"], rel=0.03)
    assert row.total("alloc_bytes") == approx(own["alloc_bytes"], abs=4096)
    assert own["wall_inside_ns"] <= row.total("wall_ns") <= own["wall_outside_ns"]
    row.wall_parts()
    return row


def check_interleaved(perfctl, workload):
    threads = workload.ask("interleave", 80)
    report = perfctl.windows(workload.pid)

    assert report["runtime"] == "ghc"
    assert report.counts() == {"work": 3}
    assert report["anomalies"] == NO_ANOMALIES
    for label, own in threads.items():
        assert own["turns"] > 1 and own["collections"] > 1, "the workload did not interleave"
        assert check(report, "work", own)["thread"]["label"] == label


@pytest.mark.core
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_three_interleaved_threads(perfctl, start, runtime):
    workload = start(runtime)
    check_interleaved(perfctl, workload)
    perfctl.detach(workload.pid)
    assert not files_with_changed_code(workload.pid)
    workload.finish()


@pytest.mark.parametrize("way", ["-dynamic", "-eventlog", "-prof"])
def test_other_ways(perfctl, start, ghc, way):
    if not ghc.has_way(way):
        pytest.skip(f"this compiler has no {way} way")
    workload = start("N2", way)
    check_interleaved(perfctl, workload)
    workload.finish()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_threads_that_block(perfctl, start, runtime):
    workload = start(runtime)
    threads = workload.ask("block")
    report = perfctl.windows(workload.pid)

    check(report, "block", threads["long"])
    # Whatever the load, "short" waits out four of the five turns of "long".
    assert check(report, "block", threads["short"]).total("blocked_mvar_ns") >= 0.9 * 100 * MS


def test_a_thread_that_moves_between_os_threads(perfctl, start):
    workload = start("N1")
    own = workload.ask("migrate")["mover"]

    assert own["moves"] > 1, "the workload did not move"
    check(perfctl.windows(workload.pid), "migrate", own)


@pytest.mark.parametrize("runtime", ["N1", "non-threaded"])
def test_safe_foreign_calls(perfctl, start, runtime):
    workload = start(runtime)
    threads = workload.ask("foreign")
    report = perfctl.windows(workload.pid)

    check(report, "foreign", threads["bystander"])
    assert check(report, "foreign", threads["caller"]).total("blocked_foreign_ns") >= 0.98 * 50 * MS


@pytest.mark.parametrize("runtime", ["N1", "non-threaded"])
def test_a_callback_is_a_thread_of_its_own(perfctl, start, runtime):
    workload = start(runtime)
    threads = workload.ask("callback")
    report = perfctl.windows(workload.pid)

    assert threads["caller"]["id"] != threads["callback"]["id"]
    for tag, own in threads.items():
        check(report, tag, own)


def test_a_thread_that_sets_its_allocation_counter(perfctl, start):
    workload = start("N1")
    for value in (0, 10**9, -10**9):
        own = workload.ask("recount", value)
        row = perfctl.windows(workload.pid).row("recount")
        assert row.total("alloc_bytes") == approx(own["alloc_bytes"], abs=4096), value
        perfctl("reset", "--pid", workload.pid)


def test_an_end_skipped_by_an_exception_spoils_no_other_window(perfctl, start):
    workload = start("N1")
    threads = workload.ask("skip-end")
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"risky": 2, "outer": 1}
    assert report.tag("risky") == {"unclosed": 1}
    assert report["anomalies"] == {**NO_ANOMALIES, "unclosed": 1}
    check(report, "risky", threads["bystander"])
    check(report, "risky", threads["thrower"]["risky"])
    assert report.row("outer").total("cpu_ns") \
        == approx(threads["thrower"]["outer"]["cpu_ns"], rel=0.03)


def test_threads_of_a_program_with_no_markers(perfctl, launch, haskell):
    workload = launch(*haskell("Unmarked.hs", "-threaded", rts="-N2"))
    collections = -workload.ask("collect")
    perfctl.attach(workload.pid)
    workers = workload.ask("work", 60, 120)
    collections += workload.ask("collect")
    report = perfctl.threads(workload.pid)

    threads = {thread["id"]: thread for thread in report["threads"] if thread["kind"] == "haskell"}
    for label, own in workers.items():
        thread = threads[own["id"]]
        assert thread["label"] == label
        assert thread["cpu_ns"] == approx(own["cpu_ns"], rel=0.03)
        assert thread["alloc_bytes"] == approx(own["alloc_bytes"], abs=4096)
        assert thread["slices"] > own["alloc_bytes"] // (128 * 1024)
    for field in ("slices", "cpu_ns", "alloc_bytes"):
        assert report["total"][field] == sum(thread.get(field, 0) for thread in report["threads"])
    assert report["gc"]["count"] == collections
    assert report["gc"]["wall_ns"] > 0
