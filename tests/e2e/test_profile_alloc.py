"""Profiles of what Haskell programs allocate, against the runtime's own counters."""

import gzip
import json

import pytest
from pytest import approx

from harness import wait_until
from harness.build import build_c
from harness.stacks import profiling


@pytest.fixture
def allocating(ghc, launch):
    def start(*flags, rts="", strip=False):
        return launch(ghc.build("Allocating.hs", "-g1", *flags, strip=strip), *ghc.event_flags,
                      "+RTS", "-T", "-I0", "-A1m", *rts.split(), "-RTS")

    return start


def measure(perfctl, workload, command, *options, **manner):
    with profiling(perfctl, workload.pid, "--alloc", "--json", *options, **manner) as profile:
        own = workload.ask(*command.split())
    return profile.table, own


def share(table, name, part="total"):
    return sum(row[part]["share"] for row in table["functions"] if row["name"].startswith(name))


def by_label(table):
    return {thread["label"]: thread["weight"] for thread in table["threads"]}


@pytest.mark.long
@pytest.mark.accuracy
# No size of a turn keeps step with the nursery: see docs/profile.md.
@pytest.mark.parametrize("command, rts", [
    ("turns Small Small 3000 10000000", ""),
    ("turns Small Small 3000 7000", ""),
    ("turns Large Large 4000 20000", ""),
    ("turns Pinned Pinned 4000 53000", ""),
    ("turns LargePinned Small 4000 60000", ""),
    ("turns Small Large 3000 60000", ""),
    ("twins Small Small 1500 7000", "-N2 -qg"),
    ("apart Small Small 3000 7000", "-N2 -qg"),
], ids=["phases", "fine", "large", "pinned", "large-small", "small-large", "twins", "apart"])
def test_shares_follow_bytes_and_not_time(perfctl, allocating, command, rts):
    table, own = measure(perfctl, allocating("-threaded", rts=rts), command)
    # A loop of small objects fails its own heap check, so the function itself is named.
    part = "self" if "Small Small" in command else "total"
    shares = share(table, "Main.heavy", part), share(table, "Main.light", part)
    print("split", shares, "and total", table["weight"] / own["bytes"])
    assert shares == approx((0.75, 0.25), abs=0.05)
    assert table["weight"] == approx(own["bytes"], rel=0.02)


@pytest.mark.long
@pytest.mark.matrix
@pytest.mark.accuracy
@pytest.mark.parametrize("flags", [["-threaded"], []], ids=["threaded", "plain"])
def test_a_stripped_program(perfctl, allocating, flags):
    table, own = measure(perfctl, allocating(*flags, strip=True), "apart Large Small 3500 20000")
    assert table["weight"] == approx(own["bytes"], rel=0.02)
    assert by_label(table)["heavy"] / table["weight"] == approx(0.75, abs=0.05)
    assert table.weight("[callers unknown]") == 0
    assert sum(row["self"]["share"] for row in table["functions"]
               if row["kind"] == "runtime") < 0.02


@pytest.mark.long
@pytest.mark.accuracy
def test_a_window_has_its_own_bytes(perfctl, allocating):
    table, own = measure(perfctl, allocating("-threaded"), "windows Small Small 2500 300000",
                         "--window", "heavy")
    assert table["weight"] / own["bytes"] == approx(0.75, abs=0.05)
    assert share(table, "Main.heavy") > 0.95


@pytest.mark.long
@pytest.mark.accuracy
def test_a_storm_of_large_objects_is_sampled_in_bursts_and_keeps_its_total(perfctl, allocating):
    table, own = measure(perfctl, allocating("-threaded"), "turns Large Large 10000 20000",
                         as_typed=True)
    assert table["coverage"] < 1 and "scaled up" in json.dumps(table["notes"])
    assert table["weight"] == approx(own["bytes"], rel=0.02)


@pytest.mark.long
def test_every_format_is_in_bytes(perfctl, allocating, tmp_path):
    workload = allocating("-threaded")

    def written(name):
        with profiling(perfctl, workload.pid, "--alloc", "-o", tmp_path / name):
            own = workload.ask("turns", "Large", "Large", 200, 20000)
        return (tmp_path / name).read_bytes(), own["bytes"]

    folded, truth = written("a.folded")
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) == approx(truth, rel=0.02)
    assert {part["unit"] for part in json.loads(written("a.json")[0])["profiles"]} == {"bytes"}
    pprof = gzip.decompress(written("a.pprof")[0])
    assert b"\x05bytes" in pprof and b"nanoseconds" not in pprof
    assert b"allocated 19" in written("a.svg")[0]
    assert b"bytes" in written("a.txt")[0]


@pytest.mark.long
def test_its_probes_last_only_as_long_as_the_one_profile(perfctl, allocating):
    def probes():
        return perfctl.json("status")["processes"][0]["probes"]

    workload = allocating("-threaded")
    perfctl("attach", "--pid", workload.pid)
    before = probes()
    with profiling(perfctl, workload.pid, "--alloc", "--json") as profile:
        second = perfctl("profile", "--alloc", "--pid", workload.pid, "--duration", "1ms", status=1)
        assert "another such profile" in second.stderr and probes() > before
        own = workload.ask("turns", "Small", "Small", 300, 7000)
    assert profile.table["weight"] == approx(own["bytes"], rel=0.02)
    assert (profile.table["measure"], profile.table["unit"]) == ("alloc", "bytes")
    wait_until(lambda: probes() == before, "the probes to go")


@pytest.mark.long
@pytest.mark.core
def test_small_and_large_objects_are_both_sampled(perfctl, allocating):
    table, own = measure(perfctl, allocating("-threaded"), "turns Small Large 200 1000000")
    assert table["weight"] == approx(own["bytes"], rel=0.03)
    assert share(table, "Main.heavy") > 0.5 and share(table, "Main.light") > 0.1


def test_what_it_cannot_do_is_refused(perfctl, launch):
    pid = launch(build_c("basic.c")).pid
    assert "not a Haskell program" in perfctl("profile", "--alloc", "--pid", pid, status=1).stderr
    for other in ["--wall"], ["--event", "page-faults"]:
        assert other[0] in perfctl("profile", "--alloc", *other, "--pid", pid, status=2).stderr
