"""--histogram in the terminal."""

import re

from harness import ROOT
from harness.build import build_c
from harness.terminal import Terminal

STORED = ROOT / "tests/stored/report-1-by-tag.json"
NS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}


def bins(text):
    """The low and high edge, the count and the rest of each line of the drawings."""
    return [(float(low) * NS[low_unit], float(high or low) * NS[high_unit or low_unit],
             int(count.replace(",", "")), rest)
            for low, low_unit, high, high_unit, count, rest in re.findall(
                r"^ +([\d.]+)([num]?s) (?:- ([\d.]+)([num]?s))? +([\d,]+)(.*)", text, re.M)]


def test_two_kinds_of_window_make_two_groups_of_bars(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("spin", "job", 90, 200)
    workload.ask("spin", "job", 10, 20000)
    text = perfctl("windows", "--pid", workload.pid, "--histogram", "--metric", "cpu").stdout
    drawn = bins(text)

    assert "cpu, 100 windows" in text and len(drawn) <= 16
    assert sum(count for _, high, count, _ in drawn if high < 15e6) == 90
    assert sum(count for _, high, count, _ in drawn if high >= 15e6) == 10
    assert [high < 15e6 for _, high, _, rest in drawn if "p50" in rest] == [True]
    assert [high >= 15e6 for _, high, _, rest in drawn if "p99" in rest] == [True]


def test_run_draws_wall_time(perfctl):
    text = perfctl("run", "--histogram", build_c("basic.c"), "sleep nap 7 2000").stdout
    assert "wall, 7 windows" in text
    assert sum(count for _, _, count, _ in bins(text)) == 7 and bins(text)[0][0] >= 2e6


def test_bars_are_in_proportion_and_ascii_outside_utf8(lone_perfctl):
    arguments = ["report", STORED, "--histogram", "--tag", "sort"]
    text = lone_perfctl(*arguments, env={"LC_ALL": "C"}).stdout
    tallest = max(count for _, _, count, _ in bins(text))

    assert text.isascii() and all(len(line) <= 100 for line in text.split("\n"))
    for _, _, count, rest in bins(text):
        assert abs(rest.count("#") - 48 * count / tallest) < 1 and ("#" in rest) == (count > 0)
    assert "█" * 48 in lone_perfctl(*arguments, env={"LC_ALL": "C.UTF-8"}).stdout


def test_colour_only_on_a_terminal_that_wants_it(lone_perfctl):
    arguments = ["report", STORED, "--histogram", "--tag", "database", "--metric", "wall"]
    usual = {"TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C"}

    def on_terminal(**env):
        with Terminal() as terminal:
            lone_perfctl(*arguments, stdout=terminal.device, env={**usual, **env})
            return terminal.text()

    piped, coloured = lone_perfctl(*arguments, env=usual).stdout, on_terminal()
    assert "\x1b[" in coloured and re.sub("\x1b\\[\\d+m", "", coloured) == piped
    assert on_terminal(NO_COLOR="1") == on_terminal(TERM="dumb") == piped
