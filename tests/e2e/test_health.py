"""Pauses, the heap, live threads and open windows, against what the runtime and the kernel say."""

import os
import re
import socket
import time

import pytest

from harness import MS, TIMEOUT, wait_until
from harness.build import build_c
from harness.history import sql, stored
from harness.host import first_in_line
from test_http_windows import warp  # noqa: F401

pytestmark = pytest.mark.long


@pytest.fixture
def strip():
    """Nothing here uses symbols, so the harder case stands for both."""
    return True


def health(perfd, workload):
    return perfd.call("Threads", pid=workload.pid)["report"]["health"]


def fresh(perfd, workload):
    """With gauges that were read after this call began."""
    begun_ns = time.monotonic_ns()

    def read():
        passed_ns = time.monotonic_ns() - begun_ns
        now = health(perfd, workload)
        return max(now.get(age, passed_ns) for age in ("heap_age_ns", "threads_age_ns")) \
            < passed_ns and now

    return wait_until(read, "a new reading of the gauges")


def logged(path):
    """The lines of +RTS -S: live bytes, elapsed nanoseconds to the nearest ms, and generation."""
    lines = re.findall(r"^ *\d+ +\d+ +(\d+) +\S+ +(\S+) .*\(Gen: +(\d+)\)$", path.read_text(), re.M)
    return [(int(live), float(elapsed) * 1e9, int(gen)) for live, elapsed, gen in lines]


def check_against_the_runtime(perfd, launch, haskell, tmp_path, flags, rts, own_threads, oldest=1):
    log = tmp_path / "gc.log"
    # The runtime reads its clock just after the probe, so only it would see a preemption there.
    workload = launch(*haskell("Health.hs", *flags, rts=f"-S{log} {rts}"), preexec_fn=first_in_line)
    workload.ask("block", 300)
    workload.ask("keep", 200_000)
    workload.ask("major")
    before = len(logged(log))
    perfd.perfctl.attach(workload.pid, "--max-overhead", "off")
    first = health(perfd, workload)
    assert "live_bytes" not in first and "no major" in first["unavailable"]["live_bytes"]

    begun_ns = time.monotonic_ns()
    for command in ("pass 50", "allocate", "major", "block 20", "major", "kill 100", "allocate"):
        workload.ask(command)
    took_ns = time.monotonic_ns() - begun_ns
    now, lines = fresh(perfd, workload), logged(log)[before:]
    majors = [line for line in lines if line[2] == oldest]
    minors = [line for line in lines if line[2] != oldest]

    assert len(majors) >= 2 and len(minors) >= 20
    for name, own in (("gc_major_ns", majors), ("gc_minor_ns", minors)):
        assert now[name]["count"] == len(own) == sum(count for _, count in now[name]["histogram"])
        # A pause also holds the wait for the other capabilities, which the log leaves out.
        assert sum(max(0, line[1] - MS) for line in own) <= now[name]["total"] <= took_ns
    assert now["live_bytes"] == majors[-1][0]
    assert 0 < now["live_age_ns"] < time.monotonic_ns() - begun_ns
    assert now["heap_bytes"] == workload.ask("stats")["heap_bytes"]
    assert now["threads"] == 220 + own_threads
    assert (now["unavailable"], now["gc_unmeasured_ns"], now["gc_lost"]) == ({}, 0, 0)


@pytest.mark.matrix
def test_the_figures_are_the_runtimes(perfd, launch, haskell, tmp_path):
    # The main thread, the timer manager and an I/O manager for each capability.
    check_against_the_runtime(perfd, launch, haskell, tmp_path, ["-threaded"], "-N2 -qg", 4)


@pytest.mark.parametrize("flags, rts, own_threads, oldest", [
    pytest.param([], "-G3", 1, 2, id="three-generations"),
    pytest.param(["-threaded", "-dynamic"], "-c", 3, 1, id="shared")])
def test_other_runtimes(perfd, launch, haskell, tmp_path, flags, rts, own_threads, oldest):
    check_against_the_runtime(perfd, launch, haskell, tmp_path, flags, rts, own_threads, oldest)


def test_without_slices_every_pause_is_still_seen(start_perfd, launch, haskell, tmp_path):
    perfd = start_perfd(env={"PERFD_TEST_NO_SLICES": "1"})
    check_against_the_runtime(perfd, launch, haskell, tmp_path, ["-threaded"], "-N2", 4)


def test_pauses_that_the_guard_gave_up_are_said_to_be_missing(start_perfd, launch, ghc):
    perfd = start_perfd(env={"PERFD_TEST_NO_TRIALS": "1"})
    workload = launch(ghc.build("Health.hs"), "+RTS", "-T", "-A8k", "-RTS")
    perfd.perfctl("attach", "--pid", workload.pid, as_typed=True)
    workload.ask("major")
    assert health(perfd, workload)["live_bytes"]

    def allocate():
        workload.ask("allocate")
        return "collections" in perfd.traced(workload.pid)["without"]

    wait_until(allocate, "the guard to give up the collections")
    before, begun_ns = health(perfd, workload), time.monotonic_ns()
    workload.ask("major")
    workload.ask("block", 10)
    passed_ns, now = time.monotonic_ns() - begun_ns, fresh(perfd, workload)
    text = " ".join(perfd.perfctl("threads", "--pid", workload.pid).stdout.split())
    later = perfd.perfctl.json("threads", "--pid", workload.pid, "--duration", "50ms",
                               as_typed=True)["health"]

    assert now["gc_major_ns"] == before["gc_major_ns"] and now["threads"] == 11
    assert now["gc_unmeasured_ns"] - before["gc_unmeasured_ns"] >= passed_ns
    assert "GC pauses were not measured for" in text
    assert "Not known: live bytes (collections were not probed" in text
    assert "gc_major_ns" not in later and "not probed" in later["unavailable"]["gc_pauses"]


