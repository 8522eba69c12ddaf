"""A small Debian with systemd, as an initramfs: packages are unpacked, and no script is run."""

import shutil
import subprocess
from pathlib import Path

from harness import BUILD
from machines.packages import Archive

GUEST = Path(__file__).with_name("guest")
WORK = BUILD / "package"

# What every Debian has and the package's scripts need, then what the tests and workloads need.
SYSTEM = ["base-files", "base-passwd", "coreutils", "dash", "diffutils", "dpkg", "findutils",
          "grep", "init-system-helpers", "libc-bin", "passwd", "perl-base", "sed", "systemd",
          "usr-is-merged", "util-linux", "busybox-static", "libffi8", "libgmp10"]
UNUSED = ["doc/*", "info/*", "locale/*", "man/*"]
MASKED = ["getty.target", "ldconfig.service", "systemd-firstboot.service",
          "systemd-journal-catalog-update.service", "systemd-modules-load.service",
          "systemd-random-seed.service", "systemd-remount-fs.service", "modprobe@.service"]
USERS = {"shop": 1001, "member": 1002, "stranger": 1003}


def output(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


class Debian(Archive):
    def base(self, packages):
        """A root directory in which dpkg takes these packages as installed."""
        root = WORK / "base"
        stamp = WORK / "base.packages"
        if stamp.exists() and stamp.read_text().split() == sorted(packages):
            return root
        shutil.rmtree(WORK, ignore_errors=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        for directory in (WORK / "debs/partial", root / "var/lib/dpkg/info"):
            directory.mkdir(parents=True)
        self._apt("apt-get", "install", "--download-only", "--no-install-recommends", "-y",
                  f"-oDir::Cache::archives={WORK / 'debs'}", *packages)
        (root / "var/lib/dpkg/info/format").write_text("1\n")
        records = [_unpack(deb, root) for deb in sorted((WORK / "debs").glob("*.deb"))]
        (root / "var/lib/dpkg/status").write_text("\n".join(records))
        shutil.rmtree(WORK / "debs")
        stamp.write_text("\n".join(sorted(packages)))
        return root


def _unpack(deb, root):
    """Returns the package's record in dpkg's status file."""
    control = output("dpkg-deb", "--field", deb)
    name = deb.name.partition("_")[0] + (":amd64" if "\nMulti-Arch: same\n" in control else "")
    files = output("bash", "-o", "pipefail", "-c",
                   'dpkg-deb --fsys-tarfile "$0" | tar -xv --keep-directory-symlink "$@"', deb,
                   "-C", root, *(f"--exclude=./usr/share/{pattern}" for pattern in UNUSED))
    (root / f"var/lib/dpkg/info/{name}.list").write_text(
        "".join(f"{path[1:].rstrip('/') or '/.'}\n" for path in files.splitlines()))
    return f"{control}Status: install ok installed\n"


def _configure(root):
    for name, line in (("passwd", "{0}:*:{1}:{1}::/:/bin/sh\n"), ("group", "{0}:*:{1}:\n")):
        (root / "etc" / name).write_text(
            (root / f"usr/share/base-passwd/{name}.master").read_text()
            + "".join(line.format(*user) for user in USERS.items()))
    # Without an id, systemd takes this for a first boot and enables every unit.
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    # None has work here, and every daemon-reload would run them.
    shutil.rmtree(root / "usr/lib/systemd/system-generators")
    for name in ("mnt", "etc/systemd/system/multi-user.target.wants"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in MASKED:
        (root / "etc/systemd/system" / name).symlink_to("/dev/null")
    (root / "etc/systemd/system/multi-user.target.wants/console.service").symlink_to(
        "../console.service")


def build_image(debian, deb, files):
    """An image with the dependencies of `deb`, and `files`: sources by their path in the guest."""
    depends = [entry.split()[0]
               for entry in output("dpkg-deb", "--field", deb, "Depends").split(",")]
    base = debian.base({*SYSTEM, *depends})
    root, image = WORK / "root", WORK / "image.cpio"
    shutil.rmtree(root, ignore_errors=True)
    output("cp", "-a", base, root)
    _configure(root)
    for path, source in {
            "/init": GUEST / "init", "/usr/local/bin/console": GUEST / "console",
            **{f"/etc/systemd/system/{unit.name}": unit for unit in GUEST.glob("*.service")},
            "/root/perfd.deb": deb, **files}.items():
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / path[1:])
    output("sh", "-c", 'find . | cpio --quiet -o -H newc -R 0:0 >"$0"', image, cwd=root)
    shutil.rmtree(root)
    return image
