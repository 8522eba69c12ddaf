"""
USDT semaphores in files from lld and mold, which map the semaphores' page twice. A wrong count
makes the kernel leak a uprobe until it reboots, so these tests stay in a guest.
"""

import json
import re
import shlex
from pathlib import Path

import pytest

from harness import BUILD, wait_until
from harness.build import build_c
from harness.report import NO_ANOMALIES, Report
from machines.guest import X86_STEADY, Guest
from machines.image import Image
from machines.packages import Archive

KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
LINKERS = ["lld", "mold"]
FORMS = {"program": [], "static": ["-static", "-DSTATIC"], "library": ["-shared", "-fPIC"]}
USDT = ["--usdt", "shop:order__start,shop:order__done"]


@pytest.fixture(scope="module")
def image():
    image = Image("x86_64", Path("/"))
    for program in (BUILD / "perfd", BUILD / "perfctl"):
        image.add(program, f"/usr/local/bin/{program.name}")
    for linker in LINKERS:
        for form, flags in FORMS.items():
            image.add(build_c("probes.c", f"-fuse-ld={linker}", *flags), f"/{linker}/{form}")
    packed = image.pack()
    yield packed
    packed.unlink()


@pytest.fixture(scope="module", params=KERNELS)
def guest(request, image):
    with Guest(X86_STEADY, Archive("amd64").kernel(KERNELS[request.param]), image) as guest:
        guest.shell("perfd >/run/perfd.log 2>&1 & perfd=$!; "
                    "until perfctl status; do kill -0 $perfd || break; sleep 0.5; done; "
                    "cat /run/perfd.log; kill -0 $perfd")
        yield guest


class Shop:
    """The workload, in the guest."""

    def __init__(self, guest):
        self.guest = guest

    def start(self, *command):
        self.pid = int(self.guest.shell(
            "rm -f /run/in /run/out /run/gate; mkfifo /run/in /run/out /run/gate; "
            f"{shlex.join(command)} </run/in >/run/out & started=$!; "
            "exec 7>/run/in 8</run/out; read -r _ <&8; echo $started").stdout)

    def ask(self, line):
        return self.guest.shell(f'echo {line} >&7; read -r answer <&8; echo "$answer"').stdout

    def raised(self):
        return [value != 0 for value in json.loads(self.ask("semaphores"))]

    def perfctl(self, command, *arguments):
        return self.guest.run("perfctl", command, "--pid", self.pid, *arguments).stdout


@pytest.fixture
def shop(guest):
    guest.run("dmesg", "-c")
    yield Shop(guest)
    guest.shell("exec 7>&- 8<&-")
    assert re.findall(r".*(?:ref_ctr|uprobe).*", guest.run("dmesg").stdout) == []


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("form, step", [("program", None), ("static", None), ("program", "exec"),
                                        ("program", "library")])
def test_run_counts_and_lets_go(shop, linker, form, step):
    """The workload outlives the command, so its probes are lifted while it runs."""
    shop.start("perfctl", "run", "--json", "-o", "/run/report", *USDT, "--", "sh", "-c",
               'exec 3<&0; "$0" <&3 & read _ </run/gate', f"/{linker}/{form}")
    if step:
        shop.ask(f"library /{linker}/library" if step == "library" else step)
    shop.ask("orders 7 3 0 0")
    shop.guest.shell("echo >/run/gate; wait $started")
    report = Report(json.loads(shop.guest.run("cat", "/run/report").stdout))

    assert (report.counts(), report["anomalies"]) == ({"shop:order": 21}, NO_ANOMALIES)
    assert shop.raised() == [False, False, False]


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("step", [None, "exec", "library"])
def test_an_attach_counts_and_lets_go(shop, linker, step):
    shop.start(f"/{linker}/program")
    shop.perfctl("attach", "--max-overhead", "off", *USDT)
    if step:
        shop.ask(f"library /{linker}/library" if step == "library" else step)
        wait_until(lambda: shop.raised() == [True, True, False], "the semaphores to go up")
        shop.perfctl("attach", "--max-overhead", "off", *USDT)  # returns once the probes count
    shop.ask("orders 7 3 0 0")

    assert Report(json.loads(shop.perfctl("windows", "--json"))).counts() == {"shop:order": 21}
    shop.perfctl("detach")
    assert shop.raised() == [False, False, False]
