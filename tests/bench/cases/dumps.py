"""How long a dump of many threads takes."""

from rig import SOURCES, haskell_program
from table import Line, mebibytes

FEW, MANY = 100_000, 1_000_000


def dump(rig):
    """
    wall time and peak memory of `perfctl dump`, with 100,000 and with 1,000,000 leaked threads

    The threads of two processes wait for one MVar, and neither process is attached. perfctl is
    timed from its start to its exit, and writes to a file. Its memory is its largest resident
    size. The text must count all the threads, and the JSON must list them.
    """
    program = haskell_program(SOURCES.parents[1] / "workloads/Hung.hs")
    workloads = {count: rig.launch(program, "+RTS", "-A64m", "-I0", "-RTS", pinned=False)
                 for count in (FEW, MANY)}
    output = rig.directory / "output"
    for count, workload in workloads.items():
        workload.ask("leak", count)

    def listed():
        """In pieces, since a child's peak memory starts from its parent's."""
        with output.open("rb") as file:
            return sum(piece.count(b"[") for piece in iter(lambda: file.read(1 << 20), b""))

    def once(count, options):
        cost = rig.time_perfctl(output, "dump", "--pid", workloads[count].pid, *options)
        assert listed() > count if options else f"{count:,} threads" in output.read_text()
        return cost

    for name, options in ("text", []), ("JSON", ["--json"]):
        few, many = ([*zip(*samples)] for samples in rig.alternate(
            lambda: once(FEW, options), lambda: once(MANY, options)))
        yield Line(f"{name}, {FEW:,} threads", few[0], target=("<", 2e9))
        yield Line(f"{name}, {MANY:,} threads", many[0], baseline=few[0], target=("≤", 11))
        yield Line(f"{name}, {FEW:,} threads, memory", few[1], mebibytes, target=("<", 256 << 20))
        yield Line(f"{name}, {MANY:,} threads, memory", many[1], mebibytes, baseline=few[1],
                   target=("≤", 11))
