"""Saved censuses: the stored format, and report and diff on it."""

import json
import re
import subprocess

import pytest

from harness import ROOT, TIMEOUT
from harness.browser import open_page
from harness.tables import assert_presentable

SINGLE, SERIES = (ROOT / f"tests/stored/census-1{kind}.json" for kind in ("", "-series"))
PARTS = ["old", "young", "large", "pinned", "free", "outside_heap"]
MIB = 2**20


def totals(size):
    return {"total_bytes": size, "maybe_garbage_bytes": 0,
            "memory": {**{f"{part}_bytes": 0 for part in PARTS}, "old_bytes": size,
                       "rss_bytes": size}}


def made_up(sizes):
    """A series, 30 s apart, of constructors with these sizes in each census."""
    sums = [sum(column) for column in zip(*sizes.values())]
    return json.dumps({
        "schema": 1, "pid": 7, "comm": "app", **totals(sums[-1]),
        "kinds": [{"name": name, "type": "constructor", "count": row[-1] // 16, "bytes": row[-1],
                   "history": list(enumerate(row))} for name, row in sizes.items()],
        "series": [{"elapsed_ns": 30 * 10**9 * at, **totals(size)}
                   for at, size in enumerate(sums)]})


def samples_of(hp):
    return [(float(time), {name: int(size) for name, size in map(str.split, body.splitlines())})
            for time, body in re.findall(r"^BEGIN_SAMPLE (\S+)\n(.*?)^END_SAMPLE", hp, re.M | re.S)]


@pytest.mark.parametrize("path", [SINGLE, SERIES])
def test_version_1_opens_whole(lone_perfctl, path):
    stored = json.loads(path.read_text())
    text = lone_perfctl("report", path).stdout

    assert lone_perfctl.json("report", path) == stored
    assert_presentable(text)
    assert "Main.Session" in text and f"(pid {stored['pid']})" in text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_census_as_another_program_saved_it(lone_perfctl, tmp_path, encoding):
    census = json.loads(SERIES.read_text())
    census["kinds"].reverse()
    census["kinds"].sort(key=lambda kind: kind["name"] != "Main.Session")
    census["ticket"] = "kept"
    (tmp_path / "a").write_text(json.dumps(census, indent=2, sort_keys=True), encoding,
                                newline="\r\n")
    assert lone_perfctl("report", tmp_path / "a", "-n", 2).stdout == \
        lone_perfctl("report", SERIES, "-n", 2).stdout
    assert lone_perfctl.json("report", tmp_path / "a")["ticket"] == "kept"


@pytest.mark.parametrize("change, words", [
    (lambda c: c.update(schema=2), "use a newer perfctl"),
    (lambda c: c.pop("memory"), "memory is missing"),
    (lambda c: c["memory"].update(free_bytes=1), "do not sum to rss_bytes"),
    (lambda c: c["kinds"].pop(0), "total_bytes is not the sum of the kinds"),
    (lambda c: c["kinds"][1].update(bytes=-1), "kinds[1].bytes is not a count"),
    (lambda c: c["kinds"][1].update(type="Thunk"), "kinds[1].type is the unknown 'Thunk'"),
    (lambda c: c["kinds"][0]["history"].append([99, 1]), "reaches past the series"),
    (lambda c: c["kinds"][0].pop("history"), "does not end with the kind's bytes"),
    (lambda c: c["series"][1].update(elapsed_ns=0), "series[1].elapsed_ns is not above")])
def test_a_damaged_census_is_refused_with_the_cause(lone_perfctl, change, words):
    census = json.loads(SERIES.read_text())
    change(census)
    done = lone_perfctl("report", "-", input=json.dumps(census), status=1)
    assert words in done.stderr and not done.stdout


