"""Stack profiles of Haskell programs."""

import re
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import TIMEOUT, wait_until
from harness.stacks import Stacks, profiling
from test_profile_names import is_haskell
from test_real_programs import SCRIPT, installed

pytestmark = pytest.mark.long


@pytest.fixture
def hot(ghc, launch):
    def start(*flags, rts="", strip=False):
        return launch(ghc.build("Hot.hs", *flags, strip=strip), *ghc.event_flags,
                      "+RTS", "-T", "-I0", *rts.split(), "-RTS")

    return start


@pytest.fixture
def io_names(ghc):
    """Flags that name IO actions. GHC 8.10 exports only a jump to each."""
    return ["-g"] if ghc.name.startswith("8.") else []


@pytest.mark.matrix
@pytest.mark.accuracy
def test_a_split_inside_a_window_shows_with_its_callers(perfctl, hot):
    workload = hot("-threaded", rts="-N2")
    with profiling(perfctl, workload.pid, "--window", "request") as profile:
        own = workload.ask("split", 50, 4_000_000)
    stacks, heavy = profile.stacks, own["heavy_ns"] / (own["heavy_ns"] + own["light_ns"])

    assert heavy == approx(0.75, abs=0.05)
    assert stacks.share("Main.parse", "Main.heavy") == approx(heavy, abs=0.05)
    assert stacks.share("Main.render", "Main.light") == approx(1 - heavy, abs=0.05)
    assert stacks.share("Main.outside") < 0.005
    assert stacks.share("[callers unknown]") < 0.02


@pytest.mark.matrix
def test_deep_stacks_cross_chunks_and_are_cut_with_a_mark(perfctl, hot):
    workload = hot("-threaded", rts="-kc4k")
    with profiling(perfctl, workload.pid, "--include", "server") as shallow:
        workload.ask("deep", 300)
    with profiling(perfctl, workload.pid, "--include", "server") as deep:
        workload.ask("deep", 20000)
    assert shallow.stacks.share(*["Main.descend"] * 300, "Main.heavy") > 0.8
    assert shallow.stacks.count(*["Main.descend"] * 301) == 0
    assert shallow.stacks.count("[depth limit]") == 0
    assert deep.stacks.count("[depth limit]", "Main.heavy") == deep.stacks.count("Main.heavy") > 0


@pytest.mark.matrix
def test_foreign_code_and_the_collector_have_their_own_frames(perfctl, hot, io_names):
    workload = hot("-threaded", *io_names)
    with profiling(perfctl, workload.pid, "--window", "request") as calls:
        workload.ask("unsafe", 100)
        workload.ask("safe", 100)
    with profiling(perfctl, workload.pid, "--json") as collections:
        own = workload.ask("collect")
    assert calls.stacks.share("[foreign call]", "measure_spin") > 0.9
    assert calls.stacks.share("[callers unknown]") < 0.05
    assert calls.stacks.share("Main.callSafely", "[foreign call]") == approx(0.5, abs=0.2)
    assert own["gc_ns"] * 0.7 < collections.table.weight("[GC]") < own["gc_ns"] * 2


@pytest.mark.matrix
@pytest.mark.parametrize("way", ["-dynamic", "-prof"])
def test_other_ways_are_walked(perfctl, ghc, hot, way):
    if not ghc.has_way(way):
        pytest.skip(f"{ghc} has no {way}")
    workload = hot(way)
    with profiling(perfctl, workload.pid, "--window", "request") as profile:
        workload.ask("deep", 20)
        workload.ask("split", 2, 10_000_000)
    assert profile.stacks.share("Main.parse", "Main.heavy") > 0.5


@pytest.mark.core
def test_a_stripped_program_is_walked_and_named_by_package(perfctl, hot):
    workload = hot("-threaded", strip=True)
    with profiling(perfctl, workload.pid, "--wall", "--window", "request",
                   interval="10ms") as profile:
        workload.ask("split", 1, 30_000_000)
        workload.ask("wait", 2, 100000)
    own = [stack for stack in profile.stacks if {"[in main]", "[in Main]"} & set(stack)]
    assert any(is_haskell(stack[-1]) for stack in own)
    assert any(stack[-1] == "[blocked on MVar]" for stack in own)
    assert "strip" in profile.stderr


