"""What a case works with: daemons and workloads that end with it, and rounds that alternate."""

import contextlib
import os
import select
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from harness import BUILD, PERFCTL, TIMEOUT
from harness.build import Ghc, build_c
from harness.daemon import Daemon
from harness.report import NO_ANOMALIES, Report
from harness.workload import Workload

SOURCES = Path(__file__).resolve().parent / "workloads"
TOOLS = BUILD / "bench"


class CannotRun(Exception):
    """This host lacks something that the case needs."""


def installed(name):
    path = shutil.which(name, path="/usr/bin")
    if not path:
        raise CannotRun(f"Debian's {name} is not installed")
    return path


def c_program(name, *flags):
    return build_c(SOURCES / name, *flags)


def haskell_program(name, *flags):
    installed("ghc")
    ghc = Ghc("debian")
    if os.uname().machine != "x86_64" and ghc.version < (9, 6):
        raise CannotRun("on arm64, perfd traces Haskell from GHC 9.6")
    for way in {"-dynamic", "-eventlog"} & set(flags):
        if not ghc.has_way(way):
            raise CannotRun(f"this GHC cannot build with {way}")
    return ghc.build(SOURCES / name, "-threaded", *flags)


def on_cpu(index):
    """A preexec_fn that pins a process. Workloads get the last CPU, and their clients the first."""
    cpu = sorted(os.sched_getaffinity(0))[index]
    return lambda: os.sched_setaffinity(0, [cpu])


def cpu_ns(pid):
    """Another process's CPU clock, whose id is made as clock_getcpuclockid makes it."""
    return time.clock_gettime_ns(~pid << 3 | 2)


def median_of(batches, measure):
    """One round's sample. A first batch warms up, and does not count."""
    return statistics.median([measure() for _ in range(1 + batches)][1:])


def windows(perfd, pid):
    return Report(perfd.call("Windows", pid=pid)["report"])


def check_windows(perfd, pid, sent):
    report = windows(perfd, pid)
    counted = sum(report.counts().values())
    assert counted == sent > 0, f"perfd has {counted} of {sent} windows: {report['anomalies']}"
    assert report["anomalies"] == NO_ANOMALIES, report["anomalies"]


@contextlib.contextmanager
def attached(perfd, pid, **options):
    """Yields the process's entry of Status. The probes must have been live throughout."""
    yield perfd.call("Attach", pid=pid, options=options)["process"]
    process = perfd.traced(pid)
    seen = 1 - process["lost"] / (process["markers"] + process["lost"] or 1)
    assert process["probes"] and process["coverage"] > 0.999 * seen, \
        f"the probes were not live: {process}"
    perfd.call("Detach", pid=pid)


class Crowded(Workload):
    """A workload that can be one of a thousand: select() takes no descriptor above 1,023."""

    def read_line(self):
        poll = select.poll()
        poll.register(self.process.stdout, select.POLLIN)
        line = b""
        while not line.endswith(b"\n"):
            assert poll.poll(1000 * TIMEOUT), "the workload hangs"
            chunk = self.process.stdout.read(1 << 16)
            assert chunk, f"the workload ended with {self.process.wait(TIMEOUT)}"
            line += chunk
        return line[:-1].decode()


class Rig:
    def __init__(self, rounds):
        self.rounds = rounds
        self._stack = contextlib.ExitStack()
        self.directory = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))

    def close(self):
        self._stack.close()

    def perfd(self, *arguments, **options):
        """A daemon with the default metrics. It may be stopped before the case ends."""
        daemon = Daemon(Path(tempfile.mkdtemp(dir=self.directory)), *arguments, **options)
        self._stack.callback(daemon.stop)
        daemon.wait_ready()
        return daemon

    def start(self, *command, pinned=True):
        workload = Crowded(command, preexec_fn=on_cpu(-1) if pinned else None)
        self._stack.callback(workload.kill)
        return workload

    def launch(self, *command, pinned=True):
        workload = self.start(*command, pinned=pinned)
        workload.wait_ready()
        return workload

    def private_copy(self, program):
        """A file that nobody else runs, and that has no probes yet."""
        return shutil.copy(program, tempfile.mkdtemp(dir=self.directory))

    def time_perfctl(self, output, *arguments):
        """Runs it with no daemon, writing to `output`. Returns its wall time and peak memory."""
        command = [PERFCTL, "--socket", self.directory / "absent", *arguments]
        before_ns = time.monotonic_ns()
        with output.open("wb") as file:
            child = os.posix_spawn(PERFCTL, [*map(str, command)], os.environ,
                                   file_actions=[(os.POSIX_SPAWN_DUP2, file.fileno(), 1)])
        _, status, usage = os.wait4(child, 0)
        took_ns = time.monotonic_ns() - before_ns
        assert status == 0, f"perfctl ended with {status}"
        return took_ns, 1024 * usage.ru_maxrss

    def alternate(self, *variants):
        """Calls each once per round, every other round backwards. Returns the samples of each."""
        samples = [[] for _ in variants]
        for number in range(self.rounds):
            for variant, taken in list(zip(variants, samples))[::-1 if number % 2 else 1]:
                taken.append(variant())
        return samples
