"""Programs as they are shipped: a warp server, and Debian's stripped shellcheck and pandoc."""

import contextlib
import http.client
import json
import re
import shutil
import subprocess

import pytest
from pytest import approx

from harness import TIMEOUT
from harness.build import Ghc
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.long

SCRIPT = "#!/bin/sh\n" + "".join(f"f{n}() {{ for x in $(ls); do echo $x $1; done; }}\n"
                                 for n in range(60))
MARKDOWN = "".join(f"# Part {n}\n\nSome *text* with `code`.\n\n- one\n- two\n\n"
                   for n in range(300))


def installed(name):
    return shutil.which(name, path="/usr/bin") or pytest.skip(f"Debian's {name} is not installed")


def test_warp_under_wrk_has_as_many_windows_as_requests(perfctl, launch):
    connections = 8
    server = launch(Ghc("debian").build("Server.hs", "-threaded", strip=True), "+RTS", "-N2", "-qg")
    port = server.ask("port")
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as client:
        client.request("GET", "/")
        assert client.getresponse().read() == b"hello\n"
    assert server.ask("served") == 1

    perfctl.attach(server.pid)
    load = subprocess.run([installed("wrk"), "-t1", f"-c{connections}", "-d2s",
                           f"http://127.0.0.1:{port}/"],
                          check=True, capture_output=True, text=True, timeout=TIMEOUT).stdout
    served = server.ask("served") - 1
    report = perfctl.windows(server.pid)

    assert report.counts() == {"request": served}
    assert report["anomalies"] == NO_ANOMALIES
    # wrk does not count the requests that are under way when its time is up.
    answered = int(re.search(r"(\d+) requests in", load)[1])
    assert 0 < answered <= served <= answered + connections
    assert len(report.rows("request", kind="haskell")) >= connections


@pytest.mark.parametrize("name, arguments, text", [
    ("shellcheck", ["--norc", "-"], SCRIPT),
    ("pandoc", ["--from=markdown", "--to=html"], MARKDOWN),
], ids=["shellcheck", "pandoc"])
def test_run_agrees_with_the_runtimes_statistics(perfctl, tmp_path, name, arguments, text):
    command = [installed(name), *arguments, "+RTS", "-s"]
    untraced = subprocess.run(command, input=text, capture_output=True, text=True, timeout=TIMEOUT)
    done = perfctl("run", "--json", "-o", tmp_path / "report", "--", *command, input=text,
                   status=untraced.returncode)
    report = json.loads((tmp_path / "report").read_text())

    assert done.stdout == untraced.stdout != ""
    allocated = re.search(r"([\d,]+) bytes allocated in the heap", done.stderr)[1]
    assert report["total"]["alloc_bytes"] == approx(int(allocated.replace(",", "")), rel=0.01)
    assert report["gc"]["count"] == sum(map(int, re.findall(r"(\d+) colls", done.stderr)))
