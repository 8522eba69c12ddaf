"""--usdt, on probes that fire only while the kernel holds their semaphores up."""

import signal

import pytest
from pytest import approx

from harness import wait_until
from harness.build import build_c
from harness.daemon import either_kind_of_uprobe
from harness.report import NO_ANOMALIES

ORDER = "shop:order__start,shop:order__done"


@pytest.mark.core
def test_probes_pair_and_their_semaphores_go_back_down(perfctl, traced):
    workload = traced(build_c("probes.c"), attach=["--usdt", ORDER])
    assert workload.ask("semaphores") == [1, 1, 0]
    workload.ask("orders", 7, 3, 0, 0)
    report = perfctl.windows(workload.pid)
    assert (report.counts(), report["anomalies"]) == ({"shop:order": 21}, NO_ANOMALIES)
    perfctl.detach(workload.pid)
    assert workload.ask("semaphores") == [0, 0, 0]


@either_kind_of_uprobe
def test_semaphores_go_down_when_perfd_is_killed(perfd, traced):
    workload = traced(build_c("probes.c"), attach=["--usdt", ORDER])
    assert workload.ask("semaphores") == [1, 1, 0]
    perfd.kill()
    wait_until(lambda: workload.ask("semaphores") == [0, 0, 0], "the semaphores to go down")


@either_kind_of_uprobe
def test_semaphores_go_down_in_a_forked_child_too(perfctl, traced):
    workload = traced(build_c("probes.c"), attach=["--usdt", ORDER])
    child = workload.ask("fork")["pid"]
    perfctl.attach(child, "--usdt", ORDER)
    perfctl.detach(workload.pid)
    workload.ask("orders", 3, 1, 0, 0)
    assert perfctl.windows(child).counts() == {"shop:order": 3}
    perfctl.detach(child)
    assert workload.ask("semaphores") == [0, 0, 0]


@pytest.mark.accuracy
def test_a_start_that_never_ends_swallows_nothing(perfctl, traced):
    workload = traced(build_c("probes.c"), attach=["--usdt", ORDER])
    workload.ask("orders", 5, 1, 1, 5000)
    own = workload.ask("orders", 5, 1, 0, 10000)
    report = perfctl.windows(workload.pid)
    assert (report.counts(), report.tag("shop:order")) == ({"shop:order": 5}, {"unclosed": 5})
    assert report.row("shop:order").total("cpu_ns") == approx(own["cpu_ns"], rel=0.02)

    perfctl("reset", "--pid", workload.pid)
    own = workload.ask("orders", 5, 2, 2, 5000)
    report = perfctl.windows(workload.pid)
    assert (report.counts(), report.tag("shop:order")) == ({"shop:order": 5}, {"unclosed": 5})
    assert report.row("shop:order").total("cpu_ns") == approx(own["cpu_ns"], rel=0.02)


def test_pairs_can_share_a_probe_and_outlast_a_restart(perfd, traced):
    workload = traced(build_c("probes.c"),
                      attach=["--usdt", ORDER, "--usdt", "shop:order__done,shop:ship"])
    perfd.stop()
    perfd.start_again()
    perfd.wait_attached(workload.pid)
    workload.ask("orders", 4, 1, 0, 0)
    report = perfd.report(workload.pid)
    assert report.counts() == {"shop:order": 4, "shop:order__done": 4}
    assert report["anomalies"] == NO_ANOMALIES


def test_a_wrong_pair_is_refused(perfctl, launch):
    workload = launch(build_c("probes.c"))
    for pair, reason in [("shop:order__start", "expected PROVIDER:START,PROVIDER:END"),
                         ("shop:ship,shop:ship", "cannot both start and end"),
                         ("shop:order__start,shop:lost", "no loaded file has the probe shop:lost")]:
        done = perfctl("attach", "--pid", workload.pid, "--usdt", pair, status=1)
        assert reason in " ".join(done.stderr.split())
    assert workload.ask("semaphores") == [0, 0, 0]


def test_a_file_with_too_many_probes_is_refused(perfctl, launch):
    workload = launch(build_c("probes.c", "-DFLOOD"))
    done = perfctl("attach", "--pid", workload.pid, "--usdt", ORDER, status=1)
    assert "more than 65536 USDT probes" in " ".join(done.stderr.split())


@pytest.mark.service
def test_what_a_rule_comes_too_late_for_is_visible(start_perfd, launch, stage):
    perfd = start_perfd(config=stage.rule(usdt=ORDER))
    workload = launch(stage.put("app", build_c("probes.c")))
    perfd.wait_attached(workload.pid)
    report = perfd.report(workload.pid)
    assert report["coverage"] < 1
    assert any("only once it runs" in note for note in report["notes"])

    perfd.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(3):
            workload.ask("child")
    finally:
        perfd.process.send_signal(signal.SIGCONT)
    assert any("3 forked process(es) ended before" in note
               for note in perfd.report(workload.pid)["notes"])
