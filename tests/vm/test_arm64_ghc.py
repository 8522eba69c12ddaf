"""
Haskell programs of Debian's arm64 compilers, in a guest whose clock and counters are exact.
`make test-vm` runs one stripped program, and `make test-arm64` all of them.
"""

import contextlib
import json
import subprocess
from types import SimpleNamespace

import pytest
from pytest import approx

from harness import MS, ROOT, wait_until
from harness.report import NO_ANOMALIES
from harness.stacks import Stacks
from machines import arm64
from machines.compiler import Arm64Ghc
from machines.guest import ARM64, Guest, Session
from test_profile_origins import check_every_symbol, origins_sources

KERNELS = {"trixie": "linux-image-cloud-arm64", "sid": "linux-image-6.12-cloud-arm64"}
WAYS = {"threaded": (["-threaded"], "-N2 -qg"), "non-threaded": ([], ""),
        "dynamic": (["-threaded", "-dynamic"], "-N1")}
IN_CI = ("trixie", "threaded", "stripped")
CASES = [(suite, way, symbols) for suite in KERNELS for way in WAYS
         for symbols in ("stripped", "symbols") if (way, symbols) != ("dynamic", "stripped")]


@pytest.fixture(scope="module", params=[
    pytest.param(case, id="-".join(case), marks=[] if case == IN_CI else [pytest.mark.long])
    for case in CASES])
def case(request):
    return SimpleNamespace(**dict(zip(("suite", "way", "symbols"), request.param)))


def build(ghc, way):
    return ghc.build(ROOT / "tests/vm/workloads/Counted.hs", *WAYS[way][0])


@pytest.mark.long
@pytest.mark.parametrize("suite", KERNELS)
def test_no_stripped_code_is_placed_in_the_wrong_module(suite, tmp_path):
    ghc, system, tool = Arm64Ghc(suite), arm64.system(), tmp_path / "origins"
    subprocess.run([arm64.CC, f"--sysroot={system}", "-D_GNU_SOURCE", "-Iclient", "-Idaemon", "-o",
                    tool, *origins_sources(), "-lelf", "-liberty", "-lz"], cwd=ROOT, check=True)
    assert check_every_symbol(build(ghc, "threaded"), ghc.stripped,
                              ["qemu-aarch64", "-L", system, tool]) > 0.7


@pytest.mark.long
@pytest.mark.parametrize("suite", KERNELS)
def test_threads_are_found_from_their_tasks_without_probes(suite):
    ghc = Arm64Ghc(suite)
    image = arm64.image_with({way: ghc.stripped(build(ghc, way))
                              for way in ("threaded", "non-threaded")}, ghc.system)
    with Guest(ARM64, arm64.ARCHIVE.kernel(KERNELS[suite]), image.pack()) as guest:
        for program in ("threaded +RTS -N2 -qg -RTS", "non-threaded"):
            with Session(guest, program, "PERFD_TEST_NO_SLICES=1") as session:
                session.perfctl("attach")
                threads = session.ask("loops", 50)
                report = session.windows()
            for share in (1, 2, 4):
                row = report.row("loop", id=threads[f"loop-{share}"]["id"])
                print(program, share * 200 * MS, row.total("cpu_ns"))
                assert row["reduced"]["slices"] == 1
                assert row.total("cpu_ns") == approx(share * 200 * MS, rel=0.15)


@pytest.mark.long
def test_a_static_program_gets_no_estimate_instead_of_zero():
    ghc = Arm64Ghc("trixie")
    program = ghc.build(ROOT / "tests/vm/workloads/Counted.hs", "-threaded", "-optl-static")
    image = arm64.image_with({"static": ghc.stripped(program)}, ghc.system)
    with Guest(ARM64, arm64.ARCHIVE.kernel(KERNELS["trixie"]), image.pack()) as guest, \
            Session(guest, "static", "PERFD_TEST_NO_SLICES=1") as session:
        session.perfctl("attach")
        threads = session.ask("loops", 5)
        report = session.windows()
    row = report.row("loop", id=threads["loop-1"]["id"])
    assert row["count"] == 1 and "cpu_ns" not in row["metrics"]
    assert "does not load glibc" in json.dumps(report)


@pytest.fixture(scope="module")
def attached(case):
    """One process for all tests of a case, since it is slow to start perfd and to attach."""
    ghc, (_, rts) = Arm64Ghc(case.suite), WAYS[case.way]
    program = build(ghc, case.way)
    image = arm64.image_with(
        {"Counted": ghc.stripped(program) if case.symbols == "stripped" else program}, ghc.system)
    for library in ghc.shared_libraries(program):
        image.add(library)
    with Guest(ARM64, arm64.ARCHIVE.kernel(KERNELS[case.suite]), image.pack()) as guest:
        with Session(guest, f"Counted +RTS -T -A128k -C0.005 -I0 {rts} -RTS") as session:
            session.perfctl("attach", "--events", "instructions:u")
            yield session
        assert guest.kernel_faults() == []


@pytest.fixture
def session(attached):
    attached.perfctl("reset")
    return attached


def ask_json(session, command, *options):
    return json.loads(session.perfctl(command, "--json", *options).stdout)


def check(report, tag, own):
    row = report.row(tag, kind="haskell", id=own["id"])
    assert row["count"] == 1 and report["anomalies"] == NO_ANOMALIES
    assert row.total("alloc_bytes") == approx(own["alloc_bytes"], abs=4096)
    assert own["wall_inside_ns"] <= row.total("wall_ns") <= own["wall_outside_ns"]
    row.wall_parts()
    return row


