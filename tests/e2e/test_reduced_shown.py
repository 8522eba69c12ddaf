"""What perfctl shows while perfd does without classes of probes."""

import csv
import json
import re

import pytest
from pytest import approx

from harness import wait_until
from harness.build import build_c
from harness.report import Report
from harness.tables import assert_presentable
from test_forks_shown import gated, prose
from test_metrics import parse
from test_top import Top
from test_trace import Recorder

pytestmark = pytest.mark.long

CURE = "--max-overhead off"


@pytest.fixture
def served(start_perfd, launch, ghc, tmp_path):
    """served(CLASS) gives perfctl, an attached workload, its own figures and a saved report."""
    def serve(*dropped, kib=2000):
        perfctl = start_perfd(env={f"PERFD_TEST_NO_{name}": "1" for name in dropped}).perfctl
        workload = launch(ghc.build("Fanout.hs", "-threaded", strip=True), *ghc.event_flags)
        perfctl.attach(workload.pid)
        truth = workload.ask("serve", 40, kib, 100)
        saved = tmp_path / f"{workload.pid}.json"
        saved.write_text(perfctl("windows", "--pid", workload.pid, "--by", "tag", "--json").stdout)
        return perfctl, workload, truth, saved

    return serve


def test_an_estimate_is_marked_in_every_output(served):
    perfctl, workload, _, saved = served("SLICES")
    pid = ["--pid", workload.pid]
    fan = Report(json.loads(saved.read_text())).row("fan")
    table, threads = perfctl("report", saved).stdout, perfctl("threads", *pid).stdout
    slow = perfctl("slow", *pid, "--tag", "fan").stdout
    print(table, threads, slow)

    assert fan["reduced"]["slices"] == 40 and "samples" in fan["metrics"]["cpu_with_forks_ns"]
    assert_presentable(table)
    assert re.search(r"cpu_with_forks.*own alloc\n(.*\n)+fan +40 +~\S+ +~\S+ +\d", table)
    assert "where it went" not in table and "User and system" not in table
    assert "estimated from samples" in prose(table) and "--max-overhead" in table
    assert "own alloc" in perfctl("report", saved, "--html").stdout.split("<tbody")[0]
    assert "not corrected" in prose(perfctl("report", saved, "--corrected").stdout)
    assert re.search(r"total +~", threads) and "slices  " not in threads
    assert "probes were dropped" in slow and "another thread" not in slow

    lines = {line["metric"]: line for line in csv.DictReader(
        perfctl("report", saved, "--csv", "--tag", "fan").stdout.splitlines())}
    assert lines["cpu_ns"]["p50"] == "" and lines["cpu_estimated_share"]["mean"] == "1"

    series = parse(perfctl("metrics").stdout)
    service, = series["perfd_processes"]
    assert series["perfd_reduced_processes"] == {service: 1}
    assert series["perfd_window_wall_seconds_count"][service[0], "fan"] == 40
    assert series["perfd_estimated_windows_total"][service[0], "fan", "cpu_with_forks"] == 40
    assert series["perfd_window_estimated_seconds_total"][service[0], "fan", "cpu_with_forks"] > 0
    assert not series["perfd_window_cpu_seconds_count"]
    assert not series["perfd_window_blocked_seconds_total"]

    top = Top(perfctl)
    workload.ask("serve", 5, 2000, 0)
    row = next(row for row in top.interval()["windows"] if row["tag"] == "fan")
    assert row["reduced"] == 5 and row["cpu_estimated"] and row["alloc_without_forks"]


def test_totals_without_slices_count_every_window_and_hold_no_part(start_perfd, launch, ghc):
    perfd = start_perfd(env={"PERFD_TEST_NO_SLICES": "1"})
    workload = launch(ghc.build("Fanout.hs", "-threaded", strip=True), *ghc.event_flags)
    perfd.perfctl.attach(workload.pid)
    truth = workload.ask("serve", 40, 2000, 0)
    tags = {each["tag"]: each for each in perfd.call("Totals", pid=workload.pid)["tags"]}
    report = perfd.perfctl.windows(workload.pid, "--by", "tag")

    for tag, count in ("fan", 40), ("part", 160):
        metrics = tags[tag]["metrics"]
        assert tags[tag]["reduced"]["slices"] == metrics["wall_ns"]["count"] == count
        assert sum(windows for _, windows in tags[tag]["histogram"]) == count
        assert not metrics.keys() & {"runqueue_ns", "blocked_ns", "gc_ns", "alloc_with_forks_bytes"}
        for name in "cpu_ns", "cpu_with_forks_ns":
            assert metrics[name]["estimated"]
            assert metrics[name]["total"] == report.row(tag).total(name)
    assert tags["part"]["metrics"]["alloc_bytes"]["total"] == approx(truth["forks"], rel=0.01)


@pytest.mark.parametrize("dropped, absent", [
    ("WAKEUPS", {"runqueue_ns", "blocked_ns", "gc_ns"}),
    ("SLICES", {"runqueue_ns", "blocked_ns", "gc_ns", "cpu_ns", "cpu_with_forks_ns"}),
    ("FORKS", {"cpu_ns", "cpu_with_forks_ns", "alloc_with_forks_bytes", "forks"})])
