"""
The test's side of the workloads' line protocol.

A workload prints "ready". For each line on its stdin it does the work that the line names, and
prints one line of JSON with its own measurements. It exits with 0 at the end of its input.
"""

import json
import os
import select
import subprocess

from . import TIMEOUT


class Workload:
    def __init__(self, command, env=None, **options):
        self.process = subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, env={**os.environ, **(env or {})}, **options)
        self.pid = self.process.pid
        self._pending = b""

    def read_line(self):
        while b"\n" not in self._pending:
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the workload hangs"
            chunk = self.process.stdout.read(1 << 16)
            assert chunk, f"the workload ended with {self.process.wait(TIMEOUT)}"
            self._pending += chunk
        line, _, self._pending = self._pending.partition(b"\n")
        return line.decode()

    def wait_ready(self):
        assert self.read_line() == "ready"

    def send(self, *words):
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")

    def receive(self):
        return json.loads(self.read_line())

    def ask(self, *words):
        """Has the work done, and returns the workload's measurements."""
        self.send(*words)
        return self.receive()

    def finish(self):
        """Ends its input, and checks that it exits with 0."""
        self.process.stdin.close()
        status = self.process.wait(TIMEOUT)
        assert status == 0, f"the workload exited with {status}"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()
