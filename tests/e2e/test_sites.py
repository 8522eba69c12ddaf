"""What the scanner finds, against nm, objdump and each compiler's own headers."""

import collections
import contextlib
import ctypes
import functools
import hashlib
import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, TIMEOUT
from harness.build import CC, WORKLOADS, Ghc, build_c

pytestmark = pytest.mark.long

ROUTINES = {
    "ghc_run": "StgRun", "ghc_return": "StgReturn", "ghc_event": "stg_traceEventzh",
    "ghc_marker": "stg_traceMarkerzh", "ghc_label": "stg_labelThreadzh",
    "ghc_set_counter": "stg_setThreadAllocationCounterzh", "ghc_wake": "tryWakeupThread",
    "ghc_gc_start": "stat_startGC", "ghc_gc_end": "stat_endGC",
    "ghc_start_worker": "startWorkerTask",
    "ghc_sync_start": "stat_startNonmovingGcSync", "ghc_sync_end": "stat_endNonmovingGcSync",
}
THREADED_ONLY = {"ghc_start_worker", "ghc_sync_start", "ghc_sync_end"}
# Each is the call, in a primop, of a function of the scheduler's.
FORKS = {"ghc_fork": ("stg_forkzh", "scheduleThread"),
         "ghc_fork_on": ("stg_forkOnzh", "scheduleThreadOn")}
# The scheduler's call of interpretBCO, and the next instruction unless a ghc_return follows anyway.
INTERPRETER = ("ghc_interpret", "ghc_interpreted")
# Each call of scheduleDoGC but the one that follows a slice.
REQUEST = "ghc_gc_request"
WAYS = ["", "-threaded", "-threaded -eventlog", "-threaded -prof", "-threaded -debug",
        "-dynamic", "-threaded -dynamic"]

# Maps the files that it is given as code, and waits.
MAPPER = """
import mmap, sys
files = [open(path, "rb") for path in sys.argv[1:]]
maps = [mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
        for file in files]
print("ready", flush=True)
sys.stdin.read()
"""


def output(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, text=True, timeout=TIMEOUT,
                          stdout=subprocess.PIPE, **options).stdout


@functools.cache
def scanner():
    files = sorted(file for part in ("runtime", "binary", "lib")
                   for file in (ROOT / "daemon" / part).rglob("*.[ch]"))
    headers = b"".join(file.read_bytes() for file in [*files, *sorted(ROOT.glob("include/*/*.h"))])
    # The runtimes' other operations need these, which a scan never enters.
    kernel = [BUILD / f"obj/daemon/kernel/{file.stem}.o"
              for file in sorted(ROOT.glob("daemon/kernel/*.c"))]
    sources = ["sites.c", ROOT / "tests/switches.c",
               *(file for file in files if file.suffix == ".c" and file.stem != "test_switch")]
    return build_c(sources, "-Idaemon", "-Wno-format-truncation", "-O1",
                   "-fsanitize=address,undefined", "-fno-sanitize-recover=all",
                   f"-DHEADERS={hashlib.sha256(headers).hexdigest()}", *kernel, "-lbpf", "-lpfm",
                   "-lelf", "-lz", "-lZydis", "-liberty", "-ljansson", "-linih", "-lsystemd", "-lm")


def scan(what, subject, slow=False):
    return json.loads(output(scanner(), what, subject,
                             env={**os.environ, "PERFD_SLOW_SITES": str(int(slow))}))


def reasons(found):
    return {name: text for name, text in found["ghc"]["reasons"].items() if text}


def kinds(process):
    return sorted(site["kind"] for image in process["images"] for site in image["sites"])


def routine_sites(found):
    return [site for site in found["sites"] if site["kind"] not in (*INTERPRETER, *FORKS, REQUEST)]


def kinds_of_way(way):
    return {*ROUTINES, *FORKS} - (set() if "-threaded" in way else THREADED_ONLY)


def symbols(file):
    command = ["nm", "--quiet", "--defined-only", file]
    lines = output(*command) or output(*command, "--dynamic")
    return {name: int(address, 16) for address, _, name in map(str.split, lines.splitlines())}


def code_shift(file):
    """An address in the code, less its offset in the file."""
    address, offset = re.search(r"\.text +PROGBITS +(\w+) (\w+)",
                                output("readelf", "-SW", file)).groups()
    return int(address, 16) - int(offset, 16)


def disassemble(file, start, size):
    listing = output("objdump", "-Dwj.text", "--no-show-raw-insn", f"--start-address={start}",
                     f"--stop-address={start + size}", file)
    return {int(address, 16): text.split() for address, text
            in re.findall(r"^ *([0-9a-f]+):\t(.*)$", listing, re.MULTILINE)}


