"""A pseudo-terminal for a program to write to. One read of it may return only part of the text."""

import os
import select

from . import TIMEOUT


class Terminal:
    """`device` is the descriptor to give to the program."""

    def __init__(self):
        self._screen, self.device = os.openpty()
        self._shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._screen)
        os.close(self.device)

    def wait_for(self, text):
        while text.encode() not in self._shown:
            assert select.select([self._screen], [], [], TIMEOUT)[0], (text, self._shown)
            self._shown += os.read(self._screen, 4096)

    def text(self):
        """All that was written so far."""
        os.write(self.device, b"\0")
        self.wait_for("\0")
        self._shown = self._shown.replace(b"\0", b"")
        return self._shown.decode().replace("\r\n", "\n")
