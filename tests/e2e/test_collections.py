"""Every collection is counted once, whatever asked for it, and nothing else is."""

import pytest

from harness.report import NO_ANOMALIES

pytestmark = [pytest.mark.long, pytest.mark.accuracy]


def count_collections(perfctl, workload, command):
    """Returns what the workload measured of its window, and perfd's row."""
    before = workload.ask("count")
    perfctl.attach(workload.pid)
    own = workload.ask(command)
    seen = perfctl.threads(workload.pid)["gc"]["count"]

    assert 4 <= own["collections"] <= seen <= workload.ask("count") - before
    report = perfctl.windows(workload.pid)
    assert report["anomalies"] == NO_ANOMALIES
    report.row("ask").wall_parts()
    return own, report.row("ask")


@pytest.mark.parametrize("command, rts", [
    ("allocate", "-A4m -n256k -N2"), ("allocate", "-N2"), ("idle", "-I0.005 -C0.002")],
    ids=["nursery-in-chunks", "parallel", "idle"])
def test_collections_are_the_runtimes(perfctl, launch, haskell, command, rts):
    count_collections(perfctl, launch(*haskell("Collections.hs", "-threaded", rts=rts)), command)


def test_a_request_that_loses_to_another_keeps_its_threads_cpu_time(perfctl, launch, haskell):
    workload = launch(*haskell("Collections.hs", "-threaded", rts="-N2 -qg"))
    own, row = count_collections(perfctl, workload, "compete")

    assert row.total("cpu_ns") >= 0.97 * own["cpu_ns"]