def runtime_file(program):
    library = re.search(r"libHSrts\S* => (\S+)", output("ldd", program))
    return Path(library[1]) if library else program


def strip_copy(file, directory):
    output("strip", "-o", directory / file.name, file)
    return directory / file.name


def header_offsets(ghc, way, directory):
    shutil.copy(WORKLOADS / "layout.c", directory)
    output(ghc.command, "-c", "layout.c", "-o", "layout.o", *way, cwd=directory)
    output(CC, "-no-pie", "-o", "layout", "layout.o", cwd=directory)
    return json.loads(output(directory / "layout"))


@pytest.fixture(params=WAYS, ids=lambda way: way.replace(" ", "") or "plain")
def way(request, ghc):
    flags = request.param.split()
    for flag in {"-eventlog", "-prof", "-dynamic"}.intersection(flags):
        if not ghc.has_way(flag):
            pytest.skip(f"{ghc} has no separate {flag} way installed")
    return flags


@pytest.mark.matrix
def test_a_stripped_runtime_gives_what_its_symbols_and_headers_say(ghc, way, tmp_path):
    file = runtime_file(ghc.build("Primops.hs", *way))
    named, shift = symbols(file), code_shift(file)
    truth = header_offsets(ghc, way, tmp_path)
    found = scan("file", strip_copy(file, tmp_path), slow=True)

    # Before 9.4 the debug runtime's Cmm code calls C through a register.
    unfound = {"ghc_wake"} if "-debug" in way and ghc.version < (9, 4) else set()
    assert set(reasons(found)) == ({"no_wakeups"} if unfound else set())
    assert sorted(site["kind"] for site in found["sites"] if site["kind"] != REQUEST) == \
        sorted({*kinds_of_way(way), *INTERPRETER} - unfound)
    for site in routine_sites(found):
        # Debian's shared runtime has only its exported symbols.
        if ROUTINES[site["kind"]] in named or "stat_endGC" in named:
            entry = named[ROUTINES[site["kind"]]]
            skipped = 4 if disassemble(file, entry, 4)[entry] == ["endbr64"] else 0
            assert site["offset"] + shift == entry + skipped, site

    for site in (site for site in found["sites"] if site["kind"] in FORKS):
        primop, scheduler = FORKS[site["kind"]]
        call = site["offset"] + shift
        mnemonic, callee, *_ = disassemble(file, call, 8)[call]
        assert max(address for address in named.values() if address <= call) == named[primop]
        assert mnemonic == "call" and site["stepped"] == callee.startswith("*") == bool(unfound)
        assert unfound or "stat_endGC" not in named or int(callee, 16) == named[scheduler]

    call, after = (site["offset"] + shift for kind in INTERPRETER for site in found["sites"]
                   if site["kind"] == kind)
    mnemonic, callee, *_ = disassemble(file, call, 5)[call]
    assert (mnemonic, after) == ("call", call + 5)
    assert "stat_endGC" not in named or int(callee, 16) == named["interpretBCO"]

    gated = ghc.version >= (9, 12)
    assert found["ghc"]["version"] == ".".join(map(str, ghc.version))
    assert found["ghc"]["layout"] == truth["layout"]
    assert found["ghc"]["total_allocated"] == (0 if "-debug" in way else truth["total_allocated"])
    assert found["ghc"]["gated"] == gated
    assert found["ghc"]["flag"] == (named["RtsFlags"] + truth["flag"] if gated else 0)
    assert found["ghc"]["label_table"] == \
        (named["threadLabels"] if (9, 2) <= ghc.version < (9, 6) or
         ("-debug" in way and ghc.version < (9, 2)) else 0)


