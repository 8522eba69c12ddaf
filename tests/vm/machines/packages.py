"""Debian packages, fetched through an apt state of our own and unpacked, never installed."""

import os
import platform
import re
import shutil
import subprocess

from . import WORK


def _run(*command, **options):
    done = subprocess.run([str(word) for word in command], text=True, capture_output=True,
                          stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, f"{done.args} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def _mirror():
    """Where the host gets its own release of Debian."""
    uris = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)",
                f"Release: {platform.freedesktop_os_release()['VERSION_CODENAME']}",
                "Component: main").split()
    assert uris, "the host's apt sources name no mirror of its release"
    return uris[0]


class Archive:
    """
    The host's package sources, as an empty machine of that architecture sees them. With a `suite`,
    that release of Debian instead, from the host's mirror.
    """

    def __init__(self, architecture, suite=None):
        self.directory = WORK / (f"{architecture}-{suite}" if suite else architecture)
        self._suite = suite
        self._state = self.directory / "apt"
        self._updated = False
        settings = {
            "APT::Architecture": architecture, "APT::Architectures": architecture,
            "APT::Sandbox::User": "root", "Acquire::Languages": "none", "Acquire::Retries": 3,
            "Dir::State": self._state, "Dir::State::status": self._state / "status",
            "Dir::Cache": self._state, "Dir::Cache::pkgcache": "pkgcache.bin",
            "Debug::NoLocking": "true",
        }
        if suite:
            settings |= {"Dir::Etc::SourceList": self._state / "sources.list",
                         "Dir::Etc::SourceParts": "-"}
        self._options = [f"-o{name}={value}" for name, value in settings.items()]

    def _apt(self, tool, *arguments, **options):
        if not self._updated:
            for name in ("lists", "archives"):
                (self._state / name / "partial").mkdir(parents=True, exist_ok=True)
            (self._state / "status").touch()
            if self._suite:
                (self._state / "sources.list").write_text(f"deb {_mirror()} {self._suite} main\n")
            # A source that is not Debian's may fail. If Debian's does, the next step says so.
            subprocess.run(["apt-get", *self._options, "-qq", "update"])
            self._updated = True
        return _run(tool, *self._options, *arguments, **options)

    def kernel(self, metapackage):
        """The image that the metapackage stands for, as of the first run in this build."""
        image = self.directory / metapackage
        if not image.exists():
            depends = self._apt("apt-cache", "depends", metapackage)
            package = re.search(r"Depends: (linux-image-\S+)", depends)[1]
            self._apt("apt-get", "download", package, cwd=self._state)
            deb, = self._state.glob(f"{package}_*.deb")
            partial = image.with_name("kernel.partial")
            _run("sh", "-c", 'dpkg-deb --fsys-tarfile "$1" | '
                 'tar -xO --occurrence --wildcards "./boot/vmlinuz-*" > "$2"', "sh", deb, partial)
            partial.rename(image)
            deb.unlink()
        return image

    def tree(self, packages):
        """A directory that holds the packages and all that they depend on."""
        root = self.directory / "root"
        stamp = self.directory / "root.packages"
        if not stamp.exists() or stamp.read_text().split() != sorted(packages):
            shutil.rmtree(root, ignore_errors=True)
            self._apt("apt-get", "install", "--download-only", "--no-install-recommends", "-y",
                      *packages)
            for deb in (self._state / "archives").glob("*.deb"):
                _run("dpkg-deb", "-x", deb, root)
                deb.unlink()
            _keep_links_inside(root)
            stamp.write_text("\n".join(sorted(packages)))
        return root

    def unpack(self, package, directory, leave_out=()):
        """One package, without what it depends on, and without the files that match a pattern."""
        self._apt("apt-get", "download", package, cwd=self._state)
        deb, = self._state.glob(f"{package}_*.deb")
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        _run("bash", "-o", "pipefail", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -x "$@"', deb,
             "-C", directory, *(f"--exclude={pattern}" for pattern in leave_out))
        deb.unlink()
        _keep_links_inside(directory)


def _keep_links_inside(root):
    for link in root.rglob("*"):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))


def providers(linker_flags):
    """The host's packages that hold the libraries which flags like -lbpf name."""
    libraries = ["*/libiberty.a" if flag == "-liberty" else f"*/lib{flag[2:]}.so"
                 for flag in linker_flags if flag.startswith("-l")]
    return {line.partition(":")[0] for line in _run("dpkg", "-S", *libraries).splitlines()
            if "-cross" not in line and "lib32" not in line and "libx32" not in line}
