"""What `--http` measures on a stripped warp, against its client and its handlers."""

import collections
import contextlib
import http.client
import json
import socket
import statistics

import pytest
from pytest import approx

from harness import TIMEOUT, wait_until
from harness.report import NO_ANOMALIES
from harness.stacks import profiling
from harness.timed_client import fetch_all
from test_binding import DEBIAN, build
from test_trace import Recorder

pytestmark = pytest.mark.bindings


@pytest.fixture
def warp(traced):
    def start(middleware=""):
        server = traced(build(DEBIAN, "binding/Requests.hs", strip=True),
                        env={"MIDDLEWARE": middleware}, attach=["--http", "--max-overhead", "off"])
        server.port = server.ask("port")
        return server

    return start


def settled(perfctl, server, windows):
    """A client can have its response before the server's write has returned."""
    def complete():
        report = perfctl.windows(server.pid, "--by", "tag")
        return sum(report.counts().values()) + report["anomalies"]["unclosed"] >= windows and report

    return wait_until(complete, f"{windows} windows")


def own_costs(replies):
    """The CPU time and the allocation that their handlers measured."""
    return [sum(costs) for costs in zip(*(json.loads(reply.body) for reply in replies))]


def test_counts_and_statuses_are_the_clients(warp, perfctl):
    server = warp()
    codes = [200] * 40 + [204, 304, 404, 404, 503] * 4
    fetch_all(server.port, [f"/status/{code}?secret=1" for code in codes], connections=4)
    report = settled(perfctl, server, 4 * len(codes))
    assert (report.counts(), report["anomalies"]) == ({"GET /status/:id": 240}, NO_ANOMALIES)
    row = report.row("GET /status/:id")
    assert row["statuses"] == collections.Counter(map(str, 4 * codes))
    assert "queued_ns" not in row["metrics"] and "shared" not in row
    assert report["http"]["connections"] == {"plain": 4, "tls": 0, "http2": 0, "other": 0}
    [slow] = perfctl.json("slow", "--pid", server.pid)["slow"]
    assert {window["status"] for window in slow["windows"]} <= set(codes)


@pytest.mark.parametrize("connections, requests", [(1, 100), (32, 8)])
def test_times_and_allocation_are_the_clients_and_the_handlers(warp, perfctl, connections,
                                                               requests):
    server = warp()
    replies = fetch_all(server.port, ["/work/4"] * requests, connections)
    row = settled(perfctl, server, len(replies)).row("GET /work/:id")
    latencies = [reply.latency_ns for reply in replies]
    cpu_ns, alloc_bytes = own_costs(replies)
    assert row["count"] == len(replies)
    assert row.stat("wall_ns", "mean") == approx(statistics.mean(latencies), rel=0.1)
    assert row.stat("wall_ns", "p50") == approx(statistics.median_low(latencies), rel=0.1)
    assert cpu_ns <= row.total("cpu_ns") <= 1.3 * cpu_ns
    assert row.total("alloc_bytes") == approx(alloc_bytes, rel=0.03)
    parts = row.wall_parts()
    if connections > 1:
        assert parts["runqueue_ns"] > 4 * parts["cpu_ns"]


def test_forks_are_billed_and_markers_nest(warp, perfctl):
    server = warp()
    forked = fetch_all(server.port, ["/forks"] * 10)
    fetch_all(server.port, ["/nested"] * 10)
    report = settled(perfctl, server, 40)
    assert report.counts() == {"GET /forks": 10, "GET /nested": 10, "handler": 10, "query": 10}
    cpu_ns, alloc_bytes = own_costs(forked)
    row = report.row("GET /forks")
    assert row.total("forks") == 30
    assert cpu_ns <= row.total("cpu_with_forks_ns") <= 1.3 * cpu_ns
    assert row.total("alloc_with_forks_bytes") == approx(alloc_bytes, rel=0.03)
    row = report.row("GET /nested")
    assert row["self"]["cpu_ns"] < 0.2 * row.total("cpu_ns")
    [slow] = perfctl.json("slow", "--pid", server.pid, "--tag", "GET /nested")["slow"]
    assert [child["tag"] for child in slow["windows"][0]["children"]] == ["handler"]
    assert report["process"]["cpu_in_windows_ns"] == approx(
        sum(report.row(tag).total("cpu_with_forks_ns") for tag in ["GET /forks", "GET /nested"]),
        rel=0.05)


@pytest.mark.parametrize("middleware", ["tagged", "plain"])
def test_the_middleware_counts_no_request_again(warp, perfctl, middleware):
    server = warp(middleware)
    fetch_all(server.port, ["/", "/nested", "/users/7"] * 5, connections=2)
    report = settled(perfctl, server, 50)
    assert report.counts() == dict.fromkeys(
        ["GET /", "GET /nested", "GET /users/:id", "handler", "query"], 10)
    assert report["anomalies"] == NO_ANOMALIES


def test_requests_that_share_a_thread_have_only_their_wall_time(warp, perfctl):
    server = warp("tagged")
    fetch_all(server.port, ["/handover"] * 3)
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as client:
        client.sendall(b"GET /work/4 HTTP/1.1\r\nHost: a\r\n\r\n" * 5)
        report = settled(perfctl, server, 8)
    assert report.counts() == {"GET /handover": 3, "GET /work/:id": 5}
    for row in report.rows():
        assert list(row["metrics"]) == ["wall_ns"]
        assert row["shared"] == row["statuses"]["200"] == row["count"]
    assert report.row("GET /work/:id").stat("wall_ns", "max") >= 5 * 4_000_000
    assert "cpu_in_windows_ns" not in report["process"]
    assert "8 requests have only their wall time" \
        in " ".join(perfctl("windows", "--pid", server.pid).stdout.split())


def test_a_client_that_hangs_up_is_counted_as_such(warp, perfctl):
    server = warp()
    client = http.client.HTTPConnection("127.0.0.1", server.port, TIMEOUT)
    with contextlib.closing(client):
        client.request("GET", "/endless")
        with client.getresponse() as response:
            assert response.read(4) == b"more"
            assert perfctl.windows(server.pid).tag("(new routes)") == {"open": 1}
    report = settled(perfctl, server, 1)
    assert (report.counts(), report.tag("GET /endless")) == ({}, {"unclosed": 1, "hung_up": 1})


def test_profiles_and_timelines_have_the_requests(warp, perfctl, tmp_path):
    server = warp()
    with profiling(perfctl, server.pid, "--window", "GET /work/*") as profile:
        fetch_all(server.port, ["/work/200", *["/forks"] * 30])
    assert profile.stacks.count() == approx(200, rel=0.5)
    recorder = Recorder(perfctl, tmp_path / "t.json", "--pid", server.pid)
    fetch_all(server.port, ["/nested"] * 5, connections=4)
    settled(perfctl, server, 91)
    timeline = recorder.stop()
    assert len(timeline.windows("GET /nested")) == 20
    assert {query.parent.name for query in timeline.windows("query")} == {"GET /nested"}
