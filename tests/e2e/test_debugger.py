"""However perfd and a debugger come and go, the code ends as it is in its file."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from harness import TIMEOUT, wait_until
from harness.build import build_c
from harness.daemon import either_kind_of_uprobe
from harness.gdb import Gdb
from harness.host import files_with_changed_code

pytestmark = pytest.mark.service

FUNCTION = ["--func", "request"]


@pytest.fixture
def gdb():
    with contextlib.closing(Gdb()) as debugger:
        yield debugger


@pytest.fixture
def program():
    return build_c("prefork.c", "-DPERFMARK_DISABLE", "-O0", name="unmarked")


def check_unharmed(workload):
    workload.ask("requests", 3)
    wait_until(lambda: not files_with_changed_code(workload.pid), "the code to be as in its file")
    workload.ask("requests", 3)
    workload.finish()


def test_an_attach_changes_neither_the_loader_nor_libc(traced):
    program = build_c("prefork.c")
    assert files_with_changed_code(traced(program).pid) == {str(program.resolve())}


def test_a_library_loads_after_perfd_and_then_gdb_have_left(perfctl, traced, gdb):
    workload = traced(build_c("host.c"))
    gdb.attach(workload.pid)
    perfctl.detach(workload.pid)
    gdb.leave()
    workload.ask("dlopen", build_c("plugin.c", "-shared", "-fPIC"))
    wait_until(lambda: not files_with_changed_code(workload.pid), "the code to be as in its file")
    workload.finish()


@pytest.mark.parametrize("order", ["perfd gdb detach leave", "perfd gdb leave detach",
                                   "gdb perfd detach leave", "gdb perfd leave detach",
                                   "perfd gdb detach perfd detach leave", "perfd gdb stop leave"])
@either_kind_of_uprobe
def test_a_breakpoint_on_a_probed_function(perfd, launch, gdb, program, order):
    workload = launch(program)
    steps = {"perfd": lambda: perfd.perfctl.attach(workload.pid, *FUNCTION),
             "detach": lambda: perfd.perfctl.detach(workload.pid), "stop": perfd.stop,
             "gdb": lambda: gdb.attach(workload.pid, "request"), "leave": gdb.leave}
    for step in order.split():
        steps[step]()
        workload.ask("requests", 3)
    check_unharmed(workload)
    wait_until(lambda: not list(perfd.socket.parent.glob("*.probes.*")), "the records to go")


def test_a_private_perfd_ends_under_a_debugger(lone_perfctl, launch, gdb, program):
    workload = launch(program)
    client = lone_perfctl.start("windows", "--pid", workload.pid, *FUNCTION)
    wait_until(lambda: files_with_changed_code(workload.pid), "the probes")
    gdb.attach(workload.pid, "request")
    client.send_signal(signal.SIGINT)
    client.communicate(timeout=TIMEOUT)
    gdb.leave()
    check_unharmed(workload)


def test_tracing_waits_for_a_debugger_that_was_there_first(perfd, perfctl, launch, gdb, program):
    workload = launch(program)
    gdb.attach(workload.pid, "request")
    perfctl.attach(workload.pid, *FUNCTION)
    workload.ask("requests", 3)
    report = perfctl.windows(workload.pid)

    assert (report.counts(), report["coverage"]) == ({}, 0)
    assert any("debugger" in note for note in report["notes"])
    gdb.leave()
    wait_until(lambda: perfctl.windows(workload.pid)["coverage"] > 0, "tracing to begin")
    workload.ask("requests", 5)
    assert perfctl.windows(workload.pid).counts() == {"request": 5}


def code_of(pid, program):
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if " r-xp " in line and line.endswith(program.name))
    start, end = (int(address, 16) for address in line.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return start, os.pread(memory.fileno(), end - start, start)


@either_kind_of_uprobe
def test_the_next_perfd_clears_breakpoints_at_its_sites_and_no_others(perfd, launch, program):
    """The test puts back what a kill at the wrong moment would have left."""
    workload = launch(program)
    start, plain = code_of(workload.pid, program)
    with perfd.connect() as connection:
        connection.call("Measure", pid=workload.pid, options={"functions": ["request"]})
        _, probed = code_of(workload.pid, program)
        perfd.kill()
    assert probed != plain == code_of(workload.pid, program)[1]
    with open(f"/proc/{workload.pid}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), probed[:-1] + b"\xcc", start)
    perfd.start_again()

    assert code_of(workload.pid, program)[1] == plain[:-1] + b"\xcc"
    assert not list(perfd.socket.parent.glob("*.probes.*"))
    workload.ask("requests", 3)
    workload.finish()
