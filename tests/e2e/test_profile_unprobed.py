"""Profiles of Haskell programs without probes on the scheduler and the collector."""

import json
import time

import pytest
from pytest import approx

from harness import wait_until
from harness.stacks import Table, profiling
from harness.varlink import VarlinkError

pytestmark = pytest.mark.long

either_runtime = pytest.mark.parametrize("flags", [["-threaded"], []], ids=["threaded", "plain"])


@pytest.fixture
def hot(ghc, launch):
    def start(*flags, rts="", strip=False):
        return launch(ghc.build("Hot.hs", *flags, strip=strip), *ghc.event_flags,
                      "+RTS", "-T", "-I0", *rts.split(), "-RTS")

    return start


def weights(table):
    """Of Haskell threads, by label."""
    found = {}
    for thread in table["threads"]:
        if thread["kind"] == "haskell":
            found[thread["label"]] = found.get(thread["label"], 0) + thread["weight"]
    return found


@pytest.mark.accuracy
@pytest.mark.parametrize("flags, rts", [(["-threaded"], ""), (["-threaded"], "-N2"), ([], "")],
                         ids=["threaded", "parallel", "plain"])
def test_the_collectors_share_is_the_runtimes_own(perfctl, hot, flags, rts):
    workload = hot(*flags, rts=f"-A1m {rts}", strip=True)
    with profiling(perfctl, workload.pid, "--json") as profile:
        own = workload.ask("churn", 400)
    share, truth = profile.table.weight("[GC]") / profile.table["weight"], \
        own["gc_ns"] / own["cpu_ns"]
    print(f"the collector has {share:.1%} of the samples, and {truth:.1%} by its own clock")
    # That clock leaves out the time in which one capability spins until the other has stopped.
    assert truth - 0.1 < share and (rts or share < truth + 0.1)
    assert weights(profile.table)["server"] > 0.8 * own["parse_ns"]


@pytest.mark.matrix
@pytest.mark.accuracy
@either_runtime
def test_a_window_has_the_c_code_of_all_who_work_for_it(perfctl, hot, flags):
    workload = hot(*flags, strip=True)
    with profiling(perfctl, workload.pid, "--window", "request", "--json") as profile:
        own = workload.ask("family", 120)
    found = weights(profile.table)
    assert "beside" not in found
    assert {label: found.get(label) for label in own} == approx(own, rel=0.3)


@either_runtime
def test_a_foreign_call_from_before_the_profile_has_its_thread(perfctl, ghc, hot, flags):
    workload = hot(*flags)
    workload.ask("spin")
    table = Table(json.loads(
        perfctl("profile", "--pid", workload.pid, "--duration", "300ms", "--interval", "1ms",
                "--json").stdout))
    workload.process.kill()
    found = weights(table)
    assert sum(found.values()) > 0.9 * table["weight"] > 0
    assert table.weight("[callers unknown]") < 0.1 * table["weight"]
    if not ghc.name.startswith(("8.", "9.0", "debian")):
        assert found["spinner"] > 0.9 * table["weight"]


@pytest.mark.accuracy
@pytest.mark.parametrize("choice", [[], ["--window", "request"]], ids=["all", "window"])
def test_a_ping_pong_is_sampled_throughout_under_the_default_limit(perfctl, hot, choice):
    workload = hot("-threaded")
    with profiling(perfctl, workload.pid, "--json", *choice, as_typed=True) as profile:
        own = workload.ask("ping-pong", 400_000, 300)
    table = profile.table
    assert table["coverage"] == 1 and "limit" not in json.dumps(table["notes"])
    assert table["weight"] == approx(own["cpu_ns"], rel=0.25)
    assert table.weight("Main.heavy") / table.weight("Main.light") == approx(3, rel=0.35)
    assert weights(table)["pong"] >= table.weight("Main.light")


def test_only_classes_of_probes_can_be_left_out(perfd, hot):
    workload = hot("-threaded")
    with perfd.connect() as connection:
        for without in ["labels"], "slices", [1]:
            with pytest.raises(VarlinkError, match="without"):
                connection.call("Measure", pid=workload.pid, without=without)


def test_markers_are_probed_only_once_something_needs_them(perfd, perfctl, hot):
    workload = hot("-threaded")
    with profiling(perfctl, workload.pid, "--json", as_typed=True) as profile:
        workload.ask("split", 20_000, 100)
        [alone] = perfctl.json("status")["processes"]
        perfctl("attach", "--pid", workload.pid)
        workload.ask("split", 5, 1_000_000)
        counts = perfctl.windows(workload.pid, "--by", "tag").counts()
    assert (alone["markers"], counts) == (0, {"request": 5})
    assert profile.table["coverage"] == 1


@pytest.mark.parametrize("switch, words", [("WAKEUPS", "wake-ups were not seen"),
                                           ("SLICES", "waits of Haskell threads were not seen"),
                                           ("FORKS", "forks were not seen")])
def test_a_wall_profile_says_what_it_lacks_and_keeps_the_rest(start_perfd, hot, switch, words):
    perfctl = start_perfd(env={f"PERFD_TEST_NO_{switch}": "1"}).perfctl
    workload = hot("-threaded")
    with profiling(perfctl, workload.pid, "--wall", "--window", "request", "--json") as profile:
        own = workload.ask("unsafe", 100)
        workload.ask("sleep", 300)
        workload.ask("wait", 2, 50_000)
    table, notes = profile.table, json.dumps(profile.table["notes"])
    assert words in notes and "--max-overhead off" in notes
    assert table.weight("measure_spin") == approx(own["cpu_ns"], rel=0.3)
    assert table.weight("measure_sleep") == approx(300e6, rel=0.3)
    assert (table.weight("[blocked on MVar]") > 0) == (switch == "WAKEUPS")


@pytest.mark.parametrize("perfd", [{"PERFD_TEST_NO_TRIALS": "1"}], indirect=True, ids=["no-trials"])
def test_a_wait_counts_only_while_its_end_could_be_seen(perfd, perfctl, hot):
    workload, cpu_ns = hot("-threaded"), []

    def play(trips):
        cpu_ns.append(workload.ask("ping-pong", trips, 300)["cpu_ns"])
        return "slices" in perfd.traced(workload.pid)["without"]

    began_ns = time.monotonic_ns()
    with profiling(perfctl, workload.pid, "--wall", "--json", as_typed=True) as profile:
        workload.ask("stuck")
        wait_until(lambda: play(5000), "slices to be given up")
        seen_ns, probed_ns = time.monotonic_ns() - began_ns, sum(cpu_ns)
        # Most of the wait, and of the work, comes after that.
        while time.monotonic_ns() - began_ns < 2 * seen_ns or sum(cpu_ns) < 4 * probed_ns:
            play(200_000)
    table = profile.table
    assert "waits of Haskell threads were not seen" in json.dumps(table["notes"])
    assert table["coverage"] == 1
    assert table.weight("Main.heavy") > 0.2 * sum(cpu_ns)
    assert weights(table).get("stuck", 0) < seen_ns
