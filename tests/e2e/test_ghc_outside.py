"""What reaches a Haskell program from outside its runtime: stops, and the threads of C code."""

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import MS, ROOT, wait_until
from harness.build import WORKLOADS

pytestmark = [pytest.mark.accuracy, pytest.mark.long]

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_ALL = 17, 0x4206, 0x4207, 0x40000000
STOP_S = 0.1
LIBRARY = [str((WORKLOADS / "library_thread.c").relative_to(ROOT))]


def tids(pid):
    return [int(name) for name in os.listdir(f"/proc/{pid}/task")]


@contextlib.contextmanager
def by_signal(pid):
    os.kill(pid, signal.SIGSTOP)
    os.waitpid(pid, os.WUNTRACED)
    yield
    os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def by_debugger(pid):
    def ptrace(request, tid):
        return ctypes.CDLL(None).ptrace(request, tid, ctypes.c_void_p(), ctypes.c_void_p()) == 0

    held = [tid for tid in tids(pid) if ptrace(PTRACE_SEIZE, tid)]
    assert pid in held
    for tid in held:
        ptrace(PTRACE_INTERRUPT, tid)
    stops = {tid: os.waitpid(tid, WAIT_ALL)[1] for tid in held}
    yield
    assert all([ptrace(PTRACE_DETACH, tid) for tid in held if os.WIFSTOPPED(stops[tid])])


def by_freezer(controller, control, frozen, thawed, state, reached):
    @contextlib.contextmanager
    def freeze(pid):
        own = dict(line.split(":", 2)[1:] for line in
                   Path("/proc/self/cgroup").read_text().splitlines())
        table = map(str.split, Path("/proc/mounts").read_text().splitlines())
        mounts = [words[1] for words in table
                  if (controller in words[3].split(",") if controller else words[2] == "cgroup2")]
        if not mounts or not os.access(mounts[0], os.W_OK):
            pytest.skip(f"no writable cgroup hierarchy has {control}")
        parent = Path(mounts[0] + own[controller])
        group = parent / f"perfd-test-{pid}"
        group.mkdir()
        try:
            (group / "cgroup.procs").write_text(str(pid))
            (group / control).write_text(frozen)
            wait_until(lambda: reached in (group / state).read_text(), "the freezer")
            yield
        finally:
            (group / control).write_text(thawed)
            (parent / "cgroup.procs").write_text(str(pid))
            group.rmdir()

    return freeze


STOPS = {
    "signal": by_signal,
    "debugger": by_debugger,
    "freezer-v1": by_freezer("freezer", "freezer.state", "FROZEN", "THAWED", "freezer.state",
                             "FROZEN"),
    "freezer-v2": by_freezer("", "cgroup.freeze", "1", "0", "cgroup.events", "frozen 1"),
}


@pytest.mark.parametrize("how", STOPS)
@pytest.mark.parametrize("doing", ["collecting", "queueing"])
def test_a_stop_is_blocked_time(perfctl, traced, ghc, how, doing):
    """Of two threads on one capability, one is in its slice or collecting, and one is ready."""
    workload = traced(ghc.build("Outside.hs", *LIBRARY, "-threaded"), *ghc.event_flags,
                      attach=["--max-overhead", "off"])
    workload.ask("begin", doing)
    before_ns = time.monotonic_ns()
    with STOPS[how](workload.pid):
        inside_ns = time.monotonic_ns()
        time.sleep(STOP_S)
        inside_ns = time.monotonic_ns() - inside_ns
    workload.ask("end")
    outside_ns = time.monotonic_ns() - before_ns
    rows = perfctl.windows(workload.pid).rows("w")

    assert len(rows) == 2
    for row in rows:
        assert inside_ns - MS <= row.total("blocked_other_ns") <= outside_ns
        assert row.total("blocked_ns") >= row.total("blocked_other_ns")
        assert row.total("gc_ns") + row.total("runqueue_ns") \
            <= row.total("wall_ns") - inside_ns + MS
    threads = perfctl.threads(workload.pid)
    assert threads["gc"]["wall_ns"] <= threads["span"]["duration_ns"] - inside_ns + MS


@pytest.mark.matrix
@pytest.mark.parametrize("flags, rts, command", [
    ([], [], "library"), (["-threaded"], ["-N2"], "library"), (["-threaded"], [], "calling-back"),
], ids=["non-threaded", "parallel-gc", "calling-back"])
def test_a_c_librarys_thread_is_neither_collector_nor_runtime(perfctl, traced, ghc, flags, rts,
                                                              command):
    workload = traced(ghc.build("Outside.hs", *LIBRARY, *flags), *ghc.event_flags, "+RTS", *rts,
                      attach=["--whole-process", "--max-overhead", "off"])
    # The runtime's threads are known once they have left a CPU.
    workload.ask("library", 0, 3)
    perfctl("reset", "--pid", workload.pid)
    own = workload.ask(command, 100_000, 20)
    row = perfctl.windows(workload.pid, "--others").row("w")

    native = {other["thread"]["id"]: other["cpu_ns"] for other in row["others"]
              if other["thread"] and other["thread"]["kind"] == "os"}
    assert native.pop(own["tid"]) == approx(own["cpu_ns"], rel=0.03)
    assert sum(native.values()) < MS
    assert row.total("gc_cpu_ns") > 0
    assert row.total("gc_cpu_ns") + row.total("rts_cpu_ns") \
        <= row.total("process_cpu_ns") - 0.97 * own["cpu_ns"]
