"""Haskell's markers: their spellings, labels, and the flag that gates them from GHC 9.12."""

import json

import pytest

from harness.daemon import either_kind_of_uprobe
from harness.report import NO_ANOMALIES, Report

CURES = ("+RTS -l", "module", "--enable-ghc-events")


@pytest.fixture
def basic(ghc):
    return [ghc.build("Basic.hs", "-threaded", strip=True), *ghc.event_flags]


def send(workload, *texts, through="event"):
    for text in texts:
        workload.ask(through, json.dumps(text))


@pytest.mark.matrix
@pytest.mark.parametrize("through", ["event", "marker"])
def test_every_spelling(perfctl, traced, haskell, through):
    workload = traced(*haskell("Basic.hs", "-threaded"))
    send(workload,
         "START:colon", "END:colon",
         "START:  padded tag ", "END: padded tag",
         "START stop", "STOP stop",
         "START end", "END end",
         "START 7 numbered", "START 8 numbered", "STOP 7 numbered", "END 8 numbered",
         "START 404", "STOP 404",
         "GHC:started: Parser", "GHC:finished: Parser",
         "cache miss", "cache miss", "STARTLED", through=through)
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"colon": 1, "padded tag": 1, "stop": 1, "end": 1, "numbered": 2,
                               "404": 1, "Parser": 1}
    assert report.points() == {"cache miss": 2, "STARTLED": 1}
    assert report["anomalies"] == NO_ANOMALIES


@either_kind_of_uprobe
def test_a_phase_sent_as_event_and_as_marker_is_one_window(perfctl, traced, basic):
    workload = traced(*basic)
    for text in ["GHC:started: Simplifier", "GHC:finished: Simplifier"] * 2:
        send(workload, text, through="marker")
        send(workload, text, through="event")
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"Simplifier": 2}
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


def test_configured_prefixes_work_beside_the_built_in_ones(start_perfd, launch, basic):
    perfctl = start_perfd(config="[markers]\nstart = begin/\nend = finish/\n").perfctl
    workload = launch(*basic)
    perfctl.attach(workload.pid)
    send(workload, "begin/mine", "finish/mine", "START:built in", "END:built in")
    assert perfctl.windows(workload.pid).counts() == {"mine": 1, "built in": 1}


def test_an_end_whose_start_came_before_the_attach(perfctl, launch, basic):
    workload = launch(*basic)
    send(workload, "START:job")
    perfctl.attach(workload.pid)
    send(workload, "END:job", "START:job", "END:job")
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"job": 1}
    assert report.tag("job") == {"unmatched_end": 1}
    assert report["anomalies"] == {**NO_ANOMALIES, "unmatched_end": 1}


def test_instances_that_close_on_another_thread_have_only_wall_time(perfctl, traced, haskell):
    workload = traced(*haskell("Accuracy.hs", "-threaded", rts="-N2"))
    own = workload.ask("cross")
    report = perfctl.windows(workload.pid, "--by", "tag")

    row = report.row("job")
    assert (row["count"], list(row["metrics"])) == (2, ["wall_ns"])
    assert own["wall_inside_ns"] <= row.stat("wall_ns", "min")
    assert row.stat("wall_ns", "max") <= own["wall_outside_ns"]
    assert report.tag("job") == {"crossed": 2}
    assert report["anomalies"] == NO_ANOMALIES


@pytest.mark.matrix
def test_labels_before_and_after_the_attach(perfctl, launch, haskell, ghc):
    workload = launch(*haskell("Basic.hs", "-threaded"))
    send(workload, "early bird", through="label")
    perfctl.attach(workload.pid)
    own = workload.ask("spin", "w", 1, 0)

    kept = "early bird" if ghc.version >= (9, 2) else None
    assert perfctl.windows(workload.pid).row("w")["thread"] \
        == {"kind": "haskell", "id": own["id"], "label": kept}

    send(workload, "late", through="label")
    assert perfctl.windows(workload.pid).row("w")["thread"]["label"] == "late"


@pytest.mark.matrix
def test_without_flags_markers_arrive_or_the_cures_are_named(perfctl, launch, ghc, strip):
    workload = launch(ghc.build("Basic.hs", "-threaded", strip=strip))
    said = perfctl.attach(workload.pid).stderr
    workload.ask("spin", "w", 3, 0)
    report = perfctl.windows(workload.pid)

    gated = ghc.version >= (9, 12)
    assert report.counts() == ({} if gated else {"w": 3})
    assert workload.ask("events-flag") == 0
    for text in (said, " ".join(report["notes"])):
        assert [cure in " ".join(text.split()) for cure in CURES] == [gated] * 3, text


@pytest.mark.matrix
@pytest.mark.parametrize("end", ["detach", "stop"])
def test_enable_ghc_events_is_undone(perfd, perfctl, launch, ghc, strip, end):
    workload = launch(ghc.build("Basic.hs", "-threaded", strip=strip))
    workload.ask("spin", "w", 2, 0)
    perfctl.attach(workload.pid, "--enable-ghc-events")
    workload.ask("spin", "w", 3, 0)

    assert perfctl.windows(workload.pid).counts() == {"w": 3}
    assert workload.ask("events-flag") == (ghc.version >= (9, 12))
    if end == "detach":
        perfctl.detach(workload.pid)
    else:
        perfd.stop()
    assert workload.ask("events-flag") == 0
    workload.finish()


@pytest.mark.matrix
def test_enable_ghc_events_leaves_a_flag_that_was_set(perfctl, launch, basic):
    workload = launch(*basic)
    before = workload.ask("events-flag")
    perfctl.attach(workload.pid, "--enable-ghc-events")
    perfctl.detach(workload.pid)
    assert workload.ask("events-flag") == before


@pytest.mark.matrix
def test_enable_ghc_events_with_run(perfctl, ghc, strip, tmp_path):
    perfctl("run", "--enable-ghc-events", "--json", "-o", tmp_path / "report", "--",
            ghc.build("Basic.hs", "-threaded", strip=strip), "spin first 5 0")
    report = Report(json.loads((tmp_path / "report").read_text()))

    assert report.counts() == {"first": 5}
    assert report["anomalies"] == NO_ANOMALIES


@pytest.mark.matrix
def test_single_stepped_sites_give_the_same_counts(start_perfd, launch, ghc):
    results = []
    for environment in ({}, {"PERFD_SLOW_SITES": "1"}):
        daemon = start_perfd(env=environment)
        workload = launch(ghc.build("Waits.hs", "-threaded"), *ghc.event_flags)
        daemon.perfctl.attach(workload.pid)
        workload.ask("empty", 20, 50)
        workload.ask("work", 3, 20)
        report = daemon.perfctl.windows(workload.pid)
        assert report.counts() == {"outer": 20, "empty": 1000, "wait": 3}
        assert report["anomalies"] == NO_ANOMALIES
        results.append((daemon.traced(workload.pid)["stepped_probes"],
                        report.row("outer").total("alloc_bytes")))
        workload.finish()

    (fast_stepped, fast_bytes), (slow_stepped, slow_bytes) = results
    assert fast_stepped < slow_stepped
    assert fast_bytes == pytest.approx(slow_bytes, abs=4096)
