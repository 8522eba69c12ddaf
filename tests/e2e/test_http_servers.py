"""`--http` on servers that know nothing of perfd, against their clients' counts and timings."""

import collections
import contextlib
import json
import socket
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from harness import MS, ROOT, TIMEOUT, wait_until
from harness.build import WORKLOADS, unpacked
from harness.host import children_of
from harness.report import NO_ANOMALIES, Report
from harness.timed_client import TimedClient, fetch_all
from harness.workload import Workload

pytestmark = pytest.mark.tools

Server = collections.namedtuple("Server", "pid port")

NGINX_CONFIG = """
daemon off;
worker_processes {workers};
pid nginx.pid;
events {{ worker_connections 256; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        root files;
        sendfile on;
        location /empty {{ return 204; }}
        location /backend/ {{ proxy_pass http://127.0.0.1:{backend_port}/; }}
    }}
}}
"""


@contextlib.contextmanager
def reserved_port():
    """No other socket is given this port, but a server with SO_REUSEADDR can listen on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextlib.contextmanager
def serving(directory, port, *command):
    def listens():
        assert process.poll() is None, (directory / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with open(directory / "log", "w") as log:
        process = subprocess.Popen([*map(str, command)], cwd=directory, stdin=subprocess.DEVNULL,
                                   stdout=log, stderr=log)
    try:
        wait_until(listens, f"{command[0]} to listen")
        yield Server(process.pid, port)
        assert process.poll() is None, (directory / "log").read_text()
    finally:
        process.terminate()
        process.wait(TIMEOUT)


@pytest.fixture
def hledger(tmp_path):
    (tmp_path / "books.journal").write_bytes(
        subprocess.check_output([ROOT / "docs/demo/ledger", "40"]))
    with reserved_port() as port, serving(tmp_path, port, "hledger-web", "--serve", "--file",
                                          "books.journal", "--port", port) as server:
        yield server


@pytest.fixture
def python_server():
    workload = Workload([sys.executable, WORKLOADS / "threaded_server.py"])
    try:
        yield Server(workload.pid, int(workload.read_line()))
    finally:
        workload.kill()


@pytest.fixture
def start_nginx(stage, python_server):
    """start_nginx(workers) runs a copy on the stage, and gives its port and its workers' pids."""
    directory = stage.directory
    (directory / "files").mkdir()
    (directory / "files/small.txt").write_text("hello\n")
    (directory / "files/large.bin").write_bytes(b"HTTP/1.1 500 Not a response\r\n\r\n" * 200_000)
    program = stage.put("nginx", unpacked("nginx") / "usr/sbin/nginx")

    with contextlib.ExitStack() as stack:
        def start(workers):
            port = stack.enter_context(reserved_port())
            (directory / "nginx.conf").write_text(
                NGINX_CONFIG.format(workers=workers, port=port, backend_port=python_server.port))
            master = stack.enter_context(
                serving(directory, port, program, "-p", directory, "-c", "nginx.conf", "-e",
                        "stderr"))
            wait_until(lambda: len(children_of(master.pid)) == workers, "nginx's workers")
            return port, children_of(master.pid)

        yield start


