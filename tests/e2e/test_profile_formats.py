"""The files of `perfctl profile`, read by the programs that they are for."""

import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest
from pytest import approx

from harness import MS, TIMEOUT, wait_until
from harness.browser import open_page
from harness.build import build_c
from harness.stacks import Stacks, profiling

pytestmark = pytest.mark.tools

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = b'</title><script>alert(1)</script>]]>&;"\n\x01\xff'
HOSTILE_SHOWN = r'</title><script>alert(1)</script>]]>&;"\n\x01\xff'


def hot():
    return build_c("hot.c", "-fomit-frame-pointer", "-g")


@pytest.fixture
def record(perfctl, launch, tmp_path):
    """record(file, *work) gives the path, the workload's figures and the number of samples."""
    def run(name, *work, program=None):
        workload, path = launch(program or hot()), tmp_path / name
        options = [] if work else ["--window", "none"]
        with profiling(perfctl, workload.pid, "-o", path, *options) as profile:
            own = workload.ask(*work) if work else {}
        samples = int(re.search(r"wrote ([\d,]+) sample", profile.stderr)[1].replace(",", ""))
        return path, {**own, "pid": workload.pid}, samples

    return run


def heavy_share(own):
    return own["heavy_ns"] / (own["heavy_ns"] + own["light_ns"] + own["outside_ns"])


def pprof(path, *options):
    done = subprocess.run(["go", "tool", "pprof", *options, path], capture_output=True, text=True,
                          timeout=TIMEOUT, env={**os.environ, "HOME": str(path.parent)})
    assert done.returncode == 0, done.stderr
    return done.stdout


def pprof_top(path, *options):
    """Flat and cumulative figures by name."""
    text = pprof(path, "-top", "-nodefraction=0", *options)
    rows = re.findall(r"^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+% +(.*)$", text, re.MULTILINE)
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def speedscope(path):
    """Checks the format's rules, and returns the weights by profile and stack."""
    file = json.loads(path.read_text())
    assert file["$schema"] == "https://www.speedscope.app/file-format-schema.json"
    frames, profiles = file["shared"]["frames"], {}
    assert all("name" in frame and set(frame) <= {"name", "file"} for frame in frames)
    assert all(isinstance(value, str) for frame in frames for value in frame.values())
    assert 0 <= file["activeProfileIndex"] < len(file["profiles"])
    for profile in file["profiles"]:
        assert (profile["type"], profile["unit"]) == ("sampled", "nanoseconds")
        assert profile["endValue"] - profile["startValue"] == sum(profile["weights"])
        stacks = profiles[profile["name"]] = Stacks("")
        for sample, weight in zip(profile["samples"], profile["weights"], strict=True):
            assert weight > 0 and all(0 <= index < len(frames) for index in sample)
            stack = tuple(frames[index]["name"] for index in sample)
            stacks[stack] = stacks.get(stack, 0) + weight
    return profiles


class Graph:
    """A flame graph in the browser, worked with the mouse and the keyboard."""

    def __init__(self, driver):
        self.driver = driver

    def box(self, name):
        """The widest of that name."""
        return self.driver.execute_script("""
            return [...document.querySelectorAll("#boxes g")]
                .filter(box => box.firstChild.textContent.split("\\n")[0] === arguments[0])
                .sort((a, b) => b.dataset.weight - a.dataset.weight)[0]""", name)

    def rect(self, name):
        return self.box(name).find_element("css selector", "rect")

    def width(self, name):
        """On the screen, as a share of the whole graph's."""
        return self.rect(name).rect["width"] / self.rect("all").rect["width"]

    def text(self, selector, within=None):
        element = (within or self.driver).find_element("css selector", selector)
        return element.get_property("textContent")

    def actions(self):
        from selenium.webdriver import ActionChains
        return ActionChains(self.driver, duration=0)

    def search(self, text):
        escape = "\ue00c"
        self.actions().click(self.driver.find_element("id", "search")) \
            .send_keys(escape + text).perform()
        return self.text("#matched")


def percent(text):
    return float(re.search(r"([\d.]+)%", text)[1]) / 100


def test_pprof_reads_the_same_totals_with_lines(record):
    path, own, samples = record("hot.pb.gz", "split", 10, 20000)
    counts, times = pprof_top(path, "-sample_index=samples"), pprof_top(path, "-unit=ns")
    raw = pprof(path, "-raw")
    period = int(re.search(r"PeriodType: cpu nanoseconds\nPeriod: (\d+)", raw)[1])

    assert period == approx(MS, rel=0.01)  # perfd keeps it a little off the round number
    assert sum(flat for flat, _ in counts.values()) == samples
    assert sum(flat for flat, _ in times.values()) == samples * period
    assert counts["heavy"][1] / samples == approx(heavy_share(own), abs=0.05)
    assert counts["parse"] == approx((0, counts["heavy"][1]), abs=3)
    assert any(re.fullmatch(r"parse \S*hot\.c:\d+", name) for name in pprof_top(path, "-lines"))
    assert re.search(rf"Comment: hot \(pid {own['pid']}\)", raw)
    assert re.search(r"^Time: .*\nDuration: ", raw, re.MULTILINE)
    assert "File: hot\n" in pprof(path, "-top")


