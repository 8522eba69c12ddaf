"""`perfctl trace`, against the workloads' own counts and clocks."""

import contextlib
import json
import os
import resource
import signal
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import BUILD, TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code, first_in_line, main_thread_state, status_number
from harness.isolation import ALICE, BOB, as_user, connect_as
from harness.terminal import Terminal
from harness.timeline import Timeline
from harness.varlink import VarlinkError


class Recorder:
    """A `perfctl trace` that has begun to record."""

    def __init__(self, perfctl, path, *arguments, **options):
        self.path = path
        self.process = perfctl.start("trace", "-o", path, *arguments, **options)
        first = self.process.stderr.readline()
        assert "recording" in first, first

    def wait(self, status=0):
        self.said = self.process.communicate(timeout=TIMEOUT)[1]
        assert self.process.returncode == status, self.said
        return Timeline(self.path) if self.path.exists() else None

    def stop(self, signal_number=signal.SIGINT):
        self.process.send_signal(signal_number)
        return self.wait()


@pytest.fixture
def record(perfctl, tmp_path):
    return lambda workload, *arguments, name="t.json", **options: Recorder(
        perfctl, tmp_path / name, "--pid", workload.pid, *arguments, **options)


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: main_thread_state(process.pid) == "T", "the process to stop")
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_each_window_has_its_thread_time_and_metrics(perfd, launch, record):
    workload = launch(build_c("accuracy.c"))
    recorder = record(workload, "--events", "page-faults", name="t.json.gz")
    before_ns = time.monotonic_ns()
    workers = workload.ask("contend", 3, 4, 3000)
    after_ns = time.monotonic_ns()
    timeline = recorder.stop()

    assert timeline.processes == {workload.pid: "accuracy"}
    assert len(timeline.slices) == 12 and "12 windows, 0 GC pauses and 0 gaps" in recorder.said
    for worker in workers:
        windows = [w for w in timeline.windows("work") if w.tid == worker["id"]]
        assert [w.track for w in windows] == [worker["label"]] * 4
        assert all(before_ns < w.start and w.end < after_ns for w in windows)
        assert all(w.end - w.start == w.args["wall_ns"] for w in windows)
        for metric in ("wall_ns", "page-faults"):
            assert worker["inside"][metric] <= sum(w.args[metric] for w in windows) \
                <= worker["outside"][metric]
        assert 0.98 * worker["inside"]["cpu_ns"] <= sum(w.args["cpu_ns"] for w in windows) \
            <= 1.02 * worker["outside"]["cpu_ns"]
    assert timeline.about["complete"] and not perfd.traced(workload.pid)


def test_windows_nest_overlap_and_stay_open(launch, record):
    workload = launch(build_c("basic.c"))
    recorder = record(workload)
    for marker in ("start outer", "start inner", "end inner", "start late", "start leak",
                   "end outer", "end late", 'spin "\\\x1bé 1 1'):
        workload.ask(marker)
    workload.finish()
    timeline = recorder.wait()

    outer, inner, late, odd = timeline.windows()
    assert [w.name for w in (outer, inner, late, odd)] == ["outer", "inner", "late", '"\\\x1bé']
    assert inner.parent is outer and outer.tid == odd.tid == workload.pid
    assert outer.start < late.start < outer.end < late.end
    assert (outer.track, late.track) == ("basic", "basic #2")
    leak, = timeline.of("unclosed", "leak (unclosed)")
    assert late.start < leak.start < outer.end
    assert "1 window had no end that was seen" in recorder.said
    assert timeline.about["processes"][0]["ended"]


@pytest.mark.matrix
def test_haskell_threads_share_tracks_and_pauses_have_their_own(launch, record, ghc):
    workload = launch(ghc.build("Timeline.hs", "-threaded"), *ghc.event_flags,
                      "+RTS", "-T", "-I0", "-A8m")
    recorder = record(workload)
    threads = workload.ask("waves", 100, 10)
    own = workload.ask("collect", 10)
    timeline = recorder.stop()

    requests = timeline.windows("request")
    assert sorted(w.args["thread"] for w in requests) == sorted(threads) and len(threads) == 1000
    assert {w.track for w in requests} == {"worker", *(f"worker #{n}" for n in range(2, 11))}
    for tag in ("parse", "reply"):
        assert [w.parent.name for w in timeline.windows(tag)] == ["request"] * 1000
        assert all(w.args["alloc_bytes"] >= 4096 for w in timeline.windows(tag))

    pauses = [p for p in timeline.of("gc") if own["from_ns"] < p.end < own["to_ns"]]
    assert {p.track for p in pauses} == {"GC pauses"}
    assert len(pauses) == own["collections"] == len(own["times"])
    assert all(start <= p.start < p.end <= end for p, (start, end) in zip(pauses, own["times"]))
    assert sum(p.end - p.start for p in pauses) >= 0.85 * own["gc_ns"]


