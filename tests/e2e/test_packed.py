"""perfctl asks for packed figures, and other clients get them as plain JSON."""

import pytest

from harness.build import build_c


def test_perfctl_prints_what_the_socket_gives_others(perfd, perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("spin", "busy", 40, 20)
    workload.ask("sleep", "idle", 3, 1000)
    rows = perfd.call("Windows", pid=workload.pid)["report"]["windows"]
    plain = {row["tag"]: row for row in rows}
    packed = perfd.call("Windows", pid=workload.pid, packed=True)["report"]["windows"]
    printed = perfctl.windows(workload.pid)["windows"]

    assert all(isinstance(row["metrics"]["wall_ns"], str) for row in packed)
    assert {row["tag"]: row["count"] for row in printed} == {"busy": 40, "idle": 3}
    for row in printed:
        assert list(row["metrics"]) == list(plain[row["tag"]]["metrics"])
        for name, stats in row["metrics"].items():
            expected = plain[row["tag"]]["metrics"][name]
            assert list(stats) == list(expected)
            assert stats.pop("histogram") == expected.pop("histogram")
            # perfctl prints reals to 15 digits.
            assert stats == pytest.approx(expected, rel=1e-14)
