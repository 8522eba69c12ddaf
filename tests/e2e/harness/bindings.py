"""
Builds the bindings as their users do, and holds the checks that every language must pass. Each
language's workload has the commands that these send.
"""

import collections
import fcntl
import os
import subprocess

from pytest import approx

from . import BUILD, ROOT
from .report import NO_ANOMALIES

BINDINGS = BUILD / "bindings"
WITH_LIBRARY = {"LD_LIBRARY_PATH": str(BUILD)}


def run(*command, cwd=ROOT, env=None):
    """One at a time, as tests that run in parallel build into the same directories."""
    BINDINGS.mkdir(parents=True, exist_ok=True)
    with open(BINDINGS / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done = subprocess.run([str(word) for word in command], cwd=cwd, text=True,
                              env={**os.environ, "MAKEFLAGS": "", **(env or {})},
                              stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, f"{done.args} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def make_binding(language):
    sources = ROOT / "client/bindings" / language
    before = sorted(sources.rglob("*"))
    run("make", f"binding-{language}", f"BUILD={os.environ.get('BUILD', 'build')}")
    assert sorted(sources.rglob("*")) == before, "the build wrote among the sources"


def without_library(directory):
    """An environment in which libperfmark.so cannot be loaded, even where it is installed."""
    (directory / "libperfmark.so").touch()
    return {"LD_LIBRARY_PATH": str(directory)}


def check_counts_and_cpu(workload, perfctl):
    """Windows before the attach and after the detach do nothing."""
    assert workload.ask("load_error") is None
    workload.ask("spin", 1, 3, 1000)
    perfctl.attach(workload.pid)
    threads = workload.ask("spin", 3, 8, 15_000)
    report = perfctl.windows(workload.pid)
    assert (report.counts(), report["anomalies"]) == ({"job": 24}, NO_ANOMALIES)
    assert len({thread["id"] for thread in threads}) == 3
    for number, own in enumerate(threads):
        row = report.row("job", kind="os", id=own["id"], label=f"worker {number}")
        assert row["count"] == 8
        assert row.total("cpu_ns") == approx(own["cpu_ns"], rel=0.05)
    perfctl.detach(workload.pid)
    workload.ask("spin", 1, 3, 1000)
    workload.finish()


def check_awkward_tags(workload, perfctl):
    names = {"a\0b": "a\\0b", "a\0c": "a\\0c", "\0": "\\0", "größe 検索 🙂": "größe 検索 🙂",
             "END:inner": "END:inner"}
    for given in [*names, "x" * 5000, "y\0" * 5000]:
        workload.ask("text", given.encode().hex())
    report = perfctl.windows(workload.pid)
    expected = collections.Counter([*names.values(), "x" * 30, "y\\0" * 10])
    assert {tag[:30]: count for tag, count in report.counts().items()} == expected
    assert {tag[:30]: count for tag, count in report.points().items()} == expected
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


def check_end_on_another_thread(workload, perfctl):
    workload.ask("cross")
    report = perfctl.windows(workload.pid)
    assert report.counts() == {}
    assert report["anomalies"] == {**NO_ANOMALIES, "unmatched_end": 1}
    assert report.tag("crossing") == {"unmatched_end": 1, "open": 1}


def check_runs_without(workload, library):
    assert library in workload.ask("load_error")
    [thread] = workload.ask("spin", 1, 2, 1000)
    assert thread["cpu_ns"] >= 2_000_000
    workload.finish()


def check_hardware_counters(report, row, perfctl, events):
    """Each counts, or is left out with the reason that `perfctl events` gives."""
    host = {event["name"]: event for event in perfctl.json("events")["events"]}
    for name in events:
        event = host[name.removesuffix(":u")]
        if event["available"]:
            assert row.total(name) > 0
        else:
            assert name not in row["metrics"]
            assert report["unavailable"][name] == event["reason"]
