"""
Predicted gains beside those of really doing less work. They need two idle CPUs. The gaps between
the candidates are wide, and `make bench` measures the error more finely.
"""

import os
import statistics

import pytest

from harness import causal
from harness.build import WORKLOADS, build_c
from harness.lengths import longer_if_missed

pytestmark = [pytest.mark.alone,
              pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")]

TOLERANCE = 0.12


def profile(perfd, seconds, workload, *more, measure=("--progress", "round")):
    return perfd.perfctl.json("causal", "--pid", workload.pid, *measure, "--duration", seconds,
                              *more)


def real_gain(ranking, workload, shape, part, **options):
    """At the full speed-up, and timed in proportion to the profile's length."""
    return causal.real_gain(workload, causal.SHAPES[shape], part, 1.0, milliseconds=70,
                            turns=round(ranking["duration_ns"] / 1e9) * 3 // 4, **options)


def check(ranking, workload, shape, names=None, **options):
    """The order, and each candidate's gain at its full speed-up."""
    names = names or {part: part for part in causal.SHAPES[shape]}
    curves = causal.curves(ranking)
    assert [name for name in curves if name in names.values()] == list(names.values()), ranking
    errors = {part: curves[name][1.0] - real_gain(ranking, workload, shape, part, **options)
              for part, name in names.items()}
    assert statistics.mean(map(abs, errors.values())) <= TOLERANCE, (errors, ranking)


@pytest.mark.parametrize("shape", ["barrier", "pipeline", "lock", "crowd", "spawn", "pool",
                                   "ticking"])
@longer_if_missed
def test_windows(perfd, launch, seconds, shape):
    workload = causal.start(launch(build_c("causal.c")), shape)
    check(profile(perfd, seconds, workload), workload, shape)
    assert workload.ask("time", 0)["surprises"] == 0


@longer_if_missed
def test_a_long_queue_lends_no_progress(perfd, launch, seconds):
    """It holds more than one experiment takes, and would make all of the slow stage seem a gain."""
    workload = causal.start(launch(build_c("causal.c", "-DQUEUE_SLOTS=100")), "pipeline")
    ranking = profile(perfd, seconds, workload)
    assert causal.curves(ranking)["slow"][1.0] == pytest.approx(0.5, abs=0.15), ranking


@longer_if_missed
def test_a_sleep_is_delayed_too(perfd, launch, seconds):
    """Otherwise the reader would seem to keep up with any speed."""
    workload = causal.start(launch(build_c("causal.c")), "reading")
    ranking = profile(perfd, seconds, workload)
    assert causal.curves(ranking)["slow"][1.0] == pytest.approx(
        real_gain(ranking, workload, "reading", "slow"), abs=0.2)


@longer_if_missed
def test_latency(perfd, launch, seconds, tmp_path):
    workload = causal.start(launch(build_c("causal.c")), "request")
    ranking = profile(perfd, seconds, workload, "-o", tmp_path / "profile.coz",
                      measure=("--latency", "request"))
    check(ranking, workload, "request", measure="latency_ns")
    own = workload.ask("time", 75 * seconds)
    assert ranking["baseline_ns"] == pytest.approx(own["latency_ns"] / own["rounds"], rel=0.25)
    viewed = causal.coz_curves((tmp_path / "profile.coz").read_text())
    assert viewed["serve:0"] == pytest.approx(causal.curves(ranking)["serve"], abs=TOLERANCE)


@pytest.mark.parametrize("shape, dwarf", [("pipeline", 4), ("lock", 5)])
@longer_if_missed
def test_lines(perfd, launch, seconds, tmp_path, shape, dwarf):
    workload = causal.start(launch(build_c("causal.c", "-DWITHOUT_WINDOWS", f"-gdwarf-{dwarf}")),
                            shape)
    ranking = profile(perfd, seconds, workload, "--lines", "-o", tmp_path / "profile.coz")
    lines = [f"{WORKLOADS / 'causal.c'}:{line}" for line in causal.work_lines()]
    check(ranking, workload, shape, dict(zip(causal.SHAPES[shape], lines)))

    text = (tmp_path / "profile.coz").read_text()
    words = [word for word, _ in causal.read_coz(text)]
    assert words[0] == "startup" and {"runtime", "samples"} <= set(words)
    assert causal.coz_curves(text)[lines[0]] == pytest.approx(causal.curves(ranking)[lines[0]],
                                                              abs=TOLERANCE)


@longer_if_missed
def test_haskell_on_two_capabilities(perfd, launch, seconds, ghc):
    workload = launch(ghc.build("Causal.hs", "-threaded"), *ghc.event_flags, "+RTS", "-N2")
    check(profile(perfd, seconds, causal.start(workload, "barrier")), workload, "barrier")


@longer_if_missed
def test_the_table_and_a_thread_that_cannot_be_delayed(lone_perfctl, launch, seconds):
    workload = launch(build_c("causal.c"))
    workload.ask("start", "loner", 900, 100)
    text = lone_perfctl("causal", "--pid", workload.pid, "--progress", "round", "--duration",
                        seconds).stdout
    rows = [line.split() for line in text.splitlines() if line.startswith(("large", "small"))]
    assert [row[0] for row in rows] == ["large", "small"] and "+-" in "".join(rows[0])
    assert "a busy thread could not be delayed" in text


@longer_if_missed
def test_the_latency_of_a_window_that_ends_on_another_thread(perfd, launch, seconds, ghc):
    workload = launch(ghc.build("Causal.hs", "-threaded"), *ghc.event_flags, "+RTS", "-N2")
    workload.ask("start", "handover", 3000, 1000)
    ranking = profile(perfd, seconds, workload, measure=("--latency", "job"))
    assert "ends on another thread" in ranking["unavailable"]["job"]
    curves = causal.curves(ranking)
    assert list(curves) == ["long", "short"]
    assert curves["long"][1.0] == pytest.approx(0.7, abs=0.2)
