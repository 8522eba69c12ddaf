"""perfctl causal: its refusals, its output, and that it leaves the program as it was."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import MS, TIMEOUT, wait_until
from harness.build import build_c
from harness.causal import arguments, begin, outcome, noted
from harness.daemon import either_kind_of_uprobe
from harness.isolation import ALICE, BOB, as_user, connect_as
from harness.terminal import Terminal
from harness.varlink import VarlinkError

pytestmark = pytest.mark.long


@pytest.fixture
def running(launch):
    def start(shape, *flags, units=(300, 200), **options):
        workload = launch(build_c("causal.c", *flags, **options))
        workload.ask("start", shape, *units)
        return workload

    return start


def thread_states(pid):
    """What a tracer, a signal or a change of scheduling would leave behind."""
    keys = ("TracerPid", "SigPnd", "ShdPnd", "SigBlk", "SigIgn", "SigCgt", "Cpus_allowed")
    states = {}
    for status in Path(f"/proc/{pid}/task").glob("*/status"):
        fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
        assert fields["State"].split()[0] not in "tT"
        states[status.parent.name] = [fields[key] for key in keys]
    return states


def has_delays(perfd):
    """Whether it holds a link to the tracepoint of system calls, as only a causal profile does."""
    for path in Path(f"/proc/{perfd.pid}/fdinfo").iterdir():
        try:
            if "sys_enter" in path.read_text():
                return True
        except FileNotFoundError:
            continue
    return False


@pytest.mark.parametrize("words, reason", [
    ("--duration 5", "needs --progress TAG or --latency TAG"),
    ("--progress a --latency b --duration 5", "not both"),
    ("--progress a", "needs a --duration"),
    ("--progress a --duration 2h", "at most 1h"),
    (f"--progress {'a' * 256} --duration 5", "at most 255 bytes"),
    ("--progress a --duration 5 -o -", "-o needs a file"),
], ids=["no-tag", "two-tags", "endless", "too-long", "long-tag", "stdout"])
def test_wrong_usage(lone_perfctl, words, reason):
    assert reason in lone_perfctl("causal", "--pid", os.getpid(), *words.split(), status=2).stderr


@pytest.mark.core
@either_kind_of_uprobe
def test_delay_accrues_only_for_a_candidate_and_changes_no_result(perfd, running):
    workload = running("waits")
    workload.ask("catch")
    before = thread_states(workload.pid)
    with perfd.connect() as connection:
        span, ids = begin(connection, workload.pid)

        def done(**experiment):
            return wait_until(lambda: (reply := outcome(connection, span, length_ns=150 * MS,
                                                        **experiment))["state"] == "done"
                              and reply["ticks"] > 20 and reply, "a whole experiment")

        baseline, trial = done(), done(tag=ids["slow"], percent=100)
    assert baseline["progress"] and not baseline["delay_ns"] and not baseline["chosen_ticks"]
    assert trial["progress"] and trial["delay_ns"] and trial["chosen_ticks"]
    own = workload.ask("time", 0)
    assert (own["surprises"], own["signals"]) == (0, 0)
    assert thread_states(workload.pid) == before


def test_delay_accrues_before_the_window_ends_and_stops_by_itself(perfd, running):
    workload = running("barrier")
    with perfd.connect() as connection:
        span, ids = begin(connection, workload.pid)
        workload.ask("units", 10**9, 0)
        wait_until(lambda: not workload.ask("time", 50)["rounds"], "the endless window")
        stalled = wait_until(
            lambda: (reply := outcome(connection, span, tag=ids["long"], percent=50,
                                      length_ns=50 * MS))["ticks"] > 10 and reply, "some ticks")
        assert (stalled["state"], stalled["progress"]) == ("stalled", 0)
        assert 0 < stalled["delay_ns"] <= 51 * MS
        workload.ask("time", 50)
        assert connection.call("Outcome", span=span) == stalled


@pytest.mark.parametrize("victim, number", [
    ("perfctl", signal.SIGINT), ("perfctl", signal.SIGKILL), ("perfd", signal.SIGKILL)],
    ids=["ctrl-c", "perfctl-killed", "perfd-killed"])
def test_being_killed_leaves_the_program_as_it_was(perfd, perfctl, running, victim, number):
    workload = running("waits")
    workload.ask("catch")
    before = thread_states(workload.pid)
    process = perfctl.start(*arguments(workload, "--json", duration="20s"))
    assert "on purpose" in process.stderr.readline()
    workload.ask("time", 700)
    assert has_delays(perfd)
    if victim == "perfd":
        perfd.kill()
    else:
        process.send_signal(number)
    output, errors = process.communicate(timeout=TIMEOUT)

    if number == signal.SIGINT:
        assert process.returncode == 0, errors
        assert json.loads(output)["duration_ns"] < 20_000 * MS
    elif victim == "perfd":
        assert process.returncode == 1
    if victim == "perfctl":
        wait_until(lambda: not has_delays(perfd), "the delays to go")
    own = wait_until(lambda: (own := workload.ask("time", 20))["rounds"] and own, "progress")
    assert (own["surprises"], own["signals"]) == (0, 0)
    assert thread_states(workload.pid) == before


def test_the_end_of_the_program_ends_the_profile(perfctl, running):
    workload = running("barrier")
    process = perfctl.start(*arguments(workload))
    assert "on purpose" in process.stderr.readline()
    workload.ask("time", 500)
    workload.finish()
    output, errors = process.communicate(timeout=TIMEOUT)
    assert "the program ended" in output or "too little data" in errors


def test_too_little_data_is_no_ranking(perfctl, running):
    done = perfctl(*arguments(running("barrier"), "--json", duration="0.6"))
    ranking = json.loads(done.stdout)
    assert ranking["candidates"] == []
    assert ranking["unavailable"] == {"long": "too little data", "short": "too little data"}
    assert "too little data for a ranking" in ranking["notes"][-1]


def test_a_terminal_shows_progress(perfctl, running):
    with Terminal() as terminal:
        perfctl(*arguments(running("barrier"), duration="0.6"), stderr=terminal.device)
        assert "s of 600ms" in terminal.text()


def test_an_unknown_tag_lists_those_that_were_seen(perfctl, running):
    errors = perfctl(*arguments(running("barrier"), tag="rund", duration="0.5"), status=1).stderr
    assert "ended no window 'rund'" in errors and "'round'" in errors


def test_a_point_has_no_latency(perfctl, running):
    done = perfctl("causal", "--pid", running("barrier").pid, "--latency", "round", "--duration",
                   "1h", status=1)
    assert "'round' is a point" in done.stderr


@pytest.mark.parametrize("more, reason", [
    ([], "has no windows"), (["--lines"], "build it with -g")], ids=["windows", "lines"])
def test_a_program_without_candidates_is_refused(perfctl, running, more, reason):
    workload = running("barrier", "-DWITHOUT_WINDOWS", "-static", strip=True)
    assert reason in perfctl(*arguments(workload, *more, duration="0.8"), status=1).stderr


def test_a_window_whose_end_is_learnt_late_does_not_stay_open(perfd, launch):
    workload = launch(build_c("causal.c"))
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=workload.pid)["span"]
        connection.call("Causal", span=span, progress="job")

        def job():
            return connection.call("Candidates", span=span)["tags"][0]

        workload.ask("open", "job")
        assert job()["window"]
        for command in ["close", "open"] * 40 + ["close"]:
            workload.ask(command, "job")
        job()
        workload.ask("open", "job")
        workload.ask("close", "job")
        before = job()
        workload.ask("spin", 30)
        assert job() == before and (before["completions"], before["unpaired"]) == (42, 0)


def test_a_window_that_sometimes_has_no_end_is_refused_and_recursion_is_not(perfctl, running):
    ranking, _ = noted(perfctl, running("careless", units=(100, 100)), "skips the end")
    assert "skips the end" in ranking["unavailable"]["leaky"]
    assert ranking["unavailable"].get("nested", "too little data") == "too little data"


def test_one_process_has_one_causal_profile(perfd, perfctl, running):
    workload = running("barrier")
    with perfd.connect() as connection:
        begin(connection, workload.pid)
        assert "already under a causal profile" in perfctl(*arguments(workload), status=1).stderr


def test_bad_requests_are_refused(perfd, running):
    workload = running("barrier")
    with perfd.connect() as connection:
        plain = connection.call("Measure", pid=workload.pid)["span"]
        span, _ = begin(connection, workload.pid)
        for method, parameters, name in [
                ("Outcome", {"span": plain}, "span"),
                ("Causal", {"span": span, "progress": "round"}, "span"),
                ("Causal", {"span": plain, "progress": ""}, "progress"),
                ("Experiment", {"span": span, "length_ns": 11_000 * MS}, "length_ns"),
                ("Experiment", {"span": span, "length_ns": MS, "percent": 101}, "percent"),
                ("Experiment", {"span": span, "length_ns": MS, "tag": 256}, "tag"),
                ("Experiment", {"span": span, "length_ns": MS, "addresses": [1] * 1025},
                 "addresses")]:
            with pytest.raises(VarlinkError, match=name):
                connection.call(method, **parameters)


@pytest.mark.service
def test_it_needs_the_right_to_ptrace(perfd, stage, launch):
    workload = launch(stage.put("causal", build_c("causal.c")), **as_user(ALICE))
    workload.ask("start", "barrier", 300, 200)
    refused = stage.perfctl(perfd, BOB)(*arguments(workload), status=1)
    assert "not permitted" in refused.stderr and not has_delays(perfd)

    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    restricted = yama.exists() and int(yama.read_text()) > 0
    own = stage.perfctl(perfd, ALICE)(*arguments(workload, duration="0.6"), status=int(restricted))
    assert ("ptrace_scope" if restricted else "on purpose") in own.stderr


@pytest.mark.service
def test_users_cannot_take_all_the_profiles_from_root(perfd, stage, launch):
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if yama.exists() and int(yama.read_text()) > 0:
        pytest.skip("kernel.yama.ptrace_scope lets no user start one")
    program = stage.put("causal", build_c("causal.c"))

    def start(connection):
        span = connection.call("Measure", pid=launch(program, **as_user(ALICE)).pid)["span"]
        connection.call("Causal", span=span, progress="round")

    with connect_as(perfd, ALICE) as alice, perfd.connect() as root:
        for connection, count in ((alice, 4), (root, 2)):
            for _ in range(count):
                start(connection)
            with pytest.raises(VarlinkError, match="LimitReached"):
                start(connection)


@pytest.mark.parametrize("flags, rts", [([], ""), (["-threaded"], "-N2")], ids=["plain", "N2"])
def test_haskell_threads_on_one_capability_are_refused(perfctl, launch, ghc, flags, rts):
    workload = launch(ghc.build("Causal.hs", *flags), *ghc.event_flags, "+RTS", *rts.split())
    workload.ask("start", "shared", 300, 200)
    ranking = perfctl.json(*arguments(workload, duration="1"), status=1)
    assert ranking["candidates"] == [] and set(ranking["unavailable"]) == {"long", "short"}
    assert all("cannot be delayed apart" in reason for reason in ranking["unavailable"].values())
    assert "is Haskell" in perfctl(*arguments(workload, "--lines"), status=1).stderr


def test_frequent_collections_are_refused_if_they_stop_several_capabilities(perfctl, launch, ghc):
    def started(capabilities):
        workload = launch(ghc.build("Causal.hs", "-threaded"), *ghc.event_flags, "+RTS", "-A32k",
                          capabilities)
        workload.ask("start", "barrier", 300, 200)
        return workload

    workload = started("-N2")
    ranking, status = noted(perfctl, workload, "collections take")
    assert (ranking["candidates"], status) == ([], 1)
    assert "collections are too frequent" in ranking["unavailable"]["long"]
    workload.kill()
    ranking, _ = noted(perfctl, started("-N1"), "cannot be delayed apart")
    assert "collections take" not in " ".join(ranking["notes"])