@pytest.mark.matrix
def test_cheap_sites_are_instructions_that_lead_to_their_routine(ghc, way, tmp_path):
    file = runtime_file(ghc.build("Primops.hs", *way))
    named, shift = symbols(file), code_shift(file)
    found = scan("file", file)
    bare = scan("file", strip_copy(file, tmp_path))

    assert reasons(found) == {}
    assert {site["kind"] for site in found["sites"]} == \
        {*kinds_of_way(way), REQUEST, *(INTERPRETER if "-debug" in way else ["ghc_interpret"])}
    assert bare["sites"] == [site for site in found["sites"]
                             if site["kind"] != "ghc_wake" or "no_wakeups" not in reasons(bare)]
    run_call, = (site["offset"] + shift for site in found["sites"] if site["kind"] == "ghc_run")
    for site in routine_sites(found):
        address, entry = site["offset"] + shift, named.get(ROUTINES[site["kind"]])
        inside = entry and address in disassemble(file, entry, 64)
        mnemonic, *operands = disassemble(file, address, 16)[address]
        direct = re.fullmatch(r"j\w+|call", mnemonic) and not operands[0].startswith("*")

        assert site["stepped"] == (not direct and mnemonic != "push"), site
        after_run = site["kind"] == "ghc_return" and 0 < address - run_call < 128 and \
            address in disassemble(file, run_call, 160)
        assert not entry or inside or after_run or (direct and int(operands[0], 16) == entry), site

    for site in (site for site in found["sites"] if site["kind"] == REQUEST):
        mnemonic, *operands = disassemble(file, site["offset"] + shift, 5)[site["offset"] + shift]
        assert mnemonic == "call"
        assert "stat_endGC" not in named or operands[1].startswith("<scheduleDoGC")

    stepped = {site["kind"] for site in routine_sites(found) if site["stepped"]}
    exposed = "-dynamic" in way
    # The -debug runtime is not optimised, so its scheduler keeps the thread on the stack.
    assert stepped <= ({"ghc_set_counter", "ghc_event", "ghc_marker", "ghc_label",
                        *(["ghc_return"] if "-debug" in way else [])} if exposed else set())


def open_hit_counter(file, offset, cpu):
    """A uprobe that only counts, as an open file. It needs neither BPF nor perfd."""
    path = ctypes.create_string_buffer(bytes(file))
    kind = int(Path("/sys/bus/event_source/devices/uprobe/type").read_text())
    attributes = struct.pack("=II48xQQ56x", kind, 128, ctypes.addressof(path), offset)
    perf_event_open = 298
    fd = ctypes.CDLL(None, use_errno=True).syscall(perf_event_open, attributes, -1, cpu, -1, 0)
    assert fd >= 0, os.strerror(ctypes.get_errno())
    return open(fd, "rb", buffering=0)


@pytest.mark.matrix
@pytest.mark.parametrize("flags", [[], ["-threaded"]], ids=["plain", "threaded"])
def test_cheap_sites_are_hit_as_often_as_their_routines(ghc, flags, tmp_path):
    # No other process runs this copy, so the probes see only this run.
    program = strip_copy(ghc.build("Switches.hs", *flags), tmp_path)
    cpu = min(os.sched_getaffinity(0))
    hits = {False: collections.Counter(), True: collections.Counter()}
    with contextlib.ExitStack() as stack:
        counters = [(slow, site["kind"],
                     stack.enter_context(open_hit_counter(program, site["offset"], cpu)))
                    for slow in hits for site in scan("file", program, slow)["sites"]]
        statistics = subprocess.run(
            ["taskset", "-c", str(cpu), program, *ghc.event_flags, "+RTS", "-s", "-A64k", "-kc8k",
             *(["-N2", "-qg"] if flags else [])],
            check=True, capture_output=True, text=True, timeout=TIMEOUT).stderr
        for slow, kind, counter in counters:
            hits[slow][kind] += int.from_bytes(counter.read(8), "little")

    cheap = hits[False]
    assert cheap == hits[True]
    # The timer manager and each capability's I/O manager can still be in a foreign call at exit.
    assert 0 <= cheap["ghc_run"] - cheap["ghc_return"] <= (3 if flags else 0)
    assert cheap["ghc_return"] > cheap["ghc_wake"] >= 100
    assert cheap["ghc_event"] == cheap["ghc_marker"] == cheap["ghc_set_counter"] == 100
    assert cheap["ghc_label"] >= 100
    # The threaded runtime forks a timer manager, and an I/O manager on each capability.
    assert (cheap["ghc_fork"], cheap["ghc_fork_on"]) == ((101, 102) if flags else (100, 100))
    assert cheap["ghc_gc_start"] == cheap["ghc_gc_end"] == \
        sum(map(int, re.findall(r"(\d+) colls", statistics)))
    assert 0 < cheap[REQUEST] < cheap["ghc_gc_end"]


@pytest.mark.matrix
@pytest.mark.parametrize("flags", [[], ["-threaded"]], ids=["plain", "threaded"])
def test_unused_primops_are_not_reported_as_missing(ghc, strip, flags):
    named = symbols(ghc.build("Plain.hs", *flags))
    found = scan("file", ghc.build("Plain.hs", *flags, strip=strip))

    if any(site["kind"] == "ghc_event" for site in found["sites"]):
        assert "rtsSyms" in named, "only the runtime's linker refers to it"
        assert reasons(found) == {}
    else:
        assert reasons(found) == {
            "no_markers": "the program never calls traceEventIO or traceMarkerIO"}


