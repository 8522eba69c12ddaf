"""perfd's memory and descriptors. Always the plain perfd, since a sanitizer keeps freed memory."""

import contextlib
import os
from pathlib import Path

import pytest

from harness import BUILD, wait_until
from harness.build import build_c
from harness.host import status_number
from harness.isolation import ALICE, as_user, connect_as
from harness.report import NO_ANOMALIES
from harness.varlink import VarlinkError

pytestmark = pytest.mark.service

KIB_PER_MIB = 1024


@pytest.fixture
def perfd(start_perfd):
    return start_perfd(command=[BUILD / "perfd"])


@pytest.fixture
def rounds(request):
    return request.config.option.rounds


def in_batches(perfd, total, batch):
    """Lets perfd empty the ring after each, so that a busy machine loses nothing."""
    with perfd.connect() as connection:
        for first in range(0, total, batch):
            yield first, batch
            connection.call("Status")


def assert_small(perfd, workload):
    perfd.call("Threads", pid=workload.pid)
    peak_kib = status_number(perfd.pid, "VmHWM")
    print(f"perfd's peak: {peak_kib // KIB_PER_MIB} MiB")
    assert peak_kib < 256 * KIB_PER_MIB


def test_a_million_tags_fold_into_one_row(perfd, perfctl, traced):
    workload = traced(build_c("service.c"))
    for first, count in in_batches(perfd, 1_000_000, 5000):
        workload.ask("distinct", first, count)
    report = perfd.report(workload.pid)

    assert report.counts() == {**{f"tag-{i}": 1 for i in range(4096)},
                               "(other tags)": 1_000_000 - 4096}
    assert report["anomalies"] == NO_ANOMALIES
    assert "(other tags)" in perfctl("windows", "--pid", workload.pid, "-n", 1).stdout
    assert_small(perfd, workload)


def test_200000_haskell_threads_fold_by_label(perfd, traced, ghc):
    workload = traced(ghc.build("Load.hs", "-threaded"), *ghc.event_flags)
    for _, count in in_batches(perfd, 200_000, 2000):
        workload.ask("threads", count)
    report = perfd.report(workload.pid)

    for label in ("even", "odd"):
        assert sum(row["count"] for row in report.rows("w", label=label)) == 100_000
        assert report.row("w", label=label, id=None)["count"] > 90_000
    assert (report.counts(), report["anomalies"]) == ({"w": 200_000}, NO_ANOMALIES)
    assert_small(perfd, workload)


def test_20000_starts_with_no_end(perfd, traced):
    workload = traced(build_c("service.c"))
    for first, count in in_batches(perfd, 20_000, 5000):
        workload.ask("starts", first, count)
    report = perfd.report(workload.pid)

    assert report["anomalies"] == {**NO_ANOMALIES, "evicted": 20_000 - 4096}
    assert sum(tag["open"] for tag in report["tags"]) == 4096
    workload.finish()
    perfd.wait_state(workload.pid, "ended")
    assert perfd.report(workload.pid)["anomalies"] \
        == {**NO_ANOMALIES, "evicted": 20_000 - 4096, "unclosed": 4096}
    assert_small(perfd, workload)


def test_large_replies_that_nobody_reads(perfd, traced, stage):
    workload = traced(stage.put("app"), **as_user(ALICE))
    workload.ask("distinct", 0, 5000)
    with contextlib.ExitStack() as stack:
        for _ in range(32):
            deaf = stack.enter_context(connect_as(perfd, ALICE))
            deaf.send("Windows", pid=workload.pid)
            deaf.socket.recv(1)
        assert len(perfd.report(workload.pid).counts()) == 4097
        assert_small(perfd, workload)


def assert_flat(perfd, rounds, one_round):
    def descriptors():
        return len(os.listdir(f"/proc/{perfd.pid}/fd"))

    def rings():
        return Path(f"/proc/{perfd.pid}/maps").read_text().count("bpf-map")

    # Each worker thread has a heap of its own to fill first.
    for number in range(10):
        one_round(number)
    before = descriptors(), rings(), status_number(perfd.pid, "RssAnon")
    for number in range(rounds):
        one_round(number)

    wait_until(lambda: not perfd.call("Status")["processes"], "the last detach")
    wait_until(lambda: descriptors() <= before[0] and rings() <= before[1],
               f"descriptors and mappings to return to {before[:2]}")
    growth_kib = status_number(perfd.pid, "RssAnon") - before[2]
    print(f"perfd grew by {growth_kib} KiB in {rounds} rounds")
    assert growth_kib < 2 * KIB_PER_MIB


@pytest.mark.parametrize("runtime", ["c", "haskell"])
def test_rounds_of_attach_and_detach_leak_nothing(perfd, launch, ghc, rounds, runtime):
    workload = launch(*([build_c("load.c")] if runtime == "c" else
                        [ghc.build("Load.hs", "-threaded"), *ghc.event_flags]))

    def one_round(number):
        perfd.call("Attach", pid=workload.pid, options={"whole_process": number % 2 == 0})
        workload.ask("pace", 1)
        assert perfd.report(workload.pid).counts() == {"w": 100}
        perfd.call("Detach", pid=workload.pid)

    assert_flat(perfd, rounds, one_round)
    workload.finish()


def test_rounds_of_exits_in_mid_attach_leak_nothing(perfd, launch, rounds):
    program = build_c("basic.c")
    outcomes = []
    # The first attach makes the ring for measuring a probe's cost, which stays.
    first = launch(program)
    perfd.call("Attach", pid=first.pid)
    perfd.call("Detach", pid=first.pid)

    def one_round(number):
        workload = launch(program)
        with perfd.connect() as connection:
            connection.send("Attach", pid=workload.pid)
            # From at once to 16 ms later, to meet each step of an attach.
            workload.ask("work", (1 << number % 10) // 2 * 64)
            workload.kill()
            try:
                connection.receive()
                connection.call("Detach", pid=workload.pid)
                outcomes.append("attached")
            except VarlinkError as error:
                assert error.name == "io.perfd.NoSuchProcess", error
                outcomes.append("gone")

    assert_flat(perfd, rounds, one_round)
    assert "gone" in outcomes
