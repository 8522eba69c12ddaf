"""`perfctl report --html`, in Chromium."""

import json
import re

import pytest
from pytest import approx

from harness import ROOT
from harness.browser import open_page

STORED = ROOT / "tests/stored"
MARKUP = "</td><script>document.title='run'</script><img src=x> \"&amp;' <!--"


@pytest.fixture
def report():
    return json.loads((STORED / "report-1-by-tag.json").read_text())


@pytest.fixture
def write_page(lone_perfctl, tmp_path):
    def write(report, *options):
        path = tmp_path / "page.html"
        lone_perfctl("report", "-", "--html", "-o", path, *options, input=json.dumps(report))
        return path

    return write


def select(owner, selector):
    return owner.find_elements("css selector", selector)


def texts(page, selector):
    return page.execute_script(
        "return Array.from(document.querySelectorAll(arguments[0]), e => e.textContent)", selector)


def brightness(page, style):
    colour = page.execute_script("return getComputedStyle(document.body)[arguments[0]]", style)
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_the_page_refers_to_nothing_else(write_page, report):
    text = write_page(report).read_text()
    assert "default-src 'none'" in text
    assert not re.search(r"src=|href=\"[^#]|url\(|@import|https?:", text)


def test_each_kind_of_report_has_its_tables(write_page):
    for kind, tables in [("windows", ["windows", "tags"]), ("threads", ["threads"]),
                         ("run", ["windows", "points", "tags", "threads"])]:
        page = write_page(json.loads((STORED / f"report-1-{kind}.json").read_text()))
        assert re.findall(r'<table id="(\w+)"', page.read_text()) == tables


@pytest.mark.tools
def test_sorting_charts_and_themes(write_page, report):
    rows = report["windows"]
    del rows[0]["metrics"]["alloc_bytes"]

    def click(title):
        select(page, "#windows th button")[texts(page, "#windows th").index(title)].click()
        return texts(page, "#windows td:first-child")

    def ordered(some, metric, stat):
        return [row["tag"] for row in sorted(some, key=lambda row: row["metrics"][metric][stat])]

    with open_page(write_page(report)) as page:
        for row, bar, card in zip(rows, select(page, "#windows .split"), select(page, "article")):
            metrics, width = row["metrics"], bar.rect["width"]
            for part in ["cpu", "runqueue", "blocked", "gc"]:
                drawn = sum(piece.rect["width"] for piece in select(bar, f".{part}"))
                assert drawn / width == approx(
                    metrics[f"{part}_ns"]["total"] / metrics["wall_ns"]["total"], abs=0.01)
            counts = re.findall(r": ([\d,]+) window", card.get_attribute("innerHTML"))
            assert sum(int(count.replace(",", "")) for count in counts) == row["count"]
            assert max(column.rect["height"] for column in select(card, ".columns i")) > 100
        assert len(select(page, "article")) == len(rows)

        assert click("wall mean") == ordered(rows, "wall_ns", "mean")[::-1]
        assert click("wall mean") == ordered(rows, "wall_ns", "mean")
        assert click("tag") == sorted((row["tag"] for row in rows), key=str.lower)
        assert click("alloc mean") == [*ordered(rows[1:], "alloc_bytes", "mean")[::-1],
                                       rows[0]["tag"]]
        assert click("alloc mean") == [*ordered(rows[1:], "alloc_bytes", "mean"), rows[0]["tag"]]
        assert any("A marker costs 1.39us" in line for line in texts(page, "#remarks li"))
        assert texts(page, "#unavailable li") == \
            ["cycles, instructions: this machine has no hardware counters"]

        for scheme, sign in [("light", 1), ("dark", -1)]:
            page.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                 {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
            assert sign * (brightness(page, "backgroundColor") - brightness(page, "color")) > 150


@pytest.mark.tools
@pytest.mark.parametrize("scripts", [True, False])
def test_names_stay_text(write_page, report, scripts):
    row = report["windows"][0]
    row.update(tag=MARKUP, thread={"label": MARKUP})
    row["metrics"][MARKUP] = row["metrics"]["wall_ns"]
    report["windows"][1]["tag"] = "left\u202e\n" + "x" * 200
    report.update(comm=MARKUP, exe=MARKUP, notes=[MARKUP], unavailable={"cycles": MARKUP},
                  points=[{"tag": MARKUP, "count": 1}])

    with open_page(write_page(report), scripts=scripts, size=(500, 900)) as page:
        assert page.title == f"{MARKUP} - perfctl report"
        assert len(select(page, "script")) == 1 and not select(page, "img")
        assert texts(page, "#windows td:first-child")[:2] == [MARKUP, r"left\u202e\n" + "x" * 200]
        assert texts(page, "h1") == texts(page, "#points td:first-child") == [MARKUP]
        assert f"Note: {MARKUP}" in texts(page, "#remarks li")
        assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
