"""The budget of kernel memory, against the maps that the kernel lists for perfd."""

import re
from pathlib import Path

import pytest

from harness import wait_until
from harness.build import build_c

pytestmark = pytest.mark.service

MIB = 1 << 20
HASH, RING = 1, 27


def map_bytes(perfd):
    """Of rings, and of the buckets of maps that grow."""
    total = 0
    for path in Path(f"/proc/{perfd.pid}/fdinfo").iterdir():
        try:
            fields = {name: int(value, 0) for name, value in re.findall(
                r"(map_type|map_flags|max_entries):\s+(\w+)", path.read_text())}
        except FileNotFoundError:
            continue
        if fields.get("map_type") == RING:
            total += fields["max_entries"]
        elif fields.get("map_type") == HASH and fields["map_flags"]:
            total += 16 * fields["max_entries"]
    return total


def test_processes_get_less_and_then_nothing(start_perfd, launch, ghc):
    perfd = start_perfd(config="[daemon]\nkernel-memory = 6M\n")
    perfctl = perfd.perfctl
    first, *others, last = (launch(ghc.build("Crowd.hs"), *ghc.event_flags) for _ in range(7))
    perfctl.attach(first.pid)
    before = map_bytes(perfd)
    # The first took 2 MiB for its ring and 2 for its threads, and the others take 384 KiB each.
    for workload in others:
        perfctl.attach(workload.pid)
    assert 0 < map_bytes(perfd) - before <= 2 * MIB
    refusal = perfctl("attach", "--pid", last.pid, status=1).stderr
    assert f"no room for process {last.pid}" in refusal and "kernel-memory" in refusal

    others[0].ask("crowd", 9000)
    report = perfctl.windows(others[0].pid)
    assert report["anomalies"]["lost"] > 0
    assert any("at most 8192 live Haskell threads" in note for note in report["notes"])

    for workload in first, *others:
        perfctl.detach(workload.pid)
    wait_until(lambda: map_bytes(perfd) == before - 4 * MIB, "the maps to go")
    perfctl.attach(last.pid)
    assert map_bytes(perfd) == before


@pytest.mark.parametrize("command", [["profile", "--wall"], ["causal", "--progress", "w"]],
                         ids=lambda command: command[0])
def test_a_profile_is_counted(start_perfd, launch, command):
    perfd = start_perfd(config="[daemon]\nkernel-memory = 1M\n")
    workload = launch(build_c("load.c"))
    refusal = perfd.perfctl(*command, "--pid", workload.pid, "--duration", "10ms", status=1).stderr
    assert re.search("no room for a (causal )?profile in perfd's 1 MiB", refusal)

    perfd.reload("[daemon]\nkernel-memory = 1G\n")
    done = perfd.perfctl(*command, "--pid", workload.pid, "--duration", "10ms", status=None)
    assert "no room" not in done.stderr and "refused" not in done.stderr

    def only_the_ring_is_left():
        message = perfd.perfctl(*command, "--pid", workload.pid, "--duration", "10ms", status=1)
        return "of which 0 MiB are in use" in " ".join(message.stderr.split())

    perfd.reload("[daemon]\nkernel-memory = 1M\n")
    wait_until(only_the_ring_is_left, "the profile to give its memory back")
