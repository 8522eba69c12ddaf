"""perfd killed, doubled, stopped and flooded, and damaged files."""

import contextlib
import json
import os
import signal
import struct
import subprocess

import pytest

from harness import PERFD, TIMEOUT, wait_until
from harness.build import build_c
from harness.host import children_of, files_with_changed_code, main_thread_state
from harness.isolation import ALICE
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.service


def state_file(perfd):
    return perfd.socket.with_name(f"{perfd.socket.name}.state")


def end_flood(workload):
    """Returns the number of its windows."""
    count = workload.ask("windows", "none", 0)["count"]
    workload.receive()
    return count


@contextlib.contextmanager
def stopped(perfd):
    perfd.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: main_thread_state(perfd.pid) == "T", "perfd to stop")
        yield
    finally:
        perfd.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_restart_under_load_restores_rules_and_attaches(start_perfd, launch, stage, end):
    ruled = launch(stage.put("app"))
    manual, detached, measured, ended = (launch(build_c("service.c")) for _ in range(4))
    perfd = start_perfd(config=stage.rule())
    options = {"events": "minor-faults,cpu-clock:u", "whole_process": True, "max_overhead": 99.5}
    before = perfd.call("Attach", pid=manual.pid, options=options)["process"]
    perfd.call("Attach", pid=ended.pid)
    perfd.call("Attach", pid=detached.pid)
    perfd.call("Detach", pid=detached.pid)
    with perfd.connect() as connection:
        connection.call("Measure", pid=measured.pid)
        ruled.ask("flood", "old")
        wait_until(lambda: perfd.traced(ruled.pid)["markers"], "the flood")
        getattr(perfd, end)()

    for workload in (ruled, manual, measured):
        wait_until(lambda: not files_with_changed_code(workload.pid), "the probes to go")
    assert end_flood(ruled) > 0
    assert perfd.socket.exists() == (end == "kill")
    ended.finish()
    perfd.start_again()

    assert {process["pid"]: process["rule"] for process in perfd.call("Status")["processes"]} \
        == {ruled.pid: "test", manual.pid: None}
    assert all(perfd.traced(manual.pid)[name] == before[name] for name in options)
    for workload in (ruled, manual):
        workload.ask("windows", "new", 3)
        assert perfd.report(workload.pid).counts() == {"new": 3}
    perfd.call("Detach", pid=manual.pid)
    assert not state_file(perfd).exists()


@pytest.mark.matrix
@pytest.mark.parametrize("method", ["Attach", "Measure"])
def test_the_next_perfd_puts_the_ghc_flag_back(perfd, launch, ghc, method):
    workload = launch(ghc.build("Basic.hs", "-threaded", strip=True))
    with perfd.connect() as connection:
        connection.call(method, pid=workload.pid, options={"enable_ghc_events": True})
        for undo in children_of(perfd.pid):
            os.kill(undo, signal.SIGKILL)
        perfd.kill()
    assert workload.ask("events-flag") == (ghc.version >= (9, 12))
    perfd.start_again()
    if method == "Attach":
        workload.ask("spin", "w", 3, 0)
        assert perfd.report(workload.pid).counts() == {"w": 3}
        perfd.call("Detach", pid=workload.pid)

    wait_until(lambda: workload.ask("events-flag") == 0, "the flag to be put back")
    wait_until(lambda: not state_file(perfd).exists(), "the state to go")
    workload.finish()


@pytest.mark.matrix
def test_the_next_perfd_takes_over_the_ghc_flag_of_a_rule(start_perfd, launch, stage, ghc):
    workload = launch(stage.put("app", ghc.build("Basic.hs", "-threaded", strip=True)))
    perfd = start_perfd(config=stage.rule(enable_ghc_events="yes"))
    perfd.wait_attached(workload.pid)
    perfd.kill()
    perfd.start_again()
    workload.ask("spin", "w", 3, 0)
    assert perfd.report(workload.pid).counts() == {"w": 3}
    perfd.stop()
    assert workload.ask("events-flag") == 0

    perfd.config.write_text("")
    perfd.start_again()
    wait_until(lambda: not state_file(perfd).exists(), "the state to go")
    assert workload.ask("events-flag") == 0


def test_a_restart_gives_a_manual_attach_no_option_of_a_rule(perfd, traced, stage):
    workload = traced(stage.put("app"))
    perfd.reload(stage.rule(max_overhead=5))
    perfd.kill()
    perfd.start_again()
    entry = perfd.traced(workload.pid)
    assert (entry["rule"], entry.get("max_overhead")) == (None, None)


def test_a_state_that_cannot_be_trusted_is_ignored(perfd, traced):
    workload = traced(build_c("service.c"))
    path = state_file(perfd)
    text = path.read_text()
    state = json.loads(text)
    entry, = state["processes"]
    assert (entry["pid"], entry["owner"], path.stat().st_mode & 0o077) == (workload.pid, 0, 0)

    for spoil in (lambda: path.write_text(json.dumps({**state, "boot_id": "another"})),
                  lambda: path.write_text(text[:-5]), lambda: path.chmod(0o666),
                  lambda: os.chown(path, ALICE, ALICE)):
        perfd.kill()
        path.unlink(missing_ok=True)
        path.write_text(text)
        spoil()
        perfd.start_again()
        assert perfd.traced(workload.pid) is None
    assert perfd.log().count("not restoring") == 3


