"""What is measured while classes of probes are missing, against the workload's own clocks."""

from collections import Counter

import pytest
from pytest import approx

from harness import MS, wait_until
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.long

WAITS = {"runqueue_ns", "blocked_ns", "gc_ns", "blocked_mvar_ns", "queued_ns", "probe_ns"}
# The tests take 500 samples or more of a tag. Were those independent, this would be 4.5 sigma.
SAMPLED = 0.2


def without(*classes):
    return pytest.mark.parametrize("perfd", [{f"PERFD_TEST_NO_{name}": "1" for name in classes}],
                                   indirect=True, ids=["+".join(classes).lower()])


@pytest.fixture
def start(ghc, perfd, launch):
    def start(*flags, limit="off"):
        workload = launch(ghc.build("Sampled.hs", *flags), *ghc.event_flags,
                          "+RTS", "-I0", *(["-N2"] if flags else []))
        perfd.perfctl.attach(workload.pid, "--max-overhead", limit)
        return workload

    return start


def rows(perfd, workload):
    report = perfd.call("Windows", pid=workload.pid, by="tag")["report"]
    assert report["anomalies"] == NO_ANOMALIES
    return report, {row["tag"]: row for row in report["windows"]}


def estimate(row, metric="cpu_ns"):
    statistics = row["metrics"][metric]
    assert statistics["estimated"] and statistics["count"] == row["count"]
    assert not {"p50", "max", "histogram"} & set(statistics)
    return statistics["total"]


@without("SLICES")
@pytest.mark.parametrize("flags", [["-threaded"], []], ids=["threaded", "plain"])
def test_cpu_time_is_estimated_and_the_rest_is_exact_or_absent(perfd, start, flags):
    workload = start(*flags)
    truths = workload.ask("mix", 800)
    report, by_tag = rows(perfd, workload)

    assert set(report["reduced"]) == {"wakeups", "slices"}
    assert report["process"]["estimated"] and "alloc_bytes" not in report["process"]
    for tag, truth in truths.items():
        row = by_tag[tag]
        print(tag, estimate(row, "cpu_with_forks_ns") / truth["cpu_ns"])
        assert row["count"] == row["reduced"]["slices"] == truth["count"]
        assert estimate(row, "cpu_with_forks_ns") == approx(truth["cpu_ns"], rel=SAMPLED), tag
        assert row["metrics"]["forks"]["total"] == (truth["count"] if tag == "forks" else 0)
        assert not (WAITS | {"alloc_with_forks_bytes", "page-faults"}) & set(row["metrics"])
    assert estimate(by_tag["forks"]) < 0.2 * truths["forks"]["cpu_ns"]
    assert by_tag["unsafe"]["metrics"]["alloc_bytes"]["total"] == \
        approx(truths["unsafe"]["alloc_bytes"], rel=0.03)

    threads = perfd.call("Threads", pid=workload.pid)["report"]
    [safe] = [thread for thread in threads["threads"] if thread["label"] == "safe"]
    assert safe["estimated"] and not {"slices", "alloc_bytes"} & set(safe)
    assert safe["cpu_ns"] == approx(truths["safe"]["cpu_ns"], rel=SAMPLED)
    slow = perfd.call("Slow", pid=workload.pid)["report"]["slow"][0]["windows"][0]
    assert slow["reduced"] == ["wakeups", "slices"]
    assert set(slow["metrics"]) == {"wall_ns", "alloc_bytes", "forks"}


@without("WAKEUPS")
def test_without_wakeups_only_waits_are_absent(perfd, start):
    workload = start("-threaded")
    truths = workload.ask("mix", 100)
    _, by_tag = rows(perfd, workload)

    for tag, truth in truths.items():
        metrics = by_tag[tag]["metrics"]
        assert metrics["cpu_with_forks_ns"]["total"] == approx(truth["cpu_ns"], rel=0.15), tag
        assert "p50" in metrics["cpu_ns"] and not WAITS & set(metrics)


