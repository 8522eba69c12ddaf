"""`perfctl heap --holders` on a program whose holders are known."""

import contextlib
import json
import re

import pytest

from harness.workload import Workload

pytestmark = pytest.mark.long

KEPT = ["top_level", "STRef", "MutVar#", ":", "Kept"]
SESSIONS = ["top_level", "STRef", "MutVar#", "Bin", "Session"]


@pytest.fixture
def leaky(request, ghc):
    """Starts the workload, has it do these things, and collects."""
    with contextlib.ExitStack() as stack:
        def start(*commands, flags=("-threaded",), rts="", strip=True):
            program = ghc.build("Leaky.hs", *flags, strip=strip)
            if request.config.option.build_only:
                pytest.skip("built only")
            workload = Workload([program, "+RTS", "-I0", *rts.split()])
            stack.callback(workload.kill)
            workload.wait_ready()
            for command in (*commands, "gc", "gc"):
                workload.ask(command)
            return workload

        yield start


def holders(perfctl, workload, name, *options):
    found = perfctl.json("heap", "--pid", workload.pid, "--holders", name, *options)["holders"]
    assert found["total_bytes"] == found["untraced_bytes"] + found["omitted_bytes"] + sum(
        chain["bytes"] for chain in found["chains"])
    return found


def outline(chain):
    """Objects by their unqualified names, and all else by its type."""
    return ["+".join(sorted(kind["name"].rpartition(".")[2] if kind["type"] == "object"
                            else kind["type"] for kind in step["kinds"]))
            for step in chain["steps"]]


def by_count(found):
    return {chain["count"]: outline(chain) for chain in found["chains"]}


def sessions_in_heap(perfctl, workload):
    """Of 20,000. Some compilers make the first a part of the program."""
    kinds = perfctl.json("heap", "--pid", workload.pid)["kinds"]
    count = next(kind["count"] for kind in kinds if kind["name"] == "Main.Session")
    assert count in (19999, 20000)
    return count


def check_known_holders(perfctl, ghc, leaky, **how):
    workload = leaky("sessions 20000", "requests 3000", "accounts 2000", "parcels 1000", "constant",
                     "stable 700", "partial 600", "shelved 4000", "compact 300", **how)
    expected = {
        "Session": {sessions_in_heap(perfctl, workload): SESSIONS},
        "Request": {3000: ["thread", "frame", ":", "Request"]},
        "Account": {2000: [*KEPT, "TVar", "TVar#", ":", "Account"]},
        "Parcel": {1000: [*KEPT, "MVar", "MVar#", ":", "Parcel"]},
        "Fact": {300: [*KEPT, "pair", ":", "Fact"]},
        "Order": {5000: ["top_level", ":", "Order"],
                  4000: [*KEPT, "Array", "Array#", "Order"],
                  700: ["unknown", "MutVar#", ":", "Order"],
                  600: [*KEPT, "[partial application]", ":", "Order"]},
    }
    found = {name: holders(perfctl, workload, name) for name in expected}
    assert {name: {count: [re.sub(r"\(,\)|Tuple2", "pair", step) for step in steps]
                   for count, steps in by_count(one).items()}
            for name, one in found.items()} == expected
    assert not any(one["untraced_bytes"] for one in found.values())
    chain = found["Request"]["chains"][0]
    assert chain["steps"][0]["kinds"][0]["name"] == ("holder" if ghc.version >= (9, 6) else None)
    threads = perfctl.json("dump", "--pid", workload.pid)["threads"]
    assert chain["thread_id"] == max(thread["id"] for thread in threads)


@pytest.mark.matrix
def test_each_kind_has_its_true_holders(perfctl, ghc, leaky):
    check_known_holders(perfctl, ghc, leaky)


@pytest.mark.parametrize("rts", ["-c", "-xn", "-G1", "-G3"])
def test_with_each_collector(perfctl, ghc, leaky, rts):
    check_known_holders(perfctl, ghc, leaky, rts=rts)


def test_a_chain_of_thunks_is_one_step(perfctl, leaky):
    workload = leaky("thunks 50000")
    kinds = perfctl.json("heap", "--pid", workload.pid)["kinds"]
    name = next(kind["name"] for kind in kinds if kind["type"] == "thunk")
    assert holders(perfctl, workload, "thunk")["name"] == name
    chain = holders(perfctl, workload, name)["chains"][0]
    assert outline(chain) == ["top_level", "STRef", "MutVar#", "thunk"]
    assert chain["count"] == 50000 and chain["steps"][-1]["repeats"]


