"""`perfctl diff`. The rates of its statistics are in tests/unit/client/compare."""

import collections
import contextlib
import itertools
import json
import os
import random
import re
import signal
import statistics
import subprocess

import pytest
from pytest import approx

from harness import BUILD, MS, ROOT, TIMEOUT
from harness.build import build_c

STORED = ROOT / "tests/stored"


def stats(values):
    def middle(value):
        shift = max(value.bit_length() - 7, 0)
        return (value >> shift << shift) + (1 << shift) // 2

    return {"count": len(values), "total": sum(values), "min": min(values), "max": max(values),
            "mean": statistics.fmean(values), "stddev": statistics.pstdev(values),
            "histogram": sorted(collections.Counter(map(middle, values)).items())}


@pytest.fixture
def save(tmp_path):
    """save({tag: {metric: values}}, **fields) writes a report, and gives its path."""
    numbers = itertools.count()

    def write(tags, name=None, **fields):
        path = tmp_path / (name or f"{next(numbers)}.json")
        path.parent.mkdir(exist_ok=True)
        rows = [{"tag": tag, "thread": None, "count": max(map(len, metrics.values())),
                 "metrics": {name: stats(values) for name, values in metrics.items()}}
                for tag, metrics in tags.items()]
        path.write_text(json.dumps({"schema": 1, "coverage": 1, "windows": rows, **fields}))
        return path

    return write


@pytest.fixture
def times():
    """times(factor, count) gives seeded times around that many milliseconds."""
    generator = random.Random(1)
    return lambda factor=1, count=200: [round(MS * factor * generator.lognormvariate(0, 0.05))
                                        for _ in range(count)]


def verdicts(result):
    return {(entry["tag"], entry["metric"]): entry["verdict"] for entry in result["changes"]}


def test_a_real_slowdown_fails_and_its_fix_passes(perfctl, tmp_path):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    own = [json.loads(perfctl("run", "--json", "-o", path, build_c("basic.c"),
                              f"spin job 50 {duration_us}").stdout)
           for path, duration_us in [(old, 1000), (new, 3000)]]

    entry, = perfctl.json("diff", old, new, "--metric", "cpu", status=3)["changes"]
    assert 1 + entry["change"] == approx(own[1]["cpu_ns"] / own[0]["cpu_ns"], rel=0.05)
    assert entry["low"] < entry["change"] < entry["high"] and entry["old"]["count"] == 50
    assert "better" in perfctl("diff", new, old, "--metric", "cpu").stdout
    assert "Pass" in perfctl("diff", old, "-", input=old.read_text()).stdout


def test_threshold_tag_and_metric_choose_what_fails(lone_perfctl, save, times):
    old = save({tag: {"wall_ns": times(), "runqueue_ns": times()} for tag in "ab"})
    new = save({"a": {"wall_ns": times(1.2), "runqueue_ns": times()},
                "b": {"wall_ns": times(1.03), "runqueue_ns": times(2)}})

    done = lone_perfctl("diff", old, new, status=3)
    assert re.search(r"^a +wall +200 +200 .* \+(19|20)\.\d% .* WORSE$", done.stdout, re.M)
    assert re.search(r"^b +runqueue .* worse$", done.stdout, re.M)
    assert "noise between runs is unknown" in done.stderr and "\x1b" not in done.stdout
    for options, status in [("--threshold 25%", 0), ("--threshold=15", 3), ("--tag b", 0),
                            ("--tag b --threshold 0", 3), ("--tag b --metric runqueue", 3),
                            ("--tag a --metric runqueue", 0), ("--stat p50", 3)]:
        lone_perfctl("diff", old, new, *options.split(), status=status)


def test_p99_sees_a_tail_that_p50_does_not(lone_perfctl, save, times):
    old = save({"a": {"wall_ns": times(1, 1000)}})
    new = save({"a": {"wall_ns": times(1, 960) + times(3, 40)}})

    assert verdicts(lone_perfctl.json("diff", old, new, "--stat", "p50")) == \
        {("a", "wall_ns"): "ok"}
    entry, = lone_perfctl.json("diff", old, new, "--stat", "p99", status=3)["changes"]
    assert entry["new"]["value"] == approx(3 * MS, rel=0.1)