def test_growth_is_ranked_above_size(lone_perfctl):
    census = made_up({"Steady": [90 * MIB] * 5, "Saw": [0, 9 * MIB, 0, 9 * MIB, MIB],
                      "Leak": [at * 2 * MIB for at in range(5)], "Gone": [3 * MIB, 0, 0, 0, 0]})
    text = lone_perfctl("report", "-", input=census).stdout

    assert [line.split()[:5] for line in text.splitlines() if " constructor " in line] == [
        ["Leak", "constructor", "+8.00MiB", "+4.00MiB", "4/4"],
        ["Saw", "constructor", "+1.00MiB", "+512KiB", "2/4"],
        ["Gone", "constructor", "-3.00MiB", "-1.50MiB", "0/4"]]
    assert "1 more kind: 90.0MiB, with a growth of 0\n" in text
    limited = lone_perfctl("report", "-", "--json", "-n", 1, input=census).stdout
    assert [kind["name"] for kind in json.loads(limited)["kinds"]] == ["Leak"]
    assert "3 more kinds: 91.0MiB, with a growth of -2.00MiB" in \
        lone_perfctl("report", "-", input=limited).stdout
    assert "saved with -n" in lone_perfctl("diff", "-", SINGLE, input=limited, status=1).stderr


def test_free_blocks_and_possible_garbage_are_pointed_out(lone_perfctl):
    census = json.loads(made_up({"A": [40 * MIB]}))
    assert "garbage" not in lone_perfctl("report", "-", input=json.dumps(census)).stdout
    census["memory"].update(free_bytes=360 * MIB, rss_bytes=400 * MIB)
    census["maybe_garbage_bytes"] = 10 * MIB
    text = " ".join(lone_perfctl("report", "-", input=json.dumps(census)).stdout.split())
    assert re.search(r"90(\.0)?% of the memory is free blocks", text)
    assert re.search(r"up to 10.0MiB \(25(\.0)?%\) .* may be garbage; --after-gc", text)


def test_what_a_census_cannot_see_is_said(lone_perfctl, tmp_path):
    census = json.loads(made_up({"A": [40 * MIB]}))

    def said(**changes):
        """By report, and also by diff."""
        (path := tmp_path / "census").write_text(json.dumps({**census, **changes}))
        text = " ".join(lone_perfctl("report", path).stdout.split())
        notes = " ".join(lone_perfctl.json("diff", path, path)["notes"])
        limits = ["up to the 64.0MiB of the nurseries", "-G1", "partly filled", "is at work"]
        assert [limit in text for limit in limits] == [limit in notes for limit in limits]
        return [limit for limit in limits if limit in text]

    del census["series"], census["kinds"][0]["history"]
    assert said(generations=2) == []
    assert said(generations=1, maybe_garbage_bytes=None) == ["-G1"]
    assert said(nonmoving=True) == ["partly filled"]
    assert said(nonmoving=True, maybe_garbage_bytes=None) == ["partly filled", "is at work"]
    assert said(memory={**census["memory"], "young_bytes": 64 * MIB, "rss_bytes": 104 * MIB}) == [
        "up to the 64.0MiB of the nurseries"]


def test_diff(lone_perfctl, tmp_path):
    (tmp_path / "new").write_text(made_up({"Same": [MIB], "New": [2 * MIB], "More": [8 * MIB]}))
    old = made_up({"Same": [MIB], "Gone": [4 * MIB], "More": [5 * MIB]})
    result = lone_perfctl.json("diff", "-", tmp_path / "new", input=old)
    text = lone_perfctl("diff", "-", tmp_path / "new", input=old).stdout

    assert result["growth_bytes"] == MIB and result["old"]["total_bytes"] == 10 * MIB
    assert [(change["name"], change["old_bytes"] / MIB, change["growth_bytes"] / MIB)
            for change in result["changes"]] == \
        [("More", 5, 3), ("New", 0, 2), ("Same", 1, 0), ("Gone", 4, -4)]
    assert_presentable(text)
    assert re.findall(r"^(\w+) +constructor +(\S+)", text, re.M) == \
        [("More", "+3.00MiB"), ("New", "+2.00MiB"), ("Gone", "-4.00MiB")]


