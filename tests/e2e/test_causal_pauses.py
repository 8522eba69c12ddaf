"""The pauses of a causal profile beside the scheduler: real-time tasks, rivals, quotas, exits."""

import os
import resource
import signal
import statistics
import subprocess
import time
from pathlib import Path

import pytest

from harness import MS, wait_until
from harness.build import build_c
from harness.causal import begin, noted

pytestmark = pytest.mark.long

CPUS = sorted(os.sched_getaffinity(0))
ENDLESS = 10**9
FIFO = (os.SCHED_FIFO, os.sched_param(1))

two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


@pytest.fixture
def real_time():
    if subprocess.run(["chrt", "--fifo", "1", "true"], capture_output=True).returncode:
        pytest.skip("real-time scheduling is not allowed here")


@pytest.fixture
def second_cpu_idle(perfd):
    """Keeps the test and perfd off it, since a pause is cut short for any task that waits."""
    for pid in (0, perfd.pid):
        os.sched_setaffinity(pid, CPUS[:1])
    yield
    os.sched_setaffinity(0, CPUS)


@pytest.fixture
def half_a_cpu():
    """The file by which a process joins a cgroup with that quota, below the test's own."""
    own = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    legacy = next((path for _, names, path in own if "cpu" in names.split(",")), None)
    parent = f"cpu{legacy}" if legacy else own[-1][2]
    group = Path(f"/sys/fs/cgroup/{parent}/perfd-test-quota-{os.getpid()}")
    limits = {"cpu.cfs_period_us": "10000", "cpu.cfs_quota_us": "5000"} if legacy else \
        {"cpu.max": "5000 10000"}
    try:
        group.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        for name, value in limits.items():
            if not (group / name).exists():
                pytest.skip("the test's cgroup does not hand on the cpu controller")
            (group / name).write_text(value)
        yield group / "cgroup.procs"
    finally:
        group.rmdir()


def start(launch, shape, *units):
    """The workload, and the ids of the shape's threads in their order."""
    workload = launch(build_c("causal.c"))
    workload.ask("start", shape, *units)
    return workload, [int(tid) for tid in os.listdir(f"/proc/{workload.pid}/task")[1:]]


def hold_back(connection, workload, tag):
    """Makes that window endless and free, so that all other threads always owe. Gives the span."""
    span, ids = begin(connection, workload.pid)
    connection.call("Experiment", span=span, tag=ids[tag], percent=100, settling_ns=10_000 * MS,
                    length_ns=10_000 * MS)
    workload.ask("units", ENDLESS, 100)
    return span


def wait_for_delay(connection, span, delay_ns):
    def accrued():
        return connection.call("Outcome", span=span)["delay_ns"]

    until_ns = accrued() + delay_ns
    wait_until(lambda: accrued() > until_ns, "the delay")


@two_cpus
def test_a_real_time_thread_is_not_spun_into_its_limit(real_time, second_cpu_idle, perfd, launch):
    """Past RLIMIT_RTTIME without a sleep, the kernel kills the process."""
    workload, _ = start(launch, "barrier", 300, 200)
    os.sched_setaffinity(workload.pid, CPUS[1:2])
    resource.prlimit(workload.pid, resource.RLIMIT_RTTIME, (30_000, 30_000))
    with perfd.connect() as connection:
        span = hold_back(connection, workload, "long")
        os.sched_setscheduler(workload.pid, *FIFO)
        for _ in range(4):
            wait_for_delay(connection, span, 60 * MS)
            assert workload.ask("time", 0)["surprises"] == 0


def test_a_real_time_thread_without_markers_is_noted(real_time, perfctl, launch):
    workload, (_, _, sleeper) = start(launch, "ticking", 300, 200)
    os.sched_setscheduler(sleeper, *FIFO)
    assert noted(perfctl, workload, "real-time threads are never delayed")[1] == 0


def test_a_real_time_thread_with_markers_leaves_no_prediction(real_time, perfctl, launch):
    workload, (reader, _) = start(launch, "reading", 300, 200)
    os.sched_setscheduler(reader, *FIFO)
    ranking, status = noted(perfctl, workload, "a real-time thread passes markers")
    assert (status, ranking["candidates"]) == (1, [])
    assert "never delayed" in ranking["unavailable"]["slow"]


@two_cpus
@pytest.mark.alone
def test_a_pause_gives_way_to_a_real_time_task(real_time, perfd, launch):
    """No kernel preempts a pause in a system call, and other tasks wait for up to 4 ms."""
    workload, (first, second) = start(launch, "apart", 300, 200)
    os.sched_setaffinity(first, CPUS[:1])
    os.sched_setaffinity(second, CPUS[1:2])

    def lateness_ns():
        start_ns = time.monotonic_ns()
        time.sleep(0.0007)
        return time.monotonic_ns() - start_ns - 700_000

    with perfd.connect() as connection:
        wait_for_delay(connection, hold_back(connection, workload, "first"), 10 * MS)
        try:
            os.sched_setaffinity(0, CPUS[1:2])
            os.sched_setscheduler(0, *FIFO)
            late_ns = statistics.median(lateness_ns() for _ in range(101))
        finally:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
            os.sched_setaffinity(0, CPUS)
    assert late_ns < 1 * MS


@two_cpus
def test_a_killed_process_pays_no_debts(second_cpu_idle, perfd, launch):
    """Its main thread sleeps while the delay grows, and would spin for 100 ms as it is woken."""
    workload, _ = start(launch, "barrier", 300, 200)
    os.sched_setaffinity(workload.pid, CPUS[1:2])

    def main_cpu_ns():
        return int(Path(f"/proc/{workload.pid}/schedstat").read_text().split()[0])

    with perfd.connect() as connection:
        span = hold_back(connection, workload, "long")
        wait_until(lambda: "S (sleeping)" in Path(f"/proc/{workload.pid}/status").read_text(),
                   "the main thread's sleep")
        wait_for_delay(connection, span, 200 * MS)
        before_ns = main_cpu_ns()
        os.kill(workload.pid, signal.SIGKILL)
        os.waitid(os.P_PID, workload.pid, os.WEXITED | os.WNOWAIT)
        assert main_cpu_ns() - before_ns < 50 * MS


def test_a_cpu_quota_is_noted(half_a_cpu, perfctl, launch):
    workload, _ = start(launch, "barrier", 300, 200)
    half_a_cpu.write_text(str(workload.pid))
    noted(perfctl, workload, "CPU quota")


def test_other_processes_on_its_cpu_are_noted(perfctl, launch):
    for _ in range(2):
        workload, threads = start(launch, "barrier", 300, 200)
        for tid in threads:
            os.sched_setaffinity(tid, CPUS[:1])
    noted(perfctl, workload, "other processes compete")
