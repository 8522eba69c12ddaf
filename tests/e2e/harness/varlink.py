"""A Varlink client that shares no code with perfctl."""

import json
import socket

from . import TIMEOUT


class VarlinkError(Exception):
    def __init__(self, reply):
        super().__init__(reply)
        self.name = reply["error"]
        self.parameters = reply.get("parameters", {})


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self._pending = b""
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, method, **parameters):
        """
        A method with no dot in its name is one of io.perfd. Most tests need every marker, so a
        trace is unlimited unless its options have `max_overhead`; None there gets the default.
        """
        options = parameters.get("options", {})
        if method in ("Attach", "Measure") and isinstance(options, dict) \
                and "max_overhead" not in options:
            parameters["options"] = {"unlimited": True, **options}
        name = method if "." in method else f"io.perfd.{method}"
        self.socket.sendall(json.dumps({"method": name, "parameters": parameters}).encode() + b"\0")

    def receive(self):
        """The parameters of the next reply. An error reply raises VarlinkError."""
        while b"\0" not in self._pending:
            chunk = self.socket.recv(1 << 20)
            if not chunk:
                raise ConnectionError("perfd closed the connection")
            self._pending += chunk
        message, _, self._pending = self._pending.partition(b"\0")
        reply = json.loads(message)
        if "error" in reply:
            raise VarlinkError(reply)
        return reply.get("parameters", {})

    def call(self, method, **parameters):
        self.send(method, **parameters)
        return self.receive()
