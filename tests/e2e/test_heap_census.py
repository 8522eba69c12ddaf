"""The figures of perfctl heap, against the runtime's own and against what a workload has made."""

import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from pytest import approx

from harness import wait_until

pytestmark = pytest.mark.long
MIB = 1 << 20
FILLING = ["sessions 30000", "thunks 40000", "requests 5000", "compact 20000", "functions 7000",
           "arrays 10 10000", "bytes 50 10000", "bytes 1000 100", "pinned 3000 100",
           "pinned 2 2000000", "stack 50000"]
# The first session is a constant, and so is not in the heap.
COUNTS = {"Main.Session": approx(30000, abs=1), "Main.Request": 5000, "Main.Fact": 20000}


@pytest.fixture
def leaky(launch, ghc):
    def start(*commands, flags=("-threaded",), rts="", **options):
        workload = launch(ghc.build("Leaky.hs", *flags, strip=True),
                          "+RTS", "-T", "-I0", *rts.split(), "-RTS", **options)
        for command in commands:
            workload.ask(command)
        return workload

    return start


@pytest.fixture
def census(lone_perfctl):
    return lambda process, *options: lone_perfctl.json("heap", "--pid", process.pid, *options)


def summed(census, field, by="name"):
    sums = Counter()
    for kind in census["kinds"]:
        sums[kind[by]] += kind[field] or 0
    return sums


def check_filling(taken):
    counts, sizes = summed(taken, "count"), summed(taken, "bytes", "type")
    assert {name: counts[name] for name in COUNTS} == COUNTS
    assert summed(taken, "count", "type")["thunk"] == approx(40000, abs=200)
    assert summed(taken, "count", "type")["function"] == approx(7000, abs=200)
    assert sizes["array"] == approx(10 * 10000 * 8, rel=0.02)
    assert sizes["bytes"] == approx(50 * 10000 + 1000 * 120 + 2 * 2000000, rel=0.03)
    assert sizes["stack"] > 50000 * 16 and sizes["pinned"] > 3000 * 100
    assert "[not understood]" not in counts


def samples(path):
    """Of +RTS -hT, without those that hold nothing."""
    found = re.findall(r"^BEGIN_SAMPLE.*\n((?:.*\t\d+\n)+)END_SAMPLE", path.read_text(), re.M)
    return [{name: int(size) for name, size in re.findall(r"(.*)\t(\d+)", text)} for text in found]


def check_against_profile(taken, sample):
    """Returns how many kinds were large enough to be compared."""
    ours, theirs = summed(taken, "bytes"), Counter()
    by_type = summed(taken, "bytes", "type")
    ours.update(THUNK=by_type["thunk"], STACK=by_type["stack"],
                FUN=by_type["function"] - ours["[partial application]"],
                PAP=ours["[partial application]"], MUT_ARR_PTRS=ours["Array#"],
                SMALL_MUT_ARR_PTRS=ours["SmallArray#"],
                ARR_WORDS=by_type["bytes"] + by_type["pinned"])
    for name, size in sample.items():
        family = re.match(r"THUNK|FUN|(SMALL_)?MUT_ARR_PTRS", name)
        theirs[family[0] if family else name.partition(":")[2] or name] += size
    large = {name: size for name, size in theirs.items() if size > 0.02 * taken["total_bytes"]}
    for name, size in large.items():
        # Unlike its live bytes, the runtime's profile rounds pinned I/O buffers up to whole blocks.
        rounding = 6 * 4096 if name == "ARR_WORDS" else 0
        assert 0.99 * size - rounding <= ours[name] <= 1.01 * size, name
    return len(large)


