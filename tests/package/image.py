"""A small Debian with systemd, as an initramfs: packages are unpacked, and no script is run."""

import shutil
import subprocess
from pathlib import Path

from machines.packages import Archive

GUEST = Path(__file__).with_name("guest")

# What every Debian has and the package's scripts need, then what the tests need.
SYSTEM = ["base-files", "base-passwd", "coreutils", "dash", "diffutils", "dpkg", "findutils",
          "grep", "init-system-helpers", "libc-bin", "passwd", "perl-base", "sed", "systemd",
          "util-linux", "busybox-static"]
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
        work = self.directory / "systemd"
        root, stamp = work / "base", work / "base.packages"
        if stamp.exists() and stamp.read_text().split() == sorted(packages):
            return root
        shutil.rmtree(work, ignore_errors=True)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        for directory in (work / "debs/partial", root / "var/lib/dpkg/info"):
            directory.mkdir(parents=True)
        self._apt("apt-get", "install", "--download-only", "--no-install-recommends", "-y",
                  f"-oDir::Cache::archives={work / 'debs'}", *packages)
        (root / "var/lib/dpkg/info/format").write_text("1\n")
        records = [_unpack(deb, root) for deb in sorted((work / "debs").glob("*.deb"))]
        (root / "var/lib/dpkg/status").write_text("\n".join(records))
        shutil.rmtree(work / "debs")
        stamp.write_text("\n".join(sorted(packages)))
        return root


def _unpack(deb, root):
    """Returns the package's record in dpkg's status file."""
    control = output("dpkg-deb", "--field", deb)
    name, _, architecture = deb.stem.split("_")
    if "\nMulti-Arch: same\n" in control:
        name += f":{architecture}"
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


def dependencies(deb):
    return [entry.split()[0] for entry in output("dpkg-deb", "--field", deb, "Depends").split(",")]


def build_image(debian, packages, files):
    """An image with those further packages, and `files`: sources by their path in the guest."""
    base = debian.base({*SYSTEM, *packages})
    root, image = base.with_name("root"), base.with_name("image.cpio")
    shutil.rmtree(root, ignore_errors=True)
    output("cp", "-a", base, root)
    _configure(root)
    for path, source in {
            "/init": GUEST / "init", "/usr/local/bin/console": GUEST / "console",
            **{f"/etc/systemd/system/{unit.name}": unit for unit in GUEST.glob("*.service")},
            **files}.items():
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / path[1:])
    output("sh", "-c", 'find . | cpio --quiet -o -H newc -R 0:0 >"$0"', image, cwd=root)
    shutil.rmtree(root)
    return image
