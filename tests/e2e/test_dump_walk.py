"""What `perfctl dump` reads from a stripped Haskell program, against what that says of itself."""

import collections
import contextlib
import json

import pytest

from harness.workload import Workload

pytestmark = pytest.mark.long

STATES = {"take": "mvar", "read": "mvar", "handled": "mvar", "deep": "mvar", "stm": "stm",
          "delay": "delay", "io": "io", "owner": "mvar", "blackhole": "blackhole",
          "masked": "mvar", "thrower": "other", "foreign": "foreign", "put": "mvar",
          "put-new": "mvar"}
CROWD = 500


@pytest.fixture
def states(request, ghc):
    """Starts the workload, and gives it with the ids that it has printed, by name."""
    with contextlib.ExitStack() as stack:
        def start(besides, *flags, rts=""):
            program = ghc.build("ThreadStates.hs", *flags, strip=True)
            if request.config.option.build_only:
                pytest.skip("built only")
            workload = Workload([program, CROWD, besides, "+RTS", *rts.split()])
            stack.callback(workload.kill)
            lines = map(str.split, iter(workload.read_line, "ready"))
            return workload, {name: int(number) for name, number in lines}

        yield start


def dump(perfctl, workload):
    reply = json.loads(perfctl("dump", "--pid", workload.pid, "--json").stdout)
    threads = {thread["id"]: thread for thread in reply["threads"]}
    assert len(threads) == len(reply["threads"])
    return threads


def check_blocked(threads, ids):
    named = {name: threads[ids[name]] for name in STATES if name in ids}
    assert {name: thread["state"] for name, thread in named.items()} == {
        name: STATES[name] for name in named}
    assert all(thread["label"] in (name, None) for name, thread in named.items())
    assert named["take"]["object"] == named["read"]["object"] != named["handled"]["object"]
    assert named["deep"]["object"] == named["owner"]["object"] == named["masked"]["object"]
    assert named["put"]["object"] == named["put-new"]["object"] is not None
    assert len(set(named["stm"]["tvars"])) == 2
    assert named["io"]["descriptor"] == ids["descriptor"]
    assert named["blackhole"]["waits_for_thread"] == ids["owner"]
    assert named["thrower"]["waits_for_thread"] == ids["masked"]
    assert len(named["deep"]["stack"]) >= 256
    waiting = collections.Counter(thread["object"] for thread in threads.values()
                                  if thread["state"] == "mvar" and thread["object"])
    assert waiting.most_common(1)[0][1] == CROWD


@pytest.mark.matrix
@pytest.mark.parametrize("flags", [["-threaded"], []], ids=["threaded", "plain"])
def test_each_thread_has_its_true_state_and_object(perfctl, ghc, states, flags):
    workload, ids = states("collect", *flags)
    threads = dump(perfctl, workload)
    check_blocked(threads, ids)
    managers = [thread for thread in threads.values() if thread.get("runtime")]
    assert len(managers) == (2 if flags else 0)
    assert len(threads) == len(ids.keys() & STATES) + CROWD + len(managers) + 1
    if ghc.version >= (9, 6):
        assert threads[ids["take"]]["label"] == "take"


@pytest.mark.parametrize("rts", ["-A128k", "-N2 -qg -A256k", "-c", "-xn", "-G3"])
def test_no_thread_is_lost_or_wrong_while_the_collector_moves_them(perfctl, states, rts):
    workload, ids = states("churn", "-threaded", rts=rts)
    for _ in range(3):
        threads = dump(perfctl, workload)
        assert threads.keys() >= {number for name, number in ids.items() if name != "descriptor"}
        check_blocked(threads, ids)
        assert threads[ids["allocator"]]["state"] in ("running", "runnable", "other")


@pytest.mark.parametrize("way", ["-dynamic", "-prof"])
def test_other_ways_of_building_are_read(perfctl, ghc, states, way):
    if not ghc.has_way(way):
        pytest.skip(f"{ghc} has no {way} way installed")
    workload, ids = states("none", "-threaded", way)
    check_blocked(dump(perfctl, workload), ids)


def test_a_stripped_program_gets_one_piece_of_advice(perfctl, states):
    workload, _ = states("none", "-threaded")
    notes = perfctl.json("dump", "--pid", workload.pid)["notes"]
    advice, = (note for note in notes if "is stripped" in note and "ThreadStates" in note)
    assert "debug package" in advice and "--debug-file" in advice
