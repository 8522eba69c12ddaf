"""A service with two deadlocked requests and leaks, in `threads`, `top`, history and Prometheus."""

import json
import re
import time

import pytest

from harness import wait_until
from test_metrics import parse, promtool, tools  # noqa: F401

pytestmark = pytest.mark.long
MIB = 2**20


@pytest.fixture
def program(ghc):
    return [ghc.build("Ailing.hs", "-threaded"), *ghc.event_flags, "+RTS", "-I0", "-RTS"]


def test_threads_adds_up_each_label(perfctl, traced, program, tmp_path):
    workload = traced(*program, attach=["--max-overhead", "off"])
    workload.ask("leak", 30)
    workload.ask("deadlock")
    workload.finish()
    each = perfctl.json("threads", "--pid", workload.pid)
    summed = perfctl.json("threads", "--pid", workload.pid, "--by", "label")
    rows = {row.get("label"): row for row in summed["threads"]}

    assert len(rows) == len(summed["threads"]) and summed["total"] == each["total"]
    assert {"leaked", "request"} <= rows.keys() and "id" not in rows["leaked"]
    for key in ("slices", "cpu_ns", "alloc_bytes"):
        assert sum(row[key] for row in rows.values()) == each["total"][key]
        assert rows["leaked"][key] \
            == sum(row[key] for row in each["threads"] if row.get("label") == "leaked")
    saved = tmp_path / "saved.json"
    for report in (each, summed):
        saved.write_text(json.dumps(report))
        text = perfctl("report", saved, "--by", "label").stdout
        assert re.search(r"^label +slices", text, re.M) and text.count("\nleaked ") == 1
    assert "cannot be split" in perfctl("report", saved, "--by", "thread", status=1).stderr
    assert "thread or label" in perfctl("threads", "--pid", workload.pid, "--by", "tag",
                                        status=2).stderr


def test_a_deadlock_and_leaks_show_everywhere(tools, keeper, stage, launch, program,  # noqa: F811
                                              tmp_path):
    perfd = keeper()
    perfctl, binary = perfd.perfctl, stage.put("app", program[0])
    sick, other = (launch(binary, *program[1:]) for _ in range(2))
    for workload in (sick, other):
        perfd.wait_attached(workload.pid)

    def health(*selector):
        return perfctl.json("threads", *(selector or ("--pid", sick.pid)))["health"]

    early = perfctl("metrics").stdout
    assert not parse(early)["perfd_heap_live_bytes"]
    assert '# Not known for service="shop": live_bytes (' in early
    assert "Not known: live bytes (" in perfctl("threads", "--pid", sick.pid).stdout

    alive = wait_until(lambda: health().get("threads"), "the first count")
    began = sick.ask("deadlock")
    sick.ask("leak", 3000)
    sick.ask("hold", 64 * MIB)
    collected = sick.ask("collect", 3)
    other.ask("deadlock")
    other.ask("collect", 2)
    wait_until(lambda: health()["open"][0]["oldest_ns"] > 1e9, "the requests to age")
    wait_until(lambda: time.monotonic_ns() - health()["threads_age_ns"] > collected["after_ns"],
               "a new count")

    before_ns, own, after_ns = time.monotonic_ns(), health(), time.monotonic_ns()
    stuck, = own["open"]
    assert (stuck["tag"], stuck["count"], own["threads"]) == ("transfer", 2, alive + 3002)
    assert before_ns - began["after_ns"] <= stuck["oldest_ns"] <= after_ns - began["before_ns"]
    assert 64 * MIB < own["live_bytes"] < 72 * MIB and own["live_bytes"] < own["heap_bytes"]
    assert own["gc_major_ns"]["count"] >= 3
    assert own["gc_major_ns"]["min"] < collected["after_ns"] - collected["before_ns"]

    saved = tmp_path / "saved.json"
    saved.write_text(perfctl("threads", "--pid", sick.pid, "--json").stdout)
    hung = perfctl("threads", "--pid", sick.pid, "--duration", "100ms").stdout
    assert f"No thread ran, of {own['threads']:,} alive. 'perfctl dump --pid {sick.pid}'" in hung
    for text in (hung, perfctl("report", saved).stdout):
        assert f"Threads alive: {own['threads']:,}.\n" in text
        assert re.search(r"^Live data: 6\d\.\dMiB .*\n.*\nOpen: 2 of 'transfer', the ", text, re.M)
    assert "Major GC: " in perfctl("report", saved, "--html").stdout

    top = perfctl("top", "--duration", "100ms").stdout
    assert re.search(rf"^ *{sick.pid} +app +transfer .* 3\.0\dk +[\d.]+MiB +2 open, oldest \d",
                     top, re.M)
    interval = perfctl.json("top", "--pid", sick.pid, "--duration", "100ms")
    assert interval["processes"][0]["health"]["gc_major_ns"] == {"count": 0, "total": 0}
    assert interval["processes"][0]["health"]["threads"] == own["threads"]

    both, text = health("--comm", "app"), perfctl("metrics").stdout
    series = parse(text)
    majors = own["gc_major_ns"]["count"] + health("--pid", other.pid)["gc_major_ns"]["count"]
    assert promtool(tools, "check", "metrics", text=text) == ""
    assert series["perfd_open_windows"] == {("shop", "transfer"): 4}
    assert both["open"][0]["count"] == 4
    assert series["perfd_oldest_open_window_seconds"]["shop", "transfer"] > stuck["oldest_ns"] / 1e9
    assert series["perfd_live_threads"]["shop",] == both["threads"] == own["threads"]
    assert series["perfd_heap_live_bytes"]["shop",] == both["live_bytes"] == own["live_bytes"]
    assert series["perfd_gc_pause_seconds_count"]["shop", "major"] == majors
    assert both["gc_major_ns"]["count"] == majors

    past = perfctl("windows", "--unit", "shop", "--since", "1h").stdout
    assert f"Major GC: {majors} pauses" in past
    assert f"Threads alive, at most, in one process: {own['threads']:,}.\n" in past
    assert "Open, at most, in one process: 2 of 'transfer'" in past

    for workload in (sick, other):
        workload.finish()
        perfd.wait_state(workload.pid, "ended")
    series = parse(perfctl("metrics").stdout)
    assert not series["perfd_live_threads"] and not series["perfd_oldest_open_window_seconds"]
    assert series["perfd_gc_pause_seconds_count"]["shop", "major"] >= majors
