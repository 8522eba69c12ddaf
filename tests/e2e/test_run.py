"""perfctl run: what it follows, and that the command cannot tell."""

import fcntl
import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

from harness import PERFCTL, TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code, main_thread_state
from harness.report import NO_ANOMALIES, Report

EARLY_LIBRARY = """
#include <perfmark.h>
__attribute__((constructor)) static void early(void)
{
    perfmark_start("early");
    perfmark_end("early");
}
"""

# Prints the number of each signal that it gets, once per delivery, and ends at SIGUSR1.
SIGNAL_COUNTER = """
import os, signal
wanted = {signal.SIGINT, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("pid", os.getpid(), flush=True)
while signal.sigwait(wanted) != signal.SIGUSR1:
    print("interrupted", flush=True)
print("done", flush=True)
"""


@pytest.fixture
def basic():
    return build_c("basic.c")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "report.json"


@pytest.fixture
def run(perfctl, output):
    """run(*command, options=[...]) gives the CompletedProcess and the report."""
    def call(*command, options=(), **keywords):
        done = perfctl("run", "--json", "-o", output, *options, "--", *command, **keywords)
        return done, read(output)

    return call


@pytest.fixture
def start(perfctl, output):
    """start(*command) gives perfctl's Popen once the command has said "ready"."""
    started = []

    def call(*command, runner=perfctl, **options):
        client = runner.start("run", "--json", "-o", output, "--", *command,
                              stdin=subprocess.PIPE, **options)
        started.append(client)
        assert line_of(client) == "ready"
        return client

    yield call
    for client in started:
        client.stdin.close()


def read(path):
    return Report(json.loads(path.read_text()))


def line_of(client):
    assert select.select([client.stdout], [], [], TIMEOUT)[0], "the command hangs"
    return client.stdout.readline().strip()


def ask(client, line):
    print(line, file=client.stdin, flush=True)
    return json.loads(line_of(client))


def finish(client):
    client.stdin.close()
    return client.wait(TIMEOUT)


def tracer_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("TracerPid:"))


@pytest.mark.core
@pytest.mark.accuracy
def test_counts_from_the_first_marker(run, basic):
    done, report = run(basic, "spin a 3 2000", "spin b 5 0")
    own = json.loads(done.stdout.splitlines()[0])

    assert report.counts() == {"a": 3, "b": 5}
    assert report["pid"] == report.row("a")["pid"] == own["id"]
    assert report.row("a").total("cpu_ns") == pytest.approx(own["cpu_ns"], rel=0.1)
    assert report["anomalies"] == NO_ANOMALIES
    assert report["complete"] and report["ended"]
    assert {"threads", "total", "gc"} <= set(report)


@pytest.mark.core
def test_a_script_and_its_descendants_are_merged(run, basic):
    script = '"$0" "spin a 2 0" & "$0" "spin a 3 0" | cat; wait; (exec "$0" "spin b 4 0"); true'
    done, report = run("sh", "-c", script, basic)
    counts = {own["id"]: own["count"] for own in map(json.loads, done.stdout.splitlines())}

    assert {row["pid"]: row["count"] for row in report.rows()} == counts
    assert {process["pid"] for process in report["processes"]} == set(counts)
    assert report["comm"] == "sh" and report["pid"] not in counts
    assert run("sh", "-c", script, basic, options=["--by", "tag"])[1].row("a")["count"] == 5


def test_fork_without_exec_and_a_thread_that_outlives_main(run):
    _, report = run(build_c("lifecycle.c"), "windows parent 2", "fork child 3", "windows parent 1")

    assert report.counts() == {"parent": 3, "child": 3}
    assert report.row("child")["pid"] != report.row("parent")["pid"] == report["pid"]


