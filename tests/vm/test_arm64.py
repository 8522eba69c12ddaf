"""An arm64 build on QEMU's PMU, which has seven counters and counts instructions exactly."""

import json
import subprocess

import pytest
from pytest import approx

from harness import ROOT, wait_until
from harness.build import C_FLAGS
from machines import arm64
from machines.guest import ARM64, Guest, Session

OLD_HELPER = "PERFD_OLD_COUNTER_HELPER=1"
MILLION = 1_000_000
# r8 is instructions by its number, and r11 cycles.
TWELVE = [name + mode for mode in (":u", "", ":k")
          for name in ("instructions", "cycles", "r8", "r11")]


@pytest.fixture(scope="module")
def archive():
    return arm64.ARCHIVE


@pytest.fixture(scope="module")
def image():
    haskell, events = arm64.system() / "usr/bin/HsColour", arm64.BUILD / "events"
    subprocess.run([arm64.CC, *C_FLAGS, "-o", events, "tests/vm/workloads/events.c"],
                   cwd=ROOT, check=True)
    return arm64.image_with({"events": events, "HsColour": haskell}).pack()


@pytest.fixture(scope="module")
def guest(archive, image):
    with Guest(ARM64, archive.kernel("linux-image-cloud-arm64"), image) as guest:
        yield guest
        assert guest.kernel_faults() == []


def loop(session, events, windows, *instructions):
    """Returns the report, and each thread's row with the instructions that it must have run."""
    session.perfctl("attach", "--events", ",".join(events))
    threads = session.ask("loops", "loop", windows, *instructions)
    report = session.windows()
    return report, [(report.row("loop", id=thread), windows * each)
                    for thread, each in zip(threads, instructions)]


def check_two_threads(guest, environment=""):
    with Session(guest, "events", environment) as session:
        report, rows = loop(session, ["instructions:u", "cycles:u", "r8:u", "context-switches"],
                            3, 10 * MILLION, 30 * MILLION)
        table = session.perfctl("windows").stdout
    assert report["unavailable"] == {}
    for row, instructions in rows:
        assert row.total("context-switches") >= 3, "the threads did not interleave"
        for metric, truth in [("instructions:u", instructions), ("r8:u", instructions),
                              ("cycles:u", 2 * instructions)]:
            print(metric, truth, row.total(metric))
            assert row.stat(metric, "count") == 3
            for extreme in ("min", "max"):
                assert row.stat(metric, extreme) == approx(truth / 3, rel=0.0001)
            assert "counted_share" not in row["metrics"][metric]
    assert "IPC" in table and "0.50" in table


def test_two_threads_on_the_newest_kernel(archive, image):
    """This comes before the other guest boots, as under -icount an idle guest takes a core."""
    with Guest(ARM64, archive.kernel("linux-image-6.12-cloud-arm64"), image) as guest:
        check_two_threads(guest)
        assert guest.kernel_faults() == []


@pytest.mark.parametrize("environment", ["", OLD_HELPER], ids=["best-helper", "old-helper"])
def test_two_threads_on_one_cpu_get_their_own_instructions(guest, environment):
    check_two_threads(guest, environment)


def test_user_and_kernel_mode_add_up(guest):
    with Session(guest, "events") as session:
        session.perfctl("attach", "--events", "instructions,instructions:u,instructions:k")
        session.ask("touch", "touch", 5000)
        row = session.windows().row("touch")
    assert row.total("instructions:k") > 10 * row.total("instructions:u") > 0
    assert row.total("instructions:u") + row.total("instructions:k") == approx(
        row.total("instructions"), rel=0.001)


def test_more_events_than_counters_are_scaled_and_flagged(guest):
    with Session(guest, "events") as session:
        report, rows = loop(session, TWELVE, 2, 100 * MILLION, 300 * MILLION)
        table = session.perfctl("windows", "--metric", "instructions:u")
    for row, instructions in rows:
        for metric, truth in [("instructions:u", instructions), ("r8:u", instructions),
                              ("cycles:u", 2 * instructions), ("r11:u", 2 * instructions)]:
            print(metric, truth, row.total(metric), row.stat(metric, "counted_share"))
            assert row.total(metric) == approx(truth, rel=0.01)
            assert 0.1 < row.stat(metric, "counted_share") < 0.95
        assert row.stat("instructions:u", "counted_share") == approx(
            row.stat("cycles:u", "counted_share"), abs=0.001), "they are not one group"
    assert "scaled" in table.stdout + table.stderr


