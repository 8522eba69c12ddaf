"""Forked children of an attached process, which inherit its breakpoints."""

import shutil
import time

import pytest

from harness import wait_until
from harness.build import build_c
from harness.daemon import either_kind_of_uprobe
from harness.host import files_with_changed_code


@pytest.fixture
def program():
    return build_c("prefork.c")


@either_kind_of_uprobe
def test_workers_are_freed_of_their_parents_probes(perfctl, traced, program):
    server = traced(program, attach=["--max-overhead", 1])
    workers = [server.ask(kind)["pid"] for kind in ("worker", "worker", "orphan")]
    sent = 0

    def freed():
        nonlocal sent
        server.ask("requests", 1)
        sent += 1
        return not any(map(files_with_changed_code, workers))

    wait_until(freed, "the workers' breakpoints to go")
    report = perfctl.windows(server.pid)

    assert (report.counts(), report["coverage"]) == ({"request": sent}, 1)


def test_children_that_exec_or_end_renew_no_probes(perfd, traced, program):
    def records():
        return list(perfd.socket.parent.glob("*.probes.*"))

    server = traced(program)
    before = records()
    server.ask("spawn")
    time.sleep(1.5)

    assert before and records() == before


def test_a_parents_report_names_its_workers_and_the_command_for_them(perfctl, launch, program,
                                                                     tmp_path):
    name = f"prefork{time.monotonic_ns() % 10 ** 8}"
    server = launch(shutil.copy(program, tmp_path / name))
    workers = [server.ask("worker")["pid"] for _ in range(2)]
    server.ask("spawn")
    perfctl.attach(server.pid)
    [note] = perfctl.windows(server.pid)["notes"]

    assert "2 forked worker(s)" in note and all(str(pid) in note for pid in workers)
    perfctl(*note.split("`")[1].split()[1:])
    wait_until(lambda: all(perfctl.windows(pid).counts() for pid in workers), "their windows")
    assert perfctl.windows(server.pid)["notes"] == []


def test_a_parents_report_counts_the_workers_that_have_ended(perfctl, traced, program):
    server = traced(program)
    server.ask("spawn")
    notes = perfctl.windows(server.pid)["notes"]

    assert any("1 forked worker(s) ended" in note and "`perfctl run`" in note for note in notes)
