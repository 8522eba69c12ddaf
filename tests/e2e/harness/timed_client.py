"""An HTTP client whose latencies do not depend on when the scheduler lets it read."""

import collections
import contextlib
import http.client
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from . import TIMEOUT

SO_TIMESTAMPNS = 35

Reply = collections.namedtuple("Reply", "path status body latency_ns")


class _TimedSocket(socket.socket):
    """Notes when a request is sent, and when the kernel received the bytes that were last read."""

    def sendall(self, data):
        self.sent_ns = self.sent_ns or time.time_ns()
        super().sendall(data)

    def recv_into(self, buffer):
        size, notes, _, _ = self.recvmsg_into([buffer], 64)
        self.received_ns = time.time_ns()
        for _, _, stamp in notes:
            seconds, nanoseconds = struct.unpack("qq", stamp)
            self.received_ns = seconds * 10**9 + nanoseconds
        return size


class TimedClient(http.client.HTTPConnection):
    """One connection to that port of loopback."""

    def __init__(self, port):
        super().__init__("127.0.0.1", port)
        self.connect()

    def connect(self):
        self.sock = _TimedSocket()
        self.sock.settimeout(TIMEOUT)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.sock.connect((self.host, self.port))

    def fetch(self, path, method="GET", **options):
        if not self.sock:
            self.connect()
        timed = self.sock
        timed.sent_ns = None
        self.request(method, path, **options)
        response = self.getresponse()
        body = response.read()
        return Reply(path, response.status, body, timed.received_ns - timed.sent_ns)


def fetch_all(port, paths, connections=1):
    """Each connection asks for all the paths in turn. Returns the replies."""
    def one(_):
        with contextlib.closing(TimedClient(port)) as client:
            return [client.fetch(path) for path in paths]

    with ThreadPoolExecutor(connections) as pool:
        return sum(pool.map(one, range(connections)), [])
