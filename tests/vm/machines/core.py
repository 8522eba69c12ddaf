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
PYTEST = [sys.executable, "-B", "-m", "pytest", "-q", "-m", "core"]


@functools.cache
def tests():
    """Such as "tests/e2e/test_lifecycle.py::test_a_child_is_not_counted[vfork]"."""
    done = subprocess.run([*PYTEST, "--collect-only", "tests/e2e"], cwd=ROOT, text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return [line for line in done.stdout.splitlines() if "::" in line]


def _build_workloads():
    """Into a cache of their own, as the build's holds far more than a guest has room for."""
    build = WORK / "core"
    build.mkdir(parents=True, exist_ok=True)
    (BUILD / "workload-objects").mkdir(exist_ok=True)
    for name in ("perfd", "perfctl", "libperfmark.so", "workload-objects"):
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
    for name in ("perfd", "perfctl", "libperfmark.so"):
        image.add(BUILD / name, f"/perfd/build/{name}")
    image.add(_build_workloads(), "/perfd/build/workloads")


class Results:
    """Runs those tests in the guest."""

    def __init__(self, guest, selected):
        guest.shell("cd /perfd")
        # One line each, since the console takes no long ones.
        for test in selected:
            guest.shell(f"echo {shlex.quote(test)} >>/run/tests")
        self._output = guest.shell(
            f"tr '\\n' '\\0' </run/tests | TEST_TIMEOUT=120 xargs -0 {shlex.join(PYTEST)} "
            "--tb=short --junitxml=/run/results.xml -o junit_logging=all 2>&1", status=None).stdout
        report = guest.run("cat", "/run/results.xml", status=None).stdout
        assert "<testcase" in report, self._output
        self._cases = {}
        for case in ElementTree.fromstring(report).iter("testcase"):
            module = case.get("classname").rpartition(".")[2]
            self._cases.setdefault((module, case.get("name")), []).extend(case)

    def outcome(self, test):
        """("passed" or "skipped" or "failed", the explanation)."""
        file, _, name = test.partition("::")
        parts = self._cases.get((Path(file).stem, name))
        if parts is None:
            return "failed", f"it did not run:\n{self._output}"
        if any(part.tag in ("failure", "error") for part in parts):
            return "failed", "\n".join(part.text or "" for part in parts)
        reasons = [part.get("message") for part in parts if part.tag == "skipped"]
        return ("skipped", reasons[0]) if reasons else ("passed", "")
