"""A process whose libraries and thread names change, and profiles on CPUs that differ."""

import os
import signal

import pytest
from pytest import approx

from harness import PERFD
from harness.build import build_c
from harness.isolation import with_mounts
from harness.stacks import profiling
from test_trace import Recorder


@pytest.fixture
def libraries():
    return [build_c("names/swap.c", "-shared", "-fPIC", f"-DWORK=in_{name}", name=f"lib{name}.so")
            for name in ("first", "other")]


@pytest.fixture
def workload(libraries, launch):
    """The libraries come first, since a build for a guest stops at the launch."""
    return launch(build_c("names/swap.c"))


def assert_none_is_misnamed(stacks):
    assert stacks.count("call_first", "in_other") == stacks.count("call_second", "in_first") == 0


@pytest.mark.accuracy
@pytest.mark.parametrize("rounds, duration_us", [(1, 150_000), (500, 300)], ids=["once", "quickly"])
def test_libraries_at_one_address_keep_their_own_samples(perfctl, workload, libraries, rounds,
                                                         duration_us):
    workload.ask("hold", libraries[0])
    with profiling(perfctl, workload.pid) as profile:
        own = workload.ask("swap", *libraries, rounds, duration_us)
    first, second = profile.stacks.count("in_first"), profile.stacks.count("in_other")
    assert_none_is_misnamed(profile.stacks)
    assert first / (first + second) == approx(
        own["first_ns"] / (own["first_ns"] + own["second_ns"]), abs=0.06)
    assert profile.stacks.share("[unknown]") < 0.02


@pytest.mark.core
def test_libraries_that_are_gone_when_perfctl_looks_are_named(perfctl, workload, libraries):
    with profiling(perfctl, workload.pid) as profile:
        profile.client.send_signal(signal.SIGSTOP)
        workload.ask("swap", *libraries, 2, 20_000)
        profile.client.send_signal(signal.SIGCONT)
    assert_none_is_misnamed(profile.stacks)
    assert profile.stacks.count("call_first", "in_first") > 0
    assert profile.stacks.count("call_second", "in_other") > 0


def test_a_library_that_is_written_over_never_lends_its_names(perfctl, workload, libraries,
                                                              tmp_path):
    with profiling(perfctl, workload.pid) as profile:
        workload.ask("overwrite", *libraries, 50, 1000, tmp_path / "lib.so")
        workload.ask("overwrite", *libraries, 1, 100_000, tmp_path / "lib.so")
    assert_none_is_misnamed(profile.stacks)
    assert profile.stacks.count("call_second", "in_other") > 0
    assert profile.stacks.count("[unknown]") > 0
    assert "its file changed before it could be read" in profile.stderr


@pytest.mark.service
def test_mappings_that_perfd_missed_leave_samples_unknown(perfd, workload, libraries):
    os.sched_setaffinity(workload.pid, [min(os.sched_getaffinity(0))])
    with profiling(perfd.perfctl, workload.pid, interval="5ms") as profile:
        workload.ask("swap", *libraries, 1, 1000)
        perfd.process.send_signal(signal.SIGSTOP)
        try:
            workload.ask("storm", 5000)
            workload.ask("swap", *libraries, 1, 30_000)
        finally:
            perfd.process.send_signal(signal.SIGCONT)
        workload.ask("as", "later", 500_000)
    assert_none_is_misnamed(profile.stacks)
    assert profile.stacks.count("[unknown]") > 0
    assert profile.stacks.count("main", "work_as") > 0
    assert "faster than perfd could follow" in profile.stderr


@pytest.mark.accuracy
def test_a_sample_has_the_name_that_its_thread_had_then(perfctl, workload):
    with profiling(perfctl, workload.pid, "--json") as whole, \
            profiling(perfctl, workload.pid, "--json", "--include", "worker") as chosen:
        own = {name: workload.ask("as", name, duration_us)["cpu_ns"]
               for name, duration_us in [("starter", 100_000), ("worker", 300_000)]}
    weights = {thread["label"]: thread["weight"] for thread in whole.table["threads"]}
    assert weights["worker"] / sum(weights.values()) == approx(
        own["worker"] / sum(own.values()), abs=0.05)
    assert chosen.table.labels() == {"worker"}
    assert chosen.table["filtered"] / chosen.table["samples"] == approx(
        own["starter"] / own["worker"], abs=0.1)


def test_a_window_has_the_name_that_its_thread_had_then(perfctl, workload, tmp_path):
    perfctl.attach(workload.pid)
    recorder = Recorder(perfctl, tmp_path / "t.json", "--pid", workload.pid)
    workload.ask("as", "starter", 0)
    workload.ask("as", "worker", 0)
    workload.ask("name", "idle")
    assert [row["label"] for row in perfctl.json("threads", "--pid", workload.pid)["threads"]] \
        == ["idle"]
    workload.ask("as", "worker", 0)
    assert [window.args["label"] for window in recorder.stop().windows()] \
        == ["starter", "worker", "worker"]
    assert perfctl.windows(workload.pid).row("worker")["thread"]["label"] == "worker"


def test_a_label_outlasts_a_new_name(perfctl, workload):
    with profiling(perfctl, workload.pid, "--json", "--window", "renamed") as profile:
        workload.ask("label", "mine")
        workload.ask("as", "renamed", 50_000)
    assert profile.table.labels() == {"mine"}


@pytest.mark.service
@pytest.mark.parametrize("other_cpus, missing", [("", False), ("1-8191", True)],
                         ids=["offline", "lacks-the-event"])
def test_a_hybrid_machine_is_sampled_where_it_can_be(start_perfd, launch, other_cpus, missing):
    """
    This daemon sees two core types. CPU 0's is the kernel's software PMU, whose event 2 is the page
    fault. The other's is one that the kernel does not have.
    """
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("this needs CPUs 0 and 1")
    perfd = start_perfd(command=[*with_mounts(
        "cd /sys/bus/event_source; mount -t tmpfs none devices; cd devices; mkdir big small; "
        "ln -s /sys/devices/uprobe .; echo 1 >big/type; echo 0 >big/cpus; "
        f"echo 9999 >small/type; echo {other_cpus} >small/cpus"), PERFD])
    workload = launch(build_c("hot.c"))
    os.sched_setaffinity(workload.pid, [0])
    with profiling(perfd.perfctl, workload.pid, "--event", "r2", "--json") as profile:
        workload.ask("faults", 1000)
    assert profile.table.weight("touch_pages") > 0.9 * profile.table["weight"] > 0
    assert any("cannot sample on r2" in note for note in profile.table["notes"]) == missing