def test_a_timeline_has_every_window_and_only_exact_figures(served, tmp_path, dropped, absent):
    perfctl, workload, _, _ = served(dropped, kib=10)
    recorder = Recorder(perfctl, tmp_path / "t.json", "--pid", workload.pid)
    truth = workload.ask("serve", 10, 2000, 0)
    timeline = recorder.stop()
    fans, parts = timeline.windows("fan"), timeline.windows("part")

    assert (len(fans), len(parts)) == (10, 40)
    assert not any(window.args.keys() & absent for window in fans + parts)
    assert all("cpu_ns" in absent or window.args["cpu_ns"] > 0 for window in parts)
    assert sum(part.args["alloc_bytes"] for part in parts) == approx(truth["forks"], rel=0.01)
    assert "--max-overhead" in prose(recorder.said)


def test_without_forks_the_threads_own_figures_say_so(served):
    perfctl, _, _, saved = served("FORKS")
    table = perfctl("report", saved).stdout
    print(table)

    assert re.search(r"own cpu.*own alloc\n", table) and "earlier perfd" not in table
    result = perfctl.json("diff", saved, saved, status=1)
    assert {metric for _, metric in gated(result)} == {"wall_ns"}


def test_diff_gates_only_what_is_exact_and_names_the_cure(served):
    perfctl, _, _, full = served()
    _, _, _, reduced = served("SLICES")
    _, _, _, heavier = served("SLICES", kib=20000)

    for old, new in (full, reduced), (reduced, full):
        result = perfctl.json("diff", old, new, "--threshold", 10000, status=1)
        assert set(gated(result)) == {("fan", "wall_ns"), ("part", "wall_ns"), ("solo", "wall_ns"),
                                      ("part", "alloc_bytes"), ("solo", "alloc_bytes")}
        assert result["failures"] and all(CURE in failure for failure in result["failures"])
    assert CURE in prose(perfctl("diff", full, reduced, "--corrected", status=1).stderr)
    result = perfctl.json("diff", full, heavier, "--tag", "part", "--metric", "alloc", status=3)
    assert result["changes"][0]["change"] == approx(9, rel=0.05)


@pytest.mark.parametrize("dropped", ["WAKEUPS", "SLICES"])
def test_the_history_splits_only_the_windows_that_have_every_part(keeper, launch, stage, ghc,
                                                                  dropped):
    program = stage.put("app", ghc.build("Fanout.hs", "-threaded", strip=True))

    def record(count, **env):
        perfd = keeper(env=env)
        workload = launch(program, *ghc.event_flags)
        perfd.wait_attached(workload.pid)
        workload.ask("serve", count, 2000, 0)
        workload.finish()
        wait_until(lambda: perfd.traced(workload.pid)["state"] == "ended", "its end")
        query = ["windows", "--unit", "shop", "--since", "1h", "--tag", "fan"]
        table, row = perfd.perfctl(*query).stdout, Report(perfd.perfctl.json(*query)).row("fan")
        perfd.stop()
        print(table)
        return table, row

    def shares(table):
        cells = re.findall(r"([\d.]+)%", re.search(r"where it went.*\n.*\n(.*)", table)[1])
        return [float(cell) for cell in cells[:4]]

    (full, row), (mixed, _) = record(10), record(30, **{f"PERFD_TEST_NO_{dropped}": "1"})
    exact = [100 * row.total(part) / row.total("wall_ns")
             for part in ("cpu_ns", "runqueue_ns", "blocked_ns", "gc_ns")]
    # The table has one decimal, and shows no share as 0 or 100 unless it is.
    assert shares(full) == approx(exact, abs=0.1) and shares(mixed) == approx(exact, abs=0.1)
    cells = re.search(r"total +split.*\n(.*)", mixed)[1].split()
    assert cells[2] == re.search(r"where it went.*\n.*\n(.*)", full)[1].split()[1] != cells[1]
    assert "dropped for 75.0% of the windows" in prose(mixed) and "~" not in full


def test_slow_says_when_the_probes_share_is_not_known(served):
    for dropped in [], ["WAKEUPS"]:
        perfctl, workload, *_ = served(*dropped)
        text = prose(perfctl("slow", "--pid", workload.pid).stdout)
        assert ("the probes' share of it is not known" in text) == bool(dropped)


def test_slow_marks_the_windows_that_the_probes_slowed(perfctl, traced):
    workload = traced(build_c("basic.c"))
    for number in range(20):
        workload.ask("spin", f"empty{number}", 1, 0)
    workload.ask("spin", "long", 1, 20000)
    marked = {entry["tag"] for entry in perfctl.json("slow", "--pid", workload.pid)["slow"]
              if entry["windows"][0].get("slowed_by_probes")}

    assert marked and "long" not in marked
    text = perfctl("slow", "--pid", workload.pid).stdout
    assert text.count("slowed by the probes") == len(marked)
