"""What perfctl slow says that a window waited for, where the test knows that."""

import contextlib
import os
import socket
from pathlib import Path

import pytest

from harness import MS, wait_until
from harness.build import build_c

WAIT_NS = 60 * MS
HELPER = "helper\x1b[31m"


@pytest.fixture
def channels():
    """By name: the two descriptors of a connection, and how slow should describe the first."""
    with contextlib.ExitStack() as stack:
        def connected(family, address, kind, spell):
            server = stack.enter_context(socket.socket(family))
            server.bind(address)
            server.listen()
            client = stack.enter_context(socket.socket(family))
            client.connect(server.getsockname())
            return (client.fileno(), stack.enter_context(server.accept()[0]).fileno(),
                    {"object": kind, "peer": spell(server.getsockname())})

        pipe = os.pipe()
        for end in pipe:
            stack.callback(os.close, end)
        found = {name: connected(socket.AF_INET, ("127.0.0.1", 0), "tcp", "{0[0]}:{0[1]}".format)
                 for name in ("tcp", "other tcp")}
        found["unix"] = connected(socket.AF_UNIX, f"\0perfd-{os.getpid()}\x1b", "unix",
                                  lambda name: "@" + name[1:].decode())
        found["pipe"] = (*pipe, {"object": "pipe", "peer": None})
        with contextlib.suppress(OSError):  # the host has no IPv6
            found["tcp6"] = connected(socket.AF_INET6, ("::1", 0), "tcp", "[{0[0]}]:{0[1]}".format)
        yield found


def descriptors(channels):
    return [end for channel in channels.values() for end in channel[:2]]


def take_window(perfctl, workload, tag="wait"):
    """The only window, and the text on it with its lines joined."""
    arguments = "slow", "--pid", workload.pid, "--tag", tag
    [entry] = perfctl.json(*arguments)["slow"]
    text = perfctl(*arguments).stdout
    perfctl("reset", "--pid", workload.pid)
    assert "\x1b" not in text
    return entry["windows"][0], " ".join(text.split())


def assert_wait(wait, expected):
    assert {key: wait.get(key) for key in expected} == expected
    assert wait["wall_ns"] >= WAIT_NS / 2


@pytest.mark.matrix
@pytest.mark.parametrize("threaded", [True, False], ids=["threaded", "non-threaded"])
def test_the_peer_is_that_of_the_wait_though_its_descriptor_is_reused(perfctl, traced, haskell,
                                                                      channels, threaded):
    workload = traced(*haskell("Awaits.hs", *["-threaded"] * threaded),
                      pass_fds=descriptors(channels))
    for ours, theirs, _ in channels.values():
        workload.ask("manager", ours, theirs)

    [entry] = perfctl.json("slow", "--pid", workload.pid, "-n", 9)["slow"]
    windows = sorted(entry["windows"], key=lambda window: window["start_unix_ns"])
    assert len(windows) == len(channels)
    for window, (_, _, what) in zip(windows, channels.values()):
        assert_wait(window["waits"][0], what | {"cause": "blocked_io_ns", "descriptor": 500})


@pytest.mark.matrix
def test_foreign_calls_wakers_and_forks_are_named(perfctl, traced, haskell, channels):
    workload = traced(*haskell("Awaits.hs", "-threaded"), pass_fds=descriptors(channels))
    *ends, what = channels["tcp"]

    for call in "poll", "read":
        workload.ask(call, *ends)
        window, text = take_window(perfctl, workload)
        assert_wait(window["waits"][0], what | {"cause": "blocked_foreign_ns", "system_call": call})
        assert f"in {call} on TCP {what['peer']} (descriptor 500" in text

    for how, cause, waker in (("mvar", "mvar", HELPER), ("stm", "stm", HELPER),
                              ("black-hole", "other", "evaluator")):
        workload.ask(how)
        window, text = take_window(perfctl, workload)
        wait = window["waits"][0]
        assert_wait(wait, {"cause": f"blocked_{cause}_ns"})
        assert wait["waker"]["label"] == waker and f"woken by thread {wait['waker']['id']}" in text
        assert ("on a black hole" in text) == (how == "black-hole")
        assert how != "mvar" or 0 < wait["paused_ns"] < wait["wall_ns"]

    for how, label, forks in ("tree", "leaf", 5), ("race", "winner", 2):
        workload.ask(how, *ends)
        window, text = take_window(perfctl, workload)
        awaited = window["awaited"]
        assert_wait(window["waits"][0], {"cause": "blocked_forks_ns"})
        assert (awaited["thread"]["label"], awaited["cause"]) == (label, "blocked_io_ns")
        assert_wait(awaited["waits"][0], what)
        assert f"with {forks} forks: cpu " in text and f"on TCP {what['peer']}" in text
        assert how == "tree" or "inside: fetch " in text

    workload.ask("spin")
    awaited = take_window(perfctl, workload)[0]["awaited"]
    assert awaited["cpu_ns"] >= 0.9 * WAIT_NS and awaited["cause"] in ("cpu_ns", "ready_ns")


