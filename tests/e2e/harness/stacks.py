"""Profiles of a piece of work, and look-ups in folded stacks."""

import contextlib
import json
import signal
from types import SimpleNamespace

from . import TIMEOUT


class Stacks(dict):
    """Counts by stack, which is a tuple of names, outermost first."""

    def __init__(self, folded):
        lines = (line.rpartition(" ") for line in folded.splitlines())
        super().__init__({tuple(stack.split(";")): int(count) for stack, _, count in lines})

    def count(self, *names):
        """Of the stacks that hold those names in that order; of all, with none."""
        def holds(stack):
            frames = iter(stack)
            return all(name in frames for name in names)

        return sum(count for stack, count in self.items() if holds(stack))

    def share(self, *names):
        assert self, "the profile is empty"
        return self.count(*names) / self.count()


class Table(dict):
    """What --json prints."""

    def weight(self, name):
        return sum(row["total"]["weight"] for row in self["functions"] if row["name"] == name)

    def labels(self):
        return {thread["label"] for thread in self["threads"]}


@contextlib.contextmanager
def profiling(perfctl, pid, *options, interval="1ms", status=0, as_typed=False):
    """Samples during the block, and ends with Ctrl-C. It then has `stacks` or `table`."""
    form = [] if {"--json", "-o"} & set(options) else ["--format", "folded"]
    client = perfctl.start("profile", *(["--pid", pid] if pid else []), "--interval", interval,
                           *form, *options, as_typed=as_typed)
    line = client.stderr.readline()
    assert "profiling" in line, line + client.stderr.read()
    result = SimpleNamespace(client=client)
    yield result
    client.send_signal(signal.SIGINT)
    output, result.stderr = client.communicate(timeout=TIMEOUT)
    assert client.returncode == status, result.stderr
    print(output[:20000], result.stderr)
    if "--json" in options:
        result.table = Table(json.loads(output))
    else:
        result.stacks = Stacks(output)
