"""`make install`, and the installed files away from the checkout."""

import json
import os
import subprocess

from harness import BUILD, ROOT, TIMEOUT
from harness.report import Report

PROGRAM = """
#include <perfmark.h>
int main(void) { perfmark_start("installed"); perfmark_end("installed"); return 0; }
"""


def make(target, destination):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    subprocess.run(["make", "-C", ROOT, target, f"BUILD={os.environ.get('BUILD', BUILD.name)}",
                    f"DESTDIR={destination}", "PREFIX=/usr"], check=True, env=environment)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def test_install_and_uninstall(lone_perfctl, tmp_path):
    destination = tmp_path / "root"
    make("install", destination)
    assert files_under(destination / "usr") >= {
        "sbin/perfd", "bin/perfctl", "lib/libperfmark.so", "include/perfmark.h",
        "share/man/man1/perfctl.1", "share/man/man8/perfd.8"}

    subprocess.run(["gcc", "-xc", "-", f"-I{destination}/usr/include", "-o", tmp_path / "program"],
                   input=PROGRAM, text=True, check=True)
    subprocess.run([destination / "usr/bin/perfctl", "--socket", lone_perfctl.socket, "run",
                    "--json", "-o", "report.json", "--", "./program"],
                   cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, check=True, timeout=TIMEOUT)
    assert Report(json.loads((tmp_path / "report.json").read_text())).counts() == {"installed": 1}

    make("uninstall", destination)
    assert files_under(destination) == set()
