"""How fast a heap is read, and in how much memory."""

import json
import os

from rig import SOURCES, CannotRun, haskell_program
from table import Line, mebibytes

GIB = 1 << 30
SIZES = {"0.5 GiB": GIB // 2, "5 GiB": 5 * GIB}
PARCEL_BYTES = 56  # with its cell of the list


def census(rig):
    """
    wall time per GiB and peak memory of `perfctl heap`, on heaps of 0.5 and 5 GiB

    The heaps are lists of objects of 24 and 32 bytes, in processes that are not attached. perfctl
    is timed from its start to its exit, which includes naming the kinds. Its memory is its largest
    resident size. It must count every object of the list.
    """
    if os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 7 * GIB:
        raise CannotRun("this needs 7 GiB of free memory")
    program = haskell_program(SOURCES.parents[1] / "workloads/Leaky.hs")
    workloads = {size: rig.launch(program, "+RTS", "-O8g", "-I0", "-RTS", pinned=False)
                 for size in SIZES.values()}
    output = rig.directory / "output"
    for size, workload in workloads.items():
        for _ in range(size // (GIB // 2)):
            workload.ask("parcels", GIB // 2 // PARCEL_BYTES)
        workload.ask("minor")

    def once(size):
        pid = workloads[size].pid
        took_ns, peak_bytes = rig.time_perfctl(output, "heap", "--json", "--pid", pid)
        counts = {kind["name"]: kind["count"] for kind in json.loads(output.read_text())["kinds"]}
        assert counts["Main.Parcel"] == size // (GIB // 2) * (GIB // 2 // PARCEL_BYTES)
        return took_ns * GIB / size, peak_bytes

    small, large = ([*zip(*samples)] for samples in rig.alternate(
        *(lambda size=size: once(size) for size in SIZES.values())))
    for name, samples in zip(SIZES, (small, large)):
        yield Line(f"{name}, time per GiB", samples[0], target=("≤", 1e9))
    yield Line("0.5 GiB, memory", small[1], mebibytes)
    yield Line("5 GiB, memory", large[1], mebibytes, baseline=small[1], target=("≤", 1.1))
