"""Where a window's wall time went."""

import pytest
from pytest import approx

from harness import MS
from harness.build import Ghc, build_c
from harness.host import first_in_line, on_cpus
from harness.stacks import profiling

pytestmark = pytest.mark.accuracy

REASONS = ("mvar", "stm", "io", "delay", "foreign", "other")

# Ways to wait that need the threaded runtime, and their causes. An exception ends the last ones.
THREADED_WAYS = {
    "stm-delay": "delay", "stm-io": "io", "guarded-mvar": "mvar", "timeout-mvar": "mvar",
    "masked-timeout-mvar": "mvar", "timeout-stm": "stm", "timeout-io": "io",
    "timeout-delay": "delay", "timeout-stm-io": "io", "kill-io": "io", "kill-delay": "delay",
    "put-mvar": "mvar"}

# The old generation is copied at every 10% of growth.
COLLECT_HARD = "-F1.1"


@pytest.fixture
def hog_first_cpu(launch):
    def start():
        for _ in range(3):
            launch(build_c("basic.c"), preexec_fn=on_cpus(1)).send("work", 600_000_000)

    return start


@pytest.mark.core
def test_c_on_a_cpu(perfctl, traced):
    workload = traced(build_c("basic.c"), preexec_fn=first_in_line)
    workload.ask("spin", "wait", 1, 100_000)
    assert perfctl.windows(workload.pid).row("wait").largest_part() == "cpu_ns"


@pytest.mark.core
def test_c_starved_of_cpu(perfctl, traced, hog_first_cpu):
    workload = traced(build_c("basic.c"), preexec_fn=on_cpus(1))
    hog_first_cpu()
    workload.ask("spin", "wait", 1, 60_000)
    row = perfctl.windows(workload.pid).row("wait")

    assert row.largest_part() == "runqueue_ns"
    assert row.total("blocked_ns") < 0.02 * row.total("wall_ns")


