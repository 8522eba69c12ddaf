"""The routes of --http, the options on a process that is already traced, and who may use them."""

import csv
import html
import io
import json
import re
import socket
from pathlib import Path

import pytest

from harness import TIMEOUT, wait_until
from harness.build import build_c
from harness.isolation import ALICE, BOB, as_user
from harness.report import Report

SERVER = """
import socket
listener = socket.create_server(("127.0.0.1", 0))
print("ready", listener.getsockname()[1], sep="\\n", flush=True)
while True:
    peer = listener.accept()[0]
    with peer, peer.makefile("rb") as lines:
        for line in lines:
            status = next(lines).split()[1]
            next(lines)
            peer.sendall(b"HTTP/1.1 %s X\\r\\nContent-Length: 0\\r\\n\\r\\n" % status)
"""
PYTHON = "/usr/bin/python3"
PARTIAL = "only part of this time"


class Server:
    """It has no markers, and answers with the status that the request names."""

    def __init__(self, launch, program=PYTHON, **options):
        workload = launch(program, "-c", SERVER, **options)
        self.pid, self.port = workload.pid, int(workload.read_line())

    def get(self, *paths, status=200):
        """The last window has closed when it returns, as the server has then hung up."""
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT) as peer:
            for path in paths:
                target = path if isinstance(path, bytes) else path.encode()
                peer.sendall(b"GET %s HTTP/1.1\r\nStatus: %d\r\n\r\n" % (target, status))
                assert peer.recv(4096).startswith(b"HTTP/1.1 %d" % status)
            peer.shutdown(socket.SHUT_WR)
            assert peer.recv(1) == b""


def word(number):
    return "w" + str(number).translate(str.maketrans("0123456789", "ghijklmnop"))


def test_a_bad_pattern_is_an_error_of_usage(lone_perfctl):
    for command in ("attach", "windows", "slow", "trace", "profile", "causal"):
        done = lone_perfctl(command, "--pid", 1, "--route", "/users/{name}", status=2)
        assert "a colon before each variable" in " ".join(done.stderr.split())


@pytest.mark.long
def test_a_server_without_markers_is_listed_and_gets_the_suggestion(perfctl, launch):
    server = Server(launch)
    for command in (["attach"], ["windows", "--duration", "10ms"]):
        said = " ".join(perfctl(*command, "--pid", server.pid, status=1).stderr.split())
        assert f"listens on port {server.port}; if it serves HTTP, add --http" in said
    assert re.search(rf"^{server.pid} .* none .* :{server.port}\b", perfctl("ps").stdout, re.M)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen()
        marked = launch(build_c("basic.c"), pass_fds=[listener.fileno()])
    silent = ("windows", "--pid", marked.pid, "--duration", "10ms")
    assert "listens on a UNIX socket" in perfctl(*silent).stderr
    assert "listens" not in perfctl(*silent, "--http").stderr

    quiet = launch(PYTHON, "-c", "print('ready', flush=True); input()")
    assert "--http" not in perfctl("attach", "--pid", quiet.pid, status=1).stderr
    assert quiet.pid not in {process["pid"] for process in perfctl.json("ps")["processes"]}


@pytest.mark.long
def test_real_routes_outlast_a_scanner_and_many_names(perfctl, launch):
    server = Server(launch)
    perfctl.attach(server.pid, "--route", "/teams/:team")
    for status in (404, 400, 301, 405):
        server.get(*(f"/{word(status)}{word(n)}/a/b" for n in range(250)), status=status)
    server.get(*(f"/{kind}/{word(n)}" for kind in ("users", "teams") for n in range(130)))
    server.get("/orders/17?token=secret", "/orders/18;session=secret")

    counts = perfctl.windows(server.pid).counts()
    wanted = {"GET /:other/*": 960, "GET /users/:other": 30, "GET /users/wg": 1,
              "GET /teams/:team": 130, "GET /orders/:id": 2}
    assert {tag: counts.get(tag) for tag in wanted} == wanted
    assert len(counts) == 40 + 100 + 4


