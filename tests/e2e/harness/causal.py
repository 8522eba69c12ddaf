"""Causal profiles of tests/workloads/causal.c, and what it gains by really doing less."""

import json
import statistics

from . import wait_until
from .build import WORKLOADS

SPEEDUPS = (0.25, 0.5, 0.75, 1.0)

# The units of work in a shape's first and second part, and their windows.
SHAPES = {
    "barrier": {"long": 2000, "short": 1500},
    "pipeline": {"slow": 1000, "fast": 500},
    "lock": {"locked": 1000, "outside": 500},
    "reading": {"slow": 1000, "read": 500},
    "ticking": {"long": 2000, "short": 1500},
    "crowd": {"large": 600, "small": 200},
    "spawn": {"long": 2000, "short": 1000},
    "request": {"serve": 1000, "between": 2000},
    "pool": {"serve": 1200, "log": 400},
    "web": {"serve": 1200, "log": 400},
}

# What stands for the markers in a build with -DWITHOUT_MARKERS.
FUNCTIONS = ["--func", "first_part", "--func", "second_part", "--func", "end_round"]


def start(workload, shape):
    workload.ask("start", shape, *SHAPES[shape].values())
    return workload


def arguments(workload, *more, tag="round", duration="1h"):
    return ["causal", "--pid", workload.pid, "--progress", tag, "--duration", duration, *more]


def begin(connection, pid, **options):
    """Starts a causal profile. Returns its span and, once all have been met, the tags' ids."""
    span = connection.call("Measure", pid=pid)["span"]
    connection.call("Causal", span=span, progress="round", **options)

    def ids():
        tags = connection.call("Candidates", span=span)["tags"]
        return len(tags) == 3 and all(tag["completions"] for tag in tags) and \
            {tag["tag"]: tag["id"] for tag in tags}

    return span, wait_until(ids, "the tags")


def outcome(connection, span, **experiment):
    connection.call("Experiment", span=span, **experiment)
    return wait_until(lambda: (reply := connection.call("Outcome", span=span))["state"] != "running"
                      and reply, "the experiment's end")


def noted(perfctl, workload, words):
    """A ranking, which must have those words, and the exit status."""
    done = perfctl(*arguments(workload, "--json", duration=5), status=None)
    assert words in done.stdout, done.stdout + done.stderr
    return json.loads(done.stdout), done.returncode


def work_lines():
    """The numbers of the source lines of the first and the second part."""
    lines = (WORKLOADS / "causal.c").read_text().splitlines()
    return [number for number, line in enumerate(lines, 1) if "/* line: " in line]


def real_gain(workload, parts, name, speedup, turns=3, milliseconds=200, measure="wall_ns"):
    """The median over some turns, each of which is between two timings of the whole work."""
    def cost(share):
        workload.ask("units", *(round(units * (share if part == name else 1))
                                for part, units in parts.items()))
        workload.ask("time", 30)
        own = workload.ask("time", milliseconds)
        return own[measure] / own["rounds"]

    costs = [cost(1 - speedup if turn % 2 else 1) for turn in range(2 * turns + 1)]
    return statistics.median(1 - 2 * costs[i] / (costs[i - 1] + costs[i + 1])
                             for i in range(1, len(costs), 2))


def curves(ranking):
    """{name: {speedup: gain}}, best first."""
    return {candidate["name"]: {point["speedup"]: point["gain"] for point in candidate["curve"]}
            for candidate in ranking["candidates"]}


def read_coz(text):
    """The lines of a profile.coz, as (word, fields)."""
    lines = [line.split("\t") for line in text.splitlines()]
    return [(word, dict(field.split("=", 1) for field in fields)) for word, *fields in lines]


def coz_curves(text):
    """As `curves`, by the sums that Coz's viewer makes. A location needs its own baseline."""
    sums = {}
    for word, fields in read_coz(text):
        if word == "experiment":
            experiment = fields
        elif word in ("throughput-point", "latency-point"):
            entry = sums.setdefault(experiment["selected"], {}).setdefault(
                float(experiment["speedup"]), [0, 0])
            entry[0] += int(experiment["duration"]) * int(fields.get("difference", 1))
            entry[1] += int(fields.get("delta") or fields["arrivals"])
    costs = {name: {speedup: time / units for speedup, (time, units) in points.items() if units}
             for name, points in sums.items()}
    return {name: {speedup: 1 - cost / points[0] for speedup, cost in points.items() if speedup}
            for name, points in costs.items() if 0 in points}
