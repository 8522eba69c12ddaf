"""`perfctl top`: its figures against the workloads' own, and its screen under tmux."""

import contextlib
import json
import math
import os
import re
import signal
import termios
from pathlib import Path

import pytest
from pytest import approx

from harness import PERFCTL, TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code, first_in_line, main_thread_state
from harness.isolation import ALICE, as_user
from harness.stacks import profiling
from harness.tmux import Tmux


class Top:
    """`top --json`, which stands still between intervals so that work falls into exactly one."""

    def __init__(self, perfctl, *arguments):
        self.process = perfctl.start("top", "--json", "--interval", "50ms", *arguments, text=False,
                                     bufsize=0)
        self._read()
        self._hold()

    def _read(self):
        return json.loads(self.process.stdout.readline())

    def _asleep(self):
        """Only its sleep between intervals polls two descriptors."""
        return Path(f"/proc/{self.process.pid}/syscall").read_text().split()[2:3] == ["0x2"]

    def _discard_output(self):
        os.set_blocking(self.process.stdout.fileno(), False)
        self.process.stdout.read()
        os.set_blocking(self.process.stdout.fileno(), True)

    def _hold(self):
        def held():
            self.process.send_signal(signal.SIGSTOP)
            wait_until(lambda: main_thread_state(self.process.pid) == "T", "top to stop")
            self._discard_output()  # at each try, since a full pipe keeps it from its sleep
            return self._asleep() or self.process.send_signal(signal.SIGCONT)

        wait_until(held, "top to sleep")

    def interval(self):
        self.process.send_signal(signal.SIGCONT)
        interval = self._read()
        self._hold()
        return interval


def counts(interval):
    return {(row["pid"], row["tag"]): row["count"] for row in interval["windows"]}


def test_figures_are_those_of_the_last_interval(perfctl, traced):
    workload = traced(build_c("accuracy.c"))
    top = Top(perfctl)
    workload.ask("samples", 20)
    assert counts(top.interval()) == {(workload.pid, "sample"): 20}
    own = workload.ask("samples", 150)
    interval = top.interval()

    row, = interval["windows"]
    process, = interval["processes"]
    seconds = process["duration_ns"] / 1e9
    assert row["count"] == 150 and row["rate"] == approx(150 / seconds)
    assert process["duration_ns"] >= sum(each["outside"]["wall_ns"] for each in own)
    for key, share in (("p50_ns", 0.5), ("p90_ns", 0.9), ("p99_ns", 0.99), ("max_ns", 1)):
        low, high = (sorted(each[side]["wall_ns"] for each in own)[math.ceil(share * 150) - 1]
                     for side in ("inside", "outside"))
        assert 0.99 * low <= row[key] <= 1.01 * high
    low, high = (sum(each[side]["cpu_ns"] for each in own) for side in ("inside", "outside"))
    assert 0.98 * low <= row["cpu_share"] * process["duration_ns"] <= 1.02 * high
    assert row["alloc_rate"] is None
    assert (process["coverage"], process["lost"], process["partial"]) == (1, 0, False)
    assert not top.interval()["windows"]


def test_the_allocation_rate_is_the_runtimes(perfctl, traced, ghc):
    workload = traced(ghc.build("Timeline.hs", "-threaded"), *ghc.event_flags)
    top = Top(perfctl)
    own = workload.ask("allocate", 20, 1000)
    interval = top.interval()
    row, = interval["windows"]
    assert row["alloc_rate"] * interval["processes"][0]["duration_ns"] / 1e9 == \
        approx(own["alloc_bytes"], abs=20 * 4096)


def test_processes_come_reset_and_go(perfd, perfctl, traced, launch):
    program = build_c("service.c")
    first, second = traced(program), launch(program)
    first.ask("windows", "a", 10)
    top = Top(perfctl)

    perfctl("reset", "--pid", first.pid)
    first.ask("windows", "a", 10)
    with perfd.connect() as other:
        span = other.call("Measure", pid=second.pid)["span"]
        second.ask("windows", "b", 3)
        interval = top.interval()
        assert counts(interval) == {(first.pid, "a"): 10, (second.pid, "b"): 3}
        assert [process["partial"] for process in interval["processes"]] == [True, True]
        other.call("Release", span=span)
    assert not files_with_changed_code(second.pid), "top keeps it traced"

    first.ask("windows", "a", 4)
    first.finish()
    perfd.wait_state(first.pid, "ended")
    interval = top.interval()
    assert counts(interval) == {(first.pid, "a"): 4}
    assert [process["state"] for process in interval["processes"]] == ["ended"]
    assert not top.interval()["processes"]


def test_rows_are_sorted_filtered_and_limited(perfctl, traced):
    workload = traced(build_c("service.c"))
    top = Top(perfctl, "--sort", "rate", "--tag", "t*", "-n", 2)
    for tag, count in (("t1", 5), ("t2", 30), ("t3", 20), ("u", 99)):
        workload.ask("windows", tag, count)
    interval = top.interval()
    assert [row["tag"] for row in interval["windows"]] == ["t2", "t3"]
    assert interval["omitted_rows"] == 1