@pytest.mark.matrix
@pytest.mark.accuracy
def test_each_collector_agrees_with_the_runtime(leaky, census):
    for rts in "", "-c", "-G3", "-G1", "-A64m":
        workload = leaky(*FILLING, rts=rts)
        own = workload.ask("gc")
        taken = census(workload)
        assert taken["total_bytes"] == approx(own["live_bytes"], rel=0.01), rts
        assert taken["major_collections"] == own["major_gcs"]
        check_filling(taken)

    # What this collector calls its live bytes leaves out large objects, or counts them twice.
    taken = census(leaky(*FILLING, "minor", rts="-xn"))
    assert taken["nonmoving"]
    counts = summed(taken, "count")
    # The facts were copied into their region, and the dead originals stay until they are swept.
    facts = COUNTS["Main.Fact"]
    assert facts <= counts["Main.Fact"] <= 2 * facts
    assert {name: counts[name] for name in COUNTS} | {"Main.Fact": facts} == COUNTS
    assert "[not understood]" not in counts


@pytest.mark.parametrize("flags", [[], ["-threaded", "-dynamic"], ["-threaded", "-prof"]],
                         ids=["unthreaded", "dynamic", "prof"])
def test_other_ways_of_building_agree_with_the_runtime(leaky, census, ghc, flags):
    if flags and not ghc.has_way(flags[-1]):
        pytest.skip(f"{ghc} has no {flags[-1]} way installed")
    workload = leaky("sessions 30000", "requests 5000", "compact 20000", "gc", flags=flags)
    own = workload.ask("gc")
    taken = census(workload)
    assert taken["total_bytes"] == approx(own["live_bytes"], rel=0.01)
    assert {name: summed(taken, "count")[name] for name in COUNTS} == COUNTS
    assert taken["maybe_garbage_bytes"] < 0.01 * own["live_bytes"]


def test_large_kinds_agree_with_a_heap_profile(leaky, census, tmp_path):
    filling = [command for command in FILLING if not command.startswith(("compact", "pinned"))]
    workload = leaky(*filling, "bytes 300 10000", "gc", rts="-hT -i0 -A16m", cwd=tmp_path)
    assert check_against_profile(census(workload), samples(tmp_path / "Leaky.hp")[-1]) >= 8


def test_stock_pandoc_agrees_with_its_own_profile(launch, census, tmp_path):
    """A filter keeps it waiting with the document in its heap, and it collects once it is idle."""
    pandoc = shutil.which("pandoc", path="/usr/bin") or pytest.skip("pandoc is not installed")
    (tmp_path / "in.md").write_text(
        "".join(f"# Part {n}\n\nSome *text* with `code`.\n\n- one\n- two\n\n" for n in range(600)))
    (tmp_path / "wait.lua").write_text("""function Pandoc(document)
        print("ready"); io.flush(); io.read()
        print(#document.blocks); io.flush(); io.read()
    end""")
    profile, log = tmp_path / "pandoc.hp", tmp_path / "log"
    workload = launch(pandoc, "--lua-filter=wait.lua", "in.md", "+RTS", "-hT", "-i0", "-A128m",
                      "-I0.1", f"-S{log}", cwd=tmp_path)
    before = len(samples(profile))
    assert workload.ask("count") == 3 * 600
    wait_until(lambda: len(samples(profile)) > before, "a collection")
    taken = census(workload)
    live_bytes = re.findall(r"^ *\d+ +\d+ +(\d+) .*Gen", log.read_text(), re.M)[-1]
    assert taken["total_bytes"] == approx(int(live_bytes), rel=0.01)
    assert check_against_profile(taken, samples(profile)[-1]) >= 4
    assert "[not understood]" not in summed(taken, "bytes")


@pytest.mark.accuracy
def test_a_heap_that_is_mutated_hard(leaky, census):
    """What is still young is missed then, so the heap must be much larger than the nursery."""
    workload = leaky("sessions 400000", "gc", rts="-A1m -F1.3")
    live_bytes = workload.ask("gc")["live_bytes"]
    workload.ask("churn")
    taken = census(workload, "--after-gc")
    assert taken["total_bytes"] - taken["maybe_garbage_bytes"] == approx(live_bytes, rel=0.05)
    assert taken["total_bytes"] == approx(live_bytes, rel=0.05)
    assert summed(taken, "bytes")["[not understood]"] < 0.001 * live_bytes


