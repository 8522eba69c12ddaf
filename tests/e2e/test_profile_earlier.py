"""profile --wall counts the threads that were blocked before it began, for as long as they wait."""

import json
import time

import pytest
from pytest import approx

from harness import TIMEOUT
from harness.stacks import profiling

pytestmark = pytest.mark.long
INTERVAL_NS = 1_000_000


@pytest.fixture
def stalled(ghc, launch):
    def start(*flags):
        names = ["-g"] if ghc.name.startswith("8.") else []
        return launch(ghc.build("Stalled.hs", *flags, *names), *ghc.event_flags)

    return start


def weights(table, key):
    """A thread has a row for each label that it was seen with."""
    sums = {}
    for thread in table["threads"]:
        if thread["kind"] == "haskell":
            sums[thread[key]] = sums.get(thread[key], 0) + thread["weight"]
    return sums


def under(table, name):
    """GHC may move an IO action's body to a function with a number, or make that its wrapper."""
    return max(table.weight(f"Main.{name}"), table.weight(f"Main.{name}1"))


def whole(table, threads=1):
    return approx(threads * table["duration_ns"], abs=threads * 3 * INTERVAL_NS, rel=0.03)


@pytest.mark.matrix
def test_each_wait_counts_once_and_until_it_ends(perfctl, stalled):
    workload = stalled("-threaded")
    ids = workload.ask("stall")
    with profiling(perfctl, workload.pid, "--wall", "--json") as profile:
        begun_ns = time.monotonic_ns()
        time.sleep(0.2)
        asked_ns = time.monotonic_ns()
        woke_ns = workload.ask("wake")
        time.sleep(0.2)
        died_ns = workload.ask("kill")
        time.sleep(0.2)
        ending_ns = time.monotonic_ns()
    table, by_id = profile.table, weights(profile.table, "id")
    for name in "one", "other", "flag", "timer":
        assert by_id[ids[name]] == whole(table), name
    for name, least_ns in ("halfway", asked_ns - begun_ns), ("ticking", 0):
        assert least_ns < by_id[ids[name]] < table["duration_ns"] + 3e6, name
    assert asked_ns - begun_ns < by_id[ids["victim"]] \
        < table["duration_ns"] - (ending_ns - died_ns) + 3e6
    assert under(table, "lockBoth") == whole(table, 2)
    assert under(table, "awaitFlag") == table.weight("[blocked on STM]") == whole(table)
    assert table.weight("[blocked on delay]") >= under(table, "awaitTimer") \
        > by_id[ids["timer"]]
    # The orphan, the victim, and the one that was woken.
    gate_ns = under(table, "awaitGate") - by_id[ids["one"]] - by_id[ids["victim"]]
    assert asked_ns - begun_ns - 3e6 < gate_ns < table["duration_ns"] - (ending_ns - woke_ns) + 3e6


def test_the_runtime_without_os_threads(perfctl, stalled):
    workload = stalled()
    ids = workload.ask("stall")
    with profiling(perfctl, workload.pid, "--wall", "--json") as profile:
        time.sleep(0.3)
    table = profile.table
    assert weights(table, "id")[ids["timer"]] == table.weight("[blocked on I/O]") == whole(table)
    assert under(table, "lockBoth") == whole(table, 2)


def test_windows_and_labels_choose_among_them(perfctl, stalled):
    workload = stalled("-threaded")
    perfctl.attach(workload.pid)
    workload.ask("stall")

    def profiled(*options):
        return profiling(perfctl, workload.pid, "--wall", "--json", *options)

    with profiled("--window", "GET *", "--slower-than", "10ms") as slow, \
            profiled("--include", "t*", "--exclude", "ticking") as named, \
            profiled("--window", "parted") as parted:
        time.sleep(0.2)
        closed_ns = workload.ask("part")
        time.sleep(0.2)
        after_ns = time.monotonic_ns() - closed_ns
    assert weights(slow.table, "label") == {"one": whole(slow.table), "other": whole(slow.table)}
    assert weights(named.table, "label") == {"timer": whole(named.table)}
    inside = weights(parted.table, "label")
    assert inside.keys() == {"parent", "orphan"}
    assert all(0.19e9 < ns < parted.table["duration_ns"] - after_ns / 2 for ns in inside.values())


def test_they_count_until_the_process_ends(perfctl, stalled):
    workload = stalled("-threaded")
    workload.ask("stall")
    with profiling(perfctl, workload.pid, "--wall", "--json") as profile:
        time.sleep(0.31)
        workload.process.kill()
        profile.client.wait(TIMEOUT)
    assert 0.6e9 < under(profile.table, "lockBoth") < 2 * profile.table["duration_ns"] + 6e6


def test_none_counts_while_its_end_could_not_be_seen(start_perfd, stalled):
    perfctl = start_perfd(env={"PERFD_TEST_NO_SLICES": "1"}).perfctl
    workload = stalled("-threaded")
    workload.ask("stall")
    table = perfctl.json("profile", "--pid", workload.pid, "--wall", "--duration", "200ms")
    assert "lockBoth" not in json.dumps(table["functions"])
    assert "waits of Haskell threads were not seen" in json.dumps(table["notes"])


def test_a_leak_is_counted_whole_and_hides_no_other_thread(perfctl, stalled):
    workload = stalled("-threaded")
    workload.ask("leak", 100_000)
    ids = workload.ask("stall")
    with profiling(perfctl, workload.pid, "--wall", "--json") as profile:
        time.sleep(0.2)
    table = profile.table
    assert under(table, "awaitNothing") == 100_000 * weights(table, "id")[ids["one"]]
    assert under(table, "awaitNothing") == whole(table, 100_000)
    assert len(json.dumps(table)) < 1 << 20
