"""Haskell markers whose text is on a page that is not in the process's memory."""

import json

import pytest

from harness.report import NO_ANOMALIES, Report

pytestmark = [pytest.mark.service, pytest.mark.matrix]


@pytest.mark.parametrize("flags", [[], ["-dynamic"]], ids=["static", "dynamic"])
def test_an_untouched_literal_is_counted_even_after_the_exit(perfctl, ghc, tmp_path, flags):
    if flags and not ghc.has_way("-dynamic"):
        pytest.skip(f"{ghc} has no -dynamic way installed")
    perfctl("run", "--json", "-o", tmp_path / "report", "--",
            ghc.build("Cold.hs", *flags, strip=True), "send 100")
    report = Report(json.loads((tmp_path / "report").read_text()))

    assert (report.counts(), report["anomalies"]) == ({"cold": 100}, NO_ANOMALIES)


def test_a_text_that_is_in_no_file_is_lost_and_explained(perfctl, traced, ghc):
    workload = traced(ghc.build("Cold.hs", strip=True))
    workload.ask("unreadable")
    workload.ask("send", 2)
    report = perfctl.windows(workload.pid)

    assert (report.counts(), report["anomalies"]["lost"]) == ({"cold": 2}, 1)
    assert "1 of the lost markers had a text that was not in memory" in " ".join(report["notes"])
