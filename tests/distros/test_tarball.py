"""What `make dist` packs, and the x86-64 tarball in a Debian 11 that has little but glibc."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness import BUILD, ROOT, TIMEOUT
from harness.build import build_c
from harness.report import NO_ANOMALIES, Report
from image import output
from machines.packages import Archive

DIST = ROOT / os.environ.get("DIST", BUILD / "dist")
GLIBC = r"lib(c|m|dl|rt|pthread)\.so\.\d|ld-linux-[\w-]+\.so\.\d"
# perfd's own, and start-up code whose terms ask nothing of a program.
EXEMPT = {"lib.a", "libgcc.a", "libc_nonshared.a"}
# Only a module of the host's name service knows this user.
USER, UID = "remote", 4321


def tarball(machine):
    path, = DIST.glob(f"perfd-*-linux-{machine}.tar.gz")
    return path


@pytest.fixture(scope="module", params=os.environ.get("DIST_MACHINES", "x86_64").split())
def machine(request):
    return request.param


@pytest.fixture(scope="module")
def tree(machine, tmp_path_factory):
    directory = tmp_path_factory.mktemp(machine)
    output("tar", "-xf", tarball(machine), "-C", directory, "--strip-components=1")
    return directory


@pytest.fixture(scope="module")
def debian11(tmp_path_factory):
    """Runs a line of shell there. The tarball is in /opt, and so not where it was built for."""
    root = tmp_path_factory.mktemp("debian11")
    system = Archive("amd64", "bullseye").tree(["libc6", "libnss-extrausers", "busybox-static",
                                                "base-files"])
    output("cp", "-aT", system, root)
    for applet in ("env", "umount", "cat", "mkfifo", "nsenter"):
        (root / "bin" / applet).symlink_to("busybox")
    for name, text in {"etc/nsswitch.conf": "passwd: files extrausers\n",
                       "etc/passwd": "root:x:0:0::/:/bin/sh\n",
                       "var/lib/extrausers/passwd": f"{USER}:x:{UID}:{UID}::/:/bin/sh\n"}.items():
        (root / name).write_text(text)
    (root / "opt").mkdir()
    output("tar", "-xf", tarball("x86_64"), "-C", root / "opt", "--strip-components=1")
    shutil.copy(build_c("basic.c", "-static"), root / "bin/basic")
    root.chmod(0o755)

    def shell(line, status=0):
        done = subprocess.run([Path(__file__).with_name("enter"), root, "busybox", "sh", "-ec",
                               f"PATH=/opt/bin:/opt/sbin:$PATH; cd /tmp; {line}"], text=True,
                              capture_output=True, stdin=subprocess.DEVNULL, timeout=TIMEOUT)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    assert shell("cat /etc/debian_version").stdout.startswith("11.")
    return shell


def test_it_has_the_units_and_the_manual(tree):
    for name in ("lib/systemd/system/perfd.socket", "lib/systemd/system/perfd-metrics.service",
                 "lib/sysusers.d/perfd.conf", "share/man/man1/perfctl.1", "share/man/man8/perfd.8",
                 "share/man/man5/perfd.conf.5", "share/doc/perfd/docs/service.md",
                 "share/doc/perfd/copyright", "include/perfmark.h", "lib/libperfmark.so"):
        assert (tree / name).stat().st_size
    assert "=/usr/local/sbin/perfd " in (tree / "lib/systemd/system/perfd.service").read_text()


def test_it_needs_glibc_2_31_and_bundles_exactly_the_rest(tree):
    bundled = list(tree.glob("lib/perfd/*"))
    headers = output("readelf", "-dVW", tree / "bin/perfctl", tree / "sbin/perfd",
                     tree / "lib/libperfmark.so", *bundled)
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", headers))) <= 31
    assert {name for name in re.findall(r"Shared library: \[(\S+)\]", headers)
            if not re.fullmatch(GLIBC, name)} == {library.name for library in bundled}


def test_each_library_has_its_licence_and_names_its_source(machine, tree):
    """The linker's maps say what is in the programs, and the packages' contents whose that is."""
    work, licences = DIST / machine, tree / "share/doc/perfd/licenses"
    maps = (work / "perfd.map").read_text() + (work / "perfctl.map").read_text()
    archives = {Path(path) for path in re.findall(r"(/\S+\.a)\(", maps)
                if Path(path).name not in EXEMPT}
    assert archives and all(work / "sysroot" in path.parents for path in archives)
    owners = {Path(name).name: deb.name.partition("_")[0] for deb in work.glob("debs/*.deb")
              for name in re.findall(r" (\./\S+)", output("dpkg-deb", "--contents", deb))}
    used = {owners[path.name] for path in [*archives, *tree.glob("lib/perfd/*"), Path("uthash.h")]}
    assert used == {path.stem for path in licences.glob("*.copyright")}
    for package in used:
        assert re.search(rf"\t{re.escape(package)} +\S+=\d", (licences / "README").read_text())
        terms = (licences / f"{package}.copyright").read_text(errors="replace")
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", terms):
            assert (licences / "common-licenses" / name).stat().st_size


def test_a_workload_is_traced_on_debian_11(debian11):
    lines = debian11("perfctl run --json -o report.json -- basic 'spin job 10 20000'").stdout
    own = json.loads(lines.splitlines()[-1])
    report = Report(json.loads(debian11("cat report.json").stdout))
    assert report.counts() == {"job": 10} and report["anomalies"] == NO_ANOMALIES
    assert report.row("job").total("cpu_ns") == approx(own["cpu_ns"], rel=0.02)


def test_perfd_asks_the_hosts_name_service(debian11):
    check = r"printf '[rule r]\ncomm = basic\nuser = {}\n' >c; perfd --config c --check-config"
    debian11(check.format(USER))
    assert "there is no user" in debian11(check.format("unknown"), status=1).stderr


def test_perfctl_asks_the_hosts_name_service(debian11):
    listed = debian11(f"""mkfifo in out
        nsenter -S {UID} -G {UID} basic <in >out &
        exec 3>in 4<out; read -r _ <&4; perfctl ps""").stdout
    assert re.search(rf"(?m)^(?=.*\bbasic\b).*\b{USER}\b", listed), listed
