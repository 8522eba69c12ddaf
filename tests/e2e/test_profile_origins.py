"""Names in Haskell programs as they are shipped: by package and module, or from --debug-file."""

import re
import subprocess

import pytest

from harness import ROOT, wait_until
from harness.build import Ghc, build_c, stripped
from harness.stacks import Stacks, profiling
from harness.timed_client import fetch_all
from test_profile_names import ROUNDS, UNKNOWN_HASKELL, is_haskell, run

pytestmark = pytest.mark.long

SYMBOL = re.compile(r"(?!ZCMain|stg_)(?:([a-z][^_]*)_)?([A-Z][^_]*)_[^_]+_(?:con_)?(?:info|slow)")
RUNTIME, SCHEDULER, COLLECTOR = "[in the runtime]", "[in the scheduler]", "[in the collector]"


def origins_sources():
    stacks = "origins runtime_code units sections symbols elf_file ranges haskell_symbol".split()
    return [ROOT / "tests/workloads/names/origins.c",
            *(ROOT / f"client/stacks/{name}.c" for name in stacks),
            ROOT / "daemon/lib/memory.c", ROOT / "daemon/lib/demangle.c"]


def origins(program, addresses, tool=None):
    """What perfctl's own code says of each address, since no profile reaches them all."""
    tool = tool or [build_c(origins_sources(), "-Iclient", "-Idaemon", "-lelf", "-liberty")]
    return subprocess.run([*tool, program], input="".join(f"{at}\n" for at in addresses),
                          check=True, text=True, capture_output=True).stdout.splitlines()


def decoded(name):
    return re.sub("z[miuz]|ZZ", lambda code: dict(zip("miuzZ", "-._zZ"))[code[0][1]], name)


def check_every_symbol(program, strip=stripped, tool=None):
    """Returns the share of the Haskell symbols that have a name once they are stripped."""
    lines = map(str.split, run("nm", "-nS", program).splitlines())
    symbols = [(int(line[0], 16) + offset, line[3]) for line in lines
               if len(line) == 4 and line[2] in "tT" for offset in (0, int(line[1], 16) - 1)]
    names = origins(strip(program), [address for address, _ in symbols], tool)
    haskell = []
    for (_, symbol), name in zip(symbols, names, strict=True):
        if match := SYMBOL.fullmatch(symbol):
            package = re.sub(r"-[\d.]+(-.*)?$", "", decoded(match[1] or "main"))
            assert name in ("-", package, decoded(match[2])), symbol
            haskell.append(name)
        elif name == SCHEDULER:
            assert symbol.startswith("schedule")
        elif symbol in ("main", "_start", "fdReady", "hs_popcnt64"):
            assert name != RUNTIME, symbol
    named = {symbol: name for (_, symbol), name in zip(symbols, names)}
    assert named["GarbageCollect"] == named["evacuate"] == named["stg_upd_frame_info"] == RUNTIME
    assert SCHEDULER in names
    return 1 - haskell.count("-") / len(haskell)


def test_a_stripped_warp_server_is_named_by_package(perfctl, launch):
    program = Ghc("debian").build("Server.hs", "-threaded")
    assert check_every_symbol(program) > 0.7

    server = launch(stripped(program))
    with profiling(perfctl, server.pid) as profile:
        fetch_all(server.ask("port"), ["/"] * 2000, connections=4)
    haskell = Stacks("")
    haskell.update(item for item in profile.stacks.items() if is_haskell(item[0][-1]))
    unknown = sum(count for stack, count in haskell.items() if stack[-1] == UNKNOWN_HASKELL)
    print(f"{unknown} of {haskell.count()} samples in Haskell code are unknown")
    assert unknown < 0.3 * haskell.count()
    assert profile.stacks.count("[in warp]") > 0
    assert profile.stacks.count("[GC]", SCHEDULER, COLLECTOR) > 0


@pytest.mark.matrix
def test_no_symbol_is_placed_wrongly(ghc):
    assert check_every_symbol(ghc.build("names/Names.hs")) > 0.7


def test_a_program_whose_packages_are_interleaved_gets_no_names(tmp_path):
    program = Ghc("debian").build("names/Names.hs")
    addresses = [int(line.split()[0], 16) for line in run("nm", program).splitlines()
                 if line.endswith("_info") and " base_" in line]
    assert "base" in origins(stripped(program), addresses)

    # -fdistinct-constructor-tables puts one package's constructors into the code of another.
    (tmp_path / "mixed").write_bytes(stripped(program).read_bytes().replace(
        b"base:GHC.Maybe.Just\0", b"main:GHC.Maybe.Just\0"))
    assert set(origins(tmp_path / "mixed", addresses)) == {"-"}


def refusal(perfctl, workload, debug_file):
    done = perfctl("profile", "--pid", workload.pid, "--duration", "10s", "--debug-file",
                   debug_file, status=1)
    assert not done.stdout
    return done.stderr


@pytest.mark.parametrize("has_id", [True, False], ids=["build-id", "none"])
def test_debug_file_names_a_stripped_program(perfctl, launch, tmp_path, has_id):
    def copy(source, name):
        run("objcopy", *([] if has_id else ["-R", ".note.gnu.build-id"]), source, tmp_path / name)
        return tmp_path / name

    ghc = Ghc("debian")
    whole, other = copy(ghc.build("names/Names.hs", "-g"), "whole"), \
        copy(ghc.build("Hot.hs"), "other")
    run("strip", "-o", tmp_path / "shipped", whole)
    workload = launch(tmp_path / "shipped")
    with profiling(perfctl, workload.pid, "--debug-file", whole) as profile:
        workload.ask(ROUNDS)
    assert profile.stacks.share("Main.deferred", "Main.<+>", "Main.churn'") > 0.9

    assert ("another build" if has_id else "neither has a build id") in \
        refusal(perfctl, workload, other)
    assert "is stripped" in refusal(perfctl, workload, tmp_path / "shipped")
    assert "No such file" in refusal(perfctl, workload, tmp_path / "absent")
    assert "not a regular file" in refusal(perfctl, workload, tmp_path)
    assert "not an ELF file" in refusal(perfctl, workload, __file__)
    if has_id:
        run("objcopy", "-R", ".note.gnu.build-id", whole)
        assert "its build id is missing" in refusal(perfctl, workload, whole)


def test_debug_file_gives_causal_its_lines(perfctl, launch):
    whole = build_c("causal.c")
    workload = launch(stripped(whole))
    workload.ask("start", "barrier", 300, 200)
    command = "causal", "--pid", workload.pid, "--progress", "round", "--duration", "2s"
    done = perfctl(*command, "--lines", "--debug-file", whole, status=None)
    assert "causal.c:" in done.stdout
    assert "another build" in perfctl(*command, "--lines", "--debug-file", build_c("basic.c"),
                                      status=1).stderr
    assert "needs --lines" in perfctl(*command, "--debug-file", whole, status=2).stderr


def test_debug_file_names_the_stacks_of_a_dump(perfctl, launch):
    whole = Ghc("debian").build("names/Names.hs")
    workload = launch(stripped(whole))
    workload.ask(1)

    def frames(*options):
        dump = perfctl.json("dump", "--pid", workload.pid, *options)
        return {frame for thread in dump["threads"] for frame in thread["stack"]}

    wait_until(lambda: any(map(is_haskell, frames())), "it to wait for input")
    assert any(frame.startswith("GHC.") for frame in frames("--debug-file", whole))