def test_a_private_daemon_keeps_no_state_and_applies_no_rule(launch, stage, lone_perfctl):
    ruled, manual = launch(stage.put("app")), launch(build_c("service.c"))
    config = stage.directory / "perfd.conf"
    config.write_text(stage.rule())
    private = launch(PERFD, "--private", "--socket", lone_perfctl.socket, "--config", config)
    lone_perfctl.attach(manual.pid)

    assert list(lone_perfctl.socket.parent.iterdir()) == [lone_perfctl.socket]
    assert lone_perfctl.socket.stat().st_mode & 0o077 == 0
    assert not files_with_changed_code(ruled.pid)
    private.kill()


def test_a_second_perfd_refuses_a_live_socket(perfd, traced):
    workload = traced(build_c("service.c"))
    state = state_file(perfd).read_bytes()
    second = subprocess.run(perfd.command, text=True, capture_output=True, timeout=TIMEOUT)

    assert second.returncode == 1
    assert f"already running on {perfd.socket}" in second.stderr
    assert state_file(perfd).read_bytes() == state
    workload.ask("windows", "w", 3)
    assert perfd.report(workload.pid).counts() == {"w": 3}


def assert_all_accounted_for(report, markers):
    anomalies = report["anomalies"]
    assert 2 * sum(report.counts().values()) + sum(anomalies.values()) \
        + sum(tag.get("late_ends", 0) for tag in report["tags"]) == markers, anomalies


def cheapest_ns(batches):
    return min(own["cpu_ns"] for own in batches)


def test_a_flood_while_perfd_is_stopped(perfd, traced):
    flooder, neighbour = traced(build_c("service.c")), traced(build_c("service.c"))
    batch, batches = 2000, 150
    with_room = [flooder.ask("windows", "w", batch) for _ in range(3)]
    with stopped(perfd):
        flooder.ask("starts", 0, 1)
        flood = [flooder.ask("windows", "w", batch) for _ in range(batches)]
        neighbour.ask("windows", "n", batch)
    assert perfd.report(flooder.pid)["anomalies"]["lost"] > batch * batches
    flooder.ask("windows", "after", 5)
    report = perfd.report(flooder.pid)

    assert_all_accounted_for(report, 2 * batch * (3 + batches) + 1 + 10)
    assert report.counts()["after"] == 5
    assert cheapest_ns(flood[-100:]) < 1.5 * cheapest_ns(with_room)
    report = perfd.report(neighbour.pid)
    assert (report.counts(), report["anomalies"]) == ({"n": batch}, NO_ANOMALIES)


def test_haskell_threads_whose_ends_are_lost_still_end(perfd, perfctl, traced, ghc):
    workload = traced(ghc.build("Load.hs", "-threaded"), *ghc.event_flags)
    with stopped(perfd):
        workload.ask("threads", 20_000)
    report, threads = perfd.report(workload.pid), perfctl.threads(workload.pid)

    assert report["anomalies"]["lost"] > 20_000
    assert_all_accounted_for(report, 2 * 20_000)
    assert threads["total"]["slices"] >= 20_000
    # Live threads would be listed singly up to 8,192, and ended ones are up to 2,048.
    assert len(threads["threads"]) < 2100


def test_a_neighbour_of_a_flood_loses_nothing(perfd, traced):
    flooder, neighbour = traced(build_c("service.c")), traced(build_c("service.c"))
    flooder.ask("flood", "w")
    for sent in range(1000, 21_000, 1000):
        with stopped(perfd):
            neighbour.ask("windows", "n", 1000)
        report = perfd.report(neighbour.pid)
        assert (report.counts(), report["anomalies"]) == ({"n": sent}, NO_ANOMALIES)
    windows = end_flood(flooder)
    flooder.finish()
    perfd.wait_state(flooder.pid, "ended")
    assert_all_accounted_for(perfd.report(flooder.pid), 2 * windows)


def patched(elf, offset, layout, value):
    field = struct.pack(layout, value)
    return elf[:offset] + field + elf[offset + len(field):]


def damaged_copies(elf):
    note = elf.index(b"stapsdt\0") - 12
    return {"header-only": elf[:64], "half": elf[:len(elf) // 2],
            "segments-beyond": patched(elf, 32, "<Q", 1 << 62),
            "sections-beyond": patched(elf, 40, "<Q", (1 << 64) - 8),
            "many-segments": patched(elf, 56, "<H", 0xfffe),
            "long-note": patched(elf, note + 4, "<I", 0xfffffff0),
            "marker-astray": patched(elf, note + 20, "<B", elf[note + 20] ^ 1)}


def test_a_damaged_elf_file_is_named_and_harms_nothing(perfd, perfctl, launch, stage):
    elf = build_c("plugin.c", "-shared", "-fPIC").read_bytes()
    for name, content in damaged_copies(elf).items():
        path = stage.directory / name
        path.write_bytes(content)
        workload = launch(build_c("service.c"))
        workload.ask("map", path)
        perfctl.attach(workload.pid)
        workload.ask("windows", "w", 3)
        report = perfd.report(workload.pid)
        assert report.counts() == {"w": 3}
        assert any(name in note for note in report["notes"]), (name, report["notes"])
        workload.finish()

    workload = launch(build_c("service.c", "-DPERFMARK_DISABLE"))
    workload.ask("map", stage.directory / "segments-beyond")
    assert "damaged ELF" in perfctl("attach", "--pid", workload.pid, status=1).stderr