def test_windows_that_close_elsewhere_or_never(launch, record, ghc):
    workload = launch(ghc.build("Accuracy.hs", "-threaded"), *ghc.event_flags, "+RTS", "-T")
    recorder = record(workload)
    own = workload.ask("cross")
    workload.ask("skip-end")
    workload.finish()
    timeline = recorder.wait()

    jobs = timeline.windows("job")
    assert len({job.tid for job in jobs}) == len(jobs) == 2
    assert all(own["wall_inside_ns"] <= job.end - job.start <= own["wall_outside_ns"]
               and "cpu_ns" not in job.args for job in jobs)
    skipped, = timeline.of("unclosed", "risky (unclosed)")
    assert (skipped.parent.name, skipped.track) == ("outer", "thrower")


def test_a_private_daemon_several_processes_and_a_tag(lone_perfctl, launch, stage, tmp_path):
    name = f"tl-{os.getpid()}"
    program = stage.put(name, build_c("basic.c"))
    workloads = [launch(program) for _ in range(2)]
    recorder = Recorder(lone_perfctl, tmp_path / "t.json", "--comm", name, "--tag", "kept*")
    for count, workload in enumerate(workloads, 3):
        workload.ask("spin", "kept-1", count, 1)
        workload.ask("spin", "other", 5, 1)
        workload.ask("start", "kept-open")
    workloads[0].finish()
    timeline = recorder.stop(signal.SIGHUP)

    assert [(w.pid, w.name) for w in timeline.windows()] == \
        [(workloads[0].pid, "kept-1")] * 3 + [(workloads[1].pid, "kept-1")] * 4
    assert f"pid {workloads[1].pid}: 1 window was still open" in recorder.said
    assert not files_with_changed_code(workloads[1].pid)


def test_a_duration_ends_it_and_a_terminal_shows_progress(perfctl, traced, tmp_path):
    workload = traced(build_c("service.c"))
    workload.ask("windows", "earlier", 5)
    with Terminal() as terminal:
        perfctl("trace", "--pid", workload.pid, "--duration", "100ms", "-o", tmp_path / "t.json",
                stderr=terminal.device)
        said = terminal.text()

    timeline = Timeline(tmp_path / "t.json")
    assert not timeline.slices and timeline.about["processes"][0]["duration_ns"] >= 100_000_000
    assert "0 windows" in said.partition("of JSON")[0] and "wrote" in said
    assert perfctl.windows(workload.pid).row("earlier")["count"] == 5


def test_a_dash_is_stdout(perfctl, traced, tmp_path):
    workload = traced(build_c("basic.c"))
    done = perfctl("trace", "--pid", workload.pid, "--duration", "50ms", "-o", "-", cwd=tmp_path)
    assert [each["pid"] for each in json.loads(done.stdout)["otherData"]["processes"]] == \
        [workload.pid]
    assert not (tmp_path / "-").exists()


def test_bad_requests_write_nothing(perfctl, launch, tmp_path):
    workload = launch(build_c("service.c"))
    assert "needs -o FILE" in perfctl("trace", "--pid", workload.pid, status=2).stderr
    assert "No such file" in perfctl("trace", "--pid", workload.pid, "-o", tmp_path / "no/t.json",
                                     status=1).stderr
    workload.finish()
    assert "no such process" in perfctl("trace", "--pid", workload.pid, "-o", tmp_path / "t.json",
                                        status=1).stderr
    assert not os.listdir(tmp_path)