def cpu_ns(pid):
    return sum(int(file.read_text().split()[0])
               for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def report_of(perfctl, replies, *selector):
    """The report, which must have the client's statuses for each tag of `replies`, and no more."""
    def complete():
        report = Report(perfctl.json("windows", *selector, "--by", "tag"))
        return not any(tag["open"] for tag in report["tags"]) and report

    report = wait_until(complete, "the last window to close")
    assert {row["tag"]: row["statuses"] for row in report.rows()} == {
        tag: collections.Counter(str(reply.status) for reply in own)
        for tag, own in replies.items()}
    assert report.counts() == {tag: len(own) for tag, own in replies.items()}
    assert report["anomalies"] == NO_ANOMALIES
    return report


def check_times(row, replies):
    """By the median, since either side can be preempted between its clock and its socket."""
    latencies = sorted(reply.latency_ns for reply in replies)
    low, high = statistics.median_low(latencies), statistics.median_high(latencies)
    assert min(0.9 * low, low - 200_000) < row.stat("wall_ns", "p50") \
        < max(1.1 * high, high + 200_000), latencies


def test_hledger_web_with_default_options(perfctl, hledger):
    with contextlib.closing(TimedClient(hledger.port)) as older:
        older.fetch("/journal")
        perfctl("attach", "--pid", hledger.pid, "--http", as_typed=True)
        paths = {"GET /journal": "/journal?q=private-words", "GET /": "/",
                 "GET /transactions": "/transactions", "GET /missing": "/missing",
                 "GET /static/hledger.js": "/static/hledger.js"}
        replies = {tag: [older.fetch(path) for _ in range(15)] for tag, path in paths.items()}
    report = report_of(perfctl, replies, "--pid", hledger.pid)

    assert {own[0].status for own in replies.values()} == {200, 303, 404}
    for tag in "GET /journal", "GET /transactions":
        check_times(report.row(tag), replies[tag])
    slow = perfctl.json("slow", "--pid", hledger.pid)
    assert "GET /journal" in json.dumps(slow) and "private-words" not in json.dumps([report, slow])


def test_hledger_web_overloaded_by_32_connections(perfctl, hledger):
    fetch_all(hledger.port, ["/transactions"])
    perfctl.attach(hledger.pid, "--http")
    before_ns = cpu_ns(hledger.pid)
    replies = fetch_all(hledger.port, ["/transactions"] * 8, connections=32)
    row = report_of(perfctl, {"GET /transactions": replies}, "--pid", hledger.pid).rows()[0]
    used_ns = cpu_ns(hledger.pid) - before_ns

    check_times(row, replies)
    assert row.total("wall_ns") == approx(sum(reply.latency_ns for reply in replies), rel=0.1)
    assert row.wall_parts()["cpu_ns"] < 0.25 * row.total("wall_ns")
    assert 0.2 * used_ns < row.total("cpu_with_forks_ns") < used_ns
    assert row.total("alloc_with_forks_bytes") > sum(len(reply.body) for reply in replies)


def test_a_thread_for_each_connection(perfctl, python_server):
    pid, port = python_server
    assert f"(pid {pid}, native).\n" in perfctl.attach(pid, "--http").stderr
    replies = {"GET /spin/:id": fetch_all(port, ["/spin/20"] * 6, connections=4),
               "GET /sleep/:id": fetch_all(port, ["/sleep/20", "/sleep/21"] * 3, connections=4),
               "GET /fail": fetch_all(port, ["/fail"] * 3)}
    report = report_of(perfctl, replies, "--pid", pid)

    for tag in "GET /spin/:id", "GET /sleep/:id":
        check_times(report.row(tag), replies[tag])
    threads_ns = sum(int(last.body) for last in replies["GET /spin/:id"][5::6])
    assert report.row("GET /spin/:id").total("cpu_ns") == approx(threads_ns, rel=0.05)
    assert report.row("GET /sleep/:id").stat("blocked_ns", "p50") > 19 * MS


def test_nginx_workers_under_a_rule(stage, start_perfd, start_nginx):
    perfd = start_perfd(config=stage.rule(exe="nginx", http="yes"))
    port, workers = start_nginx(workers=2)
    for worker in workers:
        perfd.wait_attached(worker)
    replies = {f"GET {path}": fetch_all(port, [path] * 4, connections=4)
               for path in ("/small.txt", "/large.bin", "/empty", "/missing", "/backend/fail")}
    with contextlib.closing(TimedClient(port)) as client:
        replies["HEAD /large.bin"] = [client.fetch("/large.bin", "HEAD")]
        replies["GET /small.txt"].append(client.fetch("/small.txt", headers={"If-None-Match": "*"}))
        replies["POST /small.txt"] = [
            client.fetch("/small.txt", "POST", body=b"GET /body HTTP/1.1\r\n\r\n" * 2000)]
        replies["GET /empty"].append(client.fetch("/empty"))
    report_of(perfd.perfctl, replies, "--comm", "nginx")

    assert {reply.status for own in replies.values() for reply in own} == {
        200, 204, 304, 404, 405, 503}
    assert {len(reply.body) for reply in replies["GET /large.bin"]} == {6_200_000}


def test_nginx_proxies_32_connections_on_one_thread(perfctl, start_nginx):
    port, (worker,) = start_nginx(workers=1)
    perfctl.attach(worker, "--http")
    before_ns = cpu_ns(worker)
    replies = fetch_all(port, ["/backend/sleep/50"] * 5, connections=32)
    report = report_of(perfctl, {"GET /backend/sleep/:id": replies}, "--pid", worker)
    row = report.rows()[0]

    check_times(row, replies)
    assert row["metrics"].get("cpu_ns", {"total": 0})["total"] <= cpu_ns(worker) - before_ns
