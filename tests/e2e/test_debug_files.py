"""perfd and perfctl each search for a debug file, and must come to the same one."""

import shutil
import subprocess

import pytest

from harness.build import build_c
from harness.stacks import profiling


@pytest.mark.parametrize("strip", ["--strip-all", "--strip-debug"])
def test_a_link_with_the_programs_own_name_leads_past_the_program(perfctl, launch, tmp_path, strip):
    program, debug_file = tmp_path / "names", tmp_path / ".debug/names"
    library = build_c("names/library.c", "-shared", "-fPIC", "-Wl,-soname,libnames.so",
                      name="libnames.so")
    built = build_c("names/names.c", library, "-Wl,-rpath,$ORIGIN")
    shutil.copy(library, tmp_path / "libnames.so")
    debug_file.parent.mkdir()
    subprocess.run(["objcopy", "--only-keep-debug", built, debug_file], check=True)
    subprocess.run(["objcopy", strip, f"--add-gnu-debuglink={debug_file}", built, program],
                   check=True)

    workload = launch(program)
    with profiling(perfctl, workload.pid) as profile:
        workload.ask("signal", 100_000)
    # Only DWARF knows of a function that is inlined.
    assert profile.stacks.share("handler", "inlined", "burn") > 0

    workload = launch(program)
    perfctl.attach(workload.pid, "--func", "call_library")
    workload.ask("library", 1000)
    assert perfctl.windows(workload.pid).counts() == {"call_library": 1}
