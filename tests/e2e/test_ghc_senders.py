"""Who sends Haskell's markers: code that `ps` can see, and the package ghc-trace-events."""

import json
import re

import pytest

from harness.report import NO_ANOMALIES, Report

pytestmark = pytest.mark.long

LOGGING = ["+RTS", "-l-au", "-ol/dev/null", "-RTS"]


def with_eventlog(ghc):
    return ["-eventlog"] if ghc.version < (9, 4) else []


def build_guarded(ghc, *flags, strip=False):
    return ghc.build("Guarded.hs", "tests/workloads/guarded.c", "-optc-O2", *flags, strip=strip)


def package_notes(report):
    return [note for note in report["notes"] if "ghc-trace-events" in note]


@pytest.mark.service
@pytest.mark.matrix
@pytest.mark.parametrize("way", ["-eventlog", "-dynamic", "-optl-rdynamic"])
def test_ps_lists_traceevent_only_for_a_program_that_calls_it(perfctl, launch, ghc, way):
    if way == "-dynamic" and not ghc.has_way(way):
        pytest.skip(f"{ghc} has no -dynamic way installed")
    flags = with_eventlog(ghc) if way == "-eventlog" else [way]
    marked = launch(ghc.build("Primops.hs", *flags, strip=True))
    plain = launch(ghc.build("Idle.hs", *flags, strip=True))
    entries = {process["pid"]: (process["markers"], process["markers_unknown"])
               for process in perfctl.json("ps")["processes"]}

    if way == "-optl-rdynamic":
        assert entries[marked.pid] == ([], True) and entries[plain.pid][0] == []
        assert re.search(rf"^{marked.pid} .* unknown ", perfctl("ps").stdout, re.M)
    else:
        assert (entries[marked.pid], entries[plain.pid]) == ((["traceEvent"], False), ([], False))


@pytest.mark.service
@pytest.mark.matrix
@pytest.mark.parametrize("eventlog", [False, True], ids=["plain", "eventlog"])
def test_markers_that_ghc_trace_events_holds_back_are_explained(perfctl, launch, ghc, strip,
                                                                eventlog):
    program = build_guarded(ghc, *(with_eventlog(ghc) if eventlog else []), strip=strip)
    workload = launch(program)
    workload.ask("send", 1)
    perfctl.attach(workload.pid, "--enable-ghc-events")
    workload.ask("send", 3)
    report = perfctl.windows(workload.pid)

    note, = package_notes(report)
    assert report.counts() == {} and "+RTS -l-au" in note
    assert ("run --enable-ghc-events" in note) == (eventlog or ghc.version >= (9, 4))


@pytest.mark.service
@pytest.mark.matrix
@pytest.mark.parametrize("options, flags", [(["--enable-ghc-events"], []), ([], LOGGING)],
                         ids=["option", "flags"])
def test_the_cures_for_ghc_trace_events_work(perfctl, ghc, strip, tmp_path, options, flags):
    perfctl("run", *options, "--json", "-o", tmp_path / "report", "--",
            build_guarded(ghc, *with_eventlog(ghc), strip=strip), *flags, "send 5")
    report = Report(json.loads((tmp_path / "report").read_text()))

    assert (report.counts(), package_notes(report)) == ({"job": 5}, [])
    assert report["anomalies"] == NO_ANOMALIES


@pytest.mark.matrix
def test_a_program_without_the_package_gets_no_such_note(perfctl, traced, haskell):
    assert package_notes(perfctl.windows(traced(*haskell("Basic.hs", "-threaded")).pid)) == []
