"""Clients that leave large reports unread. Always the plain perfd, as in test_limits.py."""

import contextlib
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD
from harness.host import status_number
from harness.isolation import ALICE, as_user, connect_as

pytestmark = pytest.mark.service

TAGS = 4000
BACKLOG_BYTES = 64 << 20
PEAK_KIB = 300 * 1024


@pytest.fixture
def perfd(start_perfd):
    return start_perfd(command=[BUILD / "perfd"])


@pytest.fixture
def pid(traced, stage):
    workload = traced(stage.put("app"), **as_user(ALICE))
    workload.ask("distinct", 0, TAGS)
    return workload.pid


@pytest.fixture
def ask_all(perfd, pid):
    """Sends a call on each of so many new connections."""
    with contextlib.ExitStack() as stack:
        def ask(count, method="Windows", **parameters):
            connections = [stack.enter_context(perfd.connect()) for _ in range(count)]
            for connection in connections:
                connection.send(method, pid=pid, **parameters)
            return connections

        yield ask


def cpu_seconds(perfd):
    return time.clock_gettime(~perfd.pid << 3 | 2)


@pytest.mark.parametrize("peeks", [False, True], ids=["deaf", "reading once"])
def test_200_root_clients_that_do_not_read(perfd, perfctl, pid, ask_all, peeks):
    """perfd's CPU time stands for the wait, so that a busy machine does not count."""
    start = cpu_seconds(perfd)
    perfd.call("Windows", pid=pid, histograms=True)
    one_report = cpu_seconds(perfd) - start

    start = cpu_seconds(perfd)
    deaf = ask_all(200, histograms=True)
    perfctl("status")
    assert cpu_seconds(perfd) - start < 40 * one_report
    for connection in deaf if peeks else []:
        connection.socket.recv(4096)
    assert len(perfctl.windows(pid).counts()) == TAGS
    assert status_number(perfd.pid, "VmHWM") < PEAK_KIB


def test_clients_that_read_all_get_their_reports(perfd, ask_all):
    def rows(connection):
        reply = bytearray()
        while not reply.endswith(b"\0"):
            chunk = connection.socket.recv(1 << 20)
            assert chunk
            reply += chunk
        return reply.count(b'"self":')

    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(rows, ask_all(30, histograms=True))) == [TAGS] * 30
    assert status_number(perfd.pid, "VmHWM") < PEAK_KIB


@pytest.fixture
def unread(ask_all):
    """Root's connections whose reports fill the backlog."""
    def answered():
        [connection] = ask_all(1, histograms=True)
        while connection.socket.recv(1, socket.MSG_PEEK) == b" ":
            connection.socket.recv(1)
        return connection

    reply_bytes = len(json.dumps(answered().receive(), separators=",:"))
    return [answered() for _ in range(BACKLOG_BYTES // reply_bytes + 1)]


def test_a_user_waits_for_what_root_has_left_unread(perfd, pid, unread):
    with connect_as(perfd, ALICE) as user:
        user.send("Windows", pid=pid)
        # perfd sends a blank every 20 ms at most, so this outlasts its patience of 2 s.
        for _ in range(110):
            assert user.socket.recv(1) == b" "
        assert len(unread[-1].receive()["report"]["windows"]) == TAGS
        assert len(user.receive()["report"]["windows"]) == TAGS


def test_perfd_stops_while_calls_wait(perfd, pid, unread):
    with connect_as(perfd, ALICE) as user:
        user.send("Windows", pid=pid)
        assert user.socket.recv(1) == b" "
        perfd.stop()
        with pytest.raises(ConnectionError):
            user.receive()
