"""Debian 11's Linux 5.10, which perfd must refuse without upsetting it."""

import json
import re
from pathlib import Path

import pytest

from harness import BUILD
from machines.guest import X86_STEADY, Guest
from machines.image import Image
from machines.packages import Archive

# By the kernel's history: ring buffers came with 5.8, and these from 5.11 to 6.1.
MISSING = ("lacks task storage, bpf_get_attach_cookie, bpf_task_pt_regs, bpf_loop, "
           "bpf_copy_from_user_task, iterators over one process, safe allocation in probes")
LATE_BOOT_MESSAGES = r"\] (random|tsc|clocksource|input): "


@pytest.fixture(scope="module")
def guest():
    image = Image("x86_64", Path("/"))
    for program in (BUILD / "perfd", BUILD / "perfctl", Path("/usr/bin/setpriv")):
        image.add(program, f"/usr/local/bin/{program.name}")
    packed = image.pack()
    kernel = Archive("amd64", "bullseye").kernel("linux-image-cloud-amd64")
    with Guest(X86_STEADY, kernel, packed, "panic_on_warn=1") as guest:
        packed.unlink()
        assert guest.run("uname", "-r").stdout.startswith("5.10.")
        yield guest


@pytest.fixture(autouse=True)
def clean_log(guest):
    guest.run("dmesg", "-c")
    yield
    assert [line for line in guest.run("dmesg").stdout.splitlines()
            if not re.search(LATE_BOOT_MESSAGES, line)] == []
    assert guest.run("cat", "/proc/sys/kernel/tainted").stdout == "0\n"


@pytest.mark.parametrize("command", [["perfd"], ["perfctl", "run", "--", "true"]], ids=" ".join)
def test_the_refusal_names_what_is_missing(guest, command):
    done = guest.run("timeout", 60, *command, status=None)
    message = " ".join(done.stderr.split())

    assert done.returncode != 0
    assert f"this kernel is too old: its BPF {MISSING}; boot Linux 6.1 or later" in message
    assert "libbpf" not in message


@pytest.mark.parametrize("uid", [0, 1000])
def test_doctor_names_the_same(guest, uid):
    done = guest.run("/usr/local/bin/setpriv", "--reuid", uid, "perfctl", "doctor", "--json",
                     status=1)
    check, = (check for check in json.loads(done.stdout)["checks"] if check["name"] == "kernel")

    assert check["state"] == "failed"
    assert check["detail"].endswith(MISSING) and "6.1 or later" in check["cure"]
