"""The work of forked threads, against those threads' own clocks and counters."""

import pytest
from pytest import approx

from harness.build import build_c
from harness.report import NO_ANOMALIES
from harness.stacks import profiling


@pytest.fixture
def forker(ghc, traced):
    return traced(ghc.build("Forks.hs", "-threaded", strip=True), *ghc.event_flags,
                  "+RTS", "-N2", "-qg")


def of_forks(row, own, with_forks):
    return row.total(with_forks) - row.total(own)


def forks_cpu(row):
    return of_forks(row, "cpu_ns", "cpu_with_forks_ns")


@pytest.mark.matrix
@pytest.mark.accuracy
def test_a_window_has_the_cost_of_its_forks_and_counts_once(perfctl, forker):
    forker.ask("fan-out", 0)  # The truth leaves out the first touch of the nursery.
    perfctl("reset", "--pid", forker.pid)
    truths = forker.ask("fan-out", 40)
    report = perfctl.windows(forker.pid, "--by", "tag")

    assert report["anomalies"] == NO_ANOMALIES
    assert report.counts() == dict.fromkeys(truths, 2)
    for tag, truth in truths.items():
        row = report.row(tag)
        assert row.total("forks") == (12 if tag == "nested" else 6), tag
        assert forks_cpu(row) == approx(truth["cpu_ns"], rel=0.03), tag
        assert of_forks(row, "alloc_bytes", "alloc_with_forks_bytes") == \
            approx(truth["alloc_bytes"], rel=0.01), tag
        # forkOS itself makes a safe foreign call, in which the parent can sleep.
        waited_ns = row.total("blocked_ns") - row.total("blocked_foreign_ns")
        assert row.total("blocked_forks_ns") > 0.9 * waited_ns > 0, tag
        row.wall_parts()
    for inside, metric in (("cpu_in_windows_ns", "cpu_with_forks_ns"),
                           ("alloc_in_windows_bytes", "alloc_with_forks_bytes")):
        assert report["process"][inside] == \
            approx(sum(row.total(metric) for row in report.rows()), rel=0.01)


@pytest.mark.matrix
def test_a_slow_window_has_its_threads_and_a_profile_their_samples(perfctl, forker):
    with profiling(perfctl, forker.pid, "--window", "request", "--json") as profile:
        cpu_ns = forker.ask("family")
    [entry] = perfctl.json("slow", "--pid", forker.pid, "--tag", "request")["slow"]
    busy, late = entry["windows"][0]["forks"]

    assert (busy["thread"]["label"], busy["last"], busy["unfinished"]) == ("busy", True, False)
    assert (late["thread"]["label"], late["last"], late["unfinished"]) == ("late", False, True)
    assert late["cpu_ns"] < cpu_ns / 10 and busy["cpu_ns"] >= 0.97 * cpu_ns
    assert [(child["tag"], child["count"]) for child in busy["children"]] == [("query", 1)]
    assert "busy" in profile.table.labels()
    assert profile.table["filtered"] > profile.table["samples"] / 3


@pytest.mark.parametrize("tag, count", [("chain", 10_000), ("crowd", 50_000)])
def test_no_fork_of_a_great_many_is_missed(ghc, traced, perfctl, tag, count):
    workload = traced(ghc.build("Forks.hs", "-threaded", strip=True), *ghc.event_flags,
                      attach=["--max-overhead", "off"])
    workload.ask(tag, count)
    report = perfctl.windows(workload.pid)
    row = report.row(tag)
    assert (row["count"], row.total("forks")) == (1, count)
    assert row.total("alloc_with_forks_bytes") == approx(report["process"]["alloc_bytes"], rel=0.01)


@pytest.mark.accuracy
def test_native_threads_are_billed_up_to_the_close(perfctl, traced):
    workload = traced(build_c("forks.c", strip=True))
    truth = workload.ask("fan-out", 50_000)
    report = perfctl.windows(workload.pid, "--by", "tag")
    row = report.row("request")

    assert (report.counts(), row.total("forks")) == ({"request": 1, "query": 3}, 4)
    assert forks_cpu(row) == approx(truth["cpu_ns"], rel=0.03)
    assert report["process"]["cpu_in_windows_ns"] == \
        approx(row.total("cpu_with_forks_ns"), rel=0.01)


@pytest.mark.parametrize("choice", [["--window", "request"],
                                    ["--window", "request", "--slower-than", "50ms"]])
def test_a_profile_has_a_threads_samples_up_to_the_close(perfctl, launch, choice):
    workload = launch(build_c("forks.c"))
    with profiling(perfctl, workload.pid, "--wall", "--json", *choice) as profile:
        truth = workload.ask("fan-out", 70_000)
    assert profile.table.weight("inside") == approx(truth["cpu_ns"], rel=0.3)
    assert profile.table.weight("afterwards") == 0
    assert 0 < profile.table.weight("straggler") < 1.3 * truth["wall_ns"]


@pytest.mark.service
def test_the_history_keeps_a_slow_windows_threads(keeper, deploy):
    perfd = keeper()
    workload = deploy(perfd, "forks.c")
    workload.ask("fan-out", 1000)
    live, kept = (perfd.perfctl.json("slow", "--tag", "request", *which)["slow"][0]["windows"][0]
                  for which in (["--pid", workload.pid], ["--unit", "shop", "--since", "1h"]))
    assert kept["forks"] == live["forks"] and kept["metrics"]["forks"] == 4
    assert sorted(len(fork["children"]) for fork in kept["forks"]) == [0, 1, 1, 1]


def test_the_timeline_names_each_windows_parent(perfd, launch):
    workload = launch(build_c("forks.c"))
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=workload.pid)["span"]
        connection.call("Record", span=span)
        workload.ask("fan-out", 1000)
        *queries, request = connection.call("Timeline", span=span)["entries"]
    assert (request["tag"], request.get("parent")) == ("request", None)
    assert [(query["parent"]["id"], query["parent"]["thread"]["id"]) for query in queries] == \
        [(request["id"], request["thread"]["id"])] * 3