def test_garbage_since_the_last_major_collection_is_owned_up_to(leaky, census):
    workload = leaky("sessions 100000", "thunks 50000", "gc", rts="-F7")
    before = workload.ask("gc")
    for command in "force", "parcels 100000":
        workload.ask(command)
    after = workload.ask("minor")
    taken = census(workload)
    assert taken["major_collections"] == before["major_gcs"]
    assert taken["total_bytes"] == approx(after["live_bytes"], rel=0.01)
    assert taken["maybe_garbage_bytes"] == approx(after["live_bytes"] - before["live_bytes"],
                                                  rel=0.02)
    assert summed(taken, "bytes")["[evaluated thunk]"] == approx(50000 * 32, rel=0.01)
    assert "[not understood]" not in summed(taken, "bytes")


def test_garbage_is_owned_up_to_under_the_non_moving_collector_too(leaky, census):
    """Without -threaded, such a collection is over when the program goes on."""
    workload = leaky("sessions 100000", "gc", "gc", flags=[], rts="-xn -F7")
    before = census(workload)
    for command in "parcels 100000", "minor":
        workload.ask(command)
    after = census(workload)
    assert after["major_collections"] == before["major_collections"]
    assert before["maybe_garbage_bytes"] < 0.02 * before["total_bytes"]
    assert after["maybe_garbage_bytes"] - before["maybe_garbage_bytes"] == approx(
        after["total_bytes"] - before["total_bytes"], rel=0.01)
    assert after["maybe_garbage_bytes"] > 100000 * 56


def test_after_a_non_moving_collection_means_after_its_sweep(leaky, census):
    workload = leaky("sessions 200000", "parcels 100000", "minor", rts="-xn")
    assert summed(census(workload), "count")["Main.Parcel"] == 100000
    for command in "drop", "requests 100000", "minor", "collect 300000":
        workload.ask(command)
    counts = summed(census(workload, "--after-gc"), "count")
    assert counts["Main.Request"] == 100000
    assert counts["Main.Parcel"] + counts["Main.Session"] < 0.05 * 300000


def test_each_part_of_memory_grows_with_its_cause(leaky, census):
    workload = leaky("gc", rts="-A2m -c")
    before = census(workload)["memory"]
    assert before["young_bytes"] < 3 * MIB
    for part, command, size in [("outside_heap_bytes", f"malloc {30 * MIB}", 30 * MIB),
                                ("large_bytes", f"bytes 10 {3 * MIB}", 30 * MIB),
                                ("pinned_bytes", "pinned 20000 1000", 20000 * 1024),
                                ("old_bytes", "parcels 400000", 400000 * 56)]:
        for line in command, "gc", "gc":
            workload.ask(line)
        after = census(workload)["memory"]
        assert after[part] - before[part] == approx(size, rel=0.05), part
        before = after
    assert after["young_bytes"] == approx(2 * MIB, rel=0.2)

    for line in "drop", "gc", "gc":
        workload.ask(line)
    after = census(workload)["memory"]
    rollup = Path(f"/proc/{workload.pid}/smaps_rollup").read_text()
    assert after["rss_bytes"] == approx(1024 * int(re.search(r"Rss: +(\d+)", rollup)[1]), rel=0.02)
    assert after["old_bytes"] + after["large_bytes"] + after["pinned_bytes"] < MIB
    assert after["outside_heap_bytes"] == approx(before["outside_heap_bytes"], abs=MIB)


def test_the_program_is_neither_woken_nor_changed(leaky, census):
    workload = leaky(*FILLING, "gc")
    tasks = Path(f"/proc/{workload.pid}/task")
    os.kill(workload.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, workload.pid, os.WSTOPPED)

    def state():
        return [re.findall(r"^(?:State|RssAnon|\w+_switches):.*", path.read_text(), re.M)
                for path in sorted(tasks.glob("*/status"))]

    before = state()
    check_filling(census(workload))
    assert state() == before
