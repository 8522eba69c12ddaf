"""perfctl heap as a command: what its text points out, series, signals, files and access."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness import TIMEOUT
from harness.build import build_c
from harness.isolation import ALICE, BOB, as_user
from harness.tables import assert_presentable
from harness.terminal import Terminal

pytestmark = pytest.mark.long
MIB = 2**20


@pytest.fixture
def program(ghc):
    return ghc.build("Leaky.hs", "-threaded")


@pytest.fixture
def leaky(launch, program):
    """The first session of an empty map may be a static one, so it is made here."""
    started = launch(program, "+RTS", "-T", "-I0", "-RTS")
    started.ask("sessions", 1)
    return started


def sessions(census):
    kind, = (kind for kind in census["kinds"] if kind["name"] == "Main.Session")
    return kind


def settle(leaky):
    """A new object is old after its second collection."""
    leaky.ask("gc")
    leaky.ask("gc")


def prose(text):
    return " ".join(text.split())


FINDINGS = {"thunks": "is thunks, most of all", "stacks": "is stacks",
            "pinned": "is pinned blocks", "outside": "is outside the Haskell heap"}


@pytest.mark.parametrize("work, finding", [
    (("sessions", 100_000), None), (("thunks", 1_000_000), "thunks"),
    (("stack", 2_000_000), "stacks"), (("pinned", 30_000, 1000), "pinned"),
    (("malloc", 140 * MIB), "outside")])
def test_the_text_points_out_the_cause_and_no_other(lone_perfctl, leaky, work, finding):
    leaky.ask(*work)
    settle(leaky)
    done = lone_perfctl("heap", "--pid", leaky.pid, "-n", 3)

    assert_presentable(done.stdout)
    assert not done.stderr
    assert [name for name, words in FINDINGS.items() if words in prose(done.stdout)] == \
        [finding] * bool(finding)
    assert re.search(r"^kind .*\n(.*\n){3}[\d,]+ more kinds", done.stdout, re.M)
    if not finding:
        assert re.search(r"^Main\.Session +constructor +3\.05MiB .* 100,00[01]", done.stdout, re.M)


def test_a_saved_census_is_whole_and_reads_as_it_was_shown(lone_perfctl, leaky, tmp_path):
    leaky.ask("sessions", 50_000)
    settle(leaky)
    shown = lone_perfctl("heap", "--pid", leaky.pid, "-n", 2, "-o", tmp_path / "old").stdout
    leaky.ask("sessions", 20_000)
    settle(leaky)
    assert not lone_perfctl("heap", "--pid", leaky.pid, "--json", "-o", tmp_path / "new").stdout

    assert lone_perfctl("report", tmp_path / "old", "-n", 2).stdout == shown
    census = json.loads((tmp_path / "old").read_text())
    sizes = [kind["bytes"] for kind in census["kinds"]]
    assert (census["schema"], census["pid"]) == (1, leaky.pid) and "series" not in census
    assert sizes == sorted(sizes, reverse=True) and sum(sizes) == census["total_bytes"]
    change, = (change for change in
               lone_perfctl.json("diff", tmp_path / "old", tmp_path / "new")["changes"]
               if change["name"] == "Main.Session")
    assert change["old_count"] == sessions(census)["count"] == change["new_count"] - 20_000
    assert change["growth_bytes"] == 32 * 20_000


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, "exit"])
def test_a_series_ranks_by_growth_however_it_ends(lone_perfctl, leaky, tmp_path, ending):
    leaky.ask("parcels", 100_000)
    settle(leaky)
    with Terminal() as terminal:
        series = lone_perfctl.start("heap", "--pid", leaky.pid, "--interval", "50ms", "-o",
                                    tmp_path / "series.json", stderr=terminal.device,
                                    preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
        terminal.wait_for("of data; Ctrl-C")
        leaky.ask("sessions", 50_000)
        settle(leaky)
        last = max(map(int, re.findall(r"census (\d+)", terminal.text())))
        terminal.wait_for(f"census {last + 3}: ")
        if ending == "exit":
            leaky.kill()
        else:
            series.send_signal(ending)
        text, _ = series.communicate(timeout=TIMEOUT)

    assert series.returncode == 0
    assert_presentable(text)
    assert re.search(r"^kind .*\n\S+\.Bin .*\nMain\.Session +constructor +\+1\.53MiB", text, re.M)
    assert "Main.Parcel" not in text and ("ended early" in text) == (ending == "exit")
    census = json.loads((tmp_path / "series.json").read_text())
    assert len(census["series"]) >= last + 2
    assert sessions(census)["growth_bytes"] == 32 * 50_000


def test_a_series_ends_by_itself_and_sees_a_leak_in_c(lone_perfctl, leaky):
    census = lone_perfctl.json("heap", "--pid", leaky.pid, "--duration", "1ms")
    assert len(census["series"]) >= 2 and census["series"][-1]["elapsed_ns"] >= 10**6

    with Terminal() as terminal:
        series = lone_perfctl.start("heap", "--pid", leaky.pid, "--interval", "50ms",
                                    stderr=terminal.device)
        terminal.wait_for("of data; Ctrl-C")
        leaky.ask("malloc", 40 * MIB)
        last = max(map(int, re.findall(r"census (\d+)", terminal.text())))
        terminal.wait_for(f"census {last + 3}: ")
        series.send_signal(signal.SIGINT)
        text, _ = series.communicate(timeout=TIMEOUT)
    assert re.search(r"outside the Haskell heap grew by 4\d\.\dMiB", prose(text))


def test_after_gc_counts_no_garbage(lone_perfctl, leaky):
    leaky.ask("sessions", 100_000)
    settle(leaky)
    leaky.ask("drop")
    leaky.ask("sessions", 1000)
    leaky.ask("minor")
    assert sessions(lone_perfctl.json("heap", "--pid", leaky.pid))["count"] >= 100_000

    with Terminal() as terminal:
        waiting = lone_perfctl.start("heap", "--pid", leaky.pid, "--after-gc", "--json",
                                     stderr=terminal.device)
        terminal.wait_for("waiting for a major collection")
        leaky.ask("gc")
        census = json.loads(waiting.communicate(timeout=TIMEOUT)[0])
        assert not terminal.text().split("\r")[-2].strip()
    assert census["after_gc"] and sessions(census)["count"] in (999, 1000)


@pytest.mark.parametrize("ending", ["interrupt", "exit", "time"])
def test_a_wait_that_no_collection_ends(lone_perfctl, leaky, tmp_path, ending):
    (tmp_path / "census").write_text("earlier")
    with Terminal() as terminal:
        waiting = lone_perfctl.start("heap", "--pid", leaky.pid, "--after-gc", "-o",
                                     tmp_path / "census", stderr=terminal.device,
                                     *["--duration", "200ms"] * (ending == "time"))
        if ending != "time":
            terminal.wait_for("waiting for a major collection")
            leaky.kill() if ending == "exit" else waiting.send_signal(signal.SIGINT)
        assert waiting.communicate(timeout=TIMEOUT)[0] == "" and waiting.returncode == 1
        words = {"interrupt": "interrupted", "exit": "ended", "time": "major collection"}[ending]
        assert words in terminal.text().partition("perfctl: ")[2]
    assert (tmp_path / "census").read_text() == "earlier"


def test_a_file_that_cannot_be_written_loses_nothing(lone_perfctl, leaky):
    done = lone_perfctl("heap", "--pid", leaky.pid, "--json", "-o", "/dev/full", status=1)
    assert "cannot write /dev/full" in done.stderr and json.loads(done.stdout)["kinds"]


def test_only_who_could_ptrace_may_take_a_census(perfd, launch, stage, program):
    workload = launch(stage.put("app", program), **as_user(ALICE))
    refused = stage.perfctl(perfd, BOB)("heap", "--pid", workload.pid, status=1)
    assert "you could not ptrace it" in refused.stderr and not refused.stdout

    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    allowed = not yama.exists() or yama.read_text().strip() == "0"
    own = stage.perfctl(perfd, ALICE)("heap", "--json", "--pid", workload.pid,
                                      status=int(not allowed))
    assert not allowed or json.loads(own.stdout)["memory"]["rss_bytes"] > 0


@pytest.mark.parametrize("series", [(), ("--interval", "1h")])
def test_a_process_with_no_haskell_heap(lone_perfctl, launch, series):
    done = lone_perfctl("heap", "--pid", launch(build_c("basic.c")).pid, *series, status=1)
    assert "has no Haskell heap" in done.stderr and not done.stdout
