"""A service with two deadlocked requests and leaks, in `threads`, `top`, history and Prometheus."""

import json
import re

import pytest

pytestmark = pytest.mark.long
MIB = 2**20


@pytest.fixture
def program(ghc):
    return [ghc.build("Ailing.hs", "-threaded"), *ghc.event_flags, "+RTS", "-I0", "-RTS"]


def test_threads_adds_up_each_label(perfctl, traced, program, tmp_path):
    workload = traced(*program, attach=["--max-overhead", "off"])
    workload.ask("leak", 30)
    workload.ask("deadlock")
    workload.finish()
    each = perfctl.json("threads", "--pid", workload.pid)
    summed = perfctl.json("threads", "--pid", workload.pid, "--by", "label")
    rows = {row.get("label"): row for row in summed["threads"]}

    assert len(rows) == len(summed["threads"]) and summed["total"] == each["total"]
    assert {"leaked", "request"} <= rows.keys() and "id" not in rows["leaked"]
    for key in ("slices", "cpu_ns", "alloc_bytes"):
        assert sum(row[key] for row in rows.values()) == each["total"][key]
        assert rows["leaked"][key] \
            == sum(row[key] for row in each["threads"] if row.get("label") == "leaked")
    saved = tmp_path / "saved.json"
    for report in (each, summed):
        saved.write_text(json.dumps(report))
        text = perfctl("report", saved, "--by", "label").stdout
        assert re.search(r"^label +slices", text, re.M) and text.count("\nleaked ") == 1
    assert "cannot be split" in perfctl("report", saved, "--by", "thread", status=1).stderr
    assert "thread or label" in perfctl("threads", "--pid", workload.pid, "--by", "tag",
                                        status=2).stderr
