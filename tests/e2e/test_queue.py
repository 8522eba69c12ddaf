"""queued_ns, against the kernel's count of a thread's wait and the workload's own clock."""

import pytest

from harness import MS
from harness.build import build_c
from harness.host import on_cpus

pytestmark = pytest.mark.accuracy


def check_queues(perfctl, workload):
    truths = {since: workload.ask("queue", since) for since in ("birth", "wake", "close")}
    report = perfctl.windows(workload.pid, "--by", "tag")

    for since, truth in truths.items():
        row = report.row(since)
        slack_ns = 2 * MS + 0.05 * truth["most_ns"]
        assert truth["least_ns"] > 10 * MS, since
        assert row.stat("queued_ns", "count") == truth["count"], since
        assert truth["least_ns"] - slack_ns < row.total("queued_ns") < truth["most_ns"] + slack_ns
        row.wall_parts()
    assert "queued_ns" not in report.row("inner")["metrics"]


@pytest.mark.core
def test_an_os_thread_queues_since_its_birth_wake_up_or_last_close(perfctl, traced, launch):
    workload = traced(build_c("queue.c", strip=True), preexec_fn=on_cpus(1))
    launch(build_c("basic.c"), preexec_fn=on_cpus(1)).send("work", 600_000_000)
    check_queues(perfctl, workload)


@pytest.mark.matrix
def test_so_does_a_haskell_thread(perfctl, traced, ghc):
    program = ghc.build("Queue.hs", "-threaded", strip=True)
    check_queues(perfctl, traced(program, *ghc.event_flags))
