"""One perfd for many tests, since the kernel takes long to verify its programs."""

import contextlib
import tempfile
from pathlib import Path

from . import wait_until
from .daemon import Daemon
from .varlink import VarlinkError


class SharedDaemon:
    """It is emptied after each test, and replaced if a test has ended it."""

    def __init__(self, directory):
        self._directory = directory
        self._daemon = None

    @contextlib.contextmanager
    def lend(self):
        daemon = self._daemon or Daemon(Path(tempfile.mkdtemp(dir=self._directory)))
        self._daemon = None
        logged = len(daemon.log())
        try:
            daemon.wait_ready()
            yield daemon
            daemon.perfctl.close()
            if daemon.process.poll() is None:
                wait_until(lambda: _detach_all(daemon), "perfd to let go of every process")
                self._daemon = daemon
        finally:
            print(f"perfd's log:\n{daemon.log()[logged:]}")
            if not self._daemon:
                daemon.stop()  # fails unless the test ended it

    def close(self):
        if self._daemon:
            self._daemon.stop()


def _detach_all(daemon):
    """Returns whether none was left."""
    processes = daemon.call("Status")["processes"]
    for process in processes:
        with contextlib.suppress(VarlinkError):  # one that only a span holds
            daemon.call("Detach", pid=process["pid"])
    return not processes
