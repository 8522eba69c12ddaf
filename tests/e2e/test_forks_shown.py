"""The figures with forks lead in every output, and each says where it lacks them."""

import collections
import json
import re

import pytest
from pytest import approx

from harness import ROOT
from harness.build import build_c
from harness.history import age, history, sql
from harness.report import Report
from harness.tables import assert_presentable
from test_metrics import parse
from test_top import Top
from test_trace import Recorder

OUTSIDE = "(outside every window)"
EXACT = ["--max-overhead", "off"]


@pytest.fixture
def program(ghc):
    return ghc.build("Fanout.hs", "-threaded", strip=True)


@pytest.fixture
def service(ghc, program, traced):
    return traced(program, *ghc.event_flags, attach=EXACT)


@pytest.fixture
def save(perfctl, service, tmp_path):
    def measure(name, *load):
        perfctl("reset", "--pid", service.pid)
        service.ask("serve", *load)
        (tmp_path / name).write_text(perfctl("windows", "--pid", service.pid, "--json").stdout)
        return tmp_path / name

    return measure


def prose(text):
    return " ".join(text.split())


def tags_of(report):
    return [row["tag"] for row in report["windows"] if row["tag"] != "part"]


def is_of_forks(name):
    return "forks" in name


def as_of_an_earlier_perfd(path):
    report = json.loads(path.read_text())
    for by_metric in [report["units"], *(row["metrics"] for row in report["windows"])]:
        for name in list(filter(is_of_forks, by_metric)):
            del by_metric[name]
    earlier = path.with_name("earlier.json")
    earlier.write_text(json.dumps(report))
    return earlier


def gated(result):
    return {(entry["tag"], entry["metric"]): entry["verdict"] for entry in result["changes"]
            if entry["gated"]}


def test_the_table_the_order_the_page_and_the_series_lead(perfd, perfctl, service, tmp_path):
    truth = service.ask("serve", 20, 2000, 1000)
    saved = tmp_path / "saved.json"
    saved.write_text(perfctl("windows", "--pid", service.pid, "--by", "tag", "--json").stdout)
    report, table = Report(json.loads(saved.read_text())), perfctl("report", saved).stdout
    series = parse(perfctl("metrics").stdout)
    fan, process = report.row("fan").total("alloc_with_forks_bytes"), report["process"]

    print(table)
    assert_presentable(table)
    assert tags_of(report) == ["fan", "solo"]
    assert tags_of(perfctl.json("report", saved, "--sort", "alloc")) == ["solo", "fan"]
    assert re.search(rf"cpu_with_forks.*alloc_with_forks\n.*\n(part.*\n)?fan .* "
                     rf"{fan / 20 / 2**20:.2f}MiB", table)
    assert re.search(r"own cpu +own alloc +forks", table) and "own thread" not in table
    assert "forks" not in perfctl("report", saved, "--tag", "solo", "--detail").stdout
    assert "alloc_with_forks" in perfctl("report", saved, "--html").stdout.split("<tbody")[0]
    assert fan == approx(truth["forks"], rel=0.01)
    assert process["alloc_in_windows_bytes"] \
        == approx(fan + report.row("solo").total("alloc_bytes"), rel=0.001)
    assert process["alloc_bytes"] - process["alloc_in_windows_bytes"] \
        == approx(truth["between"], rel=0.02)
    key = next(key for key in series["perfd_window_forks_total"] if key[1] == "fan")
    assert series["perfd_window_forks_total"][key] == 80
    assert series["perfd_window_alloc_with_forks_bytes_sum"][key] == fan
    assert series["perfd_window_cpu_with_forks_seconds_count"][key] == 20