def test_it_can_be_narrowed_to_some_processes(perfctl, traced, stage):
    name = stage.directory.name[-12:]
    named, other = traced(stage.put(name, build_c("basic.c"))), traced(build_c("basic.c"))

    for selector, workload in [(("--comm", name), named), (("--pid", other.pid), other)]:
        interval = perfctl.json("top", "--duration", "50ms", *selector)
        assert [process["pid"] for process in interval["processes"]] == [workload.pid]


def test_piped_it_prints_plain_blocks(perfd, perfctl, traced):
    workload = traced(build_c("service.c"))
    assert perfctl("top", "--duration", "60ms").stdout.count("(no windows)") == 1
    top = perfctl.start("top", "--interval", "50ms")
    lines = [top.stdout.readline()]
    workload.ask("windows", "\x1b[31mred", 3)
    while "red" not in lines[-1]:
        lines.append(top.stdout.readline())
        assert lines[-1]
    assert "\x1b" not in "".join(lines)
    assert re.match(r"\d\d:\d\d:\d\d  last .*, 1 process, by cpu\n", lines[-3])
    assert lines[-2].split()[:8] == "pid process tag rate/s p50 p99 *CPU alloc/s".split()
    assert lines[-1].split()[:3] == [str(workload.pid), "service", "\\x1b[31mred"]
    perfd.stop()
    assert "perfd closed" in top.communicate(timeout=TIMEOUT)[1] and top.returncode == 1


def test_wrong_usage_is_named(lone_perfctl):
    assert "rate, p50, p99" in lone_perfctl("top", "--sort", "cycles", status=2).stderr
    assert "50ms or more" in lone_perfctl("top", "--interval", "1ms", status=2).stderr
    assert "no daemon runs" in lone_perfctl("top", status=1).stderr


@pytest.mark.service
def test_losses_and_an_exec_qualify_the_figures(perfd, perfctl, traced):
    program = build_c("service.c")
    workload = traced(program)
    top = Top(perfctl)
    perfd.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: main_thread_state(perfd.pid) == "T", "perfd to stop")
        workload.ask("windows", "w", 20_000)
        workload.send("exec", program)
        workload.wait_ready()
    finally:
        perfd.process.send_signal(signal.SIGCONT)
    perfd.call("Attach", pid=workload.pid)
    workload.ask("windows", "w", 5)
    interval = top.interval()

    (row,), (process,) = interval["windows"], interval["processes"]
    assert process["lost"] > 0 and row["count"] + process["lost"] / 2 == approx(20_005, abs=0.5)
    assert 0 < process["coverage"] < 1
    assert row["rate"] == approx(row["count"] * 1e9 / process["duration_ns"] / process["coverage"])


@pytest.mark.long
def test_a_process_that_is_only_profiled_is_not_said_to_be_idle(perfd, perfctl, launch, ghc):
    """Its markers have no probes, until an attach needs them."""
    workload = launch(ghc.build("Causal.hs", "-threaded"), *ghc.event_flags)
    workload.ask("start", "shared", 300, 200)
    with profiling(perfctl, workload.pid):
        shown = perfctl("top", "--duration", "50ms").stdout
        assert re.search(r"\(none seen\).* 0% covered", shown), shown
        assert perfd.call("Services")["services"] == []

        perfctl.attach(workload.pid, "--max-overhead", "off")
        wait_until(lambda: perfd.call("Totals", pid=workload.pid)["markers"], "markers")
        assert perfd.call("Totals", pid=workload.pid)["blind_ns"] == 0


@pytest.mark.service
def test_a_paused_process_says_so(perfd, perfctl, launch):
    workload = launch(build_c("load.c"), preexec_fn=first_in_line)
    perfctl.attach(workload.pid, "--max-overhead", 0.01)
    wait_until(lambda: workload.ask("pace", 20) and perfd.traced(workload.pid)["state"] == "paused",
               "a pause")
    assert "0% covered, paused" in perfctl("top", "--duration", "50ms").stdout


@pytest.mark.service
def test_a_user_sees_only_their_own(perfd, traced, stage):
    program = stage.put("app")
    own, other = traced(program, **as_user(ALICE)), traced(program)
    with contextlib.closing(stage.perfctl(perfd, ALICE)) as alice:
        top = Top(alice)
        own.ask("windows", "w", 2)
        other.ask("windows", "secret", 2)
        interval = top.interval()
    assert counts(interval) == {(own.pid, "w"): 2} and len(interval["processes"]) == 1


@pytest.mark.service
def test_hundreds_of_processes(perfd, perfctl, launch):
    workloads = [launch(build_c("service.c")) for _ in range(200)]
    for workload in workloads:
        perfd.call("Attach", pid=workload.pid)
    top = Top(perfctl)
    for count, workload in enumerate(workloads, 1):
        workload.ask("windows", "w", count)
    assert counts(top.interval()) == {(w.pid, "w"): count for count, w in enumerate(workloads, 1)}


