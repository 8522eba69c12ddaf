"""The benchmark's lines, their targets, and how they are printed."""

import dataclasses
import operator
import os
import platform
import re
import statistics
import textwrap
from pathlib import Path

WIDTH = 100
COLUMNS = "{:<42}{:>10}{:>8}{:>13}{:>8}  {:<11}{}"
TESTS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge, "=": operator.eq}


def _digits(value):
    return f"{value:.{2 if abs(value) < 10 else 1 if abs(value) < 100 else 0}f}"


def nanoseconds(value):
    for unit, size in ("s", 1e9), ("ms", 1e6), ("µs", 1e3):
        if abs(value) >= size:
            return f"{_digits(value / size)} {unit}"
    return f"{_digits(value)} ns"


def mebibytes(value):
    return f"{_digits(value / 2**20)} MiB"


def per_second(value):
    return f"{_digits(value / 1e6)} M/s"


def count(value):
    return f"{value:,.0f}"


def times(value, baseline):
    return value / baseline


def cheaper(value, baseline):
    return baseline / value


def percent_more(value, baseline):
    return 100 * (value / baseline - 1)


RATIO_FORMATS = {times: "{:.2f}x", cheaper: "{:.1f}x less", percent_more: "{:+.1f}%"}


@dataclasses.dataclass
class Line:
    """
    One sample per round. With a `baseline`, each is compared with that of the same round, and the
    target, such as ("≤", 2), is about the median ratio. Without, it is about the samples' summary.
    """

    label: str
    samples: list
    unit: callable = nanoseconds
    baseline: list = None
    ratio: callable = times
    target: tuple = None
    summary: callable = statistics.median

    def ratios(self):
        return [self.ratio(*pair) for pair in zip(self.samples, self.baseline, strict=True)]

    def verdict(self):
        if not self.target:
            return ""
        figure = statistics.median(self.ratios()) if self.baseline else self.summary(self.samples)
        return "met" if TESTS[self.target[0]](figure, self.target[1]) else "missed"


def _spread(samples):
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / 2


def row(line):
    figure = line.summary(line.samples)
    spread = ratio = ratio_spread = target = ""
    if len(line.samples) > 1 and figure and line.summary is statistics.median:
        spread = f"±{100 * _spread(line.samples) / abs(figure):.1f}%"
    if line.baseline:
        ratio = RATIO_FORMATS[line.ratio].format(statistics.median(line.ratios()))
        if len(line.samples) > 1:
            ratio_spread = f"±{_digits(_spread(line.ratios()))}"
    if line.target:
        sign, limit = line.target
        shown = RATIO_FORMATS[line.ratio].format(limit) if line.baseline else line.unit(limit)
        target = sign + " " + re.sub(r"\.0+(?!\d)", "", shown)
    return COLUMNS.format(f"  {line.label}", line.unit(figure), spread, ratio, ratio_spread, target,
                          line.verdict()).rstrip()


def remark(text):
    return textwrap.fill(text, WIDTH, initial_indent="  ", subsequent_indent="    ")


def heading(rounds):
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpu, re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    governor = Path("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor")
    hardware = [model[1] if model else platform.machine(), f"{len(os.sched_getaffinity(0))} CPUs",
                f"{memory_gib:.0f} GiB", *(["virtual"] if " hypervisor" in cpu else []),
                *([f"governor {governor.read_text().strip()}"] if governor.exists() else [])]
    return "\n".join([
        textwrap.fill(f"hardware  {', '.join(hardware)}", WIDTH),
        f"kernel    Linux {platform.release()} {platform.machine()}",
        f"load      {os.getloadavg()[0]:.2f} at the start",
        f"rounds    {rounds}; ± is half the interquartile range; a ratio compares within a round",
        "",
        COLUMNS.format("", "median", "±", "ratio", "±", "target", "").rstrip()])


def footing(verdicts, seconds):
    words = [f"{verdicts.count(word)} {word}" for word in ("met", "missed", "not run", "invalid")
             if word in verdicts]
    return f"\n{', '.join(words) or 'no targets'}; took {seconds:.0f} s"
