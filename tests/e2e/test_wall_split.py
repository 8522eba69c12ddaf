"""Where a window's wall time went."""

import pytest
from pytest import approx

from harness import MS
from harness.build import build_c
from harness.host import first_in_line, on_cpus

pytestmark = pytest.mark.accuracy

REASONS = ("mvar", "stm", "io", "delay", "foreign", "other")

# The threaded runtime waits for timers and descriptors on an MVar, and shows no more than that.
THREADED_SHOWS = {"io": "mvar", "delay": "mvar"}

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
    for how in REASONS[:-1]:
        workload.ask("block", how, 60_000)
        row = perfctl.windows(workload.pid).row("wait")
        perfctl("reset", "--pid", workload.pid)

        assert row.largest_part() == "blocked_ns", how
        reasons = {reason: row.total(f"blocked_{reason}_ns") for reason in REASONS}
        assert sum(reasons.values()) == approx(row.total("blocked_ns"), rel=0.02), how
        shown = THREADED_SHOWS.get(how, how) if threaded else how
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
