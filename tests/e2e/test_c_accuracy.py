"""The figures of C windows, against the workload's own clocks and getrusage."""

import json
import math
import re
import statistics

import pytest
from pytest import approx

from harness import MS
from harness.build import build_c
from harness.host import on_cpus
from harness.report import NO_ANOMALIES

pytestmark = [pytest.mark.core, pytest.mark.accuracy]

PERCENTILES = {"p50": 500, "p90": 900, "p99": 990, "p999": 999}


def nearest_rank(values, per_mille):
    return sorted(values)[math.ceil(len(values) * per_mille / 1000) - 1]


def test_four_threads_contend_for_two_cores(perfctl, traced):
    workload = traced(build_c("accuracy.c", strip=True), preexec_fn=on_cpus(2))
    workers = workload.ask("contend", 4, 8, 10_000)
    report = perfctl.windows(workload.pid)

    assert len(report["windows"]) == len(workers) == 4
    assert report["anomalies"] == NO_ANOMALIES
    assert report["markers"] >= 4 * 8 * 2
    assert sum(worker["inside"]["context-switches"] for worker in workers) > 0
    for worker in workers:
        row = report.row("work", kind="os", id=worker["id"], label=worker["label"])
        inside, outside = worker["inside"], worker["outside"]
        assert row["count"] == row.stat("cpu_ns", "count") == 8
        assert row.total("cpu_ns") == approx(inside["cpu_ns"], rel=0.02)
        assert row.clamped_ns() <= 0.001 * row.total("wall_ns"), row["clamped"]
        assert row.total("page-faults") == approx(inside["page-faults"], abs=5)
        for metric in ("wall_ns", "context-switches"):
            assert inside[metric] <= row.total(metric) <= outside[metric], metric


def test_a_sleeping_window_has_wall_time_and_almost_no_cpu_time(perfctl, traced):
    workload = traced(build_c("basic.c", strip=True))
    own = workload.ask("sleep", "nap", 3, 100_000)
    row = perfctl.windows(workload.pid).row("nap")

    assert row["count"] == 3
    assert 300 * MS <= row.total("wall_ns") <= own["wall_ns"]
    assert row.total("cpu_ns") < 0.02 * row.total("wall_ns")
    assert row.total("context-switches") >= 3


def test_statistics_follow_the_workloads_samples(perfctl, traced):
    """A window's true value lies between its two readings, and so does each order statistic."""
    workload = traced(build_c("accuracy.c"))
    samples = workload.ask("samples", 1500)
    row = perfctl.windows(workload.pid).row("sample")

    assert row["count"] == 1500
    for metric in ("wall_ns", "page-faults"):
        low, high = ([sample[side][metric] for sample in samples] for side in ("inside", "outside"))
        stats = row["metrics"][metric]
        for name, per_mille in PERCENTILES.items():
            assert 0.99 * nearest_rank(low, per_mille) <= stats[name] \
                <= 1.01 * nearest_rank(high, per_mille), (metric, name)
        for name, exact in (("min", min), ("max", max), ("total", sum)):
            assert exact(low) <= stats[name] <= exact(high), (metric, name)
        assert stats["mean"] == approx(stats["total"] / 1500, abs=1)
        # Moving the samples moves their deviation by at most the root mean square of the moves.
        doubt = math.sqrt(statistics.fmean((b - a) ** 2 for a, b in zip(low, high)))
        assert stats["stddev"] == approx(statistics.pstdev(low), abs=doubt + 0.5), metric
        assert sum(count for _, count in stats["histogram"]) == 1500


