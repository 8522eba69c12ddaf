"""perfd and perfctl, cross-compiled for the arm64 guests."""

import functools
import os
import subprocess

from harness import ROOT

from . import WORK
from .image import Image
from .packages import Archive, providers

CC = "aarch64-linux-gnu-gcc"
BUILD = WORK / "arm64/build"
ARCHIVE = Archive("arm64")


@functools.cache
def system():
    """The tree against which they were built."""
    libraries = providers(os.environ["LIBRARIES"].split())
    # hscolour is a small program that Debian builds with GHC.
    root = ARCHIVE.tree([*libraries, "uthash-dev", "busybox-static", "hscolour"])
    subprocess.run(["make", "-j2", f"CC={CC}", f"BUILD={BUILD}", f"CPPFLAGS=--sysroot={root}",
                    f"LDFLAGS=--sysroot={root}", "test-build"], cwd=ROOT, check=True)
    return root


def image_with(programs, *newer):
    """`programs` are by name. Libraries come from the `newer` systems, where those have them."""
    image = Image("aarch64", *newer, system())
    for name, path in {"perfd": BUILD / "test/perfd", "perfctl": BUILD / "perfctl",
                       **programs}.items():
        image.add(path, f"/usr/local/bin/{name}")
    return image