def test_without_probes_the_gauges_stay_and_the_rest_says_why(start_perfd, launch, haskell):
    perfd = start_perfd(env={"PERFD_TEST_NO_COLLECTIONS": "1", "PERFD_TEST_NO_FORKS": "1"})
    workload = launch(*haskell("Health.hs", "-threaded"))
    perfd.perfctl.attach(workload.pid)
    for command in ("block 5000", "major", "kill 1000", "churn"):
        workload.ask(command)
    now = fresh(perfd, workload)

    assert now["threads"] == 4000 + 4 and now["heap_bytes"] > 4000 * 1024
    assert set(now["unavailable"]) == {"gc_pauses", "live_bytes"}
    assert not {"gc_minor_ns", "gc_major_ns", "live_bytes"} & set(now)


def test_the_non_moving_collector_has_pauses_and_a_size(perfd, traced, haskell):
    workload = traced(*haskell("Health.hs", "-threaded", rts="-xn"))
    workload.ask("allocate")
    workload.ask("major")
    wait_until(lambda: "heap_bytes" in health(perfd, workload), "the first reading")
    now = health(perfd, workload)

    assert now["gc_major_ns"]["count"] and now["gc_minor_ns"]["count"]
    for name in ("live_bytes", "threads"):
        assert name not in now and "non-moving" in now["unavailable"][name]


def test_open_windows_by_tag(perfd, traced, haskell):
    workload = traced(*haskell("Health.hs", "-threaded"))
    before_ns = time.monotonic_ns()
    workload.ask("stick", 1, "pay")
    after_ns = time.monotonic_ns()
    for command in ("stick 2 pay", "stick 1 look", "stick 1 gone", "kill 1", "pass 1"):
        workload.ask(command)
    asked_ns = time.monotonic_ns()
    rows = {row["tag"]: row for row in perfd.call("Totals", pid=workload.pid)["health"]["open"]}

    assert {tag: row["count"] for tag, row in rows.items()} == {"pay": 3, "look": 1}
    assert asked_ns - after_ns <= rows["pay"]["oldest_ns"] <= time.monotonic_ns() - before_ns


def service(perfd):
    [shop] = perfd.call("Services")["services"]
    return shop["health"]


def kept(perfd):
    return perfd.call("History", unit="shop")["report"]["health"]


def test_a_service_and_its_history_outlast_their_processes(keeper, launch, stage, haskell, state):
    perfd = keeper()
    program, *arguments = haskell("Health.hs", "-threaded")
    program = stage.put("app", program)
    workloads, own = [launch(program, *arguments) for _ in range(2)], []
    for workload, count in zip(workloads, (2, 5)):
        perfd.wait_attached(workload.pid)
        for command in (f"stick {count} pay", f"keep {count}0000", "major"):
            workload.ask(command)
        own.append(fresh(perfd, workload))
        kept(perfd)
    majors = [sum(one["gc_major_ns"][key] for one in own) for key in ("count", "total")]

    def check(now, open_count):
        assert [now["gc_major_ns"][key] for key in ("count", "total")] == majors
        assert (now["threads"], now["live_bytes"]) == (5 + 3, own[1]["live_bytes"])
        assert [(row["tag"], row["count"]) for row in now["open"]] == [("pay", open_count)]

    check(service(perfd), 7)
    for workload in workloads:
        workload.kill()
    wait_until(lambda: "threads" not in service(perfd), "the processes' end")
    assert service(perfd)["gc_major_ns"]["total"] == majors[1] and not service(perfd)["open"]
    check(kept(perfd), 5)
    assert sql(state, "SELECT sum(count) FROM pauses WHERE major") == [(majors[0],)]


def test_a_native_program_has_its_os_threads_and_no_heap(perfd, traced):
    workload = traced(build_c("outliers.c"))
    now = health(perfd, workload)

    assert now == {"threads": len(os.listdir(f"/proc/{workload.pid}/task")), "threads_age_ns": 0,
                   "open": [], "unavailable": {}}


def test_a_released_history_has_none(keeper, state):
    stored(state)
    old = keeper().call("History", unit="shop")["report"]

    assert old["windows"] and old["health"]["open"] == []
    assert set(old["health"]["unavailable"]) == {"open", "threads"}


def test_hours_without_health_count_as_unmeasured(keeper, launch, stage, ghc, state):
    stored(state)
    [(old_ns,)] = sql(state, "SELECT sum(traced_ns) FROM periods")
    perfd = keeper()
    workload = launch(stage.put("app", ghc.build("Health.hs")))
    perfd.wait_attached(workload.pid)
    workload.ask("major")
    both = kept(perfd)

    assert both["gc_major_ns"]["count"] == 1
    assert both["gc_unmeasured_ns"] == old_ns + health(perfd, workload)["gc_unmeasured_ns"]


def test_a_request_without_an_answer_is_open(perfd, warp):  # noqa: F811
    server = warp()
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as client:
        sent_ns = time.monotonic_ns()
        client.sendall(b"GET /work/5000 HTTP/1.1\r\nHost: a\r\n\r\n")
        [row] = wait_until(lambda: health(perfd, server)["open"], "the request")

        assert (row["tag"], row["count"]) == ("GET /work/:id", 1)
        assert 0 < row["oldest_ns"] <= time.monotonic_ns() - sent_ns