@without("COLLECTIONS", "FORKS")
def test_the_collector_is_not_billed_and_nothing_keeps_step_with_the_timer(perfd, start):
    workload = start("-threaded")
    truths = Counter(collect=workload.ask("collect", 800)["collect"]["cpu_ns"])
    # On a busy machine a step has less CPU time, and so fewer samples.
    while min(truths["even"], truths["odd"]) < 1000 * MS:
        truths.update(workload.ask("in-step", 500))
    report, by_tag = rows(perfd, workload)

    for tag, cpu_ns in truths.items():
        print(tag, estimate(by_tag[tag]) / cpu_ns)
        assert estimate(by_tag[tag]) == approx(cpu_ns, rel=SAMPLED), tag
        assert set(by_tag[tag]["metrics"]) == {"wall_ns", "cpu_ns", "alloc_bytes"}
    assert by_tag["collect"]["metrics"]["wall_ns"]["total"] > 1.4 * truths["collect"]
    assert "cpu_in_windows_ns" not in report["process"]
    assert "gc" not in perfd.call("Threads", pid=workload.pid)["report"]


@without("FORKS")
def test_more_threads_than_the_table_holds_may_end_unseen(perfd, start):
    workload = start()
    workload.ask("open")
    count = 0
    while count < 135_000:
        count += workload.ask("crowd", 15)
        perfd.traced(workload.pid)  # So that no ring fills up on a busy machine.
    workload.ask("close")
    _, by_tag = rows(perfd, workload)

    assert {tag: row["count"] for tag, row in by_tag.items()} == {"one": count, "long": 1}


def test_a_window_stays_whole_as_detail_goes_and_returns(perfd, start):
    def report():
        return perfd.call("Windows", pid=workload.pid)["report"]

    workload = start("-threaded", limit="5")
    workload.ask("open")
    workload.ask("work", 300)
    wait_until(lambda: (workload.ask("chatter", 200), "slices" in report().get("reduced", {}))[1],
               "slices to be given up")
    workload.ask("work", 600)
    perfd.perfctl.attach(workload.pid, "--max-overhead", "off")
    workload.ask("work", 300)
    truth = workload.ask("close")
    later = workload.ask("mix", 50)
    _, by_tag = rows(perfd, workload)

    long = by_tag["long"]
    assert long["count"] == 1
    wall_ns = long["metrics"]["wall_ns"]["total"]
    assert truth["wall_inside_ns"] <= wall_ns <= truth["wall_outside_ns"]
    assert long["metrics"]["alloc_bytes"]["total"] == approx(truth["alloc_bytes"], rel=0.01)
    assert estimate(long) == approx(truth["cpu_ns"], rel=0.15)
    for tag, own in later.items():
        row = by_tag[tag]
        assert "reduced" not in row and row["metrics"]["blocked_ns"]["count"] == own["count"]
        assert row["metrics"]["cpu_with_forks_ns"]["total"] == approx(own["cpu_ns"], rel=0.15), tag


def test_the_history_and_the_services_keep_estimates_apart(ghc, keeper, stage, launch):
    perfd = keeper(env={"PERFD_TEST_NO_SLICES": "1"})
    workload = launch(stage.put("app", ghc.build("Sampled.hs", "-threaded")), *ghc.event_flags)
    perfd.wait_attached(workload.pid)
    for _ in range(2):
        workload.ask("mix", 30)
        kept = perfd.call("History", unit="shop")["report"]
    live, by_tag = rows(perfd, workload)
    [service] = perfd.call("Services")["services"]

    assert kept["reduced"] == live["reduced"] and "cpu_ns" in kept["units"]
    assert len(kept["windows"]) == len(by_tag) == 4
    for row in kept["windows"]:
        assert (row["metrics"], row["reduced"]) == \
            (by_tag[row["tag"]]["metrics"], by_tag[row["tag"]]["reduced"])
    assert {tag["tag"]: tag["metrics"]["cpu_ns"] for tag in service["tags"]} == \
        {tag: {"unit": "ns", **row["metrics"]["cpu_ns"]} for tag, row in by_tag.items()}
    assert estimate(by_tag["unsafe"]) > 0