def test_several_runs_give_the_noise_between_them(lone_perfctl, save, times, tmp_path):
    def side(name, *factors):
        return [save({"a": {"wall_ns": times(factor)}}, f"{name}/{i}.json")
                for i, factor in enumerate(factors)]

    old, new = side("old", 1, 1.3, 0.9), side("new", 1.3, 1, 1.25)
    (tmp_path / "old/notes.txt").write_text("not a report")
    lone_perfctl("diff", old[0], new[0], status=3)
    result = lone_perfctl.json("diff", tmp_path / "old", tmp_path / "new")
    assert result == lone_perfctl.json("diff", *old, "--to", *new)
    assert verdicts(result) == {("a", "wall_ns"): "unclear"} and result["warnings"] == []
    assert result["changes"][0]["between_runs"] and result["changes"][0]["old"]["runs"] == 3
    lone_perfctl("diff", *side("a", 1, 1.02, 0.99), "--to", *side("b", 1.2, 1.23, 1.19), status=3)


def test_what_cannot_be_compared_fails_with_1(lone_perfctl, save, times):
    both = {"wall_ns": times(), "instructions": times(), "page-faults": times()}
    old = save({"a": both, "b": both})
    few = {name: values[:9] for name, values in both.items()}
    uncounted = save({tag: {"wall_ns": times()} for tag in "ab"},
                     unavailable={"instructions": "no counters"})

    for new, options, words, allowed in [
            (save({"a": both}), "", "the tag 'b' has gone", 0),
            (uncounted, "", "instructions has gone: no counters", 0),
            (save({"a": both, "b": few}), "", "'b' has too few windows: 200 old and 9 new", 0),
            (old, "--metric wall,alloc", "did not measure alloc", 0),
            (old, "--stat p99", "too few windows", 1),
            (save({"c": both}), "", "no tag in common", 1),
            (old, "--tag z", "matches --tag", 1),
            (save({"a": both, "b": both}, corrected=True), "", "saved with --corrected", 1),
            (old, "--corrected", "cost of a marker is unknown", 1),
            (STORED / "report-1-threads.json", "", "no windows", 1),
            (ROOT / "README.md", "", "not a perfctl report", 1)]:
        assert words in lone_perfctl("diff", old, new, *options.split(), status=1).stderr
        lone_perfctl("diff", old, new, *options.split(), "--allow-missing", status=allowed)
    lone_perfctl("diff", old, uncounted, "--metric", "wall")


@pytest.mark.parametrize("windows, seconds, outside_mb, cpu_s, status", [
    pytest.param(200, 10, 300, 1, 3, id="three times as much"),
    pytest.param(200, 30, 300, 21, 3, id="the same, and the run takes longer for it"),
    pytest.param(600, 30, 300, 3, 0, id="a longer run"),
    pytest.param(200, 30, 300, 1, 0, id="a timer, in a longer run with as many requests"),
    pytest.param(100, 10, 100, 1, 0, id="a timer, with fewer requests"),
    pytest.param(50, 2, 100, 1, 0, id="start-up, in a shorter run"),
    pytest.param(200, 10, 115, 1, 0, id="within the error of the totals")])
def test_allocation_outside_every_window(lone_perfctl, save, windows, seconds, outside_mb, cpu_s,
                                         status):
    def run(windows, seconds, outside_mb, cpu_s, **fields):
        inside = windows * 5 * 10**6
        return save({"a": {"wall_ns": [MS] * windows}}, span={"duration_ns": seconds * 10**9},
                    process={"alloc_bytes": inside + outside_mb * 10**6, "cpu_ns": cpu_s * 10**9,
                             "alloc_in_windows_bytes": inside, "cpu_in_windows_ns": 0}, **fields)

    old, new = run(200, 10, 100, 1), run(windows, seconds, outside_mb, cpu_s)
    entry, = (entry for entry in lone_perfctl.json("diff", old, new, status=status)["changes"]
              if entry.get("outside") and entry["gated"])
    assert entry["new"]["value"] == approx(outside_mb * 10**6 / windows)
    if status:
        assert re.search(r"^\(outside every window\) +cpu .*\n +alloc .* WORSE$",
                         lone_perfctl("diff", old, new, status=3).stdout, re.M)
        lone_perfctl("diff", old, new, "--tag", "a")
        biased = run(windows, seconds, outside_mb, cpu_s, biased=True)
        assert "is not compared" in lone_perfctl("diff", old, biased).stderr


def test_tags_that_came_or_went(lone_perfctl, save, times):
    old = save({"kept": {"wall_ns": times()}, "went": {"wall_ns": times(1, 30)}})
    new = save({"kept": {"wall_ns": times(2)}, "came\x1b": {"wall_ns": times(1, 40)}})

    result = lone_perfctl.json("diff", old, new, status=3)
    assert result["gone_tags"] == [{"tag": "went", "count": 30}] and result["failures"]
    assert result["new_tags"] == [{"tag": "came\x1b", "count": 40}]
    assert re.search(r"new tag.*\ncame\\x1b +40\n\ntag that has gone.*\nwent +30",
                     lone_perfctl("diff", old, new, status=3).stdout)


