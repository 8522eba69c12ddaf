"""Where a profile's names come from, for each kind of code."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.build import WORKLOADS, build_c
from harness.isolation import ALICE, BOB, inner_pid, with_mounts
from harness.stacks import profiling

pytestmark = pytest.mark.long

WORK_US = 100_000
ROUNDS = 100_000_000
THROUGH_LIBRARY = "_start", "main", "call_library", "library_entry", "library_inner", "burn"
UNKNOWN_HASKELL = "[unknown Haskell code]"


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, text=True,
                          capture_output=True).stdout


def is_haskell(frame):
    """Whether it is Haskell code of a stripped program."""
    return bool(re.match(r"\[in (?!the )|\[unknown Haskell", frame))


def library(*flags):
    return build_c("names/library.c", "-shared", "-fPIC", "-Wl,-soname,libnames.so", *flags,
                   name="libnames.so")


def program():
    return build_c("names/names.c", library(), "-Wl,-rpath,$ORIGIN")


@pytest.fixture
def staged(stage):
    stage.put("libnames.so", library())
    return stage.put("names", program())


def stacks_of(perfctl, workload, *work):
    with profiling(perfctl, workload.pid) as profile:
        workload.ask(*work)
    return profile.stacks


def notes_of(perfctl, workload, *work):
    with profiling(perfctl, workload.pid, "--json") as profile:
        workload.ask(*work)
    return " ".join(profile.table["notes"])


def split_off_debug(path, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", path, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", path)


@pytest.mark.core
@pytest.mark.accuracy
def test_stacks_cross_libraries_signals_and_the_vdso(perfctl, launch, staged):
    workload = launch(staged)
    assert stacks_of(perfctl, workload, "library", WORK_US).share(*THROUGH_LIBRARY) > 0.9
    assert stacks_of(perfctl, workload, "signal", WORK_US).share(
        "_start", "main", "interrupt", "raise", "[signal]", "handler", "inlined", "burn") > 0.9
    assert stacks_of(perfctl, workload, "clock", WORK_US).share("_start", "read_clock") > 0.9


def test_code_with_only_debug_frame_is_unwound(perfctl, launch, stage, staged):
    stage.put("libnames.so", library("-fno-asynchronous-unwind-tables", "-fno-unwind-tables"))
    assert stacks_of(perfctl, launch(staged), "library", WORK_US).share(*THROUGH_LIBRARY) > 0.9


@pytest.mark.parametrize("kind", ["zlib", "zstd"])
def test_compressed_dwarf_is_read(perfctl, launch, staged, kind):
    run("objcopy", f"--compress-debug-sections={kind}", staged)
    assert kind.upper() in run("readelf", "-t", staged)
    assert stacks_of(perfctl, launch(staged), "signal", WORK_US).share(
        "handler", "inlined", "burn") > 0.9


def test_cpp_is_demangled(perfctl, launch):
    stacks = stacks_of(perfctl, launch(build_c("names/shop.cpp")), "buy", WORK_US)
    assert stacks.share("main", "buy", "shop::Basket<long>::pay", "shop::Basket<long>::weigh",
                        "shop::Till::operator()") > 0.9


@pytest.mark.tools
@pytest.mark.parametrize("flags, method", [
    ([], "shop::till::Basket::pay"),
    (["-Csymbol-mangling-version=v0"], "<shop::till::Basket>::pay")], ids=["legacy", "v0"])
def test_rust_is_demangled(perfctl, launch, tmp_path, flags, method):
    run("rustc", "-O", "-g", *flags, "-o", tmp_path / "shop", WORKLOADS / "names/shop.rs")
    stacks = stacks_of(perfctl, launch(tmp_path / "shop"), ROUNDS)
    assert stacks.share("_start", "shop::main", method, "shop::till::weigh") > 0.9


def test_a_stripped_library_needs_its_own_debug_file(perfctl, launch, stage, staged):
    debug_file = stage.directory / ".debug/libnames.debug"
    split_off_debug(stage.directory / "libnames.so", debug_file)
    workload = launch(staged)
    assert stacks_of(perfctl, workload, "library", WORK_US).share(*THROUGH_LIBRARY) > 0.9

    shutil.copy(library("-O1"), debug_file)
    os.mkfifo(stage.directory / debug_file.name)
    assert stacks_of(perfctl, workload, "library", WORK_US).share(
        "main", "library_entry", "[unknown in libnames.so]", "burn") > 0.9
    assert "libnames.so is stripped" in notes_of(perfctl, workload, "library", WORK_US)


def test_files_and_debug_files_of_another_mount_namespace(perfctl, launch, stage, staged):
    inside, hidden = stage.directory / "inside", stage.directory / "usr-lib-debug"
    build_id = re.search(r"Build ID: (..)(\w+)", run("readelf", "-n", library()))
    split_off_debug(stage.directory / "libnames.so",
                    hidden / ".build-id" / build_id[1] / f"{build_id[2]}.debug")
    inside.mkdir()
    # An overlay gives it a /usr/lib/debug even where the host has none.
    (stage.directory / "lib").mkdir()
    hidden.rename(stage.directory / "lib/debug")
    workload = launch(*with_mounts(
        f"cd {stage.directory}; mount -t tmpfs none inside; cp names libnames.so inside; "
        "mount -t overlay -o lowerdir=lib:/usr/lib none /usr/lib"), inside / "names")
    assert not list(inside.iterdir())
    assert stacks_of(perfctl, workload, "library", WORK_US).share(*THROUGH_LIBRARY) > 0.9


def test_deleted_and_replaced_files_keep_their_names(perfctl, launch, stage, staged):
    workload = launch(staged)
    staged.unlink()
    stage.put("libnames.so", library("-O1", "-Dlibrary_inner=impostor"))
    assert stacks_of(perfctl, workload, "library", WORK_US).share(*THROUGH_LIBRARY) > 0.9


def test_jit_code_is_named_by_its_own_perf_map(perfctl, pid_namespace, launch, stage, staged):
    # The stage may lie in /tmp, which the mount hides.
    with pid_namespace:
        workload = launch(*with_mounts(f"cd {stage.directory}; mount -t tmpfs none /tmp"),
                          "setpriv", f"--reuid={ALICE}", "./names", env={"LD_LIBRARY_PATH": "."})
    code = workload.ask("compile")
    perf_map = Path(f"/proc/{workload.pid}/root/tmp/perf-{inner_pid(workload.pid)}.map")
    perf_map.write_text("".join(f"{code['start']:x} {code['size']:x} {name}\n"
                                for name in ("replaced", "JS:*render app.js:7")))
    os.chown(perf_map, ALICE, -1)
    assert stacks_of(perfctl, workload, "compiled", WORK_US).share(
        "_start", "call_compiled", "JS:*render app.js:7", "burn") > 0.9

    os.chown(perf_map, BOB, -1)
    assert stacks_of(perfctl, workload, "compiled", WORK_US).share("[unknown JIT code]") > 0.9
    assert "belongs to neither" in notes_of(perfctl, workload, "compiled", WORK_US)


def haskell_stacks(perfctl, launch, ghc, *flags, strip=False):
    return stacks_of(perfctl, launch(ghc.build("names/Names.hs", *flags, strip=strip)), ROUNDS)


def needs(ghc, version, flag):
    if ghc.version < version:
        pytest.skip(f"{ghc} has no {flag} that perfctl reads")
    return flag


@pytest.mark.matrix
def test_haskell_without_a_name_has_its_module_or_package(perfctl, launch, ghc):
    for strip in False, True:
        workload = launch(ghc.build("names/Names.hs", strip=strip))
        stacks = stacks_of(perfctl, workload, ROUNDS)
        assert stacks.share("[in Main]") > 0.9 or (strip and stacks.share("[in main]") > 0.9)
        assert stacks.count("Main.deferred") == 0
        notes = notes_of(perfctl, workload, ROUNDS)
        assert "-finfo-table-map" in notes and ("Names is stripped" in notes) == strip


@pytest.mark.matrix
def test_haskell_names_from_dwarf(perfctl, launch, ghc):
    stacks = haskell_stacks(perfctl, launch, ghc, "-g")
    assert stacks.share("Main.deferred", "Main.<+>", "Main.churn'") > 0.9


@pytest.mark.matrix
def test_haskell_names_from_info_table_maps_survive_stripping(perfctl, launch, ghc):
    flags = [needs(ghc, (9, 6), "-finfo-table-map")]
    for way in [], *([["-dynamic", "-fPIE", "-pie"]] if ghc.has_way("-dynamic") else []):
        stacks = haskell_stacks(perfctl, launch, ghc, *flags, *way, strip=True)
        assert stacks.share("Main.deferred", "Main.<+>", "Main.churn'") > 0.9


@pytest.mark.matrix
def test_haskell_names_from_internal_symbols(perfctl, launch, ghc):
    stacks = haskell_stacks(perfctl, launch, ghc, needs(ghc, (9, 2), "-fexpose-internal-symbols"))
    assert stacks.share("Main.<+>", "Main.churn'") > 0.9


@pytest.mark.matrix
@pytest.mark.parametrize("flag", ["-g", "-finfo-table-map"])
def test_stubs_are_billed_to_their_caller_unless_asked_for(perfctl, launch, ghc, flag):
    workload = launch(ghc.build("names/Stubs.hs", flag if flag == "-g"
                                else needs(ghc, (9, 6), flag)))
    with profiling(perfctl, workload.pid, "--json") as plain, \
            profiling(perfctl, workload.pid, "--json", "--rts-frames") as whole:
        workload.ask(30_000)

    def own_share(profile, pattern):
        return sum(row["self"]["share"] for row in profile.table["functions"]
                   if re.fullmatch(pattern, row["name"]))

    assert own_share(whole, "stg_.*") > 0.2
    assert own_share(plain, "stg_.*") < 0.02
    assert own_share(plain, "Main.applyAll.*") > own_share(whole, "Main.applyAll.*") + 0.15
    assert not [row for row in whole.table["functions"] if "$w" in row["name"]]
    assert not [note for note in whole.table["notes"] if re.search(rf"\s{flag}\b", note)]
