"""A guest's only file system: an initramfs."""

import re
import shutil
import subprocess
from pathlib import Path

from . import WORK

LIBRARY_DIRECTORIES = ("lib/{}-linux-gnu", "usr/lib/{}-linux-gnu")


class Image:
    """Busybox and each library of `machine` come from the first of the `systems` that has it."""

    def __init__(self, machine, *systems):
        self._root = WORK / f"image-{machine}"
        self._machine = machine
        self._systems = systems
        self._libraries = set()
        shutil.rmtree(self._root, ignore_errors=True)
        self.add(Path(__file__).with_name("init"), "/init")
        self._add_first(["bin/busybox"])

    def add(self, source, destination=None, leave_out=()):
        """Copies a file or a tree, to the same path unless told, with the libraries it needs."""
        target = self._root / Path(destination or source).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if Path(source).is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns(*leave_out),
                            ignore_dangling_symlinks=True, dirs_exist_ok=True)
            self._add_libraries([path for path in target.rglob("*") if path.is_file()])
        else:
            shutil.copy2(source, target)
            self._add_libraries([target])

    def add_library(self, name):
        if name not in self._libraries:
            self._libraries.add(name)
            self._add_first([Path(directory.format(self._machine), name)
                             for directory in LIBRARY_DIRECTORIES])

    def _add_first(self, paths):
        for system in self._systems:
            for path in paths:
                if (system / path).exists():
                    return self.add(system / path, Path("/", path))

    def _add_libraries(self, files):
        programs = [file for file in files if _is_elf(file)]
        if not programs:
            return
        headers = subprocess.run(["readelf", "-dlW", *programs], text=True, check=True,
                                 capture_output=True, env={"LC_ALL": "C"}).stdout
        for loader in set(re.findall(r"program interpreter: (\S+)\]", headers)) - self._libraries:
            self._libraries.add(loader)
            self._add_first([loader.lstrip("/")])
        for name in set(re.findall(r"Shared library: \[(\S+)\]", headers)):
            self.add_library(name)

    def pack(self):
        archive = self._root.with_suffix(".cpio")
        with archive.open("wb") as output:
            subprocess.run("find . | cpio --quiet -o -H newc -R 0:0", shell=True, check=True,
                           cwd=self._root, stdout=output)
        shutil.rmtree(self._root)
        return archive


def _is_elf(path):
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"