def test_unlike_conditions_are_warned_of(lone_perfctl, save, times):
    tags = {"a": {"wall_ns": times()}}
    usual = {"cpu_model": "Alpha", "governor": "performance", "marker_cost_ns": 1000}
    for fields, words in [({"cpu_model": "Beta"}, "CPU is Alpha in"),
                          ({"governor": "powersave"}, "governor is performance in"),
                          ({"coverage": 0.5}, "coverage differs"), ({"biased": True}, "biased"),
                          ({"anomalies": {"lost": 3}}, "lost 3 markers"),
                          ({"complete": False}, "not complete"), ({"omitted_rows": 1}, "-n"),
                          ({"marker_cost_ns": 90000}, "--corrected")]:
        done = lone_perfctl("diff", save(tags, **usual), save(tags, **{**usual, **fields}))
        assert words in done.stderr and done.stderr.count("warning:") == 2


def test_two_readings_of_one_attach_are_warned_of(perfctl, traced, tmp_path):
    workload = traced(build_c("basic.c"))

    def read(name):
        workload.ask("spin", "job", 20, 10)
        (tmp_path / name).write_text(perfctl("windows", "--pid", workload.pid, "--json").stdout)
        return tmp_path / name

    def warnings(old, new):
        return perfctl("diff", old, new, "--metric", "cpu", "--threshold", 100000).stderr

    first, second = read("first.json"), read("second.json")
    perfctl("reset", "--pid", workload.pid)
    assert "hold the same windows" in warnings(first, second)
    assert "hold the same windows" not in warnings(second, read("third.json"))


@pytest.mark.parametrize("comm, mixed", [("app", True), ("sh", False)])
def test_a_merge_of_two_builds_is_warned_of(lone_perfctl, save, times, comm, mixed):
    tags = {"job": {"wall_ns": times()}}
    merged = save(tags, processes=[{"pid": 1, "comm": comm, "build_id": "aa"},
                                   {"pid": 2, "comm": "app", "build_id": "bb"}])
    assert ("mixes several builds" in lone_perfctl("diff", save(tags), merged).stderr) == mixed


def test_stored_reports_compare_whatever_their_rows(lone_perfctl, tmp_path):
    old, new = STORED / "report-1-windows.json", STORED / "report-1-by-tag.json"
    corrected = tmp_path / "corrected.json"
    lone_perfctl("report", new, "--corrected", "--json", "-o", corrected)

    for other, options in [(new, []), (corrected, ["--corrected"])]:
        result = lone_perfctl.json("diff", old, other, "--tag", "sort", *options)
        assert [entry["metric"] for entry in result["changes"] if entry["gated"]] == \
            ["wall_ns", "cpu_ns", "alloc_bytes"]
        assert all(entry["change"] == approx(0) for entry in result["changes"] if entry["gated"])
    assert "not separate runs" in lone_perfctl("diff", old, new, "--to", old).stderr
    assert "would replace" in lone_perfctl("diff", tmp_path, tmp_path, "-o", corrected,
                                           status=1).stderr


@pytest.mark.parametrize("line, words", [
    ("", "OLD NEW"), ("F", "both"), ("F F --to", "both"), ("--to F F", "both"),
    ("F F F", "--to"), ("F --to F --to F", "twice"), ("- -", "stdin"),
    ("F F --stat max", "mean, p50 or p99"), ("F F --threshold -1", "percentage"),
    ("F F --threshold 5,5", "percentage"), ("F F --metric walls", "no metric 'walls'")])
def test_wrong_usage(lone_perfctl, line, words):
    arguments = [STORED / "report-1-run.json" if word == "F" else word for word in line.split()]
    done = lone_perfctl("diff", *arguments, status=2)
    assert done.stdout == "" and words in done.stderr


@pytest.mark.tools
def test_the_recipe_of_the_manual(lone_perfctl, tmp_path):
    recipe, = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/compare.md").read_text(), re.S)
    for name, work_us in [("old", 200), ("new", 800)]:
        (tmp_path / f"server-{name}").symlink_to(build_c("http.c", f"-DWORK_US={work_us}"))
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "WARM_UP": "0", "SPAN": "500ms",
           "PERFD_SOCKET": str(lone_perfctl.socket)}

    with subprocess.Popen(["bash", "-c", recipe], cwd=tmp_path, env=env, text=True,
                          stdout=subprocess.PIPE, start_new_session=True) as script:
        try:
            output, _ = script.communicate(timeout=3 * TIMEOUT)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(script.pid, signal.SIGKILL)
    print(output)
    assert script.returncode == 3 and re.search(r"^GET / +cpu .* WORSE$", output, re.M)
    lone_perfctl("diff", tmp_path / "new", tmp_path / "old", "--metric", "cpu")
