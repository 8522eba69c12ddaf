"""What perfctl run sets up for the programs that its command spawns. A benchmark times it."""

import contextlib
import json
import os
import time
from pathlib import Path

from harness import PERFCTL, wait_until
from harness.build import build_c
from harness.report import NO_ANOMALIES, Report

CLOSINGS_AT_ONCE = 64


def links_of(pid):
    kinds = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            kinds.append(os.readlink(descriptor))
    return kinds.count("anon_inode:bpf_link")


def test_spawns_get_one_probe_each_and_closings_never_pile_up(start_perfd, launch, ghc, tmp_path):
    """A spawn waits for the closings in the queue before it, so that queue must stay short."""
    hold, output = tmp_path / "hold", tmp_path / "report"
    perfd = start_perfd(env={"LD_PRELOAD": str(build_c("held_links.c", "-shared", "-fPIC")),
                             "HELD_LINKS": str(hold)})
    spawner = launch(PERFCTL, "run", "--socket", perfd.socket, "--json", "-o", output, "--",
                     ghc.build("Spawner.hs", "-threaded"), *ghc.event_flags)
    hold.touch()
    try:
        before = links_of(perfd.pid)
        spawner.ask("spawn", 40)
        assert links_of(perfd.pid) - before <= 40

        spawner.send("spawn", 60)
        wait_until(lambda: len(os.listdir(f"/proc/{perfd.pid}/task")) > CLOSINGS_AT_ONCE,
                   "the closings to run side by side")
        time.sleep(0.3)  # for any more to pile up
        assert links_of(perfd.pid) - before <= CLOSINGS_AT_ONCE + 3
    finally:
        hold.unlink()
    spawner.receive()
    spawner.finish()
    report = Report(json.loads(output.read_text()))

    assert (report.counts(), report["anomalies"]) == ({"spawn": 100}, NO_ANOMALIES)
    assert report["complete"] and len(report["processes"]) == 1
