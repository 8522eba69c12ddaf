"""Connections whose end is hard to see: on UNIX sockets, and at the server's exit."""

import ast
import contextlib
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import TIMEOUT, wait_until
from test_trace import stopped

pytestmark = pytest.mark.long

# Runs each line of its input, and says so.
SERVER = """
import os, socket, sys
def listen(family, address):
    listener = socket.create_server(address, family=family)
    print(repr(listener.getsockname()), flush=True)
    return listener
def take(listener):
    line = listener.accept()[0]
    line.recv(256)
    return line
for command in sys.stdin:
    exec(command)
    print("done", flush=True)
"""
UNTIL_CLOSE = b"HTTP/1.0 200 OK\r\n\r\ntext"


class Server(contextlib.ExitStack):
    def __init__(self, directory, python=sys.executable):
        super().__init__()
        self.process = self.enter_context(subprocess.Popen(
            [python, "-c", SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            text=True))
        self.callback(self.process.kill)
        self.pid = self.process.pid
        self.addresses = {"inet": ("127.0.0.1", 0), "unix": str(directory / "s")}
        self.run("pass")

    def send(self, command):
        print(command, file=self.process.stdin, flush=True)

    def run(self, command):
        self.send(command)
        assert self.process.stdout.readline() == "done\n"

    def listen(self, family):
        self.send(f"{family} = listen(socket.AF_{family.upper()}, {self.addresses[family]!r})")
        self.addresses[family] = ast.literal_eval(self.process.stdout.readline())
        assert self.process.stdout.readline() == "done\n"

    def ask(self, family, path):
        client = self.enter_context(socket.socket(getattr(socket, f"AF_{family.upper()}")))
        client.settimeout(TIMEOUT)
        client.connect(self.addresses[family])
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return client


@pytest.fixture
def server(stage):
    with Server(stage.directory) as started:
        yield started


def test_the_first_unix_request_of_a_server_that_has_tcp_too(perfctl, server):
    server.listen("inet")
    server.listen("unix")
    perfctl.attach(server.pid, "--http")
    server.ask("unix", "/first")
    server.run(f"line = take(unix); line.send({UNTIL_CLOSE}); line.close()")
    assert perfctl.windows(server.pid).counts() == {"GET /first": 1}


def test_no_request_stays_open_on_a_unix_socket_from_after_the_attach(perfctl, server):
    perfctl.attach(server.pid, "--http")
    server.listen("unix")
    for _ in range(3):
        server.ask("unix", "/dropped")
    server.run("for _ in range(3): take(unix).close()")
    wait_until(lambda: perfctl.windows(server.pid)["anomalies"].get("hung_up") == 3,
               "the requests to end")
    assert not any(tag["open"] for tag in perfctl.windows(server.pid)["tags"])


@pytest.mark.parametrize("family, ending, answered", [
    ("inet", "os._exit(0)", True), ("unix", "os._exit(0)", True),
    ("inet", "os.kill(os.getpid(), 9)", False)])
def test_a_response_that_ends_with_its_process(perfctl, server, family, ending, answered):
    server.listen(family)
    perfctl.attach(server.pid, "--http")
    client = server.ask(family, "/last")
    server.send(f"line = take({family}); line.send({UNTIL_CLOSE}); {ending}")
    assert client.makefile("rb").read() == UNTIL_CLOSE
    server.process.wait(TIMEOUT)
    report = perfctl.windows(server.pid)
    assert [row["statuses"] for row in report.rows()] == [{"200": 1}] * answered
    assert report["anomalies"].get("hung_up", 0) == (not answered)


def test_a_rule_says_that_it_came_too_late_for_a_child(start_perfd, stage):
    python = stage.put("app", Path(sys.executable).resolve())
    perfd = start_perfd(config=stage.rule(http="yes"))
    with Server(stage.directory, python) as server:
        perfd.wait_attached(server.pid)
        with stopped(perfd.process):
            server.run("os.waitpid(os.fork() or os._exit(0), 0)")
        report = perfd.report(server.pid)
    assert any("1 forked process(es) ended before" in note for note in report["notes"])
    assert report["coverage"] < 1
