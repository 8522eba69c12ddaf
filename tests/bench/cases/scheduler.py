"""What the probes add to a switch of Haskell threads and to a collection, beside another build."""

import contextlib
import os
import statistics
from pathlib import Path

from harness.daemon import Perfctl
from rig import haskell_program
from table import Line

BATCHES = 25


def added_lines(rig, name, target, batch, *rts):
    """batch(workload) gives the CPU time for one of what is measured."""
    program = haskell_program("Switches.hs")
    builds = {"this build": (rig.perfd(), ["--max-overhead", "off"])}
    if baseline := os.environ.get("BASELINE"):
        perfd = rig.perfd(command=[Path(baseline) / "perfd"])
        # Older builds have no limit unless they are given one, and do not know "off".
        builds["BASELINE"] = perfd, []
    plain, *traced = [rig.launch(rig.private_copy(program), "+RTS", "-I0", "-T", *rts)
                      for _ in range(1 + len(builds))]

    def added(perfd, options, workload):
        def sample():
            program = Path(perfd.command[0]).with_name("perfctl")
            with contextlib.closing(Perfctl(perfd.socket, program)) as perfctl:
                perfctl("attach", "--pid", workload.pid, *options, as_typed=True)
                added_ns = [batch(workload) - batch(plain) for _ in range(BATCHES)]
                report = perfctl.windows(workload.pid)
                perfctl.detach(workload.pid)
            assert report.counts() == {"batch": BATCHES}, report["anomalies"]
            return statistics.median(added_ns)

        return sample

    ours, *theirs = rig.alternate(*(added(*build, workload)
                                    for build, workload in zip(builds.values(), traced)))
    if theirs:
        yield Line(f"added to {name} by BASELINE", theirs[0])
        yield Line(f"added to {name}", ours, baseline=theirs[0], target=("≤", target))
    else:
        yield Line(f"added to {name}", ours)


def thread_switch(rig):
    """
    CPU time that tracing adds to a switch of Haskell threads

    A thread with an open window and its fork pass MVars to and fro, in batches of 500 trips, so
    every switch is a fork's and ends a wait. Each batch is paired with one of an untraced copy on
    the same CPU. With BASELINE=DIR, the perfd and perfctl in DIR trace a third copy.
    """
    trips = 500
    yield from added_lines(
        rig, "a switch", 0.7, lambda workload: workload.ask("mvar", trips)["cpu_ns"] / (2 * trips))


def collection(rig):
    """
    CPU time that tracing adds to a collection

    A thread with an open window sums a lazy list in a nursery of 32 KiB, and reads the runtime's
    count of collections. Batches are paired, and BASELINE is used, as in thread-switch.
    """
    def batch(workload):
        own = workload.ask("allocate", 100_000)
        return own["cpu_ns"] / own["collections"]

    yield from added_lines(rig, "a collection", 0.5, batch, "-A32k")
