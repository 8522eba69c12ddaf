"""A window beside the rest of its process, and beside the cost of its own markers."""

import re
from pathlib import Path

import pytest
from pytest import approx

from harness import wait_until
from harness.build import build_c

pytestmark = pytest.mark.accuracy


def others_by_id(row):
    assert row["others_complete"]
    return {other["thread"]["id"]: other for other in row["others"] if other["thread"]}


def test_c_whole_process_and_others(perfctl, traced):
    workload = traced(build_c("accuracy.c"), attach=["--whole-process"])
    own = workload.ask("crowd", 300_000)
    row = perfctl.windows(workload.pid, "--others").row("crowd")

    assert row.total("process_cpu_ns") == approx(own["process_cpu_ns"], rel=0.03)
    for part in ("process_user_ns", "process_system_ns"):
        assert row["metrics"][part]["estimated"]
        assert row.total(part) == approx(own[part], abs=0.1 * own["process_cpu_ns"]), part

    others = others_by_id(row)
    assert set(others) == {other["id"] for other in own["others"]}
    table = perfctl("windows", "--pid", workload.pid, "--others").stdout
    for other in own["others"]:
        assert others[other["id"]]["thread"]["label"] == other["label"]
        assert others[other["id"]]["cpu_ns"] == approx(other["cpu_ns"], rel=0.03)
        assert str(other["id"]) in table


def test_haskell_whole_process_and_others(perfctl, traced, haskell):
    workload = traced(*haskell("Waits.hs", "-threaded", rts="-F1.1"),
                      attach=["--whole-process"])
    threads = workload.ask("delegate", 1_000_000)
    parent, child = threads["parent"], threads["child"]
    row = perfctl.windows(workload.pid, "--others").row("parent")

    assert row.total("process_cpu_ns") == approx(parent["process_cpu_ns"], rel=0.03)
    assert row.total("gc_cpu_ns") == approx(parent["gc_cpu_ns"], rel=0.15)

    other = others_by_id(row)[child["id"]]
    assert other["thread"] == {"kind": "haskell", "id": child["id"], "label": "child"}
    assert other["cpu_ns"] == approx(child["cpu_ns"], rel=0.03)
    assert other["alloc_bytes"] == approx(child["alloc_bytes"], abs=4096)
    assert row.total("cpu_ns") + other["cpu_ns"] + row.total("gc_cpu_ns") \
        + row.total("rts_cpu_ns") == approx(row.total("process_cpu_ns"), rel=0.02)


def test_without_the_option_there_are_no_process_metrics(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("spin", "w", 1, 1000)
    row = perfctl.windows(workload.pid).row("w")
    assert "process_cpu_ns" not in row["metrics"] and "others" not in row


def printed_share_outside(perfctl, pid):
    """The percentages in the sentence about what fell outside every window."""
    done = perfctl("windows", "--pid", pid)
    sentence = re.search(r"Outside every window.*?\.\s", done.stdout, re.DOTALL)[0]
    return [float(share) for share in re.findall(r"([\d.]+) ?%", sentence)]


def test_c_share_outside_windows(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("start", "outer")
    inside = workload.ask("spin", "inner", 2, 50_000)["cpu_ns"]
    workload.ask("end", "outer")
    outside = workload.ask("work", 200_000)["cpu_ns"]
    process = perfctl.windows(workload.pid)["process"]

    assert process["cpu_ns"] == approx(inside + outside, rel=0.02)
    assert process["cpu_in_windows_ns"] == approx(inside, rel=0.02)
    assert printed_share_outside(perfctl, workload.pid) \
        == approx([100 * outside / (inside + outside)], abs=2)


def test_a_forked_threads_work_is_not_outside_every_window(perfctl, traced, haskell):
    workload = traced(*haskell("Waits.hs", "-threaded"))
    threads = workload.ask("delegate", 0)
    parent, child = threads["parent"], threads["child"]
    report = perfctl.windows(workload.pid)

    process, both_ns = report["process"], parent["cpu_ns"] + child["cpu_ns"]
    assert report.row("parent").total("cpu_ns") == approx(parent["cpu_ns"], rel=0.03)
    assert process["cpu_in_windows_ns"] == approx(both_ns, rel=0.03)
    assert process["cpu_ns"] == approx(parent["process_cpu_ns"], rel=0.03)
    assert process["alloc_in_windows_bytes"] == approx(
        parent["alloc_bytes"] + child["alloc_bytes"], rel=0.01)
    assert printed_share_outside(perfctl, workload.pid) == approx([
        100 * (1 - both_ns / parent["process_cpu_ns"]),
        100 * (1 - process["alloc_in_windows_bytes"] / process["alloc_bytes"])], abs=3)


def test_threads_includes_a_foreign_call_that_has_not_returned(perfctl, traced, haskell):
    workload = traced(*haskell("Waits.hs", "-threaded"))

    def busiest_ns():
        return max(int(path.read_text().split()[0])
                   for path in Path(f"/proc/{workload.pid}/task").glob("*/schedstat"))

    def spinner_ns():
        threads = perfctl.threads(workload.pid)["threads"]
        return next(thread["cpu_ns"] for thread in threads if thread["label"] == "spinner")

    earlier_ns = busiest_ns()
    workload.ask("spin-aside")
    wait_until(lambda: busiest_ns() > earlier_ns + 300_000_000, "the thread to spin")
    before_ns = busiest_ns() - earlier_ns
    assert 0.97 * before_ns <= spinner_ns() <= busiest_ns()

    before_ns = busiest_ns() - earlier_ns
    workload.kill()
    assert spinner_ns() >= 0.97 * before_ns


def test_corrected_makes_empty_windows_read_about_zero(perfctl, traced):
    """Medians, which a preemption does not move, and against the uncorrected ones."""
    workload = traced(build_c("accuracy.c"))
    workload.ask("empty", 200, 20)
    report = perfctl.windows(workload.pid, "--corrected")
    plain = perfctl.windows(workload.pid)

    assert report["marker_cost_ns"] > 0
    for tag in ("empty", "outer"):
        for metric in ("wall_ns", "cpu_ns"):
            assert abs(report.row(tag)["corrected"][metric]["p50"]) \
                < 0.5 * plain.row(tag).stat(metric, "p50"), (tag, metric)
    done = perfctl("windows", "--pid", workload.pid)
    assert re.search(r"marker costs [\d.]+ ?[nµu]s", done.stdout)


def test_corrected_leaves_real_work(perfctl, traced):
    workload = traced(build_c("basic.c"))
    own = workload.ask("spin", "w", 20, 5000)
    row = perfctl.windows(workload.pid).row("w")

    assert row["corrected"]["cpu_ns"]["total"] == approx(own["cpu_ns"], rel=0.02)
    assert row["corrected"]["cpu_ns"]["total"] < row.total("cpu_ns")
