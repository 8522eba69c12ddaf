"""Errors name their cause and their cure."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import PERFCTL, PERFD, TIMEOUT
from harness.build import build_c
from harness.host import files_with_changed_code
from harness.varlink import VarlinkError

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def unwrapped(text):
    return " ".join(text.split())


def says(text, *patterns):
    for pattern in patterns:
        assert re.search(pattern, unwrapped(text), re.IGNORECASE), f"no /{pattern}/ in: {text}"


def failure(*command, **options):
    """The stderr of a command that must fail with 1 and print no data."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=TIMEOUT, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


def error_name(perfd, method, **parameters):
    with pytest.raises(VarlinkError) as caught:
        perfd.call(method, **parameters)
    return caught.value.name


@pytest.fixture
def public():
    """A directory that any user can write, with perfd and perfctl in it."""
    with tempfile.TemporaryDirectory(prefix="perfd-") as directory:
        os.chmod(directory, 0o1777)
        shutil.copy(PERFD, f"{directory}/perfd")
        shutil.copy(PERFCTL, directory)
        yield Path(directory)


@pytest.mark.parametrize("command", ["attach", "windows", "threads"])
def test_no_such_process(perfd, perfctl, command):
    pid = int(Path("/proc/sys/kernel/pid_max").read_text()) - 1
    while Path(f"/proc/{pid}").exists():
        pid -= 1
    done = perfctl(command, "--pid", pid, status=1)

    assert done.stdout == ""
    says(done.stderr, r"no (such )?process", str(pid))
    assert error_name(perfd, "Attach", pid=pid) == "io.perfd.NoSuchProcess"


def test_no_markers(perfd, perfctl, launch):
    workload = launch(build_c("basic.c", "-DPERFMARK_DISABLE"))
    done = perfctl("attach", "--pid", workload.pid, status=1)

    says(done.stderr, "no markers", "perfmark")
    assert error_name(perfd, "Attach", pid=workload.pid) == "io.perfd.NoMarkers"
    assert perfd.traced(workload.pid) is None
    assert not files_with_changed_code(workload.pid)


@pytest.mark.parametrize("command", ["detach", "reset"])
def test_not_attached(perfd, perfctl, launch, command):
    workload = launch(build_c("basic.c"))
    says(perfctl(command, "--pid", workload.pid, status=1).stderr, "not (attached|traced)")
    assert error_name(perfd, command.title(), pid=workload.pid) == "io.perfd.NotAttached"


def test_an_attach_that_has_seen_no_marker_says_so(perfctl, traced):
    workload = traced(build_c("basic.c"))
    done = perfctl("windows", "--pid", workload.pid)

    assert done.stdout == ""
    says(done.stderr, "no marker")


def test_other_options_than_those_of_the_attach(perfd, perfctl, traced):
    workload = traced(build_c("basic.c"))
    done = perfctl("attach", "--pid", workload.pid, "--whole-process", status=1)

    says(done.stderr, "detach")
    assert error_name(perfd, "Attach", pid=workload.pid, options={"whole_process": True}) \
        == "io.perfd.Conflict"


def test_no_daemon(lone_perfctl, launch):
    workload = launch(build_c("basic.c"))
    done = lone_perfctl("attach", "--pid", workload.pid, status=1)
    says(done.stderr, re.escape(str(lone_perfctl.socket)), "start")


def test_a_user_who_may_not_reach_the_socket(perfd, launch, public):
    workload = launch(build_c("basic.c"))
    errors = failure(public / "perfctl", "--socket", perfd.socket, "attach", "--pid",
                     str(workload.pid), **NOBODY)
    says(errors, "permi", "root|sudo|group")


def test_a_user_may_not_trace_the_process_of_another(perfd, launch, public):
    workload = launch(build_c("basic.c"))
    perfd.socket.parent.chmod(0o755)
    perfd.socket.chmod(0o666)
    errors = failure(public / "perfctl", "--socket", perfd.socket, "attach", "--pid",
                     str(workload.pid), **NOBODY)

    says(errors, "permi|may not", "root|sudo")
    assert not files_with_changed_code(workload.pid)


def test_perfd_without_privileges(public):
    errors = failure(public / "perfd", "--socket", public / "perfd.sock", "--config", "/dev/null",
                     **NOBODY)
    says(errors, "root|sudo", "CAP_")


def test_perfd_on_a_kernel_without_btf(public):
    """In a mount namespace of its own, every place where libbpf looks for BTF is empty."""
    script = """
        for place in /sys/kernel/btf /boot /lib/modules /usr/lib/modules /usr/lib/debug; do
            [ ! -d $place ] || mount -t tmpfs none $place || exit 99
        done
        exec "$@"
    """
    errors = failure("unshare", "--mount", "sh", "-c", script, "sh", public / "perfd",
                     "--socket", public / "perfd.sock", "--config", "/dev/null")
    says(errors, "BTF", "CONFIG_DEBUG_INFO_BTF")


def test_missing_hardware_counters_are_named_once_and_the_rest_given(perfd, perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("spin", "a", 2, 1000)
    workload.ask("spin", "b", 2, 1000)
    report = perfctl.windows(workload.pid)
    done = perfctl("windows", "--pid", workload.pid)

    row = report.row("a")
    assert {"wall_ns", "cpu_ns", "page-faults", "context-switches"} <= set(row["metrics"])
    for counter in ("cycles", "instructions"):
        if counter in report["unavailable"]:
            assert counter not in row["metrics"]
            assert unwrapped(done.stdout + done.stderr).count(report["unavailable"][counter]) == 1
        else:
            assert row.total(counter) > 0
