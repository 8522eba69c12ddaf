"""The library in client/bindings/ocaml, and the example in docs/languages.md."""

import json

import pytest
from pytest import approx

from harness import ROOT, bindings
from harness.build import WORKLOADS
from harness.report import NO_ANOMALIES, Report

pytestmark = pytest.mark.bindings

HARDWARE = ["instructions:u", "cycles:u"]
EVENTS = ["--events", ",".join([*HARDWARE, "page-faults"])]


@pytest.fixture(scope="module")
def programs():
    """The directory of the workloads, built by dune against the installed library."""
    bindings.make_binding("ocaml")
    output = bindings.BINDINGS / "ocaml-workloads"
    bindings.run("dune", "build", "--root", WORKLOADS / "ocaml", "--build-dir", output,
                 env={"OCAMLPATH": str(bindings.BINDINGS / "ocaml/lib")})
    return output / "default"


@pytest.fixture
def marked(programs, traced):
    return traced(programs / "marked.exe", env=bindings.WITH_LIBRARY, attach=EVENTS)


@pytest.mark.parametrize("program", ["marked.exe", "marked.bc.exe"], ids=["native", "bytecode"])
def test_counts_and_cpu_time(programs, launch, perfctl, program):
    bindings.check_counts_and_cpu(launch(programs / program, env=bindings.WITH_LIBRARY), perfctl)


def test_exceptions_close_the_window_and_keep_their_backtrace(marked, perfctl):
    own = marked.ask("exits")
    assert own["value"] == 1
    assert own["backtrace"].startswith("Raised at Dune__exe__Marked.origin in file")
    report = perfctl.windows(marked.pid)
    assert report.counts() == {"value": 1, "notrace": 1, "outer": 1, "raise": 1}
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


def test_awkward_tags(marked, perfctl):
    bindings.check_awkward_tags(marked, perfctl)


def test_end_on_another_thread_is_unmatched(marked, perfctl):
    bindings.check_end_on_another_thread(marked, perfctl)


def test_windows_allocate_nothing(programs, launch):
    workload = launch(programs / "marked.exe", env=bindings.WITH_LIBRARY)
    assert workload.ask("empties", 10_000)["allocated"] == 0


def test_program_runs_without_the_library(programs, launch, tmp_path):
    workload = launch(programs / "marked.exe", env=bindings.without_library(tmp_path))
    bindings.check_runs_without(workload, "libperfmark.so")


def test_repeated_runs_have_the_counters_of_each_run(marked, perfctl):
    faults = marked.ask("runs", 20)
    report = perfctl.windows(marked.pid)
    row = report.row("fill")
    assert row["count"] == 20
    assert max(faults) > min(faults)
    for statistic, own in [("total", sum(faults)), ("min", min(faults)), ("max", max(faults))]:
        assert row.stat("page-faults", statistic) == approx(own, abs=5)
    bindings.check_hardware_counters(report, row, perfctl, HARDWARE)


def test_benchmark_of_the_manual_under_perfctl_run(programs, perfctl):
    assert (WORKLOADS / "ocaml/bench.ml").read_text() in (ROOT / "docs/languages.md").read_text()
    done = perfctl("run", "--json", *EVENTS, "--", programs / "bench.exe",
                   env=bindings.WITH_LIBRARY)
    report = Report(json.loads(done.stdout))
    assert report.counts() == {"List.sort": 100, "Array.sort": 100}
    assert report["anomalies"] == NO_ANOMALIES
    bindings.check_hardware_counters(report, report.row("List.sort"), perfctl, HARDWARE)
