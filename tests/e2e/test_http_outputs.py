"""The windows of HTTP requests and their statuses, in every command that shows windows."""

import csv
import json
import os
import re
import socket
import struct
import sys
from pathlib import Path

import pytest

from harness import MS, ROOT, TIMEOUT, wait_until
from harness.history import history
from harness.stacks import profiling
from harness.tables import assert_presentable
from harness.timed_client import TimedClient, fetch_all
from harness.workload import Workload
from test_forks_shown import prose
from test_metrics import parse
from test_top import Top
from test_trace import Recorder, stopped

pytestmark = pytest.mark.long

ONE_ROUTE = ("--route", "/:action/:ms")
TAG = "GET /:action/:ms"
MIXED = ["/sleep/1"] * 7 + ["/none/1"] * 2 + ["/fail/1"] * 3
STATUSES = {"200": 7, "404": 2, "503": 3}


@pytest.fixture
def start_server():
    """start_server(python) gives tests/workloads/threaded_server.py, with its `port`."""
    servers = []

    def start(python=sys.executable):
        servers.append(Workload([python, ROOT / "tests/workloads/threaded_server.py"]))
        servers[-1].port = int(servers[-1].read_line())
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture
def server(perfctl, start_server):
    server = start_server()
    perfctl.attach(server.pid, *ONE_ROUTE)
    return server


def ask(perfctl, server, paths):
    """Waits for the windows too, since a client can have a response before its write returns."""
    def counted():
        return sum(perfctl.windows(server.pid).counts().values())

    before, replies = counted(), fetch_all(server.port, paths)
    wait_until(lambda: counted() == before + len(paths), "the requests' windows")
    return replies


def hang_up_after(server, path):
    """Fetches that, and resets the connection before the server can answer a second request."""
    client = TimedClient(server.port)
    client.fetch(path)
    with stopped(server.process):
        client.request("GET", path)
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()


def test_statuses_are_merged_saved_and_shown_in_each_format(perfctl, server, tmp_path):
    saved = tmp_path / "saved.json"
    for _ in range(2):
        ask(perfctl, server, MIXED)
    saved.write_text(perfctl("windows", "--pid", server.pid, "--json").stdout)
    twice = {status: 2 * count for status, count in STATUSES.items()}

    assert [row["statuses"] for row in json.loads(saved.read_text())["windows"]] == [STATUSES] * 2
    [row] = perfctl.json("report", saved, "--by", "tag")["windows"]
    assert row["statuses"] == twice

    table = perfctl("report", saved, "--by", "tag").stdout
    print(table)
    assert_presentable(table)
    assert re.search(rf"count +5xx .*\n{TAG} +24 +6 ", table)
    assert re.search(rf"tag +200 +404 +503\n{TAG} +14 +4 +6\n", table)

    lines = csv.DictReader(perfctl("report", saved, "--by", "tag", "--csv").stdout.splitlines())
    assert {line["metric"][7:]: int(line["total"]) for line in lines
            if line["metric"].startswith("status_")} == twice
    assert 'class="status s5"><b>503</b> 6<' in perfctl("report", saved, "--by", "tag",
                                                        "--html").stdout


def test_a_report_of_several_processes_sums_their_requests(perfctl, stage, start_server):
    name = f"web{os.getpid()}"
    python = stage.put(name, Path(sys.executable).resolve())
    for server in start_server(python), start_server(python):
        perfctl.attach(server.pid, *ONE_ROUTE)
        ask(perfctl, server, MIXED)
    report = perfctl.json("windows", "--comm", name, "--by", "tag")

    assert [row["statuses"] for row in report["windows"]] == [{"200": 14, "404": 4, "503": 6}]
    assert report["http"]["connections"]["plain"] == 2


def test_slow_top_and_trace_give_the_statuses(perfctl, server, tmp_path):
    ask(perfctl, server, ["/fail/1"])
    top, recorder = Top(perfctl), Recorder(perfctl, tmp_path / "t.json", "--pid", server.pid)
    replies = ask(perfctl, server, MIXED + ["/sleep/300"])

    [row] = [row for row in top.interval()["windows"] if row["pid"] == server.pid]
    assert (row["tag"], row["statuses"]) == (TAG, {**STATUSES, "200": 8})
    assert [window.args["status"] for window in recorder.stop().windows(TAG)] \
        == [reply.status for reply in replies]

    [entry] = perfctl.json("slow", "--pid", server.pid, "-n", 20)["slow"]
    assert sorted(window["status"] for window in entry["windows"]) \
        == sorted([503] + [reply.status for reply in replies])
    assert any(window["metrics"]["blocked_ns"] >= 290 * MS for window in entry["windows"])
    text = perfctl("slow", "--pid", server.pid).stdout
    print(text)
    assert "Their statuses are 200 (8), 404 (2), 503 (4)." in text and "status 200, at " in text


