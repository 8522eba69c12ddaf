"""Programs whose primops other code could reach by name, and so get around probes on callers."""

import pytest

from harness import wait_until
from harness.build import build_c
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.long


def test_exported_primops_are_single_stepped_once_a_library_names_one(perfd, perfctl, launch, ghc):
    workload = launch(ghc.build("Plugins.hs", "-optl-rdynamic"), *ghc.event_flags)
    perfctl.attach(workload.pid)
    workload.ask("windows", 10)
    assert perfd.traced(workload.pid)["stepped_probes"] == 0

    assert workload.ask("load", build_c("primop_user.c", "-shared", "-fPIC")) == 1
    wait_until(lambda: perfd.traced(workload.pid)["stepped_probes"], "the probes to move")
    workload.ask("windows", 10)
    report = perfctl.windows(workload.pid)
    assert (report.counts(), report["anomalies"]) == ({"w": 20}, NO_ANOMALIES)


@pytest.mark.parametrize("flag, can_start", [("-optl-Wl,-u,initLinker", False), ("-DLINKER", True)])
def test_the_object_linker_counts_only_if_it_can_be_started(perfd, perfctl, launch, ghc, flag,
                                                            can_start):
    workload = launch(ghc.build("Plugins.hs", flag, strip=True), *ghc.event_flags)
    perfctl.attach(workload.pid)
    workload.ask("windows", 10)
    assert bool(perfd.traced(workload.pid)["stepped_probes"]) == can_start
    assert perfctl.windows(workload.pid).counts() == {"w": 10}
