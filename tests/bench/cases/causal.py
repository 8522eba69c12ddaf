"""How far causal profiles are from the truth, beside Coz's."""

import statistics
import subprocess

from harness import TIMEOUT, causal
from harness.build import build_c
from rig import installed
from table import Line, count

SECONDS = 45
# Debian's Coz finds no lines in newer or more optimised builds.
COZ_FLAGS = ["-DWITH_COZ", "-DWITHOUT_WINDOWS", "-O1", "-gdwarf-3", "-ldl"]


def points(error):
    return f"{100 * error:.1f} points"


def true_curves(rig, program, shape):
    workload = causal.start(rig.launch(program, pinned=False), shape)
    parts = causal.SHAPES[shape]
    curves = {part: {speedup: causal.real_gain(workload, parts, part, speedup)
                     for speedup in causal.SPEEDUPS} for part in parts}
    workload.finish()
    return curves


def between(curve, speedup):
    """The true gain at any speed-up."""
    known = {0: 0, **curve}
    low = max(each for each in known if each < speedup)
    high = min(each for each in known if each >= speedup)
    return known[low] + (known[high] - known[low]) * (speedup - low) / (high - low)


def lines(tool, curves, truth, targets=False):
    assert all(curves.get(part) for part in truth), f"{tool} has no curve for a part: {curves}"
    errors = [abs(gain - between(truth[part], speedup))
              for part in truth for speedup, gain in curves[part].items()]

    def order(these):
        return sorted(truth, key=lambda part: -statistics.mean(these[part].values()))

    yield Line(f"{tool}: mean error", [statistics.mean(errors)], points,
               target=("≤", 0.05) if targets else None)
    yield Line(f"{tool}: candidates out of order",
               [sum(one != other for one, other in zip(order(curves), order(truth)))], count,
               target=("=", 0) if targets else None)


def compare(rig, shape):
    program, perfd = build_c("causal.c"), rig.perfd()
    workload = causal.start(rig.launch(program, pinned=False), shape)
    ranking = perfd.perfctl.json("causal", "--pid", workload.pid, "--progress", "round",
                                 "--duration", SECONDS)
    workload.finish()
    perfd.stop()
    yield from lines("perfctl", causal.curves(ranking), true_curves(rig, program, shape), True)

    coz, profile = installed("coz"), rig.directory / "profile.coz"
    program = build_c("causal.c", *COZ_FLAGS)
    subprocess.run([coz, "run", "--output", profile, "---", program,
                    f"start {shape} {' '.join(map(str, causal.SHAPES[shape].values()))}",
                    f"time {1000 * SECONDS}"], check=True, capture_output=True,
                   timeout=SECONDS + TIMEOUT)
    by_line = {name.rpartition(":")[2]: curve
               for name, curve in causal.coz_curves(profile.read_text()).items()}
    curves = {part: by_line.get(str(line))
              for part, line in zip(causal.SHAPES[shape], causal.work_lines())}
    yield from lines("coz", curves, true_curves(rig, program, shape))


def causal_barrier(rig):
    """
    Predicted gains: two threads at a barrier, one with 3/4 of the other's work

    Measured once. Each tool has 45 s. The error is the mean distance of its points, for both parts
    of the work, from the gain of really doing that much less: the median of three timings, each
    between two of the whole work, at four speed-ups. Coz has its own build, and that its own truth.
    """
    yield from compare(rig, "barrier")


def causal_pipeline(rig):
    """
    Predicted gains: two stages and a queue, one stage twice as slow

    Measured as causal-barrier is.
    """
    yield from compare(rig, "pipeline")


def causal_lock(rig):
    """
    Predicted gains: two threads that do 2/3 of their work under one lock

    Measured as causal-barrier is.
    """
    yield from compare(rig, "lock")
