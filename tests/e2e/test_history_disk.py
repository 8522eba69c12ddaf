"""The history while its disk fails. Each disk is a mount that only the test's perfd sees."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from pytest import approx

from harness import PERFD, wait_until
from harness.history import HOUR, STORED, assert_traces, history, refusal, sql, stored
from harness.isolation import with_mounts

pytestmark = pytest.mark.service


def on_small_disk(state):
    return [*with_mounts(f"mount -t tmpfs -o size=16m none {state}"), PERFD]


def on_read_only_disk(state):
    return [*with_mounts(f"mount --bind {state} {state}; mount -o remount,bind,ro {state}"), PERFD]


def fill(perfd, state):
    ballast = Path(f"/proc/{perfd.pid}/root{state}/ballast")
    with pytest.raises(OSError, match="No space"):
        ballast.write_bytes(bytes(17 << 20))
    return ballast


def test_a_full_disk_loses_no_window(keeper, deploy, state):
    perfd = keeper(command=on_small_disk(state))
    workload = deploy(perfd)
    workload.ask("requests", "get", 3, 0, 0)
    history(perfd)
    ballast = fill(perfd, state)

    for count in (8, 13):
        workload.ask("requests", "get", 5, 0, 0)
        queries = [perfd.perfctl.start("windows", "--unit", "shop", "--since", "2h", "--json",
                                       "--tag", "get") for _ in range(3)]
        for query in queries:
            report = json.loads(query.communicate()[0])
            assert report["windows"][0]["count"] == count and "is full" in str(report["notes"])
    assert perfd.log().count("is full") == 1
    assert perfd.call("Status")["history"]["state"] == "stopped"
    assert "is full" in " ".join(perfd.perfctl("status").stdout.split())
    assert_traces(perfd, workload)

    ballast.unlink()
    workload.ask("requests", "get", 4, 0, 0)
    report = history(perfd)
    live = perfd.perfctl.windows(workload.pid, "--by", "tag")
    assert report["windows"] == live.rows_for_history()
    assert report.counts()["get"] == 17 and report["history"]["unrecorded_ns"] == 0
    assert "is full" not in str(report["notes"]) and "the history goes on" in perfd.log()
    assert "The history goes back to" in perfd.perfctl("status").stdout


def test_figures_that_outgrow_the_queue_lower_the_coverage(keeper, deploy, state, clock):
    first_hour = (int(time.time()) // HOUR - 100) * HOUR
    clock.set(first_hour + 1800)
    perfd = keeper(command=on_small_disk(state), env=clock.env)
    workload = deploy(perfd, "service.c")
    history(perfd)
    fill(perfd, state)
    for hour in range(100):
        if "leaves figures out" in perfd.log():
            break
        clock.set(first_hour + hour * HOUR + 1800)
        workload.ask("distinct", 0, 4000)
        assert "nothing of that time" in refusal(perfd, "--unit", "shop", "--until", "1971-01-01")
    last_hours = ("--since", f"@{first_hour + (hour - 2) * HOUR}")
    before = history(perfd, *last_hours)
    workload.ask("windows", "tag-0", 7)
    after = history(perfd, *last_hours)

    def covered_ns(report):
        recorded = 1 - report["history"]["unrecorded_ns"] / report["span"]["duration_ns"]
        return report["coverage"] / recorded * report["history"]["traced_ns"]

    assert "dropped figures" in str(after["notes"])
    assert sum(after.counts().values()) == sum(before.counts().values()) == 4000
    assert covered_ns(after) == approx(covered_ns(before), rel=1e-6)
    assert after["history"]["traced_ns"] > before["history"]["traced_ns"]


def test_a_read_only_file_of_version_1_is_read_and_later_written(keeper, deploy, state):
    expected = json.loads(STORED.with_suffix(".json").read_text())
    stored(state)
    before = (state / "history.db").read_bytes()
    perfd = keeper(command=on_read_only_disk(state))

    report = history(perfd)
    assert report["windows"] == expected["windows"]
    assert "Read-only file system" in str(report["notes"])
    workload = deploy(perfd, "service.c")
    workload.ask("starts", 0, 4100)
    assert history(perfd)["anomalies"]["evicted"] == 4
    assert (state / "history.db").read_bytes() == before

    subprocess.run(["nsenter", "--mount", "--target", str(perfd.pid),
                    "mount", "-o", "remount,bind,rw", state], check=True)
    perfd.reload()
    wait_until(lambda: "the history goes on" in perfd.log(), "the history")
    assert sql(state, "SELECT sum(evicted) FROM tags") == [(4,)]
    assert history(perfd).row("get") == report.row("get")
