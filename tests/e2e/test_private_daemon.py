"""The daemon that perfctl starts when none is running."""

import json
import shutil
import signal
import subprocess

import pytest

from harness import PERFCTL, PERFD, TIMEOUT
from harness.build import build_c
from harness.host import files_with_changed_code


@pytest.mark.parametrize("command", ["windows", "threads"])
def test_a_private_daemon_lasts_as_long_as_the_measurement(lone_perfctl, launch, command):
    directory = lone_perfctl.socket.parent
    workload = launch(build_c("basic.c"))
    client = lone_perfctl.start(command, "--pid", workload.pid, "--json",
                                env={"TMPDIR": str(directory)})
    assert "measuring" in client.stderr.readline()
    private, = directory.iterdir()
    assert private.stat().st_mode & 0o777 == 0o700
    own = workload.ask("spin", "a", 3, 10000)
    client.send_signal(signal.SIGINT)
    report = json.loads(client.communicate(timeout=TIMEOUT)[0])

    assert client.returncode == 0
    assert report["process"]["cpu_ns"] == pytest.approx(own["cpu_ns"], rel=0.2)
    assert not files_with_changed_code(workload.pid) and not list(directory.iterdir())


def test_a_measurement_ends_with_the_daemon(perfd, perfctl, launch):
    client = perfctl.start("windows", "--pid", launch(build_c("basic.c")).pid)
    assert "measuring" in client.stderr.readline()
    perfd.kill()

    assert client.wait(TIMEOUT) == 1 and "closed the connection" in client.stderr.read()


def test_perfd_is_found_in_sbin_or_said_to_be_missing(lone_perfctl, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "sbin").mkdir()
    command = [shutil.copy(PERFCTL, tmp_path / "bin"), "--socket", lone_perfctl.socket, "events"]

    def events():
        return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True,
                              timeout=TIMEOUT)

    assert events().returncode == 1 and "no perfd" in events().stderr
    shutil.copy(PERFD, tmp_path / "sbin/perfd")
    assert events().returncode == 0 and "page-faults" in events().stdout
