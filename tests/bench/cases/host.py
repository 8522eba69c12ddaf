"""What perfd costs the processes that it does not trace."""

import concurrent.futures
import contextlib
import os
import re
import select
import subprocess
import time
from pathlib import Path

from harness.host import files_with_changed_code
from rig import TOOLS, attached, c_program, check_windows, cpu_ns, median_of
from table import Line, count, percent_more

TRIPS = 5000
WATCH_SECONDS = 2
CROWD = 1000
FORKING_MS = 1500


def tracepoint_links(pid):
    """How many BPF links to tracepoints that process holds."""
    links = 0
    for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            text = descriptor.read_text()
            links += bool(re.search(r"link_type:\s*(raw_tracepoint|tracing)", text))
    return links


def context_switches(pid):
    return sum(int(number) for status in Path(f"/proc/{pid}/task").glob("*/status")
               for number in re.findall(r"ctxt_switches:\s*(\d+)", status.read_text()))


def bystander(rig):
    """
    CPU time per round trip of an untraced pipe ping-pong

    Two processes on one CPU pass a byte in batches of 5,000 trips, and add up their CPU clocks.
    Each trip must switch. A round is the median of 15 batches, with no perfd, with an empty BPF
    program, with a new perfd that traces nothing, and while that traces a process that sleeps.
    """
    pair, other = rig.launch(c_program("pingpong.c")), rig.launch(c_program("markers.c"))

    def batch():
        own = pair.ask("pass", TRIPS)
        assert own["switches"] >= 0.99 * TRIPS, f"{own['switches']} switches in {TRIPS} trips"
        return own["cpu_ns"] / TRIPS

    def with_perfd():
        perfd = rig.perfd()
        resting_ns = median_of(15, batch)
        with attached(perfd, other.pid):
            other.ask("windows", 10)
            assert tracepoint_links(perfd.pid), "perfd has no program on the scheduler"
            tracing_ns = median_of(15, batch)
            check_windows(perfd, other.pid, 10)
        perfd.stop()
        return resting_ns, tracing_ns

    def with_empty_program():
        tool = rig.launch(TOOLS / "empty_probe")
        tool.ask("switches")
        assert tracepoint_links(tool.pid) == 1
        trip_ns = median_of(15, batch)
        tool.finish()
        return trip_ns

    plain, empty, pairs = rig.alternate(lambda: median_of(15, batch), with_empty_program,
                                        with_perfd)
    resting, tracing = zip(*pairs)
    yield Line("no perfd", plain)
    yield Line("empty program on sched_switch", empty, baseline=plain, ratio=percent_more)
    yield Line("perfd, nothing attached", resting, baseline=plain, ratio=percent_more)
    yield Line("perfd traces another process", tracing, baseline=plain, ratio=percent_more,
               target=("≤", 3))


