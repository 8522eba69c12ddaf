"""
Debian's GHC for arm64, run by qemu-user. It calls its assembler and linker by the names that the
host's cross tools have, so those run at full speed, and the kernel needs no binfmt handler.
"""

import functools
import re
import subprocess

from harness.build import Ghc

from .packages import Archive

LIBRARIES = ["libc6-dev", "libgmp-dev", "libffi-dev", "libnuma-dev", "libtinfo6"]
UNUSED = ["./usr/share", "libHSCabal*.a", "libHSghc-9*.a", "ghc-iserv*"]


class Arm64Ghc(Ghc):
    """The compiler of that release of Debian. Its programs need the libraries in `system`."""

    def __init__(self, suite):
        super().__init__(f"arm64-{suite}")
        self._archive = Archive("arm64", suite)
        self._script = self._archive.directory / "run-ghc"
        self.command = str(self._script)
        if not self._script.exists():
            self._install()

    @functools.cached_property
    def system(self):
        root = self._archive.tree(LIBRARIES)
        if not (root / "lib").exists():
            (root / "lib").symlink_to("usr/lib")
        return root

    def shared_libraries(self, program):
        """Those of Haskell that a program of -dynamic needs, at the paths where it looks."""
        headers = subprocess.run(["readelf", "-d", program], text=True, check=True,
                                 capture_output=True).stdout
        return [next(self._archive.directory.glob(f"ghc/usr/lib/ghc/lib/*/{name}"))
                for name in re.findall(r"\[(libHS\S+)\]", headers)]

    def stripped(self, program):
        output = program.with_name(f"{program.name}-stripped")
        subprocess.run(["aarch64-linux-gnu-strip", "-o", output, program], check=True)
        return output

    def _install(self):
        root = self._archive.directory / "ghc"
        self._archive.unpack("ghc", root, UNUSED)
        home, libraries = root / "usr/lib/ghc", self.system / "usr/lib/aarch64-linux-gnu"
        emulator = ["qemu-aarch64", "-L", str(self.system)]
        database = home / "lib/package.conf.d"
        for entry in database.glob("*.conf"):
            entry.write_text(entry.read_text().replace("/usr/lib/ghc", str(home)))
        subprocess.run([*emulator, home / "bin/ghc-pkg", "--global-package-db", database,
                        "recache"], check=True)
        self._script.write_text(
            f"#!/bin/sh\nexec {' '.join(emulator)} {home}/bin/ghc -B{home}/lib "
            f"-optc--sysroot={self.system} -optl--sysroot={self.system} "
            f'-optl-B{libraries} -optl-L{libraries} "$@"\n')
        self._script.chmod(0o755)