def test_each_haskell_thread_gets_its_own_instructions(session):
    threads = session.ask("loops", 25)
    report = session.windows()
    assert (report["runtime"], report["unavailable"]) == ("ghc", {})
    for share in (1, 2, 4):
        row = check(report, "loop", threads[f"loop-{share}"])
        print(share * 50_000_000, row.total("instructions:u"))
        assert row["thread"]["label"] == f"loop-{share}"
        assert row.total("instructions:u") == approx(share * 50_000_000, rel=0.001)
        assert row.total("runqueue_ns") > 10 * MS, "the threads did not interleave"


def test_cpu_time_allocation_and_collections(session):
    collections = -session.ask("collections")
    threads = session.ask("interleave")
    recounted, allocated = session.ask("recount"), session.ask("allocate", 2000)
    collected = session.ask("collect")
    collections += session.ask("collections")
    report = session.windows()

    for own in threads.values():
        assert check(report, "work", own).total("cpu_ns") == approx(own["cpu_ns"], rel=0.03)
    assert report.row("recount").total("alloc_bytes") == approx(recounted["alloc_bytes"], abs=4096)
    assert check(report, "allocate", allocated).total("gc_ns") > 0
    assert check(report, "collect", collected).largest_part() == "gc_ns"
    assert ask_json(session, "threads")["gc"]["count"] == collections > 20


def test_forks_are_billed_to_their_window(session):
    own = session.ask("forks")
    row = check(session.windows(), "forks", own)
    assert row.total("forks") == 3
    assert row.total("cpu_with_forks_ns") == approx(own["cpu_ns"], rel=0.03)
    assert row.total("blocked_forks_ns") > 0.9 * row.total("blocked_ns") > 10 * MS


def test_waits_have_their_causes(session):
    waits = session.ask("waits")
    report = session.windows()
    for cause, own in waits.items():
        assert check(report, cause, own).total(f"blocked_{cause}_ns") == approx(50 * MS, rel=0.1)
    slowest = {entry["tag"]: entry["windows"][0]["waits"][0]
               for entry in ask_json(session, "slow")["slow"]}
    assert slowest["foreign"]["system_call"] == "clock_nanosleep"
    assert slowest["io"]["object"] == "pipe"


@contextlib.contextmanager
def profiling(session, options):
    session.guest.shell(
        f"perfctl profile --pid {session.pid} --max-overhead off --format folded {options} "
        ">/run/profile 2>/run/said & profiler=$!; until grep -qs profiling /run/said; do "
        "kill -0 $profiler || break; sleep 0.1; done; cat /run/said; kill -0 $profiler")
    result = SimpleNamespace()
    yield result
    folded = session.guest.shell("kill $profiler; wait $profiler; cat /run/profile").stdout
    print(folded, session.guest.shell("cat /run/said; rm /run/said").stdout)
    result.stacks = Stacks(folded)


def test_a_profile_has_the_haskell_callers_of_c(session, case):
    with profiling(session, "--interval 1ms --window nest") as profile:
        session.ask("nest", 50)
    stacks = profile.stacks
    assert stacks.count() == approx(400, rel=0.15)
    assert stacks.share("[callers unknown]") < 0.02
    if case.symbols == "symbols":
        assert stacks.share("Main.outer", "[foreign call]", "counted_loop") > 0.9
        assert stacks.share("Main.outer", "Main.inner", "counted_loop") == approx(0.75, abs=0.05)
    else:
        assert stacks.share("[in Main]") > 0.9
        assert sum(count for stack, count in stacks.items()
                   if any("foreign call]" in name for name in stack[1:])) > 0.9 * stacks.count()


def test_a_profile_of_allocation_has_small_and_large_objects(session, case):
    with profiling(session, "--alloc --interval 1ms") as profile:
        small, large = session.ask("allocate", 100_000), session.ask("arrays", 1000)
    assert profile.stacks.count() == approx(small["alloc_bytes"] + large["alloc_bytes"], rel=0.05)
    assert profile.stacks.share("[callers unknown]") < 0.02
    if case.symbols == "symbols":
        assert profile.stacks.count("Measure.allocate") == approx(small["alloc_bytes"], rel=0.1)
        assert profile.stacks.share("Measure.measured1") > 0.95


def test_dump_shows_a_hung_thread(session, case):
    number = session.ask("hang")
    hung, = [thread for thread in ask_json(session, "dump")["threads"]
             if (thread["kind"], thread["id"]) == ("haskell", number)]
    assert (hung["label"], hung["state"]) == ("hung", "mvar")
    assert hung["stack"] and (case.symbols == "stripped" or "Main.awaitReply" in hung["stack"])


def test_the_heap_and_its_gauges(session):
    own = session.ask("keep", 50_000)
    kept, = [kind for kind in ask_json(session, "heap")["kinds"] if kind["name"] == "Main.Kept"]
    assert (kept["count"], kept["bytes"]) == (50_000, 50_000 * 24)

    def gauges():
        health = ask_json(session, "threads")["health"]
        return health.get("heap_bytes") == own["heap_bytes"] and health

    health = wait_until(gauges, "the size of the heap")
    assert health["unavailable"] == {} and health["live_bytes"] == own["live_bytes"]
    assert health["gc_major_ns"]["count"] >= 2 and health["threads"] >= 1


def test_a_detach_leaves_the_program_working(session):
    session.perfctl("detach")
    assert session.ask("forks")["cpu_ns"] >= 60 * MS
