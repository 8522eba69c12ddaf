"""perfctl dump: what every thread of a hung or leaking process is doing."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code
from harness.isolation import ALICE, BOB, as_user, connect_as
from harness.varlink import VarlinkError

pytestmark = pytest.mark.long
NAMES_THREADS = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 9)


def by_id(dump):
    return {thread["id"]: thread for thread in dump["threads"]}


def by_label(dump):
    return {thread["label"]: thread for thread in dump["threads"]}


def dump_when(perfctl, pid, holds):
    """For threads that cannot say that they have blocked."""
    def ready():
        dump = perfctl.json("dump", "--pid", pid)
        return holds(dump) and dump

    return wait_until(ready, "the threads to block")


def asleep(pid):
    def states():
        return {path.read_bytes().rpartition(b")")[2].split()[0]
                for path in Path(f"/proc/{pid}/task").glob("*/stat")}

    wait_until(lambda: states() == {b"S"}, "every thread to sleep")


@pytest.fixture
def hung(ghc):
    return [ghc.build("Hung.hs", "-threaded"), *ghc.event_flags]


def test_two_deadlocked_requests(perfctl, launch, hung):
    workload = launch(*hung)
    earlier, = workload.ask("leak", 1)["ids"]
    perfctl.attach(workload.pid)
    sent_ns = time.monotonic_ns()
    stuck = workload.ask("transfers")
    asked_ns = time.monotonic_ns()
    dump = perfctl.json("dump", "--pid", workload.pid)
    least_ns, most_ns = asked_ns - stuck["now_ns"], time.monotonic_ns() - sent_ns

    threads = by_id(dump)
    first, second = (threads[number] for number in stuck["ids"])
    assert (first["label"], second["label"]) == ("request-1", "request-2")
    assert first["object"] != second["object"]
    for thread in first, second:
        window, = thread["windows"]
        assert (thread["kind"], thread["state"], window["tag"]) == ("haskell", "mvar", "transfer")
        assert least_ns < thread["waited_ns"] < window["age_ns"] < most_ns
        assert "Main" in thread["stack"][0]
    before = threads[earlier]
    assert (before["state"], before["waited_ns"], before["windows"]) == ("mvar", None, None)
    assert dump["deadlocks"] == [], "any thread might fill an MVar"

    text = perfctl("dump", "--pid", workload.pid).stdout
    assert "2 threads waiting for different MVars" in text
    assert text.partition("Oldest open windows")[2].count("transfer, on thread") == 2
    assert "eadlock" not in text and "IOManager" not in text
    assert f"perfctl dump --pid {workload.pid}" in perfctl("windows", "--pid", workload.pid).stdout


def test_a_ring_of_black_holes_is_a_deadlock(lone_perfctl, launch, hung):
    workload = launch(*hung)
    first, second = workload.ask("black-holes")["ids"]
    dump = lone_perfctl.json("dump", "--pid", workload.pid)
    assert dump["deadlocks"] == [[first, second]]
    assert by_id(dump)[first]["state"] == "blackhole"
    assert by_id(dump)[first]["waits_for_thread"] == second
    assert "Deadlock: 2 threads" in lone_perfctl("dump", "--pid", workload.pid).stdout


def test_100_000_leaked_threads_are_one_entry(lone_perfctl, launch, hung):
    workload = launch(*hung, "+RTS", "-A32m", "-RTS")
    workload.ask("leak", 100_000)
    text = lone_perfctl("dump", "--pid", workload.pid).stdout
    assert "100,000 threads waiting for MVar 0x" in text
    assert "Waiting for the same thing" in text
    assert len(text.splitlines()) < 60

    threads = lone_perfctl.json("dump", "--pid", workload.pid)["threads"]
    leaked = [thread for thread in threads if thread["state"] == "mvar"]
    assert len({thread["id"] for thread in leaked}) == 100_000
    assert len({(thread["object"], *thread["stack"]) for thread in leaked}) == 1
    assert all(thread["waited_ns"] is thread["windows"] is None for thread in threads)
    assert not files_with_changed_code(workload.pid)


@pytest.mark.parametrize("attached", [False, True])
def test_a_foreign_call_has_its_c_frames(launch, perfctl, hung, attached):
    workload = launch(*hung)
    if attached:
        perfctl.attach(workload.pid)
    number, = workload.ask("foreign")["ids"]
    dump = dump_when(perfctl, workload.pid, lambda dump: "system_call" in by_id(dump)[number])
    thread = by_id(dump)[number]
    assert (thread["state"], thread["system_call"]) == ("foreign", "clock_nanosleep")
    assert "sleep" in thread["stack"][thread["stack"].index("[foreign call]") - 1]


def test_an_unsafe_call_that_holds_up_its_capability(lone_perfctl, launch, hung):
    workload = launch(*hung, "+RTS", "-N2", "-qm", "-I0", "-A32m", "-RTS")
    waiter, caller = workload.ask("hog")["ids"]
    threads = by_id(dump_when(lone_perfctl, workload.pid,
                              lambda dump: "system_call" in by_id(dump)[caller]))
    call = threads[caller]
    assert (call["state"], call["system_call"]) == ("foreign", "clock_nanosleep") and call["unsafe"]
    at = call["stack"].index("[foreign call]")
    assert "sleep" in call["stack"][at - 1] and "Main" in call["stack"][at + 1]
    assert [number for number in threads if "unsafe" in threads[number]] == [caller]
    assert threads[waiter]["state"] == "mvar"

    workload.ask("fill")
    served = by_id(lone_perfctl.json("dump", "--pid", workload.pid))[waiter]
    assert (served["state"], served["object"]) == ("runnable", None)
    text = lone_perfctl("dump", "--pid", workload.pid).stdout
    assert "1 thread in an unsafe foreign call, waiting in clock_nanosleep" in text
    assert "no collection can start" in " ".join(text.split())


def test_a_busy_thread_is_not_taken_for_a_sleeping_call(lone_perfctl, launch, hung):
    workload = launch(*hung)
    caller, = workload.ask("foreign")["ids"]
    spinner = workload.ask("spin")["id"]
    dump = dump_when(lone_perfctl, workload.pid, lambda dump: "system_call" in by_id(dump)[caller])
    assert by_id(dump)[spinner]["state"] in ("running", "runnable", "other")
    assert "unsafe" not in json.dumps(dump)


def test_places_without_names_are_different_groups(lone_perfctl, launch, hung):
    workload = launch(*hung)
    workload.ask("two-places")
    text = lone_perfctl("dump", "--pid", workload.pid).stdout
    groups = re.findall(r"(\d) threads waiting for MVar .*\n.*\n +(.*)", text)
    assert groups == [("3", "[in Main]"), ("2", "[in Main]")]


def test_a_stopped_haskell_process_says_so(lone_perfctl, launch, hung):
    workload = launch(*hung, "+RTS", "-N2", "-qm", "-I0", "-A32m", "-RTS")
    _, caller = workload.ask("hog")["ids"]
    dump_when(lone_perfctl, workload.pid, lambda dump: "unsafe" in by_id(dump)[caller])
    os.kill(workload.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, workload.pid, os.WSTOPPED)
    dump = lone_perfctl.json("dump", "--pid", workload.pid)
    assert (by_id(dump)[caller]["state"], by_id(dump)[caller]["stopped"]) == ("other", True)
    assert any("the process is stopped" in note for note in dump["notes"])


def test_a_haskell_label_stays_text(traced, perfctl, hung):
    workload = traced(*hung)
    number, = workload.ask("odd-label")["ids"]
    thread, = perfctl.json("dump", "--pid", workload.pid, "--label", "a*b")["threads"]
    assert (thread["id"], thread["label"]) == (number, 'a\x1b[2J\n"b')
    assert r'(a\x1b[2J\n"b)' in perfctl("dump", "--pid", workload.pid).stdout


@pytest.mark.parametrize("flags", ["-O2", "-O0", "-O2 -fno-omit-frame-pointer"])
def test_native_threads(lone_perfctl, launch, flags):
    workload = launch(build_c("hung.c", *flags.split()))
    descriptor = workload.ask("waiters")["descriptor"]
    asleep(workload.pid)
    spinner = workload.ask("spinner")["id"]
    dump = lone_perfctl.json("dump", "--pid", workload.pid)
    assert set(by_id(dump)) == {int(tid) for tid in os.listdir(f"/proc/{workload.pid}/task")}
    assert by_id(dump)[spinner]["state"] == "running"

    reader, sleeper = by_label(dump)["reader"], by_label(dump)["sleeper"]
    assert (reader["kind"], reader["state"], reader["system_call"]) == ("os", "io", "read")
    assert reader["file"] == os.readlink(f"/proc/{workload.pid}/fd/{descriptor}")
    own = [name for name in reader["stack"] if name in ("litter", "read_reply", "query", "begin")]
    assert own == ["read_reply", "query", "begin"]
    assert sleeper["state"] == "delay" and {"doze", "begin"} <= set(sleeper["stack"])
    assert "odd\x1b[2J\n\\xff" in by_label(dump)

    text = lone_perfctl("dump", "--pid", workload.pid).stdout
    assert "2 threads sleeping" in text and r"(odd\x1b[2J\n\xff)" in text


def test_a_ring_of_mutexes_is_a_deadlock(traced, perfctl):
    workload = traced(build_c("hung.c", "-O2"))
    sent_ns = time.monotonic_ns()
    ids = workload.ask("transfers")["ids"]
    dump_when(perfctl, workload.pid, lambda dump: dump["deadlocks"])
    dump = perfctl.json("dump", "--pid", workload.pid)
    most_ns = time.monotonic_ns() - sent_ns
    assert dump["deadlocks"] == [sorted(ids)]
    for number, other in ids, ids[::-1]:
        thread = by_id(dump)[number]
        window, = thread["windows"]
        assert (thread["waits_for_thread"], window["tag"]) == (other, "transfer")
        assert 0 < window["age_ns"] < most_ns
        if NAMES_THREADS:
            assert 0 < thread["waited_ns"] < window["age_ns"]


def test_a_request_that_gets_no_answer(traced, perfctl):
    workload = traced(build_c("hung.c", "-O2"), attach=["--http"])
    server = workload.ask("server")
    with socket.create_connection(("127.0.0.1", server["port"]), TIMEOUT) as connection:
        connection.sendall(b"GET /users/17 HTTP/1.1\r\nHost: test\r\n\r\n")
        dump = dump_when(perfctl, workload.pid, lambda dump: by_id(dump)[server["id"]]["windows"])
    assert [window["tag"] for window in by_id(dump)[server["id"]]["windows"]] == ["GET /users/:id"]


def test_a_stopped_process_says_so(lone_perfctl, launch):
    workload = launch(build_c("hung.c", "-O2"))
    os.kill(workload.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, workload.pid, os.WSTOPPED)
    thread, = lone_perfctl.json("dump", "--pid", workload.pid)["threads"]
    assert (thread["state"], thread["stopped"]) == ("other", True)


def test_only_who_could_ptrace_may_dump(perfd, launch, stage):
    workload = launch(stage.put("app", build_c("hung.c", "-O2")), **as_user(ALICE))
    refused = stage.perfctl(perfd, BOB)("dump", "--pid", workload.pid, status=1)
    assert "you could not ptrace it" in refused.stderr and not refused.stdout
    perfd.perfctl.attach(workload.pid)
    with connect_as(perfd, BOB) as connection, pytest.raises(VarlinkError) as refusal:
        connection.call("Waits", pid=workload.pid)
    assert refusal.value.name == "io.perfd.NotPermitted"

    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    allowed = not yama.exists() or yama.read_text().strip() == "0"
    own = stage.perfctl(perfd, ALICE)("dump", "--json", "--pid", workload.pid,
                                      status=int(not allowed))
    assert not allowed or set(by_id(json.loads(own.stdout))) == {workload.pid}


def test_a_process_that_has_ended(lone_perfctl):
    with subprocess.Popen(["true"]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        done = lone_perfctl("dump", "--pid", process.pid, status=1)
    assert "has ended" in done.stderr and not done.stdout


def test_a_process_that_ends_meanwhile(lone_perfctl, launch, hung):
    """The test holds the dump at its socket, where it asks for windows, while the process ends."""
    workload = launch(*hung)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(lone_perfctl.socket))
        listener.listen()
        listener.settimeout(TIMEOUT)
        client = lone_perfctl.start("dump", "--pid", workload.pid)
        with listener.accept()[0]:
            workload.finish()
    output, said = client.communicate(timeout=TIMEOUT)
    assert (client.returncode, output) == (1, "")
    assert f"process {workload.pid} ended" in said