def test_detail_flags_an_uneven_window(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("spin", "even", 20, 10_000)
    workload.ask("spin", "uneven", 19, 1000)
    workload.ask("spin", "uneven", 1, 100_000)

    def detail(tag):
        return perfctl("windows", "--pid", workload.pid, "--detail", "--metric", "cpu_ns",
                       "--tag", tag).stdout

    assert "outlier" not in detail("even")
    median, trimmed = re.search(r"median ([\d.]+) ?ms, mean ([\d.]+) ?ms without",
                                detail("uneven")).groups()
    assert 0.99 <= float(median) < 2 and 0.99 <= float(trimmed) < 2


def play(workload, script):
    """Sends markers with 20 ms of work between them. Returns the thread's CPU time at each."""
    clocks = []
    for marker in script:
        if clocks:
            workload.ask("work", 20_000)
        clocks.append(workload.ask(marker)["cpu_ns"])
    return clocks


def test_nested_windows_have_total_and_self_time(perfctl, traced):
    workload = traced(build_c("basic.c"))
    at = play(workload, ["start a", "start b", "start c", "end c", "end b", "start b", "end b",
                         "end a"])
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"a": 1, "b": 2, "c": 1}
    assert report["anomalies"] == NO_ANOMALIES
    a, b, c = at[7] - at[0], at[4] - at[1] + at[6] - at[5], at[3] - at[2]
    for tag, total, own in (("a", a, a - b), ("b", b, b - c), ("c", c, c)):
        assert report.row(tag).total("cpu_ns") == approx(total, rel=0.02), tag
        assert report.row(tag)["self"]["cpu_ns"] == approx(own, rel=0.02), tag
    assert sum(report.row(tag)["self"]["wall_ns"] for tag in "abc") \
        == report.row("a").total("wall_ns")


def test_recursive_windows_pair_innermost_first(perfctl, traced):
    workload = traced(build_c("basic.c"))
    at = play(workload, ["start r"] * 3 + ["end r"] * 3)
    row = perfctl.windows(workload.pid).row("r")

    assert row["count"] == 3
    assert row.stat("cpu_ns", "min") == approx(at[3] - at[2], rel=0.02)
    assert row.stat("cpu_ns", "max") == approx(at[5] - at[0], rel=0.02)
    assert row["self"]["cpu_ns"] == approx(at[5] - at[0], rel=0.02)


def test_overlapping_windows_pair_by_tag(perfctl, traced):
    workload = traced(build_c("basic.c"))
    at = play(workload, ["start a", "start b", "end a", "point p", "end b"])
    report = perfctl.windows(workload.pid)

    assert report["anomalies"] == NO_ANOMALIES
    assert report.row("a").total("cpu_ns") == approx(at[2] - at[0], rel=0.02)
    assert report.row("b").total("cpu_ns") == approx(at[4] - at[1], rel=0.02)
    assert report["process"]["cpu_in_windows_ns"] == approx(at[4] - at[0], rel=0.02)


def test_threads_have_totals_in_and_out_of_windows(perfctl, traced):
    workload = traced(build_c("accuracy.c"))
    workers = workload.ask("contend", 2, 4, 20_000)
    report = perfctl.threads(workload.pid)

    threads = {thread["id"]: thread for thread in report["threads"]}
    for share, worker in enumerate(workers, 1):
        between_windows = 4 * 5 * MS * share
        assert threads[worker["id"]]["label"] == worker["label"]
        assert threads[worker["id"]]["cpu_ns"] \
            == approx(worker["outside"]["cpu_ns"] + between_windows, rel=0.03)
    assert report["total"]["cpu_ns"] == sum(thread["cpu_ns"] for thread in threads.values())


def test_threads_of_a_program_with_no_markers(perfd, perfctl, launch):
    workload = launch(build_c("accuracy.c", "-DPERFMARK_DISABLE"))
    measuring = perfctl.start("threads", "--pid", workload.pid, "--json")
    perfd.wait_state(workload.pid, "tracing")
    assert "no markers" in perfctl("attach", "--pid", workload.pid, status=1).stderr
    workers = workload.ask("contend", 2, 10, 10_000)
    workload.finish()

    threads = {thread["id"]: thread for thread in json.loads(measuring.communicate()[0])["threads"]}
    assert len(workers) == 2
    for own in workers:
        assert threads[own["id"]]["cpu_ns"] == approx(own["cpu_ns"], rel=0.02)