@pytest.mark.long
def test_the_options_last_as_long_as_whoever_gave_them(perfd, perfctl, launch):
    server = Server(launch)
    perfd.call("Attach", pid=server.pid, options={"any_program": True, "unlimited": True})
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=server.pid, options={"routes": ["/a/:b"]})["span"]
        server.get("/a/x")
        report = connection.call("Windows", span=span)
        assert PARTIAL not in json.dumps(report) and "GET /a/:b" in json.dumps(report)
    wait_until(lambda: not perfd.traced(server.pid)["http"], "--http to end")
    assert perfd.traced(server.pid)["routes"] == []

    perfctl.attach(server.pid, "--http")
    server.get("/a/x")
    assert perfctl.windows(server.pid).counts() == {"GET /a/:b": 1, "GET /a/x": 1}
    assert PARTIAL in " ".join(perfctl("windows", "--pid", server.pid).stdout.split())
    perfctl.attach(server.pid, "--route", "/c/:d")
    perfctl("reset", "--pid", server.pid)
    server.get("/c/x")
    assert perfctl.windows(server.pid).counts() == {"GET /c/:d": 1}
    assert PARTIAL not in perfctl("windows", "--pid", server.pid, "--json").stdout


@pytest.mark.long
def test_paths_stay_text_in_every_output(perfctl, launch, tmp_path):
    server = Server(launch)
    tags = {b"/%3Cscript%3E%22,'%5C/x": "GET /<script>\",'\\/x",
            b"/%1b%5bJ%0a%e2%80%ae/\xff": "GET /%1B[J%0A%E2%80%AE/%FF",
            b"/START:a%20x%20": "GET /START:a x ",
            b"/a;secret/b%3Fsecret#secret": "GET /a/b"}
    perfctl.attach(server.pid, "--http")
    timeline = tmp_path / "timeline.json"
    trace = perfctl.start("trace", "--pid", server.pid, "-o", timeline)
    trace.stderr.readline()
    server.get(*tags)
    trace.terminate()
    assert trace.wait(TIMEOUT) == 0

    def printed(command, *flags):
        return perfctl(command, "--pid", server.pid, *flags).stdout

    saved = tmp_path / "report.json"
    saved.write_text(printed("windows", "--json"))
    table, metrics = printed("windows"), perfctl("metrics").stdout
    page = perfctl("report", saved, "--html").stdout
    rows, slow = printed("windows", "--csv"), printed("slow")
    wanted = set(tags.values())
    assert set(Report(json.loads(saved.read_text())).counts()) == wanted
    assert {row["tag"] for row in csv.DictReader(io.StringIO(rows))} == wanted
    events = json.loads(timeline.read_text())["traceEvents"]
    assert wanted <= {event.get("name") for event in events}
    assert "/<script>" not in page
    assert all(tag.strip() in html.unescape(page) for tag in wanted)
    assert r'''tag="GET /<script>\",'\\/x"''' in metrics
    for text in (table, page, metrics, rows, slow, timeline.read_text()):
        assert "secret" not in text and "\x1b" not in text and "\u202e" not in text


@pytest.mark.service
def test_starting_needs_the_right_to_ptrace(start_perfd, launch, stage):
    perfd, server = start_perfd(), Server(launch, **as_user(ALICE))
    alice, bob = stage.perfctl(perfd, ALICE), stage.perfctl(perfd, BOB)
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    restricted = yama.exists() and yama.read_text() != "0\n"

    assert "not permitted" in bob("attach", "--pid", server.pid, "--http", status=1).stderr
    own = alice("windows", "--pid", server.pid, "--http", "--duration", "10ms",
                status=int(restricted))
    assert ("ptrace_scope" in own.stderr) == restricted
    perfd.perfctl.attach(server.pid, "--http")
    server.get("/a")
    assert alice.windows(server.pid).counts() == {"GET /a": 1}


@pytest.mark.service
def test_the_scanned_workers_of_a_rule_leave_room_for_a_new_route(start_perfd, launch, stage):
    program = stage.put("web", PYTHON)
    perfd = start_perfd(config=stage.rule(route="/users/:name"))
    workers = [Server(launch, program, env={"PYTHONHOME": "/usr"}) for _ in range(5)]
    for index, worker in enumerate(workers):
        perfd.wait_attached(worker.pid)
        worker.get(*(f"/{word(index)}/{word(n)}" for n in range(100)), status=403)
        worker.get(*(f"/{word(index)}{word(n)}" for n in range(40)), status=404)
    perfd.perfctl("metrics")
    workers[0].get("/users/ann")
    assert 'tag="GET /users/:name"' in perfd.perfctl("metrics").stdout


@pytest.mark.service
def test_an_attach_keeps_its_routes_over_a_restart(start_perfd, launch):
    perfd, server = start_perfd(), Server(launch)
    perfd.perfctl.attach(server.pid, "--route", "/users/:name")
    perfd.stop()
    perfd.start_again()
    perfd.wait_attached(server.pid)
    server.get("/users/ann")
    assert perfd.perfctl.windows(server.pid).counts() == {"GET /users/:name": 1}
