"""The flag that --enable-ghc-events sets, when memory is slow and when perfd or perfctl dies."""

import os
import select
import signal
from pathlib import Path

import pytest

from harness import PERFCTL, TIMEOUT, wait_until
from harness.build import build_c
from harness.host import children_of

pytestmark = pytest.mark.matrix

ENABLE = {"enable_ghc_events": True}


@pytest.fixture
def program(ghc):
    if ghc.version < (9, 12):
        pytest.skip("the flag gates traceEventIO from GHC 9.12")
    return ghc.build("Basic.hs", "-threaded", strip=True)


@pytest.fixture
def gated(launch, program):
    return launch(program)


def child_named(pid, name):
    child, = (child for child in children_of(pid)
              if Path(f"/proc/{child}/comm").read_text() == f"{name}\n")
    return child


def test_a_killed_service_leaves_no_flag(gated, launch, program, ghc, perfd):
    """A flag that the program set for itself stays."""
    second, logging = launch(program), launch(program, *ghc.event_flags)
    for workload in gated, logging, second:
        perfd.call("Attach", pid=workload.pid, options=ENABLE)
        assert workload.ask("events-flag") == 1
    undo, = children_of(perfd.pid)
    ended = os.pidfd_open(undo)
    perfd.kill()

    assert select.select([ended], [], [], TIMEOUT)[0], "perfd-undo stays"
    os.close(ended)
    assert [workload.ask("events-flag") for workload in (gated, logging, second)] == [0, 1, 0]


@pytest.mark.parametrize("victims", [["perfd"], ["perfctl"], ["perfd", "perfctl"]], ids="+".join)
@pytest.mark.parametrize("command", ["windows", "run"])
def test_a_killed_private_pair_leaves_no_flag(program, launch, lone_perfctl, command, victims):
    env = {"TMPDIR": str(lone_perfctl.socket.parent), "PERFD_SOCKET": str(lone_perfctl.socket)}
    if command == "run":
        workload = launch(PERFCTL, "run", "--enable-ghc-events", "--", program, env=env)
        client = workload.pid
    else:
        workload = launch(program)
        client = lone_perfctl.start("windows", "--pid", workload.pid, "--enable-ghc-events",
                                    env=env).pid
    wait_until(lambda: workload.ask("events-flag") == 1, "the flag to be set")
    pids = {"perfctl": client, "perfd": child_named(client, "perfd")}
    for victim in victims:
        os.kill(pids[victim], signal.SIGKILL)

    wait_until(lambda: workload.ask("events-flag") == 0, "the flag to be cleared")


def test_perfd_answers_while_the_flag_is_slow_to_reach(gated, start_perfd, tmp_path):
    hold = tmp_path / "hold"
    perfd = start_perfd(env={"LD_PRELOAD": str(build_c("held_memory.c", "-shared", "-fPIC")),
                             "HELD_MEMORY": str(hold)})
    with perfd.connect() as connection:
        for method, options, flag in ("Attach", {"options": ENABLE}, 1), ("Detach", {}, 0):
            hold.touch()
            try:
                connection.send(method, pid=gated.pid, **options)
                wait_until(hold.read_text, "perfd to read the flag")
                perfd.call("Status")
                assert gated.ask("events-flag") != flag
            finally:
                hold.unlink()
            connection.receive()
            assert gated.ask("events-flag") == flag
