"""Both ends of connections to tests/workloads/puppet_server.c, a system call at a time."""

import contextlib
import socket
import struct

from . import TIMEOUT


class Line:
    """A connection. The test holds `peer`, and tells the puppet what to do with the other end."""

    def __init__(self, workload, file, peer, number):
        self._workload = workload
        self._file = file
        self._number = number
        self.peer = peer
        peer.settimeout(TIMEOUT)
        if peer.family != socket.AF_UNIX:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def call(self, name, argument=0):
        return self._workload.ask("on", self._number, name, argument)

    def reads(self, *pieces, call="recv"):
        """The peer sends each piece once the puppet has read the one before."""
        for piece in pieces:
            self._workload.send("on", self._number, call, len(piece))
            self.peer.sendall(piece)
            assert self._workload.receive() == len(piece)
        return self

    def writes(self, *pieces, call="send"):
        for piece in pieces:
            self._file.write_bytes(piece)
            self._workload.send("on", self._number, call, self._file)
            received = bytearray()
            while len(received) < len(piece) and (more := self.peer.recv(1 << 20)):
                received += more
            assert (self._workload.receive(), received) == (len(piece), piece)
        return self

    def tries_to_write(self, piece):
        """The peer reads nothing. Returns how many bytes the kernel took."""
        self._file.write_bytes(piece)
        return self.call("send", self._file)

    def hang_up(self, reset=False):
        """The peer closes, and the puppet reads the end."""
        if reset:
            self.peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.peer.close()
        assert self.call("recv", 1) == 0
        return self

    def closes(self):
        assert self.call("close") == 0


class Puppet(contextlib.ExitStack):
    """`family` is "inet", "inet6" or "unix"."""

    def __init__(self, workload, directory, family):
        super().__init__()
        self._workload = workload
        self._file = directory / "piece"
        self.pid = workload.pid
        path = str(directory / "puppet.sock")
        port = workload.ask("listen", family, path)
        self._family, self._address = {"inet": (socket.AF_INET, ("127.0.0.1", port)),
                                       "inet6": (socket.AF_INET6, ("::1", port)),
                                       "unix": (socket.AF_UNIX, path)}[family]

    def accepts(self):
        peer = self.enter_context(socket.socket(self._family))
        peer.connect(self._address)
        return Line(self._workload, self._file, peer, self._workload.ask("accept"))

    def connects(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            number = self._workload.ask("connect", listener.getsockname()[1])
            peer = self.enter_context(listener.accept()[0])
        return Line(self._workload, self._file, peer, number)
