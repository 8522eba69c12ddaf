"""A real perfd on a socket of its own, and perfctl pointed at it."""

import json
import os
import re
import signal
import subprocess

import pytest

from . import PERFCTL, PERFD, TEST_PERFD, TIMEOUT, wait_until
from .report import Report
from .varlink import Connection

SWITCHES = {"PERFD_PERF_UPROBES", "PERFD_OLD_COUNTER_HELPER", "PERFD_SLOW_SITES",
            *(f"PERFD_TEST_NO_{name}"
              for name in ("WAKEUPS", "SLICES", "COLLECTIONS", "FORKS", "SWITCHES", "TRIALS"))}


def either_kind_of_uprobe(test):
    """Runs a test with each way to attach. Kernels before 6.6 have only the second."""
    kinds = pytest.mark.parametrize("perfd", [{}, {"PERFD_PERF_UPROBES": "1"}],
                                    ids=["default", "perf-uprobes"], indirect=True)
    return kinds(pytest.mark.usefixtures("perfd")(test))


class Perfctl:
    """
    Runs perfctl. Arguments may be numbers and paths; other keywords go to subprocess.

    Most tests need every marker, so a command that starts a trace and names no limit is given
    `--max-overhead off`. With `as_typed=True` it is not.
    """

    def __init__(self, socket, program=PERFCTL, **defaults):
        self.socket = socket
        self._program = program
        self._defaults = defaults
        self._started = []

    def _options(self, env, options):
        return {"env": {**os.environ, "PERFD_SOCKET": str(self.socket), **(env or {})},
                "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True,
                **self._defaults,
                **({} if "input" in options else {"stdin": subprocess.DEVNULL}), **options}

    def _command(self, arguments, as_typed, waits):
        """A report of an attach takes no limit. One that `waits` for a signal is no such report."""
        words = [*map(str, arguments)]
        names = {word.partition("=")[0] for word in words}
        command = words[0] if words else None
        measures = "--duration" in names or (waits and not names & {"--since", "--until"})
        if not as_typed and "--max-overhead" not in names and (
                command in ("attach", "trace", "profile")
                or (command in ("windows", "threads", "slow") and measures)):
            words[1:1] = "--max-overhead", "off"
        return [self._program, *words]

    def __call__(self, *arguments, status=0, env=None, as_typed=False, **options):
        """Returns the CompletedProcess, after checking its exit status unless that is None."""
        done = subprocess.run(self._command(arguments, as_typed, False), timeout=TIMEOUT,
                              **self._options(env, options))
        assert status in (None, done.returncode), \
            f"perfctl {arguments} exited with {done.returncode}, not {status}:\n{done.stderr}"
        return done

    def json(self, command, *arguments, **options):
        return json.loads(self(command, "--json", *arguments, **options).stdout)

    def start(self, *arguments, env=None, as_typed=False, **options):
        """Returns a Popen, which is killed at the end of the test if it still runs."""
        process = subprocess.Popen(self._command(arguments, as_typed, True),
                                   **self._options(env, options))
        self._started.append(process)
        return process

    def attach(self, pid, *arguments):
        return self("attach", "--pid", pid, *arguments)

    def detach(self, pid):
        return self("detach", "--pid", pid)

    def windows(self, pid, *arguments):
        return Report(self.json("windows", "--pid", pid, *arguments))

    def threads(self, pid, *arguments):
        return self.json("threads", "--pid", pid, *arguments)

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


class Daemon:
    """
    `config` is the text of its configuration file; the host's file is never read. `command` may
    name another perfd, or put before it a prefix that keeps the pid. With one of SWITCHES in
    the environment, the default is the test build.
    """

    def __init__(self, directory, *arguments, config="", env=None, command=None):
        directory.chmod(0o755)
        self.socket = directory / "perfd.sock"
        self.config = directory / "perfd.conf"
        self.config.write_bytes(config if isinstance(config, bytes) else config.encode())
        self.perfctl = Perfctl(self.socket)
        self._log = directory / "perfd.log"
        self._env = {**os.environ, **(env or {})}
        command = command or [TEST_PERFD if SWITCHES & set(self._env) else PERFD]
        self.command = [*command, "--socket", self.socket, "--config", self.config,
                        *map(str, arguments)]
        self._spawn()

    def _spawn(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log,
                                            stderr=log, env=self._env)
        self.pid = self.process.pid
        self._ended = False

    def _accepts(self):
        assert self.process.poll() is None, f"perfd did not start:\n{self.log()}"
        try:
            self.connect().close()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        return True

    def wait_ready(self):
        wait_until(self._accepts, "perfd's socket")

    def start_again(self):
        """After `kill` or `stop`. Returns once it has answered a request."""
        self._spawn()
        self.wait_ready()
        self.call("Status")

    def reload(self, config=None):
        """SIGHUP. Returns the line in which perfd says how that went."""
        if config is not None:
            self.config.write_text(config)
        logged = len(self.log())
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: re.search(".*configuration.*\n", self.log()[logged:]),
                          "the reload")[0]

    def log(self):
        return self._log.read_text(errors="replace")

    def connect(self):
        return Connection(self.socket)

    def call(self, method, **parameters):
        """One Varlink call on a connection of its own."""
        with self.connect() as connection:
            return connection.call(method, **parameters)

    def traced(self, pid):
        """The entry of Status for that process, or None."""
        return next((p for p in self.call("Status")["processes"] if p["pid"] == pid), None)

    def wait_state(self, pid, state):
        wait_until(lambda: (self.traced(pid) or {}).get("state") == state, f"{pid} to be {state}")

    def wait_attached(self, pid):
        """Returns its entry of Status."""
        def attached():
            entry = self.traced(pid)
            return entry and entry["attached"] and entry["state"] == "tracing" and entry

        return wait_until(attached, f"{pid} to be attached")

    def report(self, pid):
        return Report(self.call("Windows", pid=pid)["report"])

    def kill(self):
        """SIGKILL, as part of a test."""
        self._ended = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM. Fails if perfd had died, or does not exit with 0."""
        if self._ended:
            return
        self._ended = True
        died = self.process.poll() is not None
        self.process.terminate()
        try:
            status = self.process.wait(TIMEOUT)
        finally:
            self.kill()
        assert not died, f"perfd ended during the test, with {status}:\n{self.log()}"
        assert status == 0, f"perfd exited with {status}:\n{self.log()}"
