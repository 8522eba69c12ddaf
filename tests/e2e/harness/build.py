"""
Builds workloads into $BUILD/workloads, keyed by the compiler's name, the flags and the sources.

No key holds an absolute path, and a hit runs no tool. So a machine with no compiler can use a
copy of that directory beside a copy of the sources.
"""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from . import BUILD, ROOT

CACHE = BUILD / "workloads"
WORKLOADS = ROOT / "tests/workloads"
CC = os.environ.get("WORKLOAD_CC", "gcc")
CXX = os.environ.get("WORKLOAD_CXX", "g++")
GHC_ROOT = Path(os.environ.get("GHC_ROOT") or Path(
    os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "perfd/ghc"))

C_FLAGS = ["-O2", "-g", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread", "-Iinclude",
           "-Itests/workloads"]


def _digest(words, files=()):
    digest = hashlib.sha256(json.dumps([str(word) for word in words]).encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def _run(*command):
    done = subprocess.run([str(word) for word in command], cwd=ROOT, text=True,
                          stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, f"{done.args} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


@contextlib.contextmanager
def _locked(directory):
    directory.mkdir(parents=True, exist_ok=True)
    with open(directory / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def unpacked(package):
    """The files of a Debian package that is not installed, since that would start a service."""
    directory = BUILD / package
    with _locked(directory):
        if not (directory / "root").exists():
            subprocess.run(f"""set -e; get() {{ apt-get -q download {package}; }}
                get || {{ apt-get -q update; get; }}
                dpkg-deb -x {package}_*.deb partial; rm {package}_*.deb; mv partial root""",
                           shell=True, cwd=directory, check=True)
    return directory / "root"


def _cached(name, key, tool, make):
    """The file `name` for that key. On a miss, make(path) writes it with `tool`."""
    output = CACHE / f"{name}-{key}" / name
    if not output.exists():
        assert shutil.which(tool), f"{output} is not prebuilt, and {tool} is not installed"
        with _locked(output.parent):
            if not output.exists():
                partial = output.with_name(f"{name}.partial")
                make(partial)
                partial.rename(output)
    return output


def stripped(program):
    return _cached(program.name, _digest(["strip", program.parent.name]), "strip",
                   lambda output: _run("strip", "-o", output, program))


def build_c(source, *flags, name=None, strip=False):
    """
    Builds C, or C++ if it ends in .cpp. `source` is one path or a list, absolute or relative to
    tests/workloads. The flags follow the sources, so they may name libraries.
    """
    sources = [WORKLOADS / path for path in (source if isinstance(source, list) else [source])]
    compiler = CXX if sources[0].suffix == ".cpp" else CC
    flags = [*C_FLAGS, *flags, *(["-s"] if strip else [])]
    portable = [str(flag).replace(str(BUILD), "").replace(str(ROOT), "") for flag in flags]
    key = _digest([compiler, *portable],
                  [*sources, *sorted(WORKLOADS.glob("*.h")), ROOT / "include/perfmark.h"])
    return _cached(name or sources[0].stem, key, compiler,
                   lambda output: _run(compiler, "-o", output, *sources, *flags))


class Ghc:
    """A compiler: "debian" is the one on PATH, and a version is $GHC_ROOT/VERSION/ghc."""

    LINK_ONLY = ("-threaded", "-eventlog", "-debug", "-rtsopts", "-with-rtsopts")
    LIBRARY = WORKLOADS / "haskell"

    def __init__(self, name):
        self.name = name
        self.command = "ghc" if name == "debian" else str(GHC_ROOT / name / "ghc")

    def __repr__(self):
        return f"ghc-{self.name}"

    @functools.cached_property
    def _info(self):
        def describe(output):
            info = dict(re.findall(r'\("([^"]*)","([^"]*)"\)', _run(self.command, "--info")))
            libraries = Path(info["LibDir"])
            info["profiling"] = any(libraries.glob("**/libHSbase-*_p.a"))
            info["dynamic"] = any(libraries.glob("**/libHSbase-*.so"))
            output.write_text(json.dumps(info))

        return json.loads(_cached("info", repr(self), self.command, describe).read_text())

    @property
    def version(self):
        """Such as (9, 0, 2)."""
        return tuple(map(int, self._info["Project version"].split(".")))

    def has_way(self, flag):
        """Whether it has the runtime and libraries for -dynamic, -eventlog or -prof."""
        return {"-dynamic": self._info["dynamic"], "-prof": self._info["profiling"],
                "-eventlog": "thr_l" in self._info["RTS ways"].split()}[flag]

    @property
    def event_flags(self):
        """Arguments without which a program's traceEventIO does nothing."""
        return ["+RTS", "-l-au", "-ol/dev/null", "-RTS"] if self.version >= (9, 12) else []

    def build(self, source, *flags, strip=False):
        """
        Builds with -O -rtsopts. `source` is absolute or relative to tests/workloads, and may import
        the modules in tests/workloads/haskell. A C file of the same name is linked in. Builds that
        differ only in linking share objects.
        """
        source = WORKLOADS / source
        files = [source, *source.parent.glob(f"{source.stem}.c"),
                 *sorted(self.LIBRARY.iterdir())]
        foreign = [file.relative_to(ROOT) for file in files if file.suffix == ".c"]
        flags = ["-O", "-rtsopts", f"-i{self.LIBRARY.relative_to(ROOT)}", *flags]
        compiling = [flag for flag in flags if not flag.startswith(self.LINK_ONLY)]
        objects = BUILD / "workload-objects" / _digest([self, *compiling], files)

        def make(output):
            with _locked(objects):
                _run(self.command, "-outputdir", objects, "-o", output, source, *foreign, *flags)

        program = _cached(source.stem, _digest([self, *flags], files), self.command, make)
        return stripped(program) if strip else program