def bystander_fork(rig):
    """
    The longest fork of an untraced process, among 1,000 others

    All of them map the loader and libc. The bystander forks for 1.5 s on the last CPU, with a rest
    of 0.2 ms after each, and times each call. Meanwhile perfd, on the first CPU, either rests or
    attaches to another process and detaches, again and again. No one else runs that one's file.
    """
    perfd, program = rig.perfd(), c_program("forker.c")
    crowd, forker = rig.launch(program, pinned=False), rig.launch(program)
    traced = rig.launch(rig.private_copy(c_program("markers.c")), pinned=False)
    crowd.ask("crowd", CROWD)
    os.setpriority(os.PRIO_PROCESS, forker.pid, -20)  # so that it waits for locks, not for a CPU
    cycles = []

    def cycle():
        process = perfd.call("Attach", pid=traced.pid, options={"max_overhead": None})["process"]
        assert process["probes"], process
        perfd.call("Detach", pid=traced.pid)

    def while_resting():
        return forker.ask("forks", FORKING_MS)["longest_ns"]

    def while_attaching():
        forker.send("forks", FORKING_MS)
        cycles.append(0)
        while not select.select([forker.process.stdout], [], [], 0)[0]:
            cycle()
            cycles[-1] += 1
        assert cycles[-1] > 1, "no attach and detach fell wholly within the forks"
        return forker.receive()["longest_ns"]

    cycle()  # the first also measures the cost of a marker, and starts perfd's threads
    for task in os.listdir(f"/proc/{perfd.pid}/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(task), [min(os.sched_getaffinity(0))])
    resting, attaching = rig.alternate(while_resting, while_attaching)
    crowd.finish()
    yield Line("no attach", resting)
    yield Line("perfd attaches and detaches", attaching, baseline=resting)
    yield Line("attaches in a round", cycles, count)


def stop_crowd(rig, size):
    """Returns perfd's CPU time for the attaches, the time to stop, and the longest fork in that."""
    perfd, program = rig.perfd(), rig.private_copy(c_program("markers.c"))
    crowd = [rig.launch(program, pinned=False) for _ in range(size)]
    forker = rig.launch(c_program("forker.c"))
    os.setpriority(os.PRIO_PROCESS, forker.pid, -20)
    before_ns = cpu_ns(perfd.pid)
    for first in range(0, size, 50):
        with contextlib.ExitStack() as stack:
            group = {stack.enter_context(perfd.connect()): one for one in crowd[first:first + 50]}
            for connection, workload in group.items():
                connection.send("Attach", pid=workload.pid)
            for connection in group:
                connection.receive()
    attach_ns = cpu_ns(perfd.pid) - before_ns
    assert all(files_with_changed_code(one.pid) for one in (crowd[0], crowd[-1]))

    longest_ns = 0
    with concurrent.futures.ThreadPoolExecutor() as pool:
        began_ns = time.monotonic_ns()
        stopped = pool.submit(lambda: (perfd.stop(), time.monotonic_ns())[1])
        while not stopped.done():
            longest_ns = max(longest_ns, forker.ask("forks", 200)["longest_ns"])
    for workload in crowd:
        assert not files_with_changed_code(workload.pid), "a breakpoint is left"
        workload.ask("windows", 1)
        workload.finish()
    return attach_ns, stopped.result() - began_ns, longest_ns


def stop(rig):
    """
    Stopping perfd with 100 and with 1,000 traced processes of one executable

    Measured once, from SIGTERM to perfd's exit, while a bystander forks and times each call. Then
    every process must have the code of its file, and still run its markers.
    """
    small, large = stop_crowd(rig, CROWD // 10), stop_crowd(rig, CROWD)
    yield Line("100: perfd's CPU time to attach", [small[0]])
    yield Line("1,000: perfd's CPU time to attach", [large[0]], baseline=[small[0]])
    yield Line("100: stopping", [small[1]])
    yield Line("1,000: stopping", [large[1]], target=("≤", 5_000_000_000))
    yield Line("1,000: longest fork meanwhile", [large[2]])


def idle(rig):
    """
    perfd with nothing attached

    Measured once, on a new daemon and again after a detach. Programs on sched_switch or any other
    tracepoint are counted by the links among perfd's descriptors, where they must show during the
    attach. Wake-ups are its threads' context switches in 2 s, while other processes come and go.
    """
    perfd, workload = rig.perfd(), rig.launch(c_program("markers.c"))

    def lines(when):
        time.sleep(0.5)  # for the last client's hang-up
        before = context_switches(perfd.pid)
        assert before, "the kernel does not count context switches"
        for _ in range(10):
            subprocess.run(["sleep", str(WATCH_SECONDS / 10)], check=True)
        yield Line(f"{when}: wake-ups in {WATCH_SECONDS} s", [context_switches(perfd.pid) - before],
                   count, target=("=", 0))
        yield Line(f"{when}: programs on tracepoints", [tracepoint_links(perfd.pid)], count,
                   target=("=", 0))

    yield from lines("new")
    with attached(perfd, workload.pid):
        workload.ask("windows", 10)
        check_windows(perfd, workload.pid, 10)
        assert tracepoint_links(perfd.pid), "perfd's links do not show in /proc"
    yield from lines("detached")