def test_pinned_bytes_and_stacks_have_holders(perfctl, leaky):
    workload = leaky("pinned 2000 1000", "stack 200000")
    chain = holders(perfctl, workload, "pinned")["chains"][0]
    assert outline(chain) == [*KEPT, ":", "Bytes", "[pinned blocks]"]
    assert (chain["count"], chain["bytes"]) == (2000, 2000 * 1016)
    chain = holders(perfctl, workload, "[stack]")["chains"][0]
    assert outline(chain) == ["thread", "[stack]"] and chain["bytes"] >= 200000 * 16


def test_garbage_has_no_holder(perfctl, leaky):
    workload = leaky("sessions 20000")
    workload.ask("drop")
    found = holders(perfctl, workload, "Session")
    assert found["chains"] == []
    assert found["untraced_bytes"] == sessions_in_heap(perfctl, workload) * 32
    assert re.search(r"100%, 625 ?KiB: not traced to a root",
                     perfctl("heap", "--pid", workload.pid, "--holders", "Session").stdout)


@pytest.mark.parametrize("rts", ["", "-G3", "-c"])
def test_what_has_survived_one_collection_has_holders_as_it_has_a_kind(perfctl, leaky, rts):
    workload = leaky("parcels 1000", rts=f"-A64m {rts}")
    for command in "parcels 30000", "accounts 2000", "gc":
        workload.ask(command)
    assert by_count(holders(perfctl, workload, "Parcel")) == {
        31000: [*KEPT, "MVar", "MVar#", ":", "Parcel"]}
    assert by_count(holders(perfctl, workload, "Account")) == {
        2000: [*KEPT, "TVar", "TVar#", ":", "Account"]}


def test_a_top_level_value_that_was_collected_holds_nothing(perfctl, leaky):
    """It still points to where its list was, and other lists are there now."""
    workload = leaky("forget", "gc", "gc", "stable 100000")
    assert by_count(holders(perfctl, workload, "Order")) == {
        100000: ["unknown", "MutVar#", ":", "Order"]}


def test_chains_lead_through_young_objects_and_running_threads(perfctl, leaky):
    # With -F, no major collection comes. Most sessions stay, behind a top that is always young.
    workload = leaky("sessions 50000", "busy 3000", rts="-F1000")
    assert by_count(holders(perfctl, workload, "Order")) == {
        3000: ["thread", "frame", ":", "Order"]}
    workload.ask("stop")
    workload.ask("grow 20")
    found = holders(perfctl, workload, "Session")
    assert [outline(chain) for chain in found["chains"]] == [SESSIONS]
    assert found["chains"][0]["count"] >= 49000
    # Now the thread has the map in hand much of the time, and the young part is large.
    workload.ask("churn")
    steps = outline(holders(perfctl, workload, "Session")["chains"][0])
    assert steps[0] in ("top_level", "thread") and steps[-2:] == ["Bin", "Session"]


def test_the_text_names_the_code_and_a_saved_census_keeps_it(perfctl, leaky, tmp_path):
    workload = leaky("constant", "stable 700", "partial 600", strip=False)
    saved = tmp_path / "heap.json"
    text = perfctl("heap", "--pid", workload.pid, "--holders", "order", "-n", 2, "-o", saved).stdout
    assert re.search(r"79\.4%, 156 ?KiB in 5,000 objects:\n +top-level value Main.catalogue\n"
                     r" +-> GHC.Types.: \(one or more\)\n +-> Main.Order\n", text)
    assert "1 more chain" in text and "not traced" not in text
    assert len(json.loads(saved.read_text())["holders"]["chains"]) == 3
    assert "top-level value Main.catalogue" in perfctl("report", saved).stdout


def test_a_name_that_matches_nothing_gets_suggestions(perfctl, leaky):
    workload = leaky("sessions 1000")

    def refusal(*options, status):
        return perfctl("heap", "--pid", workload.pid, "--holders", *options, status=status).stderr

    assert "similar are 'Main.Session'" in refusal("Sesion", status=1)
    assert "the largest are" in refusal("qqq", status=1)
    assert "--holders" in refusal("", status=2)
    assert "series" in refusal("Session", "--duration", "1s", status=2)
