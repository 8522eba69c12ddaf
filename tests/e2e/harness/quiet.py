"""For tests that need an idle machine: tells a spoilt run from a failed one."""

import functools
import os
import resource
import time
import warnings
from pathlib import Path

STOLEN_SECONDS_MAX = 0.03  # half of one causal experiment
FOREIGN_SHARE_MAX = 0.1  # of one CPU

_spare_runs = [None] * 4  # for the whole session, so that a busy machine fails soon


def _readings(daemon):
    """Seconds: of the clock, stolen by the hypervisor, and used by what is not the test's."""
    hertz = os.sysconf("SC_CLK_TCK")
    lines = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    cpus = sum(line[0].startswith("cpu") for line in lines) - 1
    idle, waiting, stolen = (int(lines[0][column]) / hertz for column in (4, 5, 8))
    own = sum(sum(resource.getrusage(who)[:2])
              for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    if daemon:
        fields = Path(f"/proc/{daemon.pid}/stat").read_text().rpartition(")")[2].split()
        own += (int(fields[11]) + int(fields[12])) / hertz
    now = time.monotonic()
    return now, stolen, cpus * now - idle - waiting - stolen - own


def again_if_disturbed(test):
    """
    Repeats a test that has failed while the machine was shown not to be idle. A failure on an idle
    machine stands. The test takes `launch`, and `perfd` if it has a daemon.
    """
    @functools.wraps(test)
    def run(launch, **fixtures):
        workloads = []

        def launch_noted(*command, **options):
            workloads.append(launch(*command, **options))
            return workloads[-1]

        while True:
            before = _readings(fixtures.get("perfd"))
            try:
                return test(launch=launch_noted, **fixtures)
            except (AssertionError, KeyError) as failure:
                for workload in workloads:
                    workload.kill()
                seconds, stolen, foreign = (
                    end - start for start, end in zip(before, _readings(fixtures.get("perfd"))))
                account = (f"in {seconds:.1f} s the hypervisor took {stolen:.2f} s of CPU time, "
                           f"and other processes {foreign:.2f} s")
                idle = stolen < STOLEN_SECONDS_MAX and foreign < FOREIGN_SHARE_MAX * seconds
                if idle or not _spare_runs:
                    failure.add_note(account)
                    raise
                _spare_runs.pop()
                warnings.warn(f"run again, since {account}")

    return run