@pytest.fixture
def tmux(perfd):
    with contextlib.closing(Tmux(perfd.socket.parent, {"PERFD_SOCKET": perfd.socket})) as server:
        yield server


def row_of(lines, text):
    return next(index for index, line in enumerate(lines) if text in line)


@pytest.fixture
def two_services(traced, stage):
    """Each closes windows in every interval, with no end."""
    services = [traced(stage.put(name, build_c("basic.c")), preexec_fn=first_in_line)
                for name in ("web", "db")]
    services[0].send("sleep", "quick\x1b[5m漢字", 10 ** 9, 1000)
    services[1].send("sleep", "slow", 10 ** 9, 30_000)
    return services


@pytest.mark.tools
def test_keys_sort_filter_and_step_in(tmux, two_services):
    web, db = two_services
    tmux.run(PERFCTL, "top", "--interval", "200ms", "--sort", "tag")
    lines = tmux.wait_for("quick\\x1b[5m漢字", "slow", "*tag", "q quit")
    assert row_of(lines, "quick") < row_of(lines, "slow") and "q quit" in lines[-1]
    assert re.search("\x1b\\[[0-9;]*7m", tmux.screen("-e")), "no row is in reverse video"

    tmux.press("s", "s")
    lines = tmux.wait_for("by p50", "*p50", "quick", "slow")
    assert row_of(lines, "slow") < row_of(lines, "quick")
    tmux.press("/", "wex", "BSpace")
    tmux.wait_for("filter: we_", "quick", without=["slow"])
    tmux.press("Enter")
    tmux.wait_for("filter we", "q quit", without=["slow"])
    tmux.press("Escape")
    tmux.wait_for("slow", without=["filter we"])

    tmux.press("<", "<", "Down", "Enter")
    tmux.wait_for(f"db (pid {db.pid}", "blocked", "slow", "Esc back", without=["quick"])
    tmux.press("Left")
    assert tmux.wait_for("quick", "slow", "Enter step in")[3].startswith(">")
    tmux.press("Home", "Right")
    tmux.wait_for(f"web (pid {web.pid}")
    web.kill()
    tmux.wait_for("no longer traced")


@pytest.mark.tools
def test_it_fits_any_size_and_respects_no_color(tmux, two_services):
    tmux.run("env", "NO_COLOR=1", PERFCTL, "top", "--interval", "200ms", "--sort", "tag")
    tmux.wait_for("quick", "slow", "alloc/s")
    assert "\x1b" not in tmux.screen("-e")
    tmux.resize(44, 6)
    assert "q quit" in tmux.wait_for("slow", "rate/s", "p99", without=["process "])[5]
    for columns, lines in ((12, 3), (2, 2), (1, 1)):
        tmux.resize(columns, lines)
        tmux.press("Down", "Enter", "Left", "/", "Enter", "Home")
    tmux.resize(60, 4)
    tmux.wait_for("row 1 of 2", "quick", without=["slow"])
    tmux.press("End")
    tmux.wait_for("row 2 of 2", "slow", without=["quick"])
    tmux.resize(120, 30)
    assert "q quit" in tmux.wait_for("quick", "slow", "alloc/s", without=["row 2"])[29]


def modes(tmux):
    terminal = os.open(tmux.ask("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
    try:
        return termios.tcgetattr(terminal), [tmux.ask(flag) for flag in
                                             ("alternate_on", "cursor_flag", "wrap_flag")]
    finally:
        os.close(terminal)


@pytest.mark.tools
@pytest.mark.parametrize("end", ["q", "C-c", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_it_restores_the_terminal(tmux, end):
    before = modes(tmux)
    shell = tmux.ask("pane_pid")
    tmux.run(PERFCTL, "top", "--interval", "100ms")
    tmux.wait_for("No process")
    during = modes(tmux)
    assert during[1] == ["1", "0", "0"] and during[0] != before[0]

    tmux.press("C-z")
    tmux.wait_for("Stopped", without=["No process"])
    assert modes(tmux) == before
    tmux.press("bg; sleep 0.2; jobs", "Enter")
    tmux.wait_for("Running", without=["No process"])
    tmux.run("fg")
    tmux.wait_for("No process")
    assert modes(tmux) == during

    if end.startswith("SIG"):
        child = Path(f"/proc/{shell}/task/{shell}/children").read_text()
        os.kill(int(child), getattr(signal, end))
    else:
        tmux.press(end)
    tmux.wait_for("Running", without=["No process"])
    tmux.press("echo status=$?", "Enter")
    tmux.wait_for("status=0")
    assert modes(tmux) == before


@pytest.mark.tools
def test_the_screen_outlasts_its_daemon(perfd, tmux, two_services):
    tmux.run(PERFCTL, "top", "--interval", "200ms")
    tmux.wait_for("quick")
    perfd.kill()
    tmux.wait_for("Waiting for perfd", without=["quick"])
    perfd.start_again()
    tmux.wait_for("quick", "slow", without=["Waiting"])
