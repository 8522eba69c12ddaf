"""perfctl's views of a report."""

import csv
import io
import json
import re
import secrets
import shutil

import pytest

from harness import wait_until
from harness.build import build_c
from harness.tables import assert_presentable


@pytest.fixture
def workload(traced):
    """Attached, with three tags whose order differs by count, CPU time and wall time."""
    started = traced(build_c("basic.c"))
    started.ask("spin", "busy", 2, 20000)
    started.ask("sleep", "idle", 1, 400000)
    started.ask("spin", "brief", 9, 1000)
    return started


def tags(report):
    return [row["tag"] for row in report["windows"]]


def test_sort_limit_tag_and_metric(perfctl, workload):
    assert tags(perfctl.windows(workload.pid)) == ["busy", "brief", "idle"]
    assert tags(perfctl.windows(workload.pid, "--sort", "count")) == ["brief", "busy", "idle"]
    assert tags(perfctl.windows(workload.pid, "--sort", "blocked:max", "-n", 1)) == ["idle"]
    assert tags(perfctl.windows(workload.pid, "--tag", "b*")) == ["busy", "brief"]
    report = perfctl.windows(workload.pid, "--metric", "Page_Faults,wall,cs")
    assert list(report.row("busy")["metrics"]) == ["page-faults", "wall_ns", "context-switches"]
    assert "matches 'x*'" in perfctl("windows", "--pid", workload.pid, "--tag", "x*").stdout
    assert "page-faults" in perfctl("windows", "--pid", workload.pid, "--metric", "x",
                                    status=2).stderr


def test_the_table_shows_the_figures_and_where_the_time_went(perfctl, workload):
    text = perfctl("windows", "--pid", workload.pid).stdout
    total_ns = perfctl.windows(workload.pid).row("busy").total("cpu_ns")

    assert_presentable(text)
    assert re.search(rf"^busy +{workload.pid} basic +2 +{total_ns / 1e6:.1f}ms ", text, re.M)
    shares = re.search(r"^idle .* \W?([\d.]+)% +\W?([\d.]+)% +\W?([\d.]+)%$", text, re.M).groups()
    assert max(shares, key=float) == shares[2]


def test_csv_holds_the_figures_of_json(perfctl, workload):
    report = perfctl.windows(workload.pid)
    text = perfctl("windows", "--pid", workload.pid, "--csv").stdout
    lines = [line for line in csv.DictReader(io.StringIO(text)) if line["unit"] != "ratio"]

    assert len(lines) == sum(len(row["metrics"]) for row in report.rows())
    for line in lines:
        row = report.row(line["tag"], id=int(line["thread_id"]))
        assert (int(line["pid"]), int(line["windows"])) == (workload.pid, row["count"])
        for stat in ("count", "total", "min", "max", "mean", "stddev", "p50", "p999"):
            assert float(line[stat]) == pytest.approx(row.stat(line["metric"], stat))


def test_many_threads_fold_in_a_table_and_merge_exactly(perfctl, traced):
    workload = traced(build_c("accuracy.c"))
    for _ in range(6):
        workload.ask("contend", 4, 3, 200)
    rows = perfctl.windows(workload.pid).rows()
    merged, = perfctl.windows(workload.pid, "--by", "tag").rows()
    text = perfctl("windows", "--pid", workload.pid).stdout

    assert len(rows) == 24 and "folded by label" in text
    assert merged["thread"] is None and merged["count"] == 72
    assert merged.total("cpu_ns") == sum(row.total("cpu_ns") for row in rows)
    assert merged.stat("cpu_ns", "max") == max(row.stat("cpu_ns", "max") for row in rows)
    labels = perfctl.windows(workload.pid, "--by", "label").rows()
    assert sorted(row["thread"]["label"] for row in labels) \
        == sorted({row["thread"]["label"] for row in rows})


@pytest.mark.parametrize("options", [
    [], ["--by=tag"], ["--by=label"], ["--corrected"], ["--metric=cpu,page-faults"],
    ["--sort=cpu:p99"], ["--sort=wall:stddev", "-n2"], ["--tag=s*"], ["--csv", "--by=tag"]],
    ids=" ".join)
