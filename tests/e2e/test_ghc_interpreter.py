"""Windows in code that GHC interprets, as under runghc and GHCi."""

import json
import subprocess

import pytest

from harness import TIMEOUT
from harness.build import WORKLOADS
from harness.report import NO_ANOMALIES, Report

pytestmark = [pytest.mark.service, pytest.mark.matrix]


@pytest.mark.parametrize("environment", [{}, {"PERFD_SLOW_SITES": "1"}], ids=["cheap", "stepped"])
def test_interpreted_windows_close_with_their_allocation(start_perfd, ghc, tmp_path, environment):
    untraced = subprocess.run([ghc.command, "-ignore-dot-ghci", "-e", "()"], text=True,
                              capture_output=True, timeout=TIMEOUT)
    if untraced.returncode:
        pytest.skip(f"the interpreter of {ghc} does not start here: {untraced.stderr.strip()}")
    # runghc starts just this.
    own = start_perfd(env=environment).perfctl(
        "run", "--enable-ghc-events", "--json", "-o", tmp_path / "report", "--",
        ghc.command, "-v0", "-ignore-dot-ghci", "-e", ":main", WORKLOADS / "Script.hs").stdout
    report = Report(json.loads((tmp_path / "report").read_text()))

    row = report.row("job")
    assert (row["count"], report["anomalies"]) == (5, NO_ANOMALIES)
    assert int(own) <= row.total("alloc_bytes") <= int(own) + 5 * 4096
    assert 0 < row.total("cpu_ns") <= row.total("wall_ns")