def test_exec_from_another_thread_and_posix_spawn(run, basic):
    script = """if True:
        import os, sys, threading
        program = sys.argv[1]
        os.waitpid(os.posix_spawn(program, [program, "spin spawned 2 0"], {}), 0)
        threading.Thread(target=os.execv, args=(program, [program, "spin replaced 3 0"])).start()
    """
    assert run(sys.executable, "-c", script, basic)[1].counts() == {"spawned": 2, "replaced": 3}


@pytest.mark.parametrize("way", ["startup", "dlopen"])
def test_the_constructor_of_a_library(run, tmp_path, way):
    (tmp_path / "early.c").write_text(EARLY_LIBRARY)
    library = build_c(tmp_path / "early.c", "-shared", "-fPIC", name="libearly.so")
    command = [build_c("host.c", "-DPERFMARK_DISABLE"), f"dlopen {library}"]
    if way == "startup":
        command = ["env", f"LD_PRELOAD={library}", *command]

    assert run(*command)[1].counts() == {"early": 1}


def test_a_command_that_blocks_the_hold_signal_is_flagged(run, basic):
    done, report = run(basic, "spin a 1 0", preexec_fn=lambda: signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGCHLD}))

    assert report.counts() == {"a": 1}
    assert not report["complete"] and "SIGCHLD blocked" in done.stderr


def test_haskell_windows(run, ghc):
    _, report = run(ghc.build("Basic.hs", "-threaded"), *ghc.event_flags, "spin a 4 100")

    assert report.row("a", kind="haskell")["count"] == 4
    assert report["total"]["alloc_bytes"] > 0 and "count" in report["gc"]


def test_haskell_without_windows_gets_the_threads_report(perfctl, run, ghc):
    program = ghc.build("Unmarked.hs", "-threaded")
    done = perfctl("run", "--", program, "work 20 40")

    assert "worker-40" in done.stdout and "collection" in done.stdout
    assert "no markers" in done.stderr
    assert "worker-20" in [thread["label"] for thread in run(program, "work 20")[1]["threads"]]


def test_no_markers_is_only_a_note(perfctl, run):
    done = perfctl("run", "cat", input="text\n")

    assert done.stdout == "text\n" and "no markers" in done.stderr
    assert run("true")[1]["windows"] == []


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -KILL $$", 137),
                                            ("ulimit -c 0; kill -TRAP $$", 133)])
def test_exits_with_the_status_of_the_command(run, basic, script, status):
    _, report = run("sh", "-c", f'"$0" "spin a 1 0"; {script}', basic, status=status)
    assert report.counts() == {"a": 1}


def test_a_command_that_cannot_be_run(perfctl, output, tmp_path):
    assert "not found" in perfctl("run", "-o", output, "no-such-command", status=127).stderr
    assert "Permission denied" in perfctl("run", "-o", output, tmp_path, status=126).stderr
    assert not output.exists()


@pytest.mark.parametrize("options, status, words", [
    (["--events", "cylces"], 1, "cycles"),
    (["--sort", "wal"], 2, "wall"),
    (["-o", "absent/report"], 1, "No such file"),
    (["-o", "."], 1, "directory"),
])
def test_bad_options_fail_before_the_command_starts(perfctl, tmp_path, options, status, words):
    done = perfctl("run", *options, "--", "touch", "ran", status=status, cwd=tmp_path)
    assert words in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_report_replaces_the_file_only_at_the_end(start, basic, output):
    output.write_text("old")
    output.chmod(0o600)
    client = start(basic)
    ask(client, "spin a 1 0")

    assert output.read_text() == "old"
    assert finish(client) == 0
    assert read(output).counts() == {"a": 1}
    assert list(output.parent.iterdir()) == [output] and output.stat().st_mode & 0o777 == 0o600


def test_a_report_that_cannot_be_written_is_a_failure(perfctl, basic):
    assert "No space" in perfctl("run", "-o", "/dev/full", basic, "spin a 1 0", status=1).stderr


@pytest.mark.parametrize("command", [
    ["grep", "-E", "^(Sig(Blk|Ign|Pnd)|ShdPnd)", "/proc/self/status"], ["ls", "/proc/self/fd"]])
