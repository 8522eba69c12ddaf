"""Users, namespaces and cgroups of a test's own. None of them changes the host's files."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

from . import PERFCTL, TIMEOUT
from .build import build_c
from .daemon import Perfctl

# Ids that need no account.
ALICE, BOB, READERS = 61001, 61002, 61003


def as_user(uid):
    """Options for a subprocess."""
    return {"user": uid, "group": uid, "extra_groups": []}


class Stage:
    """A directory for programs. Every user can run them, and a rule on it matches nothing else."""

    def __init__(self, directory):
        self.directory = directory.resolve()
        self.directory.chmod(0o755)

    def put(self, name, program=None):
        """A copy of `program`, or of service.c. An older file is replaced, as by a deploy."""
        partial = shutil.copy(program or build_c("service.c"), self.directory / "partial")
        return Path(partial).rename(self.directory / name)

    def rule(self, name="test", exe="*", **keys):
        keys = {"exe": self.directory / exe, "max_overhead": "off", **keys}
        return f"[rule {name}]\n" + "".join(
            f"{key} = {value}\n" for key, value in keys.items() if value is not None)

    def perfctl(self, daemon, uid, groups=()):
        """A Perfctl that runs as that user."""
        return Perfctl(daemon.socket, self.put("perfctl", PERFCTL),
                       **{**as_user(uid), "extra_groups": list(groups)})


def connect_as(daemon, uid, groups=()):
    """The kernel notes the effective ids at the connect."""
    own_groups = os.getgroups()
    try:
        os.setgroups(groups)
        os.setegid(uid)
        os.seteuid(uid)
        return daemon.connect()
    finally:
        os.seteuid(0)
        os.setegid(os.getgid())
        os.setgroups(own_groups)


def with_mounts(script):
    """A command's prefix, which first runs `script` in a new mount namespace. It keeps the pid."""
    return ["unshare", "--mount", "--propagation=private", "sh", "-ec", f'{script}; exec "$@"', "-"]


def inner_pid(pid):
    """The pid by which a process knows itself."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("NSpid:")[2].splitlines()[0].split()[-1])


class PidNamespace:
    """What is started inside `with` runs in it. With `prefix`, a command also gets its /proc."""

    def __init__(self):
        self._holder = subprocess.Popen(
            ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "cat"], bufsize=0,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdin.write(b"\n")
        assert self._holder.stdout.readline(), "cannot make a PID namespace"
        self._links = Path(f"/proc/{self._holder.pid}/ns")
        self.prefix = ["nsenter", f"--mount={self._links}/mnt"]

    @staticmethod
    def _give_children(link):
        with open(link) as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    def __enter__(self):
        self._give_children(self._links / "pid_for_children")

    def __exit__(self, *exception):
        self._give_children("/proc/self/ns/pid")

    def run(self, *command):
        with self:
            return subprocess.run([*self.prefix, *map(str, command)], text=True, timeout=TIMEOUT,
                                  capture_output=True)

    def counts(self, daemon, workload):
        """Windows by tag, asked from inside."""
        done = self.run(PERFCTL, "--socket", daemon.socket, "windows", "--json", "--by", "tag",
                        "--pid", inner_pid(workload.pid))
        assert done.returncode == 0, done.stderr
        return {row["tag"]: row["count"] for row in json.loads(done.stdout)["windows"]}

    def give_next(self, pid):
        """The next process or thread in the namespace gets that pid."""
        # Only from inside is the parent's pid 0.
        done = self.run("sh", "-c",
                        f"[ $PPID = 0 ] && echo {pid - 1} >/proc/sys/kernel/ns_last_pid")
        assert done.returncode == 0, done.stderr

    def close(self):
        self._holder.communicate(timeout=TIMEOUT)


class Cgroups:
    """Empty cgroups below the test's own, in the hierarchy in which systemd names units."""

    def __init__(self, name):
        own = dict(line.split(":", 2)[1:] for line in
                   Path("/proc/self/cgroup").read_text().splitlines())
        legacy = "name=systemd" in own
        self._mount = next(
            words[1] for words in map(str.split, Path("/proc/mounts").read_text().splitlines())
            if ("name=systemd" in words[3] if legacy else words[2] == "cgroup2"))
        self.path = Path(own["name=systemd" if legacy else ""], name)
        self._top = Path(f"{self._mount}{self.path}")

    def joining(self, below):
        """A preexec_fn."""
        (self._top / below).mkdir(parents=True, exist_ok=True)
        return lambda: (self._top / below / "cgroup.procs").write_text("0")

    def close(self):
        for directory, _, _ in os.walk(self._top, topdown=False):
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(directory)
