"""perfctl slow, against the workloads' own clocks."""

import json
import re
import signal
from datetime import datetime, timezone

import pytest
from pytest import approx

from harness import MS, TIMEOUT
from harness.build import build_c
from test_wall_split import COLLECT_HARD


def entry_of(report, tag):
    [entry] = [entry for entry in report["slow"] if entry["tag"] == tag]
    return entry


def assert_is(window, truth):
    assert truth["inner_ns"] - MS <= window["metrics"]["wall_ns"] <= truth["outer_ns"] + MS
    slack_ns = truth["outer_ns"] - truth["inner_ns"] + MS
    assert window["start_unix_ns"] == approx(truth["unix_ns"], abs=slack_ns, rel=0)


def test_the_slowest_windows_are_found_split_and_explained(perfctl, traced):
    workload = traced(build_c("outliers.c"))
    truths = workload.ask("requests", "get", 200, 20, 0)
    truths += (slept := workload.ask("requests", "get", 1, 20, 300_000))
    truths += workload.ask("requests", "get", 200, 20, 0)
    truths += (spun := workload.ask("requests", "get", 1, 60_000, 0))

    report = perfctl.json("slow", "--pid", workload.pid, "--tag", "g*", "-n", 20)
    [entry] = report["slow"]
    windows = entry["windows"]
    walls = [window["metrics"]["wall_ns"] for window in windows]
    assert (entry["tag"], entry["count"], entry["complete"]) == ("get", 402, True)
    assert len(walls) == 20 and walls == sorted(walls, reverse=True)
    inner, outer = (sorted((t[key] for t in truths), reverse=True)
                    for key in ("inner_ns", "outer_ns"))
    assert all(low * 0.99 <= wall <= high * 1.01 for low, wall, high in zip(inner, walls, outer))
    assert inner[201] * 0.98 <= entry["median"]["wall_ns"] <= outer[201] * 1.02

    for [truth], part, child, least_ns in ((slept, "blocked_ns", "query", 290 * MS),
                                           (spun, "cpu_ns", "parse", 55 * MS)):
        window = min(windows, key=lambda w: abs(w["start_unix_ns"] - truth["unix_ns"]))
        metrics, children = window["metrics"], {c["tag"]: c for c in window["children"]}
        parts = {name: metrics[name] for name in ("cpu_ns", "runqueue_ns", "blocked_ns")}
        assert_is(window, truth)
        assert window["thread"]["id"] == workload.pid
        assert sum(parts.values()) == metrics["wall_ns"] and metrics[part] >= least_ns
        assert window["cause"] == max(parts, key=lambda name: parts[name] - entry["median"][name])
        assert {tag: c["count"] for tag, c in children.items()} == {"parse": 1, "query": 2}
        assert children[child]["wall_ns"] >= least_ns
        assert window["self_wall_ns"] + sum(c["wall_ns"] for c in children.values()) \
            == metrics["wall_ns"]

    text = perfctl("slow", "--pid", workload.pid, "--tag", "get", env={"TZ": "UTC"}).stdout
    began = datetime.fromtimestamp(windows[0]["start_unix_ns"] // 10**9, timezone.utc)
    assert windows[0]["difference"] in text and f"at {began:%F %T}." in text
    assert re.search(r"Blocked: \S+ of \S+ \(median 0\)", text)
    assert re.search(r"inside: query \S+ \(2 times\), parse \S+, itself", text)
    assert re.search(r"median +#1 +#2 +#3\n +wall ", text)

    more = perfctl.json("slow", "--pid", workload.pid, "-n", 21)
    assert not entry_of(more, "get")["complete"]
    perfctl("reset", "--pid", workload.pid)
    assert perfctl.json("slow", "--pid", workload.pid)["slow"] == []


def test_a_pause_of_the_collector_is_named(perfctl, traced, ghc):
    workload = traced(ghc.build("Waits.hs", "-threaded"), *ghc.event_flags,
                      "+RTS", "-T", "-A128k", "-I0", *COLLECT_HARD.split(), "-RTS")
    for _ in range(5):
        workload.ask("block", "delay", 100)
    own = workload.ask("hoard", 500_000)

    windows = entry_of(perfctl.json("slow", "--pid", workload.pid, "-n", 6), "wait")["windows"]
    window = max(windows, key=lambda window: window["start_unix_ns"])
    assert window["thread"]["kind"] == "haskell" and window["cause"] == "gc_ns"
    assert window["difference"].startswith("GC pause: ")
    assert window["metrics"]["gc_ns"] == approx(own["gc_elapsed_ns"], rel=0.15)


def test_a_range_picks_windows_by_when_they_closed(perfctl, traced):
    workload = traced(build_c("outliers.c"))
    [first] = workload.ask("requests", "get", 1, 0, 20_000)
    [second] = workload.ask("requests", "get", 1, 0, 20_000)
    between = datetime.fromtimestamp((second["unix_ns"] + 10 * MS) / 1e9).isoformat()

    for option, truth in (("--until", first), ("--since", second)):
        report = perfctl.json("slow", "--pid", workload.pid, option, between)
        [window] = entry_of(report, "get")["windows"]
        assert_is(window, truth)
        assert any("read the history" in note for note in report["notes"]) == (option == "--until")
    text = perfctl("slow", "--pid", workload.pid, "--until", "3h").stdout
    assert "no window from before" in text and "No window closed" not in text
    assert "nothing before" in perfctl("slow", "--pid", workload.pid, "--since", "3h").stdout


def test_a_range_starts_no_measurement(perfctl, launch):
    workload = launch(build_c("outliers.c"))
    assert "not attached" in perfctl("slow", "--pid", workload.pid, "--since", "1h",
                                     status=1).stderr


def test_processes_are_merged(perfctl, traced, stage):
    name = stage.directory.name[-12:]
    program = stage.put(name, build_c("outliers.c"))
    one, other = traced(program), traced(program)
    one.ask("requests", "get", 2, 0, 0)
    other.ask("requests", "get", 3, 0, 20_000)

    entry = entry_of(perfctl.json("slow", "--comm", name, "-n", 9), "get")
    assert sorted(w["pid"] for w in entry["windows"]) == sorted([one.pid] * 2 + [other.pid] * 3)
    assert entry["count"] == 5 and entry["complete"] and entry["median"]["wall_ns"] > 19 * MS


def test_a_process_that_is_not_attached_is_measured(perfd, perfctl, launch):
    workload = launch(build_c("outliers.c"))
    client = perfctl.start("slow", "--pid", workload.pid, "--json")
    assert "measuring" in client.stderr.readline()
    [truth] = workload.ask("requests", "get", 1, 0, 5000)
    client.send_signal(signal.SIGINT)

    [window] = entry_of(json.loads(client.communicate(timeout=TIMEOUT)[0]), "get")["windows"]
    assert_is(window, truth)
    assert client.returncode == 0 and not perfd.traced(workload.pid)


@pytest.mark.parametrize("arguments, message", [
    (["--since", "soon"], "--since needs a time ago"),
    (["--until", "2026-02-30"], "--until needs a time ago"),
    (["--since", "2199-01-01"], "still to come"),
    (["--since", "1h", "--until", "2h"], "not before --until"),
    (["--since", "1h", "--duration", "1"], "one or the other")])
def test_a_bad_range_is_refused(lone_perfctl, arguments, message):
    assert message in lone_perfctl("slow", "--unit", "none", *arguments, status=2).stderr


def test_a_window_like_the_median_says_where_its_time_went(perfctl, traced):
    workload = traced(build_c("outliers.c"))
    workload.ask("requests", "get", 1, 0, 300000)
    [window] = perfctl.json("slow", "--pid", workload.pid, "--tag", "get")["slow"][0]["windows"]

    assert window["cause"] is None
    assert re.fullmatch(r"Mostly blocked, as usual: \S+ of \S+ \(median \S+\), in clock_nanosleep",
                        window["difference"])