def test_a_table_is_the_same_whoever_merges_its_rows(perfctl, traced, tmp_path, options):
    """With --comm, perfctl merges from the histograms. With --pid, it asks perfd."""
    name = f"own-{secrets.token_hex(4)}"
    workload = traced(shutil.copy(build_c("accuracy.c"), tmp_path / name))
    for _ in range(6):
        workload.ask("contend", 4, 3, 200)
    workload.ask("samples", 30)
    workload.finish()
    wait_until(lambda: perfctl.windows(workload.pid)["ended"], "the end")
    by_pid = perfctl("windows", "--pid", workload.pid, *options).stdout
    by_comm = perfctl("windows", "--comm", name, *options).stdout

    if "--csv" in options:
        for left, right in zip(*(csv.DictReader(io.StringIO(text)) for text in (by_pid, by_comm)),
                               strict=True):
            for name in ("mean", "stddev"):
                assert float(left.pop(name)) == pytest.approx(float(right.pop(name)))
            assert {**left, "pid": ""} == right
    else:
        assert by_pid == by_comm


def test_the_guard_shows_in_tables_and_status(perfd, perfctl, traced):
    workload = traced(build_c("basic.c"), attach=["--max-overhead", "0.01%"])
    workload.ask("start", "long")
    workload.ask("spin", "short", 20000, 0)
    perfd.wait_state(workload.pid, "paused")
    status = perfctl("status").stdout
    text = perfctl("windows", "--pid", workload.pid).stdout

    assert_presentable(status + text)
    assert re.search(rf"^{workload.pid} +basic +native +paused .*% +\S+%$", status, re.M)
    assert "limited to 0.01%" in status
    assert " p99* " in text and text.count("biased") == 1 and "\n* Note: " in text
    assert re.search(r"^tag .* cut\n(.*\n)?long .* 1$", text, re.M) and "cut by a pause" in text
    assert "cannot change" in perfctl("threads", "-p", workload.pid, "--max-overhead", 50).stderr
    assert perfd.traced(workload.pid)["max_overhead"] == 0.01


def test_run_takes_a_limit_on_the_overhead(perfctl):
    done = perfctl("run", "--json", "--max-overhead", 0.01, "--", build_c("basic.c"),
                   "spin short 20000 0", "sleep wait 1 500000")
    report = json.loads(done.stdout.splitlines()[-1])
    assert report["biased"] and report["coverage"] < 1 and report["overhead"] > 0


def test_detail_flags_an_uneven_window_and_gives_self_time(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("start", "outer")
    workload.ask("spin", "inner", 20, 1000)
    workload.ask("spin", "inner", 1, 60000)
    workload.ask("end", "outer")
    stats = perfctl.windows(workload.pid, "--detail").row("inner")["metrics"]["cpu_ns"]
    text = perfctl("windows", "--pid", workload.pid, "--detail", "--metric", "cpu").stdout

    assert stats["uneven"] and stats["outliers"] >= 1
    assert stats["mean_without_outliers"] == pytest.approx(stats["p50"], rel=0.1)
    assert_presentable(text)
    assert re.search(r"outer: cpu\n.* self ", text) and re.search(r"! .* median .* outlier", text)


def test_tags_and_labels_stay_text(perfctl, traced):
    names = ["\x1b[2Jclear", "=1+1", "@a,\"b\"", "\u202eback", "\u6f22\u5b57" * 19, "\x9b1m\x07"]
    workload = traced(build_c("basic.c"), attach=["--whole-process"])
    workload.ask("label", "-\x1b]0;title\x07")
    for name in names:
        workload.ask("spin", name, 1, 0)
        workload.ask("point", name)
        workload.ask("end", name)

    for options in ([], ["--detail"], ["--others"]):
        assert_presentable(perfctl("windows", "--pid", workload.pid, *options).stdout)
    assert_presentable(perfctl("threads", "--pid", workload.pid).stdout)
    text = perfctl("windows", "--pid", workload.pid, "--json").stdout
    assert text.isascii() and set(tags(json.loads(text))) == set(names)
    for command in ("windows", "threads"):
        text = perfctl(command, "--pid", workload.pid, "--csv").stdout
        header, *lines = csv.reader(io.StringIO(text))
        assert lines and all(len(line) == len(header) for line in lines)
        assert all(cell.isprintable() and not cell.startswith(tuple("=+-@"))
                   for line in lines for cell in line)