def test_a_program_without_forks_shows_nothing_of_them(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("spin", "job", 3, 100)

    assert "forks" not in perfctl("windows", "--pid", workload.pid).stdout
    assert "cpu_with_forks" in perfctl("windows", "--pid", workload.pid, "--metric",
                                       "cpu_with_forks").stdout


@pytest.mark.parametrize("form", [[], ["--html"]])
def test_an_earlier_report_says_whose_figures_it_shows(lone_perfctl, form):
    text = prose(lone_perfctl("report", ROOT / "tests/stored/report-1-by-tag.json", *form).stdout)
    assert "own thread, without" in text and "carryWindow" in text and "with_forks" not in text


def test_top_counts_the_forks(perfctl, service):
    top = Top(perfctl, "--sort", "alloc_with_forks")
    truth = service.ask("serve", 5, 2000, 0)
    interval = top.interval()
    rows = {row["tag"]: row for row in interval["windows"]}
    fan = rows["fan"]

    assert tags_of(interval) == ["fan", "solo"] and fan["without_forks"] == 0
    assert fan["alloc_rate"] / fan["rate"] == approx(truth["forks"] / 5, rel=0.01)
    assert fan["cpu_share"] / fan["rate"] == approx(fan["totals"]["cpu_with_forks_ns"] / 5e9)
    assert fan["totals"]["alloc_bytes"] < truth["forks"] / 100


def test_diff_gates_forked_work_and_the_work_outside(perfctl, save):
    def diff(old, new, status, *options):
        return perfctl.json("diff", old, new, *options, status=status)

    steady = ["--metric", "alloc_with_forks"]
    base, tripled = save("base", 20, 500, 500), save("tripled", 20, 1500, 500)
    verdicts = gated(diff(base, tripled, 3))
    assert verdicts["fan", "alloc_with_forks_bytes"] == "worse"
    assert ("fan", "cpu_with_forks_ns") in verdicts and ("fan", "cpu_ns") not in verdicts
    assert verdicts["solo", "alloc_bytes"] == "ok" and verdicts[OUTSIDE, "alloc_bytes"] != "worse"
    assert "'fan' has forks" in " ".join(diff(base, tripled, 0, "--metric", "alloc", "--tag", "fan",
                                              "--threshold", 100)["warnings"])
    diff(base, save("longer", 60, 500, 500), 0, *steady)
    assert gated(diff(base, save("between", 20, 500, 90000), 3, *steady))[OUTSIDE, "alloc_bytes"] \
        == "worse"

    earlier = as_of_an_earlier_perfd(base)
    for old, new in (earlier, tripled), (tripled, earlier):
        result = diff(old, new, 0, "--threshold", 100000)
        said = " ".join(result["warnings"])
        assert gated(result).keys() >= {("fan", "cpu_ns"), ("fan", "alloc_bytes")}
        assert not any(is_of_forks(entry["metric"]) or entry["metric"] == "blocked_mvar_ns"
                       or entry["tag"] == OUTSIDE for entry in result["changes"])
        assert "lacks figures with forks" in said and "carryWindow" in said
        assert "outside every window is not compared" in said and not result["gone_metrics"]


def test_hours_without_the_figures_are_owned_up_to(ghc, program, keeper, launch, stage, state):
    perfd = keeper()
    workload = launch(stage.put("app", program), *ghc.event_flags)
    perfd.wait_attached(workload.pid)

    def table():
        return prose(perfd.perfctl("windows", "--unit", "shop", "--since", "9d").stdout)

    workload.ask("serve", 3, 2000, 0)
    age(perfd, state, 2)
    sql(state, "DELETE FROM metrics WHERE name LIKE '%forks%'")
    assert "own thread, without" in table() and "with_forks" not in table()

    truth = workload.ask("serve", 2, 2000, 0)
    fan = history(perfd).row("fan")
    assert (fan["count"], fan.stat("alloc_with_forks_bytes", "count")) == (5, 2)
    assert fan.stat("alloc_with_forks_bytes", "mean") == approx(truth["forks"] / 2, rel=0.01)
    assert "alloc_with_forks was not measured in 18 windows" in table()
    assert "an earlier perfd" in table()


def test_a_timeline_links_each_child_to_its_parent(perfctl, service, tmp_path):
    recorder = Recorder(perfctl, tmp_path / "t.json", "--pid", service.pid, *EXACT)
    service.ask("serve", 3, 10, 0)
    service.ask("outlive")
    timeline = recorder.stop()

    assert collections.Counter((parent.name, child.name) for parent, child in timeline.links) \
        == {("fan", "part"): 12, ("early", "late"): 1}
    assert all(parent.start < child.start < parent.end for parent, child in timeline.links)
