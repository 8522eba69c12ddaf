"""What the default limit leaves of the cost, and of the figures, where probes cost most."""

import statistics

from harness.build import WORKLOADS
from rig import haskell_program
from table import Line, percent_more

RUN_MS = 2000
KINDS = "chan", "tbqueue", "stm", "fork", "alloc"


def kind_lines(rig, perfd, workload, kind):
    trips = 1000 * 50 * 1_000_000 // workload.ask(kind, 50)["cpu_ns"]

    def untraced():
        own = workload.ask(kind, trips, RUN_MS)
        centiles = statistics.quantiles(own["walls_ns"], n=100)
        return own["cpu_ns"] / len(own["walls_ns"]), centiles[49], centiles[98]

    def traced():
        perfd.call("Attach", pid=workload.pid, options={"max_overhead": None})
        own = workload.ask(kind, trips, RUN_MS)
        report = perfd.report(workload.pid)
        perfd.call("Detach", pid=workload.pid)
        assert report.counts() == {"w": len(own["walls_ns"]) + 4}, report.counts()
        row = max(report.rows("w"), key=lambda row: row["count"])
        return (own["cpu_ns"] / len(own["walls_ns"]), row.stat("wall_ns", "p50"),
                row.stat("wall_ns", "p99"))

    plain, limited = (zip(*rounds) for rounds in rig.alternate(untraced, traced))
    for name, most, baseline, own in zip(("CPU time", "p50", "p99"), (5, 10, 10), plain, limited):
        yield Line(f"{kind}: {name}", own, baseline=baseline, ratio=percent_more,
                   target=("≤", most))


def default_limit(rig):
    """
    Windows of 1 ms under the default limit: ping-pongs, a loop of forkIO, and an allocator

    One capability. A round is the first 2 s after an attach, so it includes the time at full
    detail. The CPU time per window is the program's own reading. The percentiles are perfd's,
    against those that the untraced program takes of itself. perfd must count every window.
    """
    perfd = rig.perfd()
    workload = rig.launch(haskell_program(WORKLOADS / "Handoffs.hs"), "+RTS", "-I0")
    for kind in KINDS:
        yield from kind_lines(rig, perfd, workload, kind)