@pytest.mark.service
@pytest.mark.parametrize("fault", ["killed", "no room"])
def test_the_file_appears_whole_or_not_at_all(launch, record, tmp_path, fault):
    workload = launch(build_c("service.c"))
    (tmp_path / "t.json").write_text("older")
    limit = 10_000 if fault == "no room" else resource.RLIM_INFINITY
    recorder = record(workload,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    for _ in range(10):
        workload.ask("windows", "w", 500)
    if fault == "killed":
        recorder.process.kill()
    said = recorder.process.communicate(timeout=TIMEOUT)[1]

    assert fault == "killed" or (recorder.process.returncode == 1 and "File too large" in said)
    assert os.listdir(tmp_path) == ["t.json"] and (tmp_path / "t.json").read_text() == "older"


@pytest.mark.service
def test_what_came_before_the_daemons_end_is_kept(perfd, launch, record):
    workload = launch(build_c("service.c"))
    recorder = record(workload)
    workload.ask("windows", "w", 7)
    # It sleeps once in each round, and at most three times more for a reply.
    slept = status_number(recorder.process.pid, "voluntary_ctxt_switches")
    wait_until(lambda: status_number(recorder.process.pid, "voluntary_ctxt_switches") > slept + 10,
               "another round")
    perfd.kill()
    timeline = recorder.wait(status=1)
    assert len(timeline.windows("w")) == 7 and not timeline.about["complete"]
    assert "broke off" in recorder.said


@pytest.mark.service
def test_lost_markers_are_marked_where_they_were_lost(perfd, launch, record):
    workload = launch(build_c("service.c"))
    recorder = record(workload)
    workload.ask("windows", "before", 1)
    with stopped(perfd.process):
        workload.ask("windows", "w", 20_000)
        flooded_ns = time.monotonic_ns()
    lost = perfd.traced(workload.pid)["lost"]
    workload.ask("windows", "after", 1)
    timeline = recorder.stop()

    gap, = timeline.gaps("lost_markers")
    seen = 2 * len(timeline.windows("w")) + len(timeline.of("unclosed"))
    assert gap.args["count"] == lost == 40_000 - seen > 0
    assert gap.start <= timeline.windows("w")[-1].end
    assert flooded_ns <= gap.end < timeline.windows("after")[0].start
    assert gap.track == "gaps" and f"{lost:,} markers are missing" in recorder.said


def send_without_loss(perfd, workload, count):
    for _ in range(count // 500):
        workload.ask("windows", "w", 500)
        perfd.call("Status")


@pytest.mark.service
def test_a_full_queue_is_counted_and_memory_stays_flat(start_perfd, launch, tmp_path):
    perfd = start_perfd(command=[BUILD / "perfd"])  # a sanitizer takes memory of its own
    workload = launch(build_c("service.c"))
    recorder = Recorder(perfd.perfctl, tmp_path / "t.json", "--pid", workload.pid)
    idle_kib = status_number(perfd.pid, "RssAnon")
    with stopped(recorder.process):
        send_without_loss(perfd, workload, 200_000)
        flooded_ns = time.monotonic_ns()
        assert status_number(perfd.pid, "RssAnon") - idle_kib < (16 + 4) * 1024
    io = Path(f"/proc/{recorder.process.pid}/io")
    wait_until(lambda: int(io.read_text().partition("wchar:")[2].split()[0]) > 16 << 20,
               "16 MiB of the file")
    assert status_number(recorder.process.pid, "RssAnon") < 8 * 1024
    timeline = recorder.stop()

    gap, = timeline.of("gap")
    assert gap.args["reason"] == "queue_full"
    assert gap.args["count"] + len(timeline.windows()) == 200_000
    assert timeline.windows()[-1].end < gap.start < gap.end < flooded_ns


@pytest.mark.service
def test_queues_share_a_limit_that_leaves_room_for_root(perfd, launch, stage):
    workload = launch(stage.put("app"), **as_user(ALICE))

    def recorded(connection):
        span = connection.call("Measure", pid=workload.pid)["span"]
        connection.call("Record", span=span)
        return span

    def queued(connection, span):
        reply = connection.call("Timeline", span=span)
        count = len(reply["entries"]) + reply["queued"]
        assert count + sum(gap["count"] for gap in reply["gaps"]) == 60_000
        return count

    with connect_as(perfd, ALICE) as alice, connect_as(perfd, BOB) as bob, perfd.connect() as root:
        spans = [recorded(alice) for _ in range(7)]
        own = recorded(root)
        send_without_loss(perfd, workload, 60_000)
        assert queued(root, own) == 60_000
        assert all(0 < queued(alice, span) < 40_000 for span in spans)
        for connection, method, parameters, error in [
                (bob, "Measure", {"pid": workload.pid}, "NotPermitted"),
                (bob, "Timeline", {"span": spans[0]}, "InvalidParameter"),
                (root, "Record", {"span": own}, "Conflict"),
                (root, "Timeline", {"span": root.call("Measure", pid=workload.pid)["span"]},
                 "InvalidParameter")]:
            with pytest.raises(VarlinkError, match=error):
                connection.call(method, **parameters)


@pytest.mark.service
def test_the_time_without_probes_after_an_exec_is_marked(perfd, launch, record):
    program = build_c("service.c")
    workload = launch(program)
    recorder = record(workload)
    workload.ask("windows", "before", 1)
    with stopped(perfd.process):
        workload.send("exec", program)
        workload.wait_ready()
        from_ns = time.monotonic_ns()
        workload.ask("windows", "unseen", 1)
        to_ns = time.monotonic_ns()
    wait_until(lambda: workload.ask("windows", "after", 1) is not None
               and perfd.traced(workload.pid)["markers"] > 3, "the new probes")
    workload.ask("windows", "last", 1)
    timeline = recorder.stop()

    gap = timeline.gaps("no_probes")[0]
    assert {w.name for w in timeline.windows()} - {"after"} == {"before", "last"}
    assert timeline.windows("before")[0].end < gap.start < from_ns and to_ns < gap.end
    assert gap.end < timeline.windows("last")[0].start


@pytest.mark.service
def test_pauses_of_the_guard_are_marked(perfd, launch, record):
    workload = launch(build_c("load.c"), preexec_fn=first_in_line)
    recorder = record(workload, "--max-overhead", 0.5)
    wait_until(lambda: workload.ask("pace", 5) and perfd.traced(workload.pid)["state"] == "paused",
               "a pause")
    paused_ns = time.monotonic_ns()
    perfd.wait_state(workload.pid, "tracing")
    status = perfd.traced(workload.pid)
    workload.ask("start", "after")
    workload.ask("end", "after")
    timeline = recorder.stop()

    gap, = timeline.of("gap")
    assert gap.args["reason"] == "paused" and "--max-overhead" in recorder.said
    assert timeline.windows("w")[-1].start < gap.start < paused_ns
    assert gap.end < timeline.windows("after")[0].start
    assert gap.end - gap.start == approx((1 - status["coverage"]) * status["traced_ns"], rel=0.001)
