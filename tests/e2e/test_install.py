"""`make install`, and the installed files away from the checkout."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import BUILD, PERFD, ROOT, TIMEOUT
from harness.report import Report

PROGRAM = """
#include <perfmark.h>
int main(void) { perfmark_start("installed"); perfmark_end("installed"); return 0; }
"""


def make(target, destination, prefix="/usr"):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    subprocess.run(["make", "-C", ROOT, target, f"BUILD={os.environ.get('BUILD', BUILD.name)}",
                    f"DESTDIR={destination}", f"PREFIX={prefix}"], check=True, env=environment)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def test_install_and_uninstall(lone_perfctl, tmp_path):
    destination = tmp_path / "root"
    make("install", destination)
    assert files_under(destination / "usr") >= {
        "sbin/perfd", "bin/perfctl", "lib/libperfmark.so", "include/perfmark.h",
        "share/man/man1/perfctl.1", "share/man/man8/perfd.8", "share/man/man5/perfd.conf.5",
        "lib/systemd/system/perfd.service", "lib/systemd/system/perfd.socket",
        "lib/systemd/system/perfd-metrics.service", "lib/sysusers.d/perfd.conf",
        "share/bash-completion/completions/perfctl", "share/bash-completion/completions/perfd",
        "share/zsh/vendor-completions/_perfctl", "share/zsh/vendor-completions/_perfd",
        "share/perfd/perfd-dashboard.json", "share/perfd/perfd-alerts.yml",
        "share/doc/perfd/docs/service.md", "share/doc/perfd/copyright"}
    assert (destination / "etc/perfd/conf.d").is_dir()

    subprocess.run(["gcc", "-xc", "-", f"-I{destination}/usr/include", "-o", tmp_path / "program"],
                   input=PROGRAM, text=True, check=True)
    subprocess.run([destination / "usr/bin/perfctl", "--socket", lone_perfctl.socket, "run",
                    "--json", "-o", "report.json", "--", "./program"],
                   cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, check=True, timeout=TIMEOUT)
    assert Report(json.loads((tmp_path / "report.json").read_text())).counts() == {"installed": 1}

    make("uninstall", destination)
    assert files_under(destination) == set()


def test_units_name_the_programs_of_their_prefix(tmp_path):
    make("install", "", prefix=tmp_path)
    units = "".join(unit.read_text() for unit in tmp_path.glob("lib/systemd/system/*"))
    programs = {Path(path) for path in re.findall(r"^Exec\w+=(\S+)", units, re.MULTILINE)}
    assert programs == {tmp_path / "sbin/perfd", tmp_path / "bin/perfctl", Path("/bin/sh")}
    assert all(os.access(program, os.X_OK) for program in programs)


def test_the_operators_configuration_is_kept(tmp_path):
    config = tmp_path / "etc/perfd/perfd.conf"
    make("install", tmp_path, prefix="/usr/local")
    config.write_text("[rule mine]\ncomm = mine\n")
    make("install", tmp_path, prefix="/usr/local")
    make("uninstall", tmp_path, prefix="/usr/local")
    assert files_under(tmp_path) == {"etc/perfd/perfd.conf"}
    assert config.read_text() == "[rule mine]\ncomm = mine\n"


def test_the_commented_examples_are_valid(tmp_path):
    examples, count = re.subn(r"^#(?=\S)", "", (ROOT / "packaging/perfd.conf").read_text(),
                              flags=re.MULTILINE)
    assert count
    (tmp_path / "perfd.conf").write_text(examples)
    subprocess.run([PERFD, "--config", tmp_path / "perfd.conf", "--check-config"], check=True)


def test_without_apt_deps_lists_what_is_missing(tmp_path):
    for name in ("bash", "cc", "clang", "dirname", "find", "make", "uname"):
        (tmp_path / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
    (tmp_path / "bpf").mkdir()
    (tmp_path / "bpf/libbpf_version.h").write_text(
        "#define LIBBPF_MAJOR_VERSION 0\n#define LIBBPF_MINOR_VERSION 8\n")
    done = subprocess.run(["make", "-C", ROOT, "deps"], text=True, capture_output=True,
                          env={"PATH": str(tmp_path), "CPATH": str(tmp_path)})
    assert done.returncode != 0 and "tarball" in done.stderr
    assert re.findall(r"MISSING +(\w+)", done.stdout) == ["scdoc", "libbpf"]
    assert re.search(r"found +Zydis 4", done.stdout)
