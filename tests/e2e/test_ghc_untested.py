"""Compilers that no test runs. Copies of real programs, with a few bytes changed, stand in."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.report import Report

pytestmark = pytest.mark.long
MOMENTS = 20
PASSED = "Its threads passed the checks at the attach"
# What GHC makes of setOtherThreadAllocationCounter#, given the counter's offset.
OTHER_SETTER = b"\x49\x89\x5e%c\xff\x65\x00"


class Copy:
    def __init__(self, ghc, directory, source="Basic.hs"):
        self.ghc, self.path = ghc, directory / "program"
        # Without the eventlog, the markers of an old runtime are found only under its own version.
        self.original = ghc.build(source, "-threaded",
                                  *(["-eventlog"] if ghc.version < (9, 4) else []))
        self.bytes = bytearray(Path(self.original).read_bytes())
        self.version = ".".join(map(str, ghc.version))

    def claim(self, version):
        """The text must fit where the real one was."""
        old = self.version.encode() + b"\0"
        assert len(version) < len(old) and b"\0" + old in self.bytes
        new = version.encode().ljust(len(old), b"\0")
        self.bytes = self.bytes.replace(b"\0" + old, b"\0" + new)
        return self

    def write(self, symbol, distance, data):
        listing = subprocess.check_output(
            ["objdump", "-F", f"--disassemble={symbol}", self.original], text=True)
        at = int(re.search(rf"<{symbol}> \(File Offset: (\w+)\):", listing)[1], 16) + distance
        self.bytes[at:at + len(data)] = data
        return self

    def command(self, *objcopy):
        self.path.write_bytes(self.bytes)
        self.path.chmod(0o755)
        if objcopy:
            subprocess.run(["objcopy", *objcopy, self.path], check=True)
        return [self.path, *self.ghc.event_flags]


@pytest.fixture
def copy(ghc, tmp_path):
    return Copy(ghc, tmp_path)


def doubts(output):
    return [note for note in output["notes"] if note.startswith("GHC ")]


def measure(perfctl, workload):
    workload.ask("spin", "job", 3, 100)
    report = perfctl.windows(workload.pid)
    assert report.counts() == {"job": 3}
    return report


@pytest.mark.matrix
def test_an_unknown_version_is_checked_and_named_in_every_output(perfctl, traced, copy):
    version = "{}.{}".format(copy.ghc.version[0], copy.ghc.version[1] + 1)
    workload = traced(*copy.claim(version).command("--strip-all"))
    doubt = f"GHC {version} is untested, and unknown to this perfd"

    assert doubts(measure(perfctl, workload)) == [f"{doubt}. {PASSED}"]
    for command in "dump", "heap":
        assert doubts(perfctl.json(command, "--pid", workload.pid)) == [doubt]
    for command in "windows", "dump", "heap", "profile --wall --duration 100ms":
        shown = perfctl(*command.split(), "--pid", workload.pid)
        assert doubt in " ".join((shown.stdout + shown.stderr).split())


@pytest.mark.parametrize("says_version", [True, False])
def test_a_tested_runtime_gets_no_note(perfctl, traced, copy, says_version):
    workload = traced(*copy.claim(copy.version if says_version else "").command("--strip-all"))
    report = measure(perfctl, workload)

    assert report["runtime_version"] == (copy.version if says_version else None)
    assert doubts(report) == []
    for command in "dump", "heap":
        assert doubts(perfctl.json(command, "--pid", workload.pid)) == []


def test_other_closure_types_are_refused(perfctl, launch, copy):
    """Only a collection would notice the change, so the program must do without."""
    copy.claim("9.16").write("stg_STACK_info", -8, bytes([54]))
    workload = launch(*copy.command(), "+RTS", "-I0", "-A64m", "-RTS")
    refusal = perfctl("attach", "--pid", workload.pid, status=1).stderr

    assert ("GHC 9.16 is untested, and its memory is not as perfd expects: a thread's stack has "
            "another closure type") in " ".join(refusal.split())
    workload.ask("spin", "job", 1, 100)


@pytest.mark.parametrize("collector", ["-N2", "-c", "-xn"])
def test_a_program_that_is_stopped_at_any_moment_is_not_refused(perfd, launch, ghc, tmp_path,
                                                                collector):
    command = Copy(ghc, tmp_path, "Health.hs").claim("9.16").command()
    workload = launch(*command, "+RTS", collector, "-A64k", "-RTS")
    workload.ask("block", 200)
    workload.ask("churn")
    for _ in range(MOMENTS):
        os.kill(workload.pid, signal.SIGSTOP)
        try:
            listed = perfd.call("Processes")["processes"]
        finally:
            os.kill(workload.pid, signal.SIGCONT)
        own, = (each for each in listed if each["pid"] == workload.pid)
        assert (own["runtime_version"], own.get("refused")) == ("9.16", None)
        time.sleep(0.002)


def test_a_program_that_has_yet_to_start_is_traced(perfctl, copy):
    saved = copy.path.with_name("report.json")
    perfctl("run", "--json", "-o", saved, "--", *copy.claim("9.14").command(), "spin job 3 100")
    report = Report(json.loads(saved.read_text()))

    assert report.counts() == {"job": 3}
    # The check is made again if the program loads a library, so the note's end varies.
    note, = doubts(report)
    assert note.startswith("GHC 9.14 is untested: perfd follows its source, but was never run on")


@pytest.mark.parametrize("primop", ["absent", "named", "stripped"])
def test_allocation_is_unmeasured_where_other_threads_can_set_it(perfctl, traced, copy, primop):
    unused = "reportStackOverflow"
    offset = 104 if copy.ghc.version < (9, 6) else 112 if copy.ghc.version < (9, 10) else 120
    if primop != "absent":
        copy.write(unused, 0, OTHER_SETTER % offset)
    workload = traced(*copy.claim("9.14").command(
        f"--redefine-sym={unused}=stg_setOtherThreadAllocationCounterzh" if primop == "named"
        else "--strip-all"))
    report = measure(perfctl, workload)

    assert ("setAllocationCounterFor" in str(report)) == (primop != "absent")
    assert (report.row("job")["metrics"].get("alloc_bytes") is None) == (primop != "absent")
