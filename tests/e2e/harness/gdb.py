"""A real gdb, driven through its machine interface."""

import os
import select
import subprocess

from . import TIMEOUT


class Gdb:
    def __init__(self):
        self._process = subprocess.Popen(
            ["gdb", "-nx", "-q", "--readnever", "--interpreter=mi", "-iex", "set mi-async on",
             "-iex", "set auto-solib-add off"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
        self._output = b""

    def _command(self, text, awaited):
        self._output = b""
        self._process.stdin.write(text.encode() + b"\n")
        while awaited.encode() not in self._output:
            assert b"^error" not in self._output, self._output
            assert select.select([self._process.stdout], [], [], TIMEOUT)[0], self._output
            chunk = os.read(self._process.stdout.fileno(), 1 << 16)
            assert chunk, self._output
            self._output += chunk

    def attach(self, pid, function=None):
        """Lets the process go on, with a breakpoint that never stops it at `function`'s entry."""
        self._command(f"-target-attach {pid}", "*stopped")
        if function:
            self._command(f"-break-insert -i 1000000 *{function}", "^done")
        self._command("-exec-continue", "*running")

    def leave(self):
        self._command("-exec-interrupt", "*stopped")
        self._command("-target-detach", "^done")

    def close(self):
        self._process.kill()
        self._process.communicate()
