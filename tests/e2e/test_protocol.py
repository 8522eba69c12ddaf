"""Clients that are silent, slow, greedy or wrong get a refusal, and stall nobody."""

import contextlib
import json
import socket

import pytest

from harness import wait_until
from harness.build import build_c
from harness.host import files_with_changed_code, status_number
from harness.isolation import ALICE, BOB, connect_as
from harness.varlink import VarlinkError

pytestmark = pytest.mark.service

STATUS = b'{"method": "io.perfd.Status"}\0'
NOT_VARLINK = [
    b"\0", b"GET / HTTP/1.1\r\n\r\n\0", b"[]\0", b"null\0", b"{}\0", b'{"method": 7}\0',
    b'{"method": "io.perfd.Status"\0', b'{"method": "io.perfd.Status"} x\0',
    b'{"method": "io.perfd.Status", "parameters": []}\0', b'{"method": "\xff\xfe"}\0',
    b'{"method": "io.perfd.Status\\u0000"}\0', b'{"method": "a.b", "method": "io.perfd.Status"}\0',
    b'{"method": "io.perfd.Attach", "parameters": {"pid": 99999999999999999999}}\0',
    b"[" * 60_000 + b"\0", b'{"a":' * 10_000 + b"1" + b"}" * 10_000 + b"\0"]


def refusal(connection):
    with pytest.raises(VarlinkError) as caught:
        connection.receive()
    return caught.value


def wait_clients(perfd, count):
    wait_until(lambda: perfd.call("Status")["clients"] == count + 1, f"{count} other clients")


def test_what_is_not_varlink_ends_the_connection(perfd):
    for request in NOT_VARLINK:
        with perfd.connect() as connection:
            connection.socket.sendall(request + STATUS)
            assert refusal(connection).name == "io.perfd.BadRequest", request[:80]
            with pytest.raises(ConnectionError):
                connection.receive()
    wait_clients(perfd, 0)


def test_a_request_has_at_most_64_kib(perfd):
    with perfd.connect() as connection:
        connection.socket.sendall(STATUS.rjust(65_536 + 1))
        assert connection.receive()["pid"] == perfd.pid
    for request in (STATUS.rjust(65_536 + 2), b" " * (64 << 20)):
        with perfd.connect() as connection:
            with contextlib.suppress(ConnectionError):
                connection.socket.sendall(request)
            assert "65536" in refusal(connection).parameters["message"]


def test_a_wrong_call_is_named_and_the_connection_goes_on(perfd, launch):
    pid = launch(build_c("service.c")).pid
    wrong_options = [("whole_process", 1), ("enable_ghc_events", "yes"), ("events", []),
                     ("unlimited", 1),
                     ("colour", True), *(("max_overhead", value) for value in (0, -1, 101, "5"))]
    calls = [
        ("Attach", {}, "pid"), ("Status", {'\x1b"': 1}, '\x1b"'), ("Release", {"span": 1}, "span"),
        ("Windows", {"pid": pid, "span": 1}, "span"),
        ("Attach", {"pid": pid, "options": 1}, "options"),
        ("Attach", {"pid": pid, "options": {"max_overhead": 5, "unlimited": True}}, "max_overhead"),
        *(("Attach", {"pid": value}, "pid")
          for value in (0, -pid, pid + (1 << 32), pid + 0.5, str(pid), [pid], None)),
        *(("Attach", {"pid": pid, "options": {name: value}}, name)
          for name, value in wrong_options)]

    with perfd.connect() as connection:
        for method, parameters, culprit in calls:
            connection.send(method, **parameters)
            assert refusal(connection).parameters == {"parameter": culprit}, parameters
        for method, parameters, error in [
                ("Nothing", {}, "MethodNotFound"), ("no.such.Method", {}, "InterfaceNotFound"),
                ("Attach", {"pid": pid, "options": {"events": "x" * 60_000}}, "BadEvent"),
                ("Attach", {"pid": perfd.pid}, "NotPermitted")]:
            connection.send(method, **parameters)
            assert refusal(connection).name.endswith(error)
        assert connection.call("Status")["processes"] == []


def test_silent_and_slow_clients_stall_nobody(perfd):
    with contextlib.ExitStack() as stack:
        slow, *silent = (stack.enter_context(perfd.connect()) for _ in range(100))
        for byte in STATUS:
            wait_clients(perfd, 100)
            slow.socket.sendall(bytes([byte]))
        assert slow.receive()["pid"] == perfd.pid
    wait_clients(perfd, 0)


def test_a_client_that_never_reads_stalls_nobody(perfd):
    request = json.dumps({"method": "org.varlink.service.GetInterfaceDescription",
                          "parameters": {"interface": "io.perfd"}}).encode() + b"\0"
    before_kib = status_number(perfd.pid, "RssAnon")
    with perfd.connect() as deaf:
        deaf.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            for _ in range(1000):
                deaf.socket.send(request * 100)
                wait_clients(perfd, 1)
        assert status_number(perfd.pid, "RssAnon") - before_kib < 16 * 1024
    wait_clients(perfd, 0)


def test_requests_sent_at_once_are_answered_in_order(perfd):
    with perfd.connect() as connection:
        connection.socket.sendall(b"".join(
            b'{"method": "io.perfd.Status", "oneway": true}\0{"method": "io.perfd.M%d"}\0' % number
            for number in range(200)))
        connection.socket.shutdown(socket.SHUT_WR)
        for number in range(200):
            assert refusal(connection).parameters == {"method": f"io.perfd.M{number}"}


def test_users_cannot_take_all_connections(perfd):
    with contextlib.ExitStack() as stack:
        def fill(uid):
            for _ in range(32):
                stack.enter_context(connect_as(perfd, uid)).call("Spans")

        def assert_turned_away(connection):
            assert refusal(stack.enter_context(connection)).name == "io.perfd.LimitReached"

        fill(ALICE)
        assert_turned_away(connect_as(perfd, ALICE))
        for uid in range(BOB, BOB + 13):
            fill(uid)
        assert_turned_away(connect_as(perfd, BOB + 13))
        fill(0)
        fill(0)
        assert_turned_away(perfd.connect())
    wait_until(lambda: perfd.perfctl("status", status=None).returncode == 0, "room")


def test_a_client_that_hangs_up_in_mid_call_leaves_nothing(perfd, launch):
    workload = launch(build_c("service.c"))
    for method in ("Measure", "Follow") * 5:
        with perfd.connect() as connection:
            connection.send(method, pid=workload.pid)
    wait_clients(perfd, 0)
    wait_until(lambda: not perfd.traced(workload.pid), "the spans to end")
    wait_until(lambda: not files_with_changed_code(workload.pid), "the probes to go")
