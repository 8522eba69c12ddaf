"""What perfd misses or drops is counted under that cause, and never blamed on the program."""

import json

import pytest
from pytest import approx

from harness import wait_until
from harness.build import build_c
from harness.host import first_in_line
from harness.report import NO_ANOMALIES
from test_faults import stopped


def said(perfctl, *arguments):
    return " ".join(perfctl(*arguments, status=None).stdout.split())


# If other tests flood a stopped perfd with notices, it rightly counts that time as blind.
@pytest.mark.alone
def test_lost_markers_lower_the_coverage_and_are_not_outside_every_window(perfd, perfctl, traced):
    workload = traced(build_c("basic.c"))
    with stopped(perfd):
        workload.ask("start", "outer")
        workload.ask("spin", "w", 20_000, 5)
        workload.ask("end", "outer")
    workload.finish()
    perfd.wait_state(workload.pid, "ended")
    report = perfctl.windows(workload.pid)

    assert report["anomalies"]["lost"] > 10_000
    assert report["coverage"] == approx(report.counts()["w"] / 20_000, abs=0.001)
    assert perfd.traced(workload.pid)["coverage"] == report["coverage"]
    assert "cpu_in_windows_ns" not in report["process"]
    assert report.tag("outer") == {"broken": 1}
    assert report["anomalies"]["unclosed"] == report["anomalies"]["unmatched_end"] == 0
    text = said(perfctl, "windows", "--pid", workload.pid)
    assert "Outside every window: not known" in text
    assert "exception" not in text and "not live" not in text
    assert not perfctl.json("slow", "--pid", workload.pid)["slow"][0]["complete"]


def test_windows_past_the_depth_are_evicted_and_counted_once(perfd, perfctl, traced, tmp_path):
    workload = traced(build_c("basic.c"))
    for command in ("start", "end"):
        for _ in range(50):
            for _ in range(100):
                workload.send(command, "deep")
            for _ in range(100):
                workload.receive()
            perfd.call("Totals", pid=workload.pid)
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"deep": 4096}
    assert report["anomalies"] == {**NO_ANOMALIES, "evicted": 904}
    text = said(perfctl, "windows", "--pid", workload.pid)
    assert "904 windows were evicted" in text
    assert "exception" not in text and "unmatched" not in text
    assert 'perfd_evicted_windows_total{service="basic"} 904' in perfctl("metrics").stdout
    assert not perfctl.json("slow", "--pid", workload.pid)["slow"][0]["complete"]
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps(report))
    assert ">evicted<" in perfctl("report", saved, "--html").stdout
    assert "lacks 904" in perfctl("diff", saved, saved, status=None).stderr


@pytest.mark.service
def test_slow_does_not_deny_windows_that_a_pause_hid(perfd, perfctl, launch):
    workload = launch(build_c("load.c"), preexec_fn=first_in_line)
    perfd.call("Attach", pid=workload.pid, options={"max_overhead": 0.5})
    workload.ask("start", "slow-across")
    wait_until(lambda: workload.ask("pace", 5) and perfd.traced(workload.pid)["state"] == "paused",
               "a pause")
    workload.ask("start", "slow-late")
    perfd.wait_state(workload.pid, "tracing")
    for tag in ("slow-late", "slow-across"):
        workload.ask("end", tag)
    report = perfctl.windows(workload.pid)

    assert report.tag("slow-across") == {"cut": 1, "late_ends": 1}
    assert report["anomalies"]["unmatched_end"] == 0
    text = said(perfctl, "slow", "--pid", workload.pid, "--tag", "slow*")
    assert "some may have closed that perfd missed" in text and "slow-across 1" in text
    assert "perfd missed" in said(perfctl, "windows", "--pid", workload.pid, "--tag", "slow*")
    [entry] = perfctl.json("slow", "--pid", workload.pid, "--tag", "w")["slow"]
    assert entry["missed"] and not entry["complete"]