def test_a_counter_that_missed_a_window_is_not_zero(guest):
    """Seven counters cannot serve twelve events, and these windows end before the next turn."""
    with Session(guest, "events") as session:
        session.perfctl("attach", "--events", ",".join(TWELVE))
        session.ask("touch", "short", 1)
        report = session.windows()
    row = report.row("short")
    missed = {name for name in TWELVE if name not in row["metrics"]}
    assert missed and missed == set(report["unavailable"])
    assert all(row.total(name) > 0 for name in set(TWELVE) - missed)


def test_without_times_what_does_not_fit_is_unavailable(guest):
    with Session(guest, "events", OLD_HELPER) as session:
        report, rows = loop(session, TWELVE, 1, 10 * MILLION, 30 * MILLION)
    assert list(report["unavailable"]) == TWELVE[7:]
    assert all("no hardware counter is free" in text for text in report["unavailable"].values())
    for row, instructions in rows:
        assert row.total("instructions:u") == approx(instructions, rel=0.0001)
        assert not set(TWELVE[7:]) & set(row["metrics"])


def test_events_that_are_missing_or_stand_still_have_reasons(guest):
    """QEMU offers the stall events, and never advances them."""
    reasons = {"cache-misses": "this CPU does not count this event",
               "L1-dcache-load-misses": "this CPU does not count this event",
               "stalled-cycles-backend": "stands still"}
    with Session(guest, "events") as session:
        report, rows = loop(session, ["instructions:u", *reasons], 1, MILLION, MILLION)
        events = json.loads(guest.run("perfctl", "events", "--json").stdout)["events"]
    listed = {event["name"]: event for event in events}
    assert listed["cycles"]["available"] and listed["instructions"]["available"]
    for name, words in reasons.items():
        assert words in report["unavailable"][name]
        assert (listed[name]["available"], listed[name]["reason"]) == (
            False, report["unavailable"][name])
        assert all(name not in row["metrics"] and "instructions:u" in row["metrics"]
                   for row, _ in rows)


def test_doctor_finds_the_pmu(guest):
    checks = json.loads(guest.run("perfctl", "doctor", "--json").stdout)["checks"]
    # Linux 6.1 has no tracepoints on sockets, and on arm64 no fentry programs either.
    assert {check["name"]: check["state"] for check in checks if check["state"] != "ok"} \
        == {"HTTP": "warning"}
    assert "armv8" in next(check for check in checks if check["name"] == "PMU")["detail"]


def test_a_runtime_that_llvm_compiled_is_refused(guest):
    with Session(guest, "sh -c 'echo ready; exec HsColour >/dev/null'") as session:
        wait_until(lambda: "(HsColour) S" in guest.shell("cat /proc/$workload/stat").stdout,
                   "HsColour to wait for its input")
        errors = session.perfctl("attach", status=1).stderr
    assert "Haskell" in errors and "GHC 9.6 to" in errors


def test_stacks_are_sampled_on_a_hardware_counter_and_when_blocked(guest):
    with Session(guest, "events") as session:
        blocked = session.perfctl("profile", "--wall", "--duration", "100ms", "--format", "folded")
        guest.shell(f"perfctl profile --pid {session.pid} --event instructions:u --interval 1ms "
                    "--window loop --json >/run/profile 2>/run/said & profiler=$!; "
                    "until grep -q profiling /run/said; do kill -0 $profiler || break; sleep 0.1; "
                    "done; cat /run/said; kill -0 $profiler")
        session.ask("loops", "loop", 4, 50 * MILLION, 50 * MILLION)
        table = json.loads(guest.shell("kill $profiler; wait $profiler; cat /run/profile").stdout)
    assert all(";main;" in line and ";[blocked] " in line for line in blocked.stdout.splitlines())
    assert blocked.stdout and table["weight"] == approx(400 * MILLION, rel=0.1)
    assert "run_looper" in [row["name"] for row in table["functions"]]
