"""What perfctl run costs a command that spawns other programs."""

import json

from harness import PERFCTL
from harness.build import WORKLOADS
from harness.report import Report
from rig import haskell_program
from table import Line

SPAWNS = 1500


def run_spawns(rig):
    """
    Wall time per spawn of /bin/true by a Haskell program

    The program calls callProcess 1,500 times on end, alone and under `perfctl run`, and times each
    call. The report must be complete, with a window for each. The longest is of all rounds.
    """
    perfd, program = rig.perfd(), haskell_program(WORKLOADS / "Spawner.hs")
    output = rig.directory / "report"

    def spawn(*prefix):
        workload = rig.launch(*prefix, program, pinned=False)
        own = workload.ask("spawn", SPAWNS)
        workload.finish()
        return own

    def traced():
        own = spawn(PERFCTL, "run", "--socket", perfd.socket, "--json", "-o", output, "--")
        report = Report(json.loads(output.read_text()))
        assert report["complete"] and report.counts() == {"spawn": SPAWNS}, report["notes"]
        return own

    plain, held = rig.alternate(spawn, traced)
    yield Line("mean, untraced", [own["mean_ns"] for own in plain])
    yield Line("mean, under run", [own["mean_ns"] for own in held], target=("<", 3_000_000))
    yield Line("longest, untraced", [own["max_ns"] for own in plain], summary=max)
    yield Line("longest, under run", [own["max_ns"] for own in held], summary=max,
               target=("≤", 100_000_000))
