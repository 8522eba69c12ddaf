"""The licence notice, against what the linker and the compiler put into the programs."""

import re
from pathlib import Path

import pytest

from harness import BUILD, ROOT

NOTICE = (ROOT / "packaging/debian/copyright").read_text()
# The compiler's and the C library's start-up code, whose terms ask nothing of a program.
TOOLCHAIN = {"libgcc", "libc_nonshared"}
OWN = {"lib"}  # daemon/lib


def linked(program):
    """Each member of a static library in the program, by the name of its source."""
    members = re.findall(r"(\w+)\.a\(([\w.-]+)\.o\w*\)", (BUILD / f"{program}.map").read_text())
    return {f"{library}/{member}.c" for library, member in members
            if library not in TOOLCHAIN | OWN}


def noticed():
    return {file for files in re.findall(r"^Files: (.*)", NOTICE, re.M) for file in files.split()}


@pytest.mark.parametrize("program", ["perfd", "perfctl"])
def test_the_notice_names_exactly_what_is_linked(program):
    assert linked(program) == {file for file in noticed() if file.endswith(".c")}


def test_the_notice_names_the_libraries_that_are_only_headers():
    included = {Path(word).name for rules in BUILD.glob("obj/**/*.d")
                for word in re.findall(r"/usr/include/ut(?:hash|list|array|string|stack|ringbuffer)"
                                       r"\.h", rules.read_text())}
    assert included == {Path(file).name for file in noticed() if file.startswith("uthash/")}


def test_the_notice_holds_the_projects_own_licence():
    licence = (ROOT / "LICENSE").read_text()
    assert re.search(r"Copyright \(c\) (.*)", licence)[1] in NOTICE
    assert licence[licence.index("Permission"):].split() == [
        word for word in re.search(r"(?s)Permission is.*?SOFTWARE\.\n", NOTICE)[0].split()
        if word != "."]
