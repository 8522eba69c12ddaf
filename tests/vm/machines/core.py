"""The end-to-end tests that are marked `core`, packed with pytest to run inside a guest."""

import functools
import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

from harness import BUILD, ROOT

from . import WORK

PYTEST_MODULES = ["pytest", "_pytest", "attr", "attrs", "iniconfig", "packaging", "pluggy", "py"]
UNUSED_STDLIB = ["test", "config-*", "distutils", "ensurepip", "idlelib", "lib2to3", "pydoc_data",
                 "tkinter"]
# To the kernel, a program with symbols is the same as its stripped twin. On 6.1, perf's uprobes
# are the default.
PYTEST = [sys.executable, "-B", "-m", "pytest", "-q", "-m", "core",
          "-k", "not symbols and not perf-uprobes"]


@functools.cache
def tests(markers="core"):
    """Such as "tests/e2e/test_lifecycle.py::test_a_child_is_not_counted[vfork]"."""
    done = subprocess.run([*PYTEST, "-m", markers, "--collect-only", "tests/e2e"], cwd=ROOT,
                          text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [line for line in done.stdout.splitlines() if "::" in line]


def _build_workloads():
    """Into a cache of their own, as the build's holds far more than a guest has room for."""
    build = WORK / "core"
    build.mkdir(parents=True, exist_ok=True)
    (BUILD / "workload-objects").mkdir(exist_ok=True)
    for name in ("perfd", "perfctl", "libperfmark.so", "test", "workload-objects"):
        (build / name).unlink(missing_ok=True)
        (build / name).symlink_to(BUILD / name)
    # A test that launches nothing fails here once it has built its workload. One whose workload
    # does not build fails in the guest.
    subprocess.run([*PYTEST, "--build-only", "--tb=line", "tests/e2e"], cwd=ROOT,
                   env={**os.environ, "BUILD": str(build)})
    return build / "workloads"


def add_to(image):
    image.add(sys.executable)
    image.add(sysconfig.get_path("stdlib"), leave_out=UNUSED_STDLIB)
    for name in PYTEST_MODULES:
        origin = Path(importlib.util.find_spec(name).origin)
        image.add(origin.parent if origin.name == "__init__.py" else origin)
    image.add_library("libgcc_s.so.1")  # pthread_exit loads it

    for name in (".pytest.ini", "include", "tests/e2e", "tests/workloads", "tests/vm/workloads"):
        image.add(ROOT / name, f"/perfd/{name}", leave_out=["__pycache__"])
    for name in ("perfd", "perfctl", "libperfmark.so", "test/perfd"):
        image.add(BUILD / name, f"/perfd/build/{name}")
    image.add(_build_workloads(), "/perfd/build/workloads")


def _outcome(parts):
    if any(part.tag in ("failure", "error") for part in parts):
        return "failed", "\n".join(part.text or "" for part in parts)
    reasons = [part.get("message") for part in parts if part.tag == "skipped"]
    return ("skipped", reasons[0]) if reasons else ("passed", "")


def run(guest, selected):
    """Returns, for each of those tests, "passed", "skipped" or "failed", and the explanation."""
    # One line each, since the console takes no long ones.
    for test in selected:
        guest.shell(f"echo {shlex.quote(test)} >>/run/tests")
    output = guest.shell(
        f"cd /perfd; tr '\\n' '\\0' </run/tests | TEST_TIMEOUT=120 xargs -0 {shlex.join(PYTEST)} "
        "--share-perfd --tb=short --durations=5 --junitxml=/run/results.xml "
        "-o junit_logging=all 2>&1", status=None).stdout
    print(output)
    report = guest.run("cat", "/run/results.xml", status=None).stdout
    assert "<testcase" in report, "pytest ran nothing in the guest"

    cases = {}
    for case in ElementTree.fromstring(report).iter("testcase"):
        file = case.get("classname").replace(".", "/")
        cases.setdefault(f"{file}.py::{case.get('name')}", []).extend(case)
    return {test: _outcome(cases[test]) if test in cases else ("failed", "it did not run")
            for test in selected}