def test_tops_table_has_the_share_that_failed(perfctl, server):
    top = perfctl.start("top", "--interval", "100ms", "--duration", f"{TIMEOUT}s")
    top.stdout.readline()
    ask(perfctl, server, ["/fail/1"])
    text = ""
    for line in top.stdout:
        text += line
        if TAG in line:
            break

    assert re.search(rf"rate/s +5xx +p50 .*\n(.*\n)*.* {TAG} +\S+ +100% ", text)


def test_tops_figures_stay_under_their_titles_when_none_failed(perfctl, server):
    top = perfctl.start("top", "--interval", "100ms", "--duration", f"{TIMEOUT}s")
    top.stdout.readline()
    ask(perfctl, server, ["/ok/1"])
    titles = ""
    for line in top.stdout:
        titles = line if "rate/s" in line else titles
        if "GET /" in line:
            break

    p50 = re.search(r"\d[num]?s ", line)
    assert "5xx" in titles and p50.end() == titles.index("p50 ") + len("p50 ")


def test_figures_that_leave_out_shared_requests_are_marked(perfctl, server):
    ask(perfctl, server, ["/spin/1"])
    top = Top(perfctl)
    ask(perfctl, server, ["/spin/1"])
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as pipelined:
        pipelined.sendall(b"GET /sleep/50 HTTP/1.1\r\n\r\n" * 2)
        wait_until(lambda: perfctl.windows(server.pid).counts() == {TAG: 4}, "the windows")

    shared = perfctl.windows(server.pid, "--by", "tag").row(TAG)["shared"]
    [row] = [row for row in top.interval()["windows"] if row["pid"] == server.pid]
    assert row["without_cpu"] == shared > 0
    table = perfctl("windows", "--pid", server.pid, "--by", "tag").stdout
    slow = perfctl("slow", "--pid", server.pid, "-n", 4).stdout
    print(table, slow)
    assert re.search(rf"^{TAG} +4 +>\S+ +~\S+ +\d", table, re.M)
    assert "Every response above had the status 200." in table
    assert slow.count("Not split, as no thread served it alone") == shared


def test_a_profile_has_the_samples_of_the_chosen_route(perfctl, start_server):
    server, samples = start_server(), {}
    for route in "spin", "sleep":
        with profiling(perfctl, server.pid, "--http", "--window", f"GET /{route}/*") as profile:
            fetch_all(server.port, ["/spin/100", "/sleep/50"] * 2)
        samples[route] = profile.stacks.count()

    assert 150 <= samples["spin"] <= 260 and samples["sleep"] <= 20


def test_diff_does_not_praise_a_route_that_fails_fast(perfctl, server, tmp_path):
    for action in "sleep", "fail", "none":
        perfctl("reset", "--pid", server.pid)
        ask(perfctl, server, [f"/{action}/40"] * 20)
        (tmp_path / action).write_text(perfctl("windows", "--pid", server.pid, "--json").stdout)
    old, gate = tmp_path / "sleep", ("--metric", "wall", "--stat", "p50")

    failing = perfctl("diff", old, tmp_path / "fail", *gate, status=3)
    print(failing.stdout, failing.stderr)
    assert re.search(r" 5xx +20 +20 +0% +100% .*WORSE", failing.stdout)
    assert "better" not in failing.stdout
    gone = perfctl("diff", old, tmp_path / "none", *gate, status=1)
    assert "better" not in gone.stdout
    assert "2xx from 100% to 0%, 4xx from 0% to 100%" in prose(gone.stderr)


def test_a_rule_gives_classes_to_the_history_and_prometheus(start_perfd, stage, state,
                                                            start_server):
    python = stage.put("app", Path(sys.executable).resolve())
    rule = stage.rule(service="shop", http="yes", route=ONE_ROUTE[1])
    for runs in 1, 2:
        perfd, server = start_perfd("--state-dir", state, config=rule), start_server(python)
        perfd.wait_attached(server.pid)
        ask(perfd.perfctl, server, MIXED[1:])
        hang_up_after(server, MIXED[0])
        wait_until(lambda: perfd.report(server.pid)["anomalies"].get("hung_up"), "the hang-up")

        assert history(perfd).tag(TAG)["hung_up"] == runs
        assert history(perfd).row(TAG)["statuses"] \
            == {"2xx": 7 * runs, "4xx": 2 * runs, "5xx": 3 * runs}
        [entry] = history(perfd, command="slow")["slow"]
        assert {window["status"] for window in entry["windows"]} <= {200, 404, 503}
        assert parse(perfd.perfctl("metrics").stdout)["perfd_http_responses_total"] == {
            ("shop", TAG, name): count
            for name, count in (("2xx", 7), ("3xx", 0), ("4xx", 2), ("5xx", 3))}
        server.kill()
        perfd.stop()


def test_a_table_has_a_row_for_each_route_unless_threads_are_asked_for(perfctl, server):
    ask(perfctl, server, ["/ok/1"])
    command = ["windows", "--pid", server.pid, "--http"]
    assert re.search(r"\ntag +count ", perfctl(*command).stdout)
    assert re.search(r"\ntag +thread +count ", perfctl(*command, "--by", "thread").stdout)
