"""The probes' own cost in a window, against the clock of the same program before the attach."""

import csv
import json
import signal
import statistics

import pytest
from pytest import approx

from harness import MS, ROOT
from harness.build import build_c
from harness.host import first_in_line

pytestmark = [pytest.mark.accuracy, pytest.mark.long]

WINDOWS = 9
ROUNDS = 9


@pytest.fixture
def chatter(ghc, launch):
    def start(*flags):
        return launch(ghc.build("Chatter.hs", *flags), *ghc.event_flags, preexec_fn=first_in_line)

    return start


def measure(perfctl, workload, commands):
    """Yields each command, its median wall time untraced, and its row."""
    untraced = [workload.ask(command)["wall_inside_ns"] for command in commands]
    perfctl.attach(workload.pid, "--max-overhead", "off")
    for command, own_ns in zip(commands, untraced):
        perfctl("reset", "--pid", workload.pid)
        workload.ask(command)
        yield command, own_ns, perfctl.windows(workload.pid).row("w")


COMMANDS = [*(f"repeat {WINDOWS} {kind} 300 0"
              for kind in ("mvar", "stm", "yield", "fork", "label", "nested")),
            f"repeat {WINDOWS} mvar 300 2", f"delegate {WINDOWS} 300 2"]
either_runtime = pytest.mark.parametrize("flags", [["-threaded"], ["-dynamic"]], ids=" ".join)


@pytest.mark.alone
@either_runtime
def test_the_corrected_time_is_near_the_untraced_one(perfctl, chatter, flags):
    """
    At least two thirds of what the probes add is taken out, and at most four thirds. A command
    lasts some milliseconds, for which a shared host can be slow, so this is the median of rounds.
    """
    workload, untraced = chatter(*flags), chatter(*flags)
    perfctl.attach(workload.pid, "--max-overhead", "off")
    shares = {command: [] for command in COMMANDS}
    for command in COMMANDS * ROUNDS:
        perfctl("reset", "--pid", workload.pid)
        own_ns = untraced.ask(command)["wall_inside_ns"]
        workload.ask(command)
        row = perfctl.windows(workload.pid).row("w")
        wall_ns = row.stat("wall_ns", "p50")
        shares[command].append((wall_ns - row["corrected"]["wall_ns"]["p50"]) / (wall_ns - own_ns))
    medians = {command: statistics.median(each) for command, each in shares.items()}
    print(medians)
    assert medians == approx(dict.fromkeys(COMMANDS, 1), abs=1 / 3)


@pytest.mark.matrix
@either_runtime
def test_every_kind_of_hit_is_subtracted(perfctl, chatter, flags):
    """
    A step is at least one hit, where the window's own markers are two in all. The yardstick is a
    static program's marker: with -dynamic the kernel steps over markers, but not over most hits.
    """
    static = chatter("-threaded")
    next(measure(perfctl, static, COMMANDS[:1]))
    marker_ns = perfctl.windows(static.pid)["marker_cost_ns"]
    for command, _, row in measure(perfctl, chatter(*flags), COMMANDS):
        assert row.stat("probe_ns", "p50") > 100 * marker_ns, command
        assert row.total("probe_ns") == row["probes"]["wall_ns"] \
            == row.total("wall_ns") - row["corrected"]["wall_ns"]["total"]


def test_the_probes_of_collections_are_subtracted(perfctl, chatter):
    workload = chatter("-threaded")
    (_, _, row), = measure(perfctl, workload, [f"repeat {WINDOWS} gc 100 0"])
    marker_ns = perfctl.windows(workload.pid)["marker_cost_ns"]
    assert row.stat("probe_ns", "p50") > 100 * marker_ns


@pytest.mark.parametrize("flags", [[], ["-threaded"]], ids=["non-threaded", "threaded"])
def test_a_sleep_is_not_shortened_by_the_hits_of_other_threads(perfctl, chatter, flags):
    (_, _, row), = measure(perfctl, chatter(*flags), [f"sleep-beside {WINDOWS} 5000"])
    assert row["corrected"]["wall_ns"]["p50"] > 0.97 * 5 * MS


def test_every_output_says_when_the_probes_are_much_of_a_row(perfctl, chatter, tmp_path):
    workload = chatter("-threaded")
    perfctl.attach(workload.pid, "--max-overhead", "off")
    saved = tmp_path / "saved.json"

    def show(*arguments):
        return " ".join(perfctl(*arguments, "--pid", workload.pid).stdout.split())

    workload.ask("repeat", 3, "mvar", 0, 5)
    assert "~" not in show("windows", "--corrected")
    assert "their share is beside it" not in show("windows")
    perfctl("reset", "--pid", workload.pid)

    workload.ask("repeat", 10, "mvar", 1000, 0)
    probes = perfctl.windows(workload.pid).row("w")["probes"]
    assert probes["wall_share"] > 0.5 and probes["cpu_share"] > 0.5 and "rough" not in probes
    assert perfctl.windows(workload.pid, "--corrected", "--by", "tag").row("w")["probes"] \
        == {**probes, "subtracted": True, "rough": True}
    share = f"{100 * probes['wall_share']:.1f}%"
    for arguments in ["windows", "windows --detail", "windows --metric alloc", "windows --by tag",
                      "windows --corrected", "slow"]:
        assert share in show(*arguments.split()), arguments
    assert "~ The correction cannot be trusted" in show("windows", "--corrected")
    lines = csv.DictReader(perfctl("windows", "--pid", workload.pid, "--csv").stdout.splitlines())
    assert [float(line["mean"]) for line in lines if line["metric"] == "probe_wall_share"] \
        == approx([probes["wall_share"]])

    saved.write_text(show("windows", "--json"))
    assert share in perfctl("report", saved).stdout
    assert f">{share}</td>" in perfctl("report", saved, "--html").stdout
    assert any(share in warning for warning in perfctl.json("diff", saved, saved)["warnings"])


def test_records_of_waits_leave_room_for_markers(perfd, perfctl, chatter):
    workload = chatter("-threaded")
    perfctl.attach(workload.pid, "--max-overhead", "off")
    perfd.process.send_signal(signal.SIGSTOP)
    try:
        workload.ask("repeat", 30, "mvar", 1000, 0)
    finally:
        perfd.process.send_signal(signal.SIGCONT)
    report = perfctl.windows(workload.pid)
    assert (report.counts(), report["anomalies"]["lost"]) == ({"w": 30}, 0)
    assert 0 < report.row("w").stat("forks", "count") < 30, "the ring did not fill"


def test_an_older_reports_correction_is_not_passed_off_as_whole(lone_perfctl):
    done = lone_perfctl("report", ROOT / "tests/stored/report-1-windows.json", "--corrected",
                        "--json")
    assert any("covers only their own markers" in note for note in json.loads(done.stdout)["notes"])


def test_a_wait_for_an_os_thread_is_said_to_be_uncorrected(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("sleep", "wait", 1, 20_000)
    assert "A wait for another OS thread still includes" \
        in perfctl("windows", "--pid", workload.pid, "--corrected").stdout