@pytest.mark.core
def test_c_blocked(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("sleep", "wait", 1, 200_000)
    row = perfctl.windows(workload.pid).row("wait")

    assert row.largest_part() == "blocked_ns"
    assert row.total("blocked_ns") >= 0.98 * 200 * MS


def test_haskell_on_a_cpu(perfctl, traced, haskell):
    workload = traced(*haskell("Waits.hs", "-threaded"), preexec_fn=first_in_line)
    workload.ask("work", 1, 100)
    assert perfctl.windows(workload.pid).row("wait").largest_part() == "cpu_ns"


def test_haskell_starved_of_cpu(perfctl, traced, haskell, hog_first_cpu):
    workload = traced(*haskell("Waits.hs", "-threaded"), preexec_fn=on_cpus(1))
    hog_first_cpu()
    workload.ask("work", 1, 60)
    row = perfctl.windows(workload.pid).row("wait")

    assert row.largest_part() == "runqueue_ns"
    assert row.total("blocked_ns") < 0.02 * row.total("wall_ns")


def test_haskell_starved_of_a_capability(perfctl, traced, haskell):
    """The threads yield, since on a busy machine the runtime's ticker can be too late."""
    workload = traced(*haskell("Waits.hs", "-threaded", rts="-N1"))
    workload.ask("take-turns", 5, 25)
    rows = perfctl.windows(workload.pid).rows("wait")

    assert [row.largest_part() for row in rows] == ["runqueue_ns"] * 5
    assert all(row.total("blocked_ns") < 0.02 * row.total("wall_ns") for row in rows)


@pytest.mark.matrix
@pytest.mark.parametrize("threaded", [True, False], ids=["threaded", "non-threaded"])
def test_haskell_blocked_and_on_what(perfctl, traced, haskell, threaded):
    workload = traced(*haskell("Waits.hs", *["-threaded"] * threaded), preexec_fn=first_in_line)
    ways = {reason: reason for reason in REASONS[:-1]} | (THREADED_WAYS if threaded else {})
    for how, shown in ways.items():
        workload.ask("block", how, 60_000)
        row = perfctl.windows(workload.pid).row("wait")
        perfctl("reset", "--pid", workload.pid)

        assert row.largest_part() == "blocked_ns", how
        reasons = {reason: row.total(f"blocked_{reason}_ns") for reason in REASONS}
        assert sum(reasons.values()) == approx(row.total("blocked_ns"), rel=0.02), how
        assert reasons[shown] >= 0.9 * 60 * MS, (how, reasons)


@pytest.mark.matrix
@pytest.mark.parametrize("flags", [["-threaded"], []], ids=["threaded", "non-threaded"])
def test_haskell_paused_by_gc(perfctl, traced, haskell, flags):
    workload = traced(*haskell("Waits.hs", *flags, rts=COLLECT_HARD))
    own = workload.ask("hoard", 1_000_000)
    row = perfctl.windows(workload.pid).row("wait")

    assert row.largest_part() == "gc_ns"
    assert row.total("gc_ns") == approx(own["gc_elapsed_ns"], rel=0.15)
    assert perfctl.threads(workload.pid)["gc"]["wall_ns"] == approx(own["gc_elapsed_ns"], rel=0.15)


def test_a_blocked_thread_stays_blocked_through_gc(perfctl, traced, haskell):
    workload = traced(*haskell("Waits.hs", "-threaded", rts=COLLECT_HARD))
    collecting_ns = workload.ask("sleep-through-gc", 1_000_000)["hoarder"]["gc_elapsed_ns"]
    row = perfctl.windows(workload.pid).row("wait")

    assert row.largest_part() == "blocked_ns"
    assert row.total("blocked_ns") >= 0.9 * collecting_ns
    assert row.total("gc_ns") < 0.1 * collecting_ns


@pytest.mark.parametrize("cpus", [pytest.param(1, marks=pytest.mark.matrix),
                                  pytest.param(2, marks=pytest.mark.alone)])
@pytest.mark.parametrize("lead, how, cause", [
    ("foreign", "delay", "delay"), ("foreign", "stm-delay", "delay"), ("foreign", "fed", "io"),
    ("fed", "fed", "io")])
def test_a_wait_that_a_pause_holds_up_is_gc(perfctl, launch, haskell, lead, how, cause, cpus):
    """
    It is the first wait that the manager ends after the attach. In the last case the manager has
    just woken the collecting thread, and so is queueing instead of polling. On one CPU, its OS
    thread is woken during the pause and runs only afterwards.
    """
    def place():
        on_cpus(cpus)()
        first_in_line()

    workload = launch(*haskell("Waits.hs", "-threaded"), preexec_fn=place)
    workload.ask("keep", 2_000_000)
    perfctl.attach(workload.pid)
    own = workload.ask("collect-during", lead, how, 10_000)
    row = perfctl.windows(workload.pid).row("wait")

    if own["collecting_ns"] > own["due_ns"]:
        pytest.skip("other work held the collection up until after the wait")
    late_ns = own["gc_elapsed_ns"] - (own["due_ns"] - own["collecting_ns"])
    assert row.total("gc_ns") >= 0.8 * late_ns - 5 * MS > 0
    assert row.total(f"blocked_{cause}_ns") >= 0.9 * row.total("blocked_ns")


def test_a_sleep_that_spans_a_pause_is_all_delay(perfctl, launch, haskell):
    workload = launch(*haskell("Waits.hs", "-threaded"), preexec_fn=first_in_line)
    workload.ask("keep", 1_000_000)
    perfctl.attach(workload.pid)
    own = workload.ask("collect-during", "foreign", "delay", 600_000)
    row = perfctl.windows(workload.pid).row("wait")

    assert row.total("blocked_delay_ns") >= 0.9 * 600 * MS
    assert row.total("gc_ns") <= max(0, own["collected_ns"] - own["due_ns"]) + 2 * MS


@pytest.mark.matrix
def test_the_non_moving_collectors_pauses_count(perfctl, launch, haskell):
    workload = launch(*haskell("Waits.hs", "-threaded", rts="-xn -N2 -qg -A64m"))
    workload.ask("keep", 500_000)
    perfctl.attach(workload.pid)
    own = workload.ask("work-through-sync")

    assert own["sync_ns"] > 20 * MS
    assert perfctl.windows(workload.pid).row("wait").total("gc_ns") >= 0.7 * own["sync_ns"]
    assert perfctl.threads(workload.pid)["gc"]["wall_ns"] == \
        approx(own["sync_ns"] + own["gc_ns"], rel=0.2)


def test_a_profile_names_the_same_causes(perfctl, launch):
    workload = launch(Ghc("debian").build("Waits.hs", "-threaded", strip=True))
    with profiling(perfctl, workload.pid, "--wall", "--window", "wait", interval="5ms") as profile:
        for how in "delay", "stm-delay", "io", "stm-io":
            workload.ask("block", how, 50_000)

    assert {stack[-1] for stack in profile.stacks if stack[-1].startswith("[blocked on")} == \
        {"[blocked on delay]", "[blocked on I/O]"}


@pytest.mark.service
def test_causes_have_no_figure_where_wake_ups_are_unseen(perfctl, traced):
    workload = traced(Ghc("debian").build("Waits.hs", "-threaded", "-debug", strip=True))
    workload.ask("block", "stm-delay", 60_000)
    row = perfctl.windows(workload.pid).row("wait")

    assert not {f"blocked_{cause}_ns" for cause in ("mvar", "stm", "io", "delay", "forks")} & \
        set(row["metrics"])
    assert row.total("blocked_other_ns") >= 0.9 * 60 * MS