def test_pprof_tells_threads_apart(record):
    path, _, _ = record("hot.pprof", "threads")
    parser = pprof_top(path, "-tagfocus=thread=parser")
    assert "heavy" in parser and "light" not in parser


def test_speedscope_has_a_profile_per_thread(record):
    path, own, samples = record("hot.json", "threads")
    profiles = speedscope(path)
    by_label = {name.split()[0]: stacks for name, stacks in profiles.items()}

    period, rest = divmod(sum(stacks.count() for stacks in profiles.values()), samples)
    assert period == approx(MS, rel=0.01) and rest == 0
    assert all(f"pid {own['pid']}" in name for name in profiles)
    assert by_label["parser"].share("labelled", "parse", "heavy") > 0.9
    assert by_label["renderer"].share("labelled", "render", "light") > 0.9


def test_the_flame_graph_zooms_and_searches(record):
    path, own, samples = record("hot.svg", "split", 10, 20000)
    with open_page(path) as driver:
        graph = Graph(driver)
        heavy, handle = graph.width("heavy"), graph.width("handle")
        assert heavy == approx(heavy_share(own), abs=0.05)
        assert graph.text(".sampling").startswith(f"{samples:,} samples")

        graph.actions().move_to_element(graph.rect("heavy")).perform()
        assert graph.text(".details").startswith("heavy ")
        assert percent(graph.text(".details")) == approx(heavy, abs=0.003)

        graph.rect("handle").click()
        assert graph.width("handle") == approx(1)
        assert graph.width("heavy") == approx(heavy / handle, abs=0.005)
        assert not graph.rect("outside").is_displayed()

        graph.actions().send_keys("/HEAV").perform()
        whole, of_zoom = graph.text("#matched").split("(")
        assert (percent(whole), percent(of_zoom)) == approx((heavy, heavy / handle), abs=0.005)
        assert "match" in graph.box("heavy").get_dom_attribute("class")
        assert "match" not in graph.box("light").get_dom_attribute("class")

        driver.find_element("id", "reset").click()
        assert graph.width("heavy") == approx(heavy)
        assert graph.rect("outside").is_displayed() and graph.text("#matched") == ""

        assert percent(graph.search("/^(handle|heavy)$/")) == approx(handle, abs=0.003)
        assert graph.search("no such name") == "Matched 0%"
        assert graph.search("/(/") == "Not a valid regular expression"

        driver.set_window_size(1800, 900)
        wait_until(lambda: graph.rect("all").rect["width"] > 1700, "the graph to fill the window")
        assert driver.execute_script("return performance.getEntriesByType('resource')") == []

    with open_page(path, scripts=False) as driver:
        graph = Graph(driver)
        assert not driver.find_elements("id", "search")
        assert graph.width("heavy") == approx(heavy, abs=0.003)
        assert graph.text("text", graph.box("heavy")) == "heavy"
        assert "native" in graph.text("#legend")


def test_a_hostile_name_stays_text(record, tmp_path):
    program = tmp_path / "hostile"
    subprocess.run(["objcopy", "--strip-debug", "--redefine-sym", b"heavy=" + HOSTILE, hot(),
                    program], check=True)

    def file(name):
        return record(name, "split", 1, 20000, program=program)[0]

    assert Stacks(file("a.folded").read_text()).count("parse", HOSTILE_SHOWN.replace(";", ":"))
    assert any(stacks.count(HOSTILE_SHOWN) for stacks in speedscope(file("a.json")).values())
    assert HOSTILE_SHOWN in pprof_top(file("a.pprof"))
    path = file("a.svg")
    assert len(list(ElementTree.parse(path).iter(f"{SVG}script"))) == 1
    with open_page(path) as driver:
        graph = Graph(driver)
        graph.rect(HOSTILE_SHOWN).click()
        assert graph.text("text", graph.box(HOSTILE_SHOWN)) == HOSTILE_SHOWN
        assert graph.search("<script>") != "Matched 0%"
        assert len(driver.find_elements("css selector", "script")) == 1


def test_an_empty_profile_is_valid_in_every_format(record):
    assert "No samples." in record("a.txt")[0].read_text()
    assert record("a.folded")[0].read_text() == ""
    assert speedscope(record("a.json")[0]) == {"no samples": {}}
    assert "Total samples = 0" in pprof(record("a.pprof")[0], "-top")
    assert "No samples." in ElementTree.parse(record("a.svg")[0]).getroot().itertext()
