"""What is traced and for how long: attach, detach, reset, spans, children, the process's end."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MS, TIMEOUT, wait_until
from harness.build import build_c
from harness.daemon import either_kind_of_uprobe
from harness.host import files_with_changed_code, main_thread_state
from harness.report import NO_ANOMALIES, Report

pytestmark = pytest.mark.core


@pytest.fixture
def program():
    return build_c("lifecycle.c", strip=True)


def report_of(client):
    output, errors = client.communicate(timeout=TIMEOUT)
    assert client.returncode == 0, errors
    return Report(json.loads(output))


def test_figures_start_at_the_attach_and_at_a_reset(perfctl, launch, program):
    workload = launch(program)
    workload.ask("windows", "before", 3)
    perfctl.attach(workload.pid)
    workload.ask("windows", "first", 5)
    assert perfctl.windows(workload.pid).counts() == {"first": 5}

    perfctl.attach(workload.pid)
    workload.ask("windows", "first", 2)
    assert perfctl.windows(workload.pid).counts() == {"first": 7}

    perfctl("reset", "--pid", workload.pid)
    assert perfctl.windows(workload.pid).counts() == {}
    workload.ask("windows", "second", 4)
    report = perfctl.windows(workload.pid)
    assert report.counts() == {"second": 4}
    assert (report["schema"], report["pid"], report["coverage"]) == (1, workload.pid, 1.0)
    assert (report["runtime"], report["exe"], report["ended"]) == ("native", str(program), False)


def test_a_reply_holds_every_window_that_closed_before_it(perfd, traced, program):
    workload = traced(program)
    for sent in range(1, 101):
        workload.ask("windows", "w", 1)
        assert Report(perfd.call("Windows", pid=workload.pid)["report"]).counts() == {"w": sent}


@either_kind_of_uprobe
def test_no_probe_remains_after_detach(perfd, perfctl, traced, program):
    workload = traced(program)
    workload.ask("windows", "old", 1000)
    assert str(program) in files_with_changed_code(workload.pid)

    perfctl.detach(workload.pid)
    assert not files_with_changed_code(workload.pid)
    assert perfd.traced(workload.pid) is None
    workload.ask("windows", "untraced", 1)

    perfctl.attach(workload.pid)
    workload.ask("windows", "new", 2)
    assert perfctl.windows(workload.pid).counts() == {"new": 2}
    workload.finish()


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_no_probe_outlives_perfd(perfd, traced, program, end):
    workload = traced(program)
    workload.ask("windows", "w", 1000)
    getattr(perfd, end)()
    wait_until(lambda: not files_with_changed_code(workload.pid), "the probes to go")
    workload.ask("windows", "w", 1000)
    workload.finish()


@either_kind_of_uprobe
def test_a_second_process_of_the_same_binary_is_not_counted(perfctl, launch, traced, program):
    first, second = traced(program), launch(program)
    first.ask("windows", "first", 3)
    second.ask("windows", "second", 5)
    assert perfctl.windows(first.pid).counts() == {"first": 3}
    assert not files_with_changed_code(second.pid)

    perfctl.attach(second.pid)
    first.ask("windows", "first", 1)
    second.ask("windows", "second", 2)
    assert perfctl.windows(first.pid).counts() == {"first": 4}
    perfctl.detach(first.pid)
    second.ask("windows", "second", 4)
    assert perfctl.windows(second.pid).counts() == {"second": 6}


@pytest.mark.parametrize("call", ["vfork", "fork"])
@either_kind_of_uprobe
def test_a_child_is_not_counted(perfctl, traced, program, call):
    workload = traced(program)
    assert workload.ask(call, "child", 5) == {"status": 0}
    workload.ask("windows", "parent", 2)
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"parent": 2}
    assert (report["markers"], report["anomalies"]) == (4, NO_ANOMALIES)


@pytest.mark.parametrize("attach", ["before", "after"])
@either_kind_of_uprobe
def test_tracing_goes_on_without_the_main_thread(perfctl, launch, program, attach):
    workload = launch(program)
    if attach == "before":
        perfctl.attach(workload.pid)
    heir = workload.ask("pthread_exit")["id"]
    wait_until(lambda: main_thread_state(workload.pid) == "Z", "the main thread to end")
    if attach == "after":
        perfctl.attach(workload.pid)

    # A perf uprobe dies with its thread. Until perfd has replaced it, the report must show a gap.
    def traced_again():
        workload.ask("windows", "early", 1)
        report = perfctl.windows(workload.pid)
        assert report.rows("early") or report["coverage"] < 1
        return report.rows("early")

    wait_until(traced_again, "the probes to be replaced")
    workload.ask("windows", "orphan", 7)
    report = perfctl.windows(workload.pid)

    assert report.row("orphan", id=heir)["count"] == 7
    assert not report["ended"]
    perfctl.detach(workload.pid)
    assert not files_with_changed_code(heir)


@pytest.mark.parametrize("end", ["finish", "kill"])
def test_figures_stay_after_the_process_ends(perfd, perfctl, traced, end):
    workload = traced(build_c("basic.c"))
    workload.ask("spin", "done", 6, 100)
    workload.ask("start", "cut")
    getattr(workload, end)()
    perfd.wait_state(workload.pid, "ended")
    report = perfctl.windows(workload.pid)

    assert report["ended"]
    assert report.counts() == {"done": 6}
    assert report.tag("cut") == {"unclosed": 1}
    assert perfctl.windows(workload.pid)["span"] == report["span"]


def test_duration_gives_the_figures_of_that_span(perfd, perfctl, traced, program):
    workload = traced(program)
    workload.ask("windows", "before", 5)
    client = perfctl.start("windows", "--pid", workload.pid, "--duration", "500ms", "--json")
    sent = []

    def ended():
        sent.append(workload.ask("windows", "during", 1))
        return client.poll() is not None

    wait_until(ended, "perfctl to end")
    report = report_of(client)

    assert list(report.counts()) == ["during"]
    assert report["span"]["duration_ns"] >= 500 * MS
    assert perfctl.windows(workload.pid).counts() == {"before": 5, "during": len(sent)}
    assert perfd.traced(workload.pid)["attached"]


@pytest.mark.parametrize("end", ["interrupt", "exit"])
def test_windows_attaches_for_as_long_as_it_runs(perfd, perfctl, launch, program, end):
    workload = launch(program)
    client = perfctl.start("windows", "--pid", workload.pid, "--json")
    perfd.wait_state(workload.pid, "tracing")
    workload.ask("windows", "watched", 9)
    if end == "interrupt":
        client.send_signal(signal.SIGINT)
    else:
        workload.finish()

    assert report_of(client).counts() == {"watched": 9}
    if end == "interrupt":
        wait_until(lambda: not files_with_changed_code(workload.pid), "the probes to go")


def test_many_clients_hold_spans_of_their_own(perfd, perfctl, traced, program):
    workload = traced(program)
    spans = []
    for _ in range(12):
        connection = perfd.connect()
        spans.append((connection, connection.call("Measure", pid=workload.pid)["span"]))
        workload.ask("windows", "w", 1)
    perfctl("reset", "--pid", workload.pid)

    for connection, span in spans:
        connection.send("Windows", span=span)
    for earlier, (connection, _) in reversed(list(enumerate(spans))):
        with connection:
            assert Report(connection.receive()["report"]).counts() == {"w": 12 - earlier}


def test_many_clients_attach_and_read_at_once(perfd, perfctl, launch, program):
    workloads = [launch(program) for _ in range(4)]
    with perfd.connect() as halfway, ThreadPoolExecutor(16) as pool:
        def for_each(command, chosen):
            """The unfinished request grows by blanks, since perfd drops one that stalls."""
            for answer in pool.map(lambda workload: command(workload.pid), chosen):
                halfway.socket.sendall(b" ")
                yield answer

        halfway.socket.sendall(b'{"method":')
        list(for_each(perfctl.attach, workloads * 4))
        for count, workload in enumerate(workloads, 1):
            workload.ask("windows", "w", count)
        reports = for_each(perfctl.windows, workloads * 8)
        assert [report.counts()["w"] for report in reports] == [1, 2, 3, 4] * 8

        halfway.socket.sendall(b'"io.perfd.Status"}\0')
        assert {process["pid"] for process in halfway.receive()["processes"]} \
            == {workload.pid for workload in workloads}