def test_the_cause_in_a_fork_is_in_the_first_line(perfctl, traced, haskell, channels):
    workload = traced(*haskell("Awaits.hs", "-threaded"), pass_fds=descriptors(channels))
    *ends, what = channels["tcp"]
    for _ in range(2):
        workload.ask("idle")
    workload.ask("race", *ends)

    line = take_window(perfctl, workload)[0]["difference"]
    assert line.startswith("Waiting for its forks: ")
    assert line.endswith(f" winner was blocked on I/O, on TCP {what['peer']}")


def test_a_native_thread_s_sleep_is_named(perfctl, traced, channels):
    workload = traced(build_c("outliers.c"), pass_fds=descriptors(channels))
    ours, theirs, what = channels["unix"]
    workload.send("receive", ours)
    call = Path(f"/proc/{workload.pid}/syscall")
    wait_until(lambda: call.read_text().split()[1:2] == [hex(ours)], "the read")
    os.write(theirs, b"x")
    workload.receive()

    window, text = take_window(perfctl, workload)
    [wait] = [wait for wait in window["waits"] if wait.get("system_call") == "read"]
    assert wait.items() >= (what | {"cause": "blocked_ns", "descriptor": ours}).items()
    assert 0 < wait["wall_ns"] <= window["metrics"]["blocked_ns"] + MS


@contextlib.contextmanager
def cpu_limit(pid, quota_us, period_us):
    """Yields a function that gives the time for which the kernel has throttled the process."""
    own = {name: line.split(":", 2)[2] for line in Path("/proc/self/cgroup").read_text().split()
           for name in line.split(":")[1].split(",")}
    parent = Path("/sys/fs/cgroup" + ("/cpu" + own["cpu"] if "cpu" in own else own[""]))
    group = parent / f"perfd-test-{pid}"
    if not os.access(parent, os.W_OK):
        pytest.skip("the test's cgroup is not writable")

    def throttled_ns():
        stat = dict(map(str.split, (group / "cpu.stat").read_text().splitlines()))
        return int(stat.get("throttled_time") or 1000 * int(stat["throttled_usec"]))

    group.mkdir()
    try:
        if (group / "cpu.max").exists():
            (group / "cpu.max").write_text(f"{quota_us} {period_us}")
        elif (group / "cpu.cfs_quota_us").exists():
            (group / "cpu.cfs_period_us").write_text(str(period_us))
            (group / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            pytest.skip("a cgroup below the test's has no CPU controller")
        (group / "cgroup.procs").write_text(str(pid))
        yield throttled_ns
    finally:
        (parent / "cgroup.procs").write_text(str(pid))
        group.rmdir()


def test_throttling_is_named_and_is_the_kernel_s(perfctl, traced):
    workload = traced(build_c("outliers.c"))
    os.sched_setaffinity(workload.pid, [min(os.sched_getaffinity(0))])
    with cpu_limit(workload.pid, 5000, 100_000) as throttled_ns:
        for _ in range(2):
            workload.ask("requests", "get", 1, 0, 0)
        workload.ask("requests", "get", 1, 30_000, 0)
        kernel_ns = throttled_ns()

    window, text = take_window(perfctl, workload, "get")
    assert 0.6 * kernel_ns <= window["throttled_ns"] <= kernel_ns + MS
    assert window["difference"].endswith("throttled by a cgroup's CPU limit")
    assert "CPU limit throttled the process for " in text
