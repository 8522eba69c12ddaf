"""
Predicted gains beside those of really doing less work. They need two idle CPUs. The gaps between
the candidates are wide, and `make bench` measures the error more finely.
"""

import json
import os
import statistics

import pytest

from harness import causal
from harness.build import WORKLOADS, build_c

pytestmark = [pytest.mark.alone,
              pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")]

SECONDS = 10  # of a profile, at which its noise is well under the tolerance
TOLERANCE = 0.12
RARE_COLLECTIONS = ["+RTS", "-N2", "-A16m"]


def profile(perfd, workload, *more, measure=("--progress", "round"), seconds=SECONDS):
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
def test_windows(perfd, launch, shape):
    workload = causal.start(launch(build_c("causal.c")), shape)
    check(profile(perfd, workload), workload, shape)
    assert workload.ask("time", 0)["surprises"] == 0


def test_functions_of_a_program_without_markers(perfd, launch):
    workload = causal.start(launch(build_c("causal.c", "-DWITHOUT_MARKERS")), "barrier")
    ranking = profile(perfd, workload, *causal.FUNCTIONS, measure=("--progress", "end_round"),
                      seconds=8)
    check(ranking, workload, "barrier", {"long": "first_part", "short": "second_part"})


def test_the_requests_of_a_route(perfd, launch):
    workload = causal.start(launch(build_c("causal.c")), "web")
    ranking = profile(perfd, workload, "--http", measure=("--progress", "GET /items/:id"),
                      seconds=8)
    check(ranking, workload, "web")
    assert workload.ask("time", 0)["surprises"] == 0


def test_a_long_queue_lends_no_progress(perfd, launch):
    """It holds more than one experiment takes, and would make all of the slow stage seem a gain."""
    workload = causal.start(launch(build_c("causal.c", "-DQUEUE_SLOTS=100")), "pipeline")
    ranking = profile(perfd, workload)
    assert causal.curves(ranking)["slow"][1.0] == pytest.approx(0.5, abs=0.15), ranking


def test_a_sleep_is_delayed_too(perfd, launch):
    """Otherwise the reader would seem to keep up with any speed."""
    workload = causal.start(launch(build_c("causal.c")), "reading")
    ranking = profile(perfd, workload)
    assert causal.curves(ranking)["slow"][1.0] == pytest.approx(
        real_gain(ranking, workload, "reading", "slow"), abs=0.2)


def test_latency(perfd, launch, tmp_path):
    workload = causal.start(launch(build_c("causal.c")), "request")
    ranking = profile(perfd, workload, "-o", tmp_path / "profile.coz",
                      measure=("--latency", "request"))
    check(ranking, workload, "request", measure="latency_ns")
    own = workload.ask("time", 75 * SECONDS)
    assert ranking["baseline_ns"] == pytest.approx(own["latency_ns"] / own["rounds"], rel=0.25)
    viewed = causal.coz_curves((tmp_path / "profile.coz").read_text())
    assert viewed["serve:0"] == pytest.approx(causal.curves(ranking)["serve"], abs=TOLERANCE)


@pytest.mark.parametrize("shape, dwarf", [("pipeline", 4), ("lock", 5)])
def test_lines(perfd, launch, tmp_path, shape, dwarf):
    workload = causal.start(launch(build_c("causal.c", "-DWITHOUT_WINDOWS", f"-gdwarf-{dwarf}")),
                            shape)
    ranking = profile(perfd, workload, "--lines", "-o", tmp_path / "profile.coz")
    lines = [f"{WORKLOADS / 'causal.c'}:{line}" for line in causal.work_lines()]
    check(ranking, workload, shape, dict(zip(causal.SHAPES[shape], lines)))

    text = (tmp_path / "profile.coz").read_text()
    words = [word for word, _ in causal.read_coz(text)]
    assert words[0] == "startup" and {"runtime", "samples"} <= set(words)
    assert causal.coz_curves(text)[lines[0]] == pytest.approx(causal.curves(ranking)[lines[0]],
                                                              abs=TOLERANCE)


def test_haskell_on_two_capabilities(perfd, launch, ghc):
    workload = launch(ghc.build("Causal.hs", "-threaded"), *ghc.event_flags, *RARE_COLLECTIONS)
    check(profile(perfd, causal.start(workload, "barrier")), workload, "barrier")


@pytest.mark.parametrize("collector", [[], ["-qg"]], ids=["parallel", "sequential"])
def test_frequent_collections_give_the_real_gain_or_none(perfd, launch, ghc, collector):
    workload = launch(ghc.build("Causal.hs", "-threaded"), *ghc.event_flags, "+RTS", "-N2",
                      "-A128k", *collector)
    causal.start(workload, "barrier")
    ranking = json.loads(perfd.perfctl(*causal.arguments(workload, "--json", duration=8),
                                       status=None).stdout)
    curves = causal.curves(ranking)

    for part in causal.SHAPES["barrier"]:
        if part in curves:
            assert curves[part][1.0] == pytest.approx(
                real_gain(ranking, workload, "barrier", part), abs=0.05), ranking
        else:
            assert "collections are too frequent" in ranking["unavailable"][part]
            assert "+RTS -A" in " ".join(ranking["notes"])


def test_the_table_and_a_thread_that_cannot_be_delayed(lone_perfctl, launch):
    workload = launch(build_c("causal.c"))
    workload.ask("start", "loner", 900, 100)
    text = lone_perfctl("causal", "--pid", workload.pid, "--progress", "round", "--duration",
                        SECONDS).stdout
    rows = [line.split() for line in text.splitlines() if line.startswith(("large", "small"))]
    assert [row[0] for row in rows] == ["large", "small"] and "+-" in "".join(rows[0])
    assert "a busy thread could not be delayed" in text


def test_the_latency_of_a_window_that_ends_on_another_thread(perfd, launch, ghc):
    workload = launch(ghc.build("Causal.hs", "-threaded"), *ghc.event_flags, *RARE_COLLECTIONS)
    workload.ask("start", "handover", 3000, 1000)
    ranking = profile(perfd, workload, measure=("--latency", "job"))
    assert "ends on another thread" in ranking["unavailable"]["job"]
    curves = causal.curves(ranking)
    assert list(curves) == ["long", "short"]
    assert curves["long"][1.0] == pytest.approx(0.7, abs=0.2)