def test_signal_state_and_descriptors_are_the_commands_own(lone_perfctl, output, command):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGUSR2, signal.SIGCHLD})
        os.close(0)

    expected = subprocess.run(command, preexec_fn=prepare, capture_output=True, text=True).stdout
    assert lone_perfctl("run", "-o", output, *command, preexec_fn=prepare).stdout == expected != ""


def test_the_command_gets_its_own_sigchld_and_no_other(perfctl):
    script = """if True:
        import os, signal, time
        got = []
        signal.signal(signal.SIGCHLD, lambda *_: got.append(1))
        import ctypes
        ctypes.CDLL("libjansson.so.4")
        before = len(got)
        os.waitpid(os.fork() or os._exit(0), 0)
        print(before, len(got))
    """
    assert perfctl("run", sys.executable, "-c", script).stdout == "0 1\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
def test_a_signal_is_forwarded_and_the_report_still_written(start, basic, output, number):
    client = start(basic, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    ask(client, "spin a 2 0")
    client.send_signal(number)

    assert client.wait(TIMEOUT) == 128 + number
    assert read(output).counts() == {"a": 2}


def test_ctrl_c_reaches_the_command_once(lone_perfctl, output):
    """perfctl is held while the command takes the terminal's signal, so two would not merge."""
    terminal, device = pty.openpty()
    client = lone_perfctl.start(
        "run", "--json", "-o", output, "--", sys.executable, "-c", SIGNAL_COUNTER, stdin=device,
        start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    pid = int(line_of(client).split()[1])
    client.send_signal(signal.SIGSTOP)
    wait_until(lambda: main_thread_state(client.pid) == "T", "perfctl to stop")
    os.write(terminal, b"\x03")
    assert line_of(client) == "interrupted"
    client.send_signal(signal.SIGCONT)
    wait_until(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{client.pid}/status").read_text()
               and main_thread_state(tracer_of(pid)) == "S", "perfctl to take its signal")
    os.kill(pid, signal.SIGUSR1)

    assert client.communicate(timeout=TIMEOUT)[0] == "done\n"
    assert client.returncode == 0 and read(output)["complete"]
    os.close(terminal)
    os.close(device)


def test_job_control(start, basic, output):
    client = start(basic, process_group=0)
    pid = ask(client, "spin a 1 0")["id"]
    for _ in range(3):
        os.killpg(client.pid, signal.SIGTSTP)
        wait_until(lambda: main_thread_state(client.pid) == "T", "perfctl to stop")
        assert main_thread_state(pid) in "tT"
        os.killpg(client.pid, signal.SIGCONT)
        ask(client, "spin a 1 0")

    assert finish(client) == 0
    assert read(output).counts() == {"a": 4}


def test_a_command_that_is_stopped_alone_stays_so_until_it_is_continued(start, basic):
    client = start(basic)
    pid = ask(client, "spin a 1 0")["id"]
    os.kill(pid, signal.SIGSTOP)
    print("spin a 1 0", file=client.stdin, flush=True)

    assert not select.select([client.stdout], [], [], 0.3)[0]
    os.kill(pid, signal.SIGCONT)
    assert json.loads(line_of(client))["id"] == pid
    assert finish(client) == 0


def test_an_ignored_request_to_stop_is_forgotten(start):
    client = start("sh", "-c", 'trap "" TSTP; echo ready; read _; echo $$; read line; echo $line')
    print(file=client.stdin, flush=True)
    pid = int(line_of(client))
    os.kill(client.pid, signal.SIGTSTP)
    time.sleep(1.5)  # the request must grow old
    os.kill(pid, signal.SIGSTOP)
    print("awake", file=client.stdin, flush=True)
    assert not select.select([client.stdout], [], [], 0.3)[0]
    os.kill(pid, signal.SIGCONT)

    assert line_of(client).strip() == "awake"
    assert client.wait(TIMEOUT) == 0


def test_with_a_duration_the_report_comes_then_and_the_command_runs_on(lone_perfctl, basic, output):
    client = lone_perfctl.start("run", "--json", "-o", output, "--duration", "2s", "--", "sh", "-c",
                                '"$0"; exit 7', basic, stdin=subprocess.PIPE)
    assert line_of(client).strip() == "ready"
    pid = ask(client, "spin a 3 0")["id"]
    wait_until(output.exists, "the report")
    wait_until(lambda: not files_with_changed_code(pid), "the probes to go")
    ask(client, "spin a 5 0")

    assert finish(client) == 7
    assert read(output).counts() == {"a": 3} and not read(output)["ended"]


def test_a_descendant_that_outlives_the_command_is_let_go(start, basic, output, tmp_path):
    os.mkfifo(tmp_path / "gate")
    client = start("sh", "-c", 'exec 3<&0; "$0" <&3 & read line <"$1"', basic, tmp_path / "gate")
    pid = ask(client, "spin a 2 0")["id"]
    (tmp_path / "gate").write_text("end\n")

    assert client.wait(TIMEOUT) == 0
    assert read(output).counts() == {"a": 2} and not read(output)["ended"]
    assert tracer_of(pid) == 0 and not files_with_changed_code(pid)
    assert ask(client, "spin a 1 0")["id"] == pid


def test_the_command_runs_on_when_perfctl_is_killed(lone_perfctl, start, basic, output, tmp_path):
    client = start(basic, runner=lone_perfctl, env={"TMPDIR": str(lone_perfctl.socket.parent)})
    pid = ask(client, "spin a 1 0")["id"]
    assert list(lone_perfctl.socket.parent.iterdir())
    client.kill()
    client.wait()

    assert ask(client, "spin a 1 0")["id"] == pid
    wait_until(lambda: not list(lone_perfctl.socket.parent.iterdir()), "the private perfd to end")
    wait_until(lambda: not files_with_changed_code(pid), "the probes to go")
    assert list(tmp_path.iterdir()) == []


def test_a_held_process_runs_on_when_perfctl_is_killed(perfd, start):
    client = start("sh", "-c", "echo ready; read line; echo $$; exec echo after")
    os.kill(perfd.pid, signal.SIGSTOP)
    try:
        pid = ask(client, "go")
        wait_until(lambda: main_thread_state(pid) == "t", "the hold")
        client.kill()
        assert line_of(client) == "after"
    finally:
        os.kill(perfd.pid, signal.SIGCONT)


def test_the_command_runs_on_when_perfd_is_killed(perfd, start, basic, output):
    client = start("sh", "-c", 'echo ready; read line; "$0" "spin a 1 0"', basic)
    perfd.kill()

    assert ask(client, "go")["count"] == 1
    assert finish(client) == 1
    errors = client.stderr.read()
    assert "not fully traced" in errors and "no report" in errors
    assert not output.exists()


@pytest.mark.service
def test_the_command_runs_on_when_perfd_does_not_answer(perfd, start, basic, output):
    client = start("sh", "-c", 'echo ready; read line; "$0" "spin a 1 0"; read line; true', basic)
    os.kill(perfd.pid, signal.SIGSTOP)
    try:
        assert ask(client, "go")["count"] == 1
    finally:
        os.kill(perfd.pid, signal.SIGCONT)

    assert finish(client) == 0
    assert "did not answer" in client.stderr.read()
    assert not read(output)["complete"]
    assert any("not fully traced" in note for note in read(output)["notes"])


def test_a_command_that_cannot_be_ptraced_is_not_started(perfctl, tmp_path):
    done = perfctl("run", "--", PERFCTL, "run", "touch", "ran", status=1, cwd=tmp_path)
    assert "cannot ptrace" in done.stderr
    assert list(tmp_path.iterdir()) == []