@pytest.mark.accuracy
def test_wall_shows_where_haskell_threads_block(perfctl, hot, io_names):
    workload = hot("-threaded", *io_names)
    with profiling(perfctl, workload.pid, "--wall", "--window", "request", "--json") as profile:
        own = workload.ask("wait", 5, 100000)
        workload.ask("sleep", 300)
        before = time.monotonic_ns()
        workload.ask("stuck")
        time.sleep(0.3)
    stuck_ns = time.monotonic_ns() - before
    table = profile.table
    assert table.weight("Main.awaitReply") == approx(own["waited_ns"], rel=0.1)
    assert table.weight("measure_sleep") == approx(300e6, rel=0.2)
    assert table.labels() == {"server", "stuck"}
    stuck, = (thread for thread in table["threads"] if thread["label"] == "stuck")
    assert 0 < stuck["weight"] <= stuck_ns


def test_a_wait_that_lasts_until_the_process_ends_keeps_its_window_and_label(perfctl, hot):
    workload = hot("-threaded")
    with profiling(perfctl, workload.pid, "--wall", "--window", "request", "--json") as profile:
        before = time.monotonic_ns()
        workload.ask("stuck")
        workload.ask("sleep", 100)
        workload.process.kill()
        profile.client.wait(TIMEOUT)
    stuck, = (thread for thread in profile.table["threads"] if thread["label"] == "stuck")
    assert 0 < stuck["weight"] <= time.monotonic_ns() - before


@pytest.mark.matrix
def test_wall_sees_a_foreign_call_that_began_before_the_profile(perfctl, hot):
    workload = hot("-threaded")
    workload.send("sleep", 600_000)
    wait_until(lambda: any("nanosleep" in path.read_text()
                           for path in Path(f"/proc/{workload.pid}/task").glob("*/wchan")),
               "the foreign call")
    done = perfctl("profile", "--pid", workload.pid, "--wall", "--duration", "200ms",
                   "--format", "folded")
    print(done.stdout)
    stacks = Stacks(done.stdout)
    assert stacks.count("[foreign call]", "measure_sleep", "[blocked]") \
        == stacks.count("[blocked]") > 0


@pytest.mark.matrix
def test_the_runtimes_threads_are_left_out_unless_asked_for(perfctl, hot, io_names):
    workload = hot("-threaded", *io_names)
    with profiling(perfctl, workload.pid, "--wall") as plain, \
            profiling(perfctl, workload.pid, "--wall", "--rts-threads") as whole:
        workload.ask("wait", 3, 50000)

    def in_managers(stacks):
        return sum(count for stack, count in stacks.items()
                   if any(re.search(r"Event\.(Timer)?Manager\..*(step|loop)", name)
                          or "ticker" in name or "itimer" in name for name in stack))

    assert in_managers(plain.stacks) == 0 < in_managers(whole.stacks)
    assert plain.stacks.count("Main.awaitReply", "[blocked on MVar]") > 0


@pytest.mark.matrix
def test_what_sleeps_or_runs_beside_a_collection_is_not_the_collector(perfctl, hot):
    workload = hot("-threaded", rts="-N2 -qg")
    workload.ask("background")
    with profiling(perfctl, workload.pid, "--wall", "--rts-threads") as profile:
        workload.ask("collect")
    assert profile.stacks.count("[GC]") > 0 == profile.stacks.count("[GC]", "[blocked]")
    assert profile.stacks.count("measure_spin") > 0 == profile.stacks.count("[GC]", "measure_spin")


@pytest.mark.accuracy
def test_shellchecks_stacks_walk_to_their_end(perfctl):
    with subprocess.Popen([installed("shellcheck"), "--norc", "-"], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL, text=True) as shellcheck:
        wait_until(lambda: "shellcheck" in open(f"/proc/{shellcheck.pid}/comm").read(), "its exec")
        with profiling(perfctl, shellcheck.pid) as profile:
            shellcheck.communicate(SCRIPT * 12, timeout=TIMEOUT)
    haskell = Stacks("")
    haskell.update(item for item in profile.stacks.items() if is_haskell(item[0][-1]))
    print(f"{haskell.count()} of {profile.stacks.count()} samples are in Haskell code, and "
          f"{1 - haskell.share('[callers unknown]'):.1%} of those walk")
    assert haskell.count() > 100
    assert haskell.share("[callers unknown]") <= 0.05