@pytest.mark.matrix
def test_a_shared_runtimes_variables_are_where_it_was_loaded(ghc, launch):
    if not ghc.has_way("-dynamic"):
        pytest.skip(f"{ghc} has no -dynamic way installed")
    program = ghc.build("Primops.hs", "-dynamic")
    library = runtime_file(program).resolve()
    workload = launch(program)
    base = next(int(line.split("-")[0], 16) for line in open(f"/proc/{workload.pid}/maps")
                if line.rstrip().endswith(str(library)))
    on_disk, process = scan("file", library), scan("process", workload.pid)

    assert {"inode": library.stat().st_ino, "sites": on_disk["sites"]} in process["images"]
    for name in "flag", "label_table":
        assert process["ghc"][name] == (on_disk["ghc"][name] and base + on_disk["ghc"][name])


@pytest.mark.parametrize("name", ["shellcheck", "pandoc"])
def test_debians_stripped_programs(name):
    found = scan("file", shutil.which(name, path="/usr/bin") or pytest.skip(f"no {name}"))

    assert set(reasons(found)) <= {"no_markers"}
    assert {"ghc_run", "ghc_return", "ghc_wake", "ghc_gc_start", "ghc_gc_end", *FORKS} <= \
        {site["kind"] for site in found["sites"]}


def test_a_runtime_without_section_headers_gives_the_same_sites(tmp_path):
    program = Ghc("debian").build("Primops.hs", "-threaded", strip=True)
    contents = bytearray(program.read_bytes())
    struct.pack_into("<Q", contents, 0x28, 0)  # e_shoff
    struct.pack_into("<HH", contents, 0x3c, 0, 0)  # e_shnum, e_shstrndx
    (tmp_path / "bare").write_bytes(contents)
    sites = scan("file", program)["sites"]

    assert "ghc_run" in {site["kind"] for site in sites}
    assert scan("file", tmp_path / "bare")["sites"] == sites


def test_a_runtime_that_works_otherwise_is_refused(tmp_path):
    program = Ghc("debian").build("Primops.hs")
    contents = bytearray(program.read_bytes())
    resume = symbols(program)["stg_returnToStackTop"] - code_shift(program)
    contents[resume:resume + 7] = b"\x90" * 7  # the load of the current thread
    (tmp_path / "changed").write_bytes(contents)
    found = scan("file", tmp_path / "changed")

    assert found["sites"] == []
    assert "does not show where it keeps the current thread" in reasons(found)["refused"]


def test_a_fork_that_works_otherwise_is_not_probed(tmp_path):
    program = Ghc("debian").build("Primops.hs")
    contents = bytearray(program.read_bytes())
    call, = (site["offset"] for site in scan("file", program)["sites"]
             if site["kind"] == "ghc_fork")
    contents[call - 2:call] = b"\x31\xf6"  # xor %esi, %esi: the new thread is not passed on
    (tmp_path / "changed").write_bytes(contents)
    found = scan("file", tmp_path / "changed")

    assert "ghc_fork" not in {site["kind"] for site in found["sites"]}
    assert set(reasons(found)) == {"no_forks"}


def test_damage_to_a_runtime_never_crashes_the_scanner(tmp_path):
    program = Ghc("debian").build("Primops.hs", "-threaded", "-eventlog", strip=True)
    whole = program.read_bytes()
    sound = scan("file", program)
    changed = 0
    for seed in range(24):
        contents = bytearray(whole)
        noise = hashlib.shake_128(bytes([seed])).digest(4 * (100 << seed % 8))
        for at in range(0, len(noise), 4):
            contents[int.from_bytes(noise[at:at + 3], "little") % len(whole)] = noise[at + 3]
        (tmp_path / "damaged").write_bytes(contents)
        changed += scan("file", tmp_path / "damaged") != sound
    assert changed > 0


def launch_mapper(launch, *files):
    return launch(sys.executable, "-c", MAPPER, *files)


def test_a_file_mapped_twice_is_one_image_and_a_damaged_one_a_note(launch, tmp_path):
    library = build_c("plugin.c", "-shared", "-fPIC", name="plugin.so")
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:5000])
    (tmp_path / "jit").write_bytes(b"\xc3" * 4096)
    process = scan("process", launch_mapper(launch, library, tmp_path / "cut.so", library,
                                            tmp_path / "jit").pid)

    assert [image["sites"] for image in process["images"]
            if image["inode"] == library.stat().st_ino] == [scan("file", library)["sites"]]
    assert set(kinds(process)) == {"start", "end"}
    assert process["notes"] == ["cut.so is a damaged ELF file, so it is not traced"]