@pytest.mark.parametrize("line, status, words", [
    (["diff", SINGLE, ROOT / "tests/stored/report-1-run.json"], 1, "is a census of a heap"),
    (["diff", SINGLE, SINGLE, "--to", SERIES], 1, "has no other file"),
    (["diff", SINGLE, SERIES, "--threshold", 5], 1, "do not allow --threshold"),
    (["report", SINGLE, "--csv"], 1, "does not allow --csv"),
    (["report", SINGLE, "-o", "a.hp"], 1, "has one census"),
    (["heap", "--pid", 2**31 - 1, "-o", "a.hp"], 2, "give --interval or --duration"),
    (["heap", "--pid", 2**31 - 1, "--json", "-o", "a.html"], 2, "another format"),
    (["heap", "--pid", 2**31 - 1, "--interval", 2, "--duration", 1], 2, "longer than"),
    (["heap", "--pid", 2**31 - 1, "--interval", 1, "--duration", "1d"], 2, "at most 10000"),
    (["heap", "--pid", 2**31 - 1, "-o", "missing/a"], 1, "cannot write missing/a")])
def test_refusals(lone_perfctl, tmp_path, line, status, words):
    assert words in lone_perfctl(*line, status=status, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


AWKWARD = ["[in Main]", "[in_Main]", "MARK", "END_SAMPLE", "9lives", '"q', "a\nb\x1b[31m",
           "</title><script>alert(1)</script>", "x" * 6000]


def test_hp2ps_reads_every_kind_whatever_its_name(lone_perfctl, tmp_path):
    sizes = {name: [1000 * (rank + 9), 2000 * (rank + 9)] for rank, name in enumerate(AWKWARD)}
    lone_perfctl("report", "-", "-o", tmp_path / "a.hp", input=made_up(sizes))
    subprocess.run(["hp2ps", "-t0", "a.hp"], cwd=tmp_path, check=True, timeout=TIMEOUT)

    samples = samples_of((tmp_path / "a.hp").read_text())
    assert [(time, sorted(bands.values())) for time, bands in samples] == \
        [(30 * at, [row[at] for row in sizes.values()]) for at in (0, 1)]
    area = re.search(r"\(([\d,]+) bytes x seconds\)", (tmp_path / "a.ps").read_text())[1]
    assert int(area.replace(",", "")) == pytest.approx(15 * sum(map(sum, sizes.values())), rel=1e-3)
    assert_presentable(lone_perfctl("report", "-", input=made_up(sizes)).stdout)

    lone_perfctl("report", SERIES, "-n", 2, "-o", tmp_path / "b.hp")
    assert [sum(bands.values()) for _, bands in samples_of((tmp_path / "b.hp").read_text())] == \
        [census["total_bytes"] for census in json.loads(SERIES.read_text())["series"]]


@pytest.mark.long
@pytest.mark.tools
def test_the_page_stacks_areas_in_proportion(lone_perfctl, tmp_path):
    sizes = {"Steady": [4 * MIB] * 3, AWKWARD[-2]: [0, MIB, 2 * MIB]}
    lone_perfctl("report", "-", "--html", "-o", tmp_path / "a.html", input=made_up(sizes))

    with open_page(tmp_path / "a.html") as page:
        steady, leak = page.execute_script("""
            return [...document.querySelectorAll("#kinds-chart polygon")].map(area => ({
                title: area.textContent, top: area.getBBox().y, height: area.getBBox().height}))""")
        rows = page.execute_script(
            "return [...document.querySelectorAll('#kinds td:first-child')].map(c => c.innerText)")
    assert leak["title"] == f"{AWKWARD[-2]}: from 0 to 2.00MiB" and rows == [AWKWARD[-2], "Steady"]
    assert steady["height"] == pytest.approx(2 * leak["height"], rel=0.01)
    assert leak["top"] + leak["height"] == pytest.approx(steady["top"], abs=0.2)
