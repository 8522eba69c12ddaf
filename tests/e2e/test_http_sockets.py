"""The hooks of `--http`: system calls, kinds of socket, arrivals and what cannot be seen."""

import json
import re
import socket
from pathlib import Path

import pytest

from harness import wait_until
from harness.build import build_c
from harness.sockets import FAMILIES, check_every_way

pytestmark = pytest.mark.long


@pytest.fixture
def server(traced):
    return traced(build_c("sockets.c"), attach=["--http"])


def links_of(daemon):
    """How many programs it has on tracepoints or functions of the kernel."""
    count = 0
    for path in Path(f"/proc/{daemon.pid}/fdinfo").iterdir():
        try:
            count += bool(re.search(r"link_type:\s+(raw_tracepoint|tracing)", path.read_text()))
        except FileNotFoundError:
            pass
    return count


def test_every_way_to_read_and_write(perfctl, server):
    check_every_way(server.ask, lambda: perfctl.windows(server.pid))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_connection_from_before_the_attach(perfctl, launch, family):
    server = launch(build_c("sockets.c"))
    server.ask(family, "dial")
    perfctl.attach(server.pid, "--http")
    truth = server.ask(family, "again")
    report = perfctl.windows(server.pid)
    assert report.counts() == {"POST /again": 3}
    assert truth["least_ns"] <= report.row("POST /again").total("wall_ns") <= truth["most_ns"]


def test_a_response_that_is_never_whole_makes_no_window(perfctl, server):
    server.ask("unix", "plain")
    for family in FAMILIES:
        server.ask(family, "reset")
        server.ask(family, "part")
    report = perfctl.windows(server.pid)
    assert report.counts() == {"POST /plain": 3}
    assert report["anomalies"]["hung_up"] == report["anomalies"]["unclosed"] == 6


def test_an_unseen_arrival_is_said(perfctl, server):
    """The first request to a listener with no backlog is one."""
    server.ask("ipv4", "backlog")
    report = perfctl.windows(server.pid)
    assert report.counts() == {"POST /backlog": 3}
    assert "the arrival of 1 request was not seen" in json.dumps(report)


def test_io_uring_is_said_and_not_counted(perfctl, server):
    server.ask("ipv4", "ring")
    report = perfctl.windows(server.pid)
    assert report.counts() == {}
    assert "6 reads or writes could not be seen, as with io_uring" in json.dumps(report)


def test_requests_after_a_splice_from_a_unix_socket_are_said_to_be_missing(perfctl, server):
    server.ask("unix", "drain")
    report = perfctl.windows(server.pid)
    assert report.counts().keys() == {"POST /drain"}
    assert report.counts()["POST /drain"] == 3 or "lost its place" in json.dumps(report)


def test_hooks_are_attached_only_while_a_process_has_http(perfd, perfctl, launch):
    marked, server = launch(build_c("basic.c")), launch(build_c("sockets.c"))
    perfctl.attach(marked.pid)
    plain = links_of(perfd)
    perfctl.attach(server.pid, "--http")
    assert links_of(perfd) > plain
    perfctl.detach(server.pid)
    wait_until(lambda: links_of(perfd) == plain, "the hooks to go")


def test_the_limit_takes_the_hooks_off_and_they_come_back(perfd, perfctl, launch):
    server = launch(build_c("sockets.c"))
    perfctl.attach(server.pid, "--http", "--max-overhead", "1")
    hooked, requests = links_of(perfd), 0

    def is_paused():
        nonlocal requests
        requests += server.ask("ipv4", "flood")["requests"]
        return links_of(perfd) < hooked

    wait_until(is_paused, "the hooks to go")
    wait_until(lambda: links_of(perfd) == hooked, "the hooks to return")
    wait_until(lambda: server.ask("ipv4", "peek") and
               "POST /peek" in perfctl.windows(server.pid).counts(), "requests to count again")
    server.ask("ipv4", "plain")
    report = perfctl.windows(server.pid)
    assert report.counts().keys() == {"POST /flood", "POST /peek", "POST /plain"}
    assert report.counts()["POST /flood"] < requests and report.counts()["POST /plain"] == 3
    assert report["coverage"] < 1


@pytest.mark.matrix
@pytest.mark.parametrize("way, sliced", [("-threaded", True), ("-threaded", False), ("-O", True)])
def test_a_haskell_thread_owns_its_request(start_perfd, launch, ghc, way, sliced):
    """Its allocation is right to a few words, though it is read inside a foreign call."""
    perfctl = start_perfd(env={} if sliced else {"PERFD_TEST_NO_SLICES": "1"}).perfctl
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as client, \
            listener.accept()[0] as accepted:
        server = launch(ghc.build("Serve.hs", way), accepted.fileno(), pass_fds=[accepted.fileno()])
        perfctl.attach(server.pid, "--http")
        truths = {}
        for safety in "unsafe", "safe":
            for size, cells in ("few", 30), ("some", 1000), ("many", 200_000):
                client.sendall(f"GET /{safety}/{size} HTTP/1.1\r\n\r\n".encode())
                truths[f"GET /{safety}/{size}"] = server.ask(safety, cells)
                assert client.recv(256).startswith(b"HTTP/1.1 204")
    report = perfctl.windows(server.pid, "--by", "thread")
    assert report.counts() == dict.fromkeys(truths, 1) and report["marker_cost_ns"] is None
    for tag, truth in truths.items():
        row = report.row(tag, kind="haskell", id=truth["id"])
        assert row.total("alloc_bytes") == pytest.approx(truth["alloc_bytes"], abs=256), tag
    if sliced:
        few, many = (report.row(f"GET /safe/{size}").total("cpu_ns") for size in ("few", "many"))
        assert many > few