@pytest.mark.parametrize("second", [[], ["-threaded"]], ids=["same-file", "another-file"])
def test_two_runtimes_in_one_process_are_refused(launch, second):
    ghc = Ghc("debian")
    process = scan("process", launch_mapper(launch, ghc.build("Primops.hs"),
                                            ghc.build("Primops.hs", *second)).pid)

    assert "more than one GHC runtime" in reasons(process)["refused"]
    assert kinds(process) == []


def test_a_program_that_a_deploy_replaced(launch, tmp_path):
    program = build_c("basic.c")
    shutil.copy(program, tmp_path / "service")
    workload = launch(tmp_path / "service")
    (tmp_path / "service").unlink()
    shutil.copy("/bin/true", tmp_path / "service")
    process = scan("process", workload.pid)

    assert process["images"][0]["sites"] == scan("file", program)["sites"] != []
    assert f"Build ID: {process['build_id']}\n" in output("readelf", "-n", program)


def launch_in_namespace(launch, script, *arguments):
    """The script's mounts are private to it, and go with it."""
    return launch("unshare", "--mount", "--propagation=private", "sh", "-ec", script, "sh",
                  *arguments)


def test_a_program_on_overlayfs_in_another_mount_namespace(launch, tmp_path):
    if subprocess.run(["grep", "-qw", "overlay", "/proc/filesystems"]).returncode:
        pytest.skip("the kernel has no overlayfs loaded")
    program = build_c("basic.c")
    workload = launch_in_namespace(launch, """
        mount -t tmpfs none "$1"; cd "$1"; mkdir lower upper work merged; cp "$2" lower/service
        mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work merged
        exec merged/service""", tmp_path, program)

    assert not list(tmp_path.iterdir())
    assert scan("process", workload.pid)["images"][0]["sites"] == \
        scan("file", program)["sites"] != []


def split_debug_file(program, directory, *options):
    """Debian's stripped debug runtime serves here, as its tryWakeupThread needs a symbol."""
    directory.mkdir(exist_ok=True)
    output("objcopy", *options, "--only-keep-debug", program, directory / "service.debug")
    output("objcopy", *options, "--strip-all", f"--add-gnu-debuglink={directory}/service.debug",
           program, directory / "service")
    return directory / "service", directory / "service.debug"


@pytest.mark.parametrize("proof", ["build-id", "checksum"])
@pytest.mark.parametrize("place", [".", ".debug"])
def test_a_debug_file_by_debuglink_counts_only_if_it_matches(launch, tmp_path, proof, place):
    program = Ghc("debian").build("Primops.hs", "-threaded", "-debug")
    options = ["--remove-section=.note.gnu.build-id"] if proof == "checksum" else []
    service, debug = split_debug_file(program, tmp_path, *options)
    (tmp_path / place).mkdir(exist_ok=True)
    debug = debug.rename(tmp_path / place / debug.name)
    workload = launch(service)
    process = scan("process", workload.pid)

    assert reasons(process) == {}
    assert process["images"][0]["sites"] == scan("file", program)["sites"]

    other = Ghc("debian").build("Plain.hs", "-threaded", "-debug")
    shutil.copy(split_debug_file(other, tmp_path / "other", *options)[1], debug)
    assert set(reasons(scan("process", workload.pid))) == {"no_wakeups"}


def test_a_debug_file_by_build_id_under_the_processes_root(launch, tmp_path):
    program = Ghc("debian").build("Primops.hs", "-threaded", "-debug")
    service, debug = split_debug_file(program, tmp_path)
    build_id = re.search(r"Build ID: (\w+)", output("readelf", "-n", program))[1]
    place = tmp_path / f"added/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    place.parent.mkdir(parents=True)
    debug.rename(place)
    if subprocess.run(["grep", "-qw", "overlay", "/proc/filesystems"]).returncode:
        pytest.skip("the kernel has no overlayfs loaded")
    inside = launch_in_namespace(
        launch, 'mount -t overlay none -o "lowerdir=$1:/usr/lib" /usr/lib; exec "$2"',
        tmp_path / "added", service)

    assert reasons(scan("process", inside.pid)) == {}
    assert set(reasons(scan("process", launch(service).pid))) == {"no_wakeups"}


def test_a_process_that_has_ended():
    ended = subprocess.Popen(["true"])
    os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)

    assert scan("process", ended.pid) == {"failure": f"no such process: {ended.pid}"}
    ended.wait()
