"""`perfctl report`, and saved reports as a stored format."""

import gzip
import json
import resource
import signal

import pytest

from harness import ROOT, wait_until
from harness.build import build_c
from harness.report import Report

STORED = {kind: ROOT / f"tests/stored/report-1-{kind}.json"
          for kind in ["windows", "by-tag", "threads", "run"]}
DEMO_COUNTS = {"GET /checksum": 3618, "GET /ranking": 206, "sort": 206, "GET /user": 194,
               "database": 194}


def stored(kind):
    return json.loads(STORED[kind].read_text())


def resaved(perfctl, kind, *arguments):
    return perfctl("report", STORED[kind], "--json", *arguments).stdout


def test_a_saved_report_reads_as_the_live_one(perfctl, traced, tmp_path):
    workload = traced(build_c("basic.c"), attach=["--whole-process"])
    workload.ask("spin", "busy", 5, 2000)
    workload.ask("sleep", "idle", 3, 1000)
    workload.ask("point", "miss")
    workload.finish()
    process = ["--pid", workload.pid]
    saved = tmp_path / "saved.json"

    def ended():
        return perfctl.windows(workload.pid)["ended"]

    wait_until(ended, "the end of the trace")
    saved.write_text(perfctl("windows", *process, "--json").stdout)
    for options in ["", "--by tag", "--by label", "--csv", "--tag b* --detail", "--others",
                    "--metric cpu,cs --sort count -n 1", "--corrected --histogram"]:
        live = perfctl("windows", *process, *options.split()).stdout
        assert perfctl("report", saved, *options.split()).stdout == live, options
    assert perfctl.json("report", saved) == json.loads(saved.read_text())

    threads = perfctl("threads", *process, "--json").stdout
    for options in [[], ["--csv"], ["-n", 1]]:
        assert perfctl("report", "-", *options, input=threads).stdout == \
            perfctl("threads", *process, *options).stdout


def test_version_1_stays_readable(lone_perfctl):
    def table(kind, *arguments):
        return " ".join(lone_perfctl("report", STORED[kind], *arguments).stdout.split())

    for kind in STORED:
        assert lone_perfctl.json("report", STORED[kind]) == stored(kind)
    for kind in ["windows", "by-tag"]:
        assert "GET /checksum 3,618 2.02s 559us 577us 553us 1.16ms 1.68ms 3.84KiB" in \
            table(kind, "--by", "tag")
    assert Report(stored("by-tag")).counts() == DEMO_COUNTS
    assert "parse 431 431 worker 40 12.3ms 308us" in table("run")
    assert f"{stored('threads')['gc']['count']:,} collections" in table("threads")


def test_merged_rows_add_up_what_was_clamped(lone_perfctl):
    report = stored("windows")
    rows = report["windows"][:3]
    for i, row in enumerate(rows):
        row["tag"] = "same"
        if i:
            row["clamped"] = {"count": i, "excess_ns": 1000 * i}
    done = lone_perfctl("report", "-", "--by", "tag", "--json", input=json.dumps(report))

    assert {row["tag"]: row["clamped"] for row in json.loads(done.stdout)["windows"]
            if "clamped" in row} == {"same": {"count": 3, "excess_ns": 3000}}


def test_unknown_fields_are_ignored(lone_perfctl):
    report = stored("run")
    row = report["windows"][0]
    deep = json.loads("[" * 100 + "]" * 100)
    for owner in [report, report["span"], report["anomalies"], report["points"][0], row,
                  row["thread"], row["self"], row["metrics"]["wall_ns"]]:
        owner["future"] = {"count": "many", "tag": -1, "deep": deep}
    for options in [[], ["--by", "tag", "--detail"], ["--csv"], ["--html"]]:
        assert lone_perfctl("report", "-", *options, input=json.dumps(report)).stdout == \
            lone_perfctl("report", STORED["run"], *options).stdout


@pytest.mark.parametrize("encoding, mark", [
    ("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"),
    ("utf-32-le", "\ufeff"), ("utf-32-be", "\ufeff")])
def test_a_report_that_passed_through_other_programs(lone_perfctl, tmp_path, encoding, mark):
    report = stored("run")
    report["windows"][0]["tag"] = "größe 日本 🙂"
    text = json.dumps(report, indent=2, ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    (tmp_path / "saved").write_bytes((mark + text).encode(encoding))
    assert lone_perfctl.json("report", tmp_path / "saved") == report


def test_files_that_are_no_report(lone_perfctl, tmp_path):
    whole, path = STORED["run"].read_bytes(), tmp_path / "saved.json"
    for content, words in [
            (b"", "empty"), (b"\xef\xbb\xbf\r\n", "empty"),
            (whole[:3000], "truncated"), (whole.decode().encode("utf-16")[:3001], "truncated"),
            *((whole.decode().encode(wide), "need a byte order mark")
              for wide in ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
            (whole + whole, "one report"), (b"hello\n" + whole, "-o FILE"),
            (gzip.compress(whole), "zcat"), (b"\x7fELF\2\1\1\0\0", "not a perfctl report"),
            (lone_perfctl("report", STORED["run"], "--csv").stdout.encode(), "CSV"),
            (b"[1]", "not a perfctl report"), (b'{"name": "x"}', "not a perfctl report"),
            (b'{"schema": 1, "events": []}', "neither windows nor threads"),
            (b'{"schema": 2, "windows": 7}', "newer perfctl"),
            (b'{"schema": 1,\n"windows": [,]}\n', "line 2")]:
        path.write_bytes(content)
        done = lone_perfctl("report", path, status=1)
        assert done.stdout == "" and str(path) in done.stderr and words in done.stderr, content[:40]
    with path.open("wb") as file:
        file.truncate((256 << 20) + 1)
    assert "256 MiB" in lone_perfctl("report", path, status=1).stderr
    assert "No such file" in lone_perfctl("report", tmp_path / "absent", status=1).stderr
    assert "directory" in lone_perfctl("report", tmp_path, status=1).stderr


@pytest.mark.parametrize("item", [b"{}", b"[]", b'{"":{}}'])
def test_a_file_of_tiny_values_is_refused_early(lone_perfctl, tmp_path, item):
    size, path = 29 << 20, tmp_path / "saved.json"
    path.write_bytes(b'{"schema":1,"windows":[' + (item + b",") * (size // (len(item) + 1)) +
                     b"{}]}")

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (4 * size, 4 * size))

    for command in ["report", path], ["diff", path, path]:
        done = lone_perfctl(*command, status=None, preexec_fn=limit_memory)
        assert done.returncode > 0 and "32 times their size" in done.stderr


def test_the_densest_histograms_are_read(lone_perfctl):
    """Far more of them than the allowance for small files covers."""
    histogram = [[value, 1] for value in range(100)]
    report = {**stored("by-tag"), "later": [{"histogram": histogram}] * 4000}
    assert lone_perfctl("report", "-", input=json.dumps(report, separators=(",", ":"))).stdout == \
        lone_perfctl("report", STORED["by-tag"]).stdout


def test_a_damaged_field_is_named(lone_perfctl):
    wall = "windows.0.metrics.wall_ns"
    for path, value, words in [
            ("coverage", "1", "coverage is not a number"), ("coverage", 7, "from 0 to 1"),
            ("windows.1.count", -1, "windows[1].count is not a count"),
            ("windows.0.count", 1.5, "not a count"), ("windows.0.count", 2, "the row's count"),
            ("windows.0.tag", None, "tag is not text"), ("windows.0.tag", "a\0b", "not text"),
            ("windows.0.thread", "main", "not an object"), ("points", {}, "not a list"),
            (f"{wall}.total", "12", "wall_ns.total is not a number"),
            (f"{wall}.mean", 5, "total over the count"), (f"{wall}.stddev", None, "missing"),
            (f"{wall}.histogram", [[1, 1]], "holds 1 windows"),
            (f"{wall}.histogram", [[2, 20], [1, 20]], "histogram[1]"),
            (f"{wall}.histogram", [[1]], "a value and a count")]:
        owner = report = stored("run")
        *steps, last = path.split(".")
        for step in steps:
            owner = owner[int(step) if step.isdigit() else step]
        owner[last] = value
        done = lone_perfctl("report", "-", input=json.dumps(report), status=1)
        assert done.stdout == "" and "damaged" in done.stderr and words in done.stderr, path


@pytest.mark.parametrize("kind, saved_with, options, words", [
    ("by-tag", "", "--by thread", "saved by tag"),
    ("by-tag", "", "--by label", "saved by tag"),
    ("run", "--by label", "--by thread", "saved by label"),
    ("run", "", "--others", "without --whole-process"),
    ("run", "--metric wall", "--metric cpu", "no metric 'cpu'; it has wall"),
    ("windows", "--metric wall", "--sort alloc", "no metric 'alloc'"),
    ("threads", "", "--histogram", "no windows"),
])
def test_an_option_that_the_data_does_not_allow(lone_perfctl, kind, saved_with, options, words):
    saved = resaved(lone_perfctl, kind, *saved_with.split())
    done = lone_perfctl("report", "-", *options.split(), input=saved, status=1)
    assert done.stdout == "" and f"does not allow {options.split()[0]}" in done.stderr
    assert words in done.stderr


def test_reports_that_were_saved_with_options(lone_perfctl):
    def show(saved_with, *options):
        saved = resaved(lone_perfctl, "run", *saved_with.split())
        return lone_perfctl("report", "-", *options, input=saved).stdout

    def direct(options):
        return lone_perfctl("report", STORED["run"], *options.split()).stdout

    assert show("--by label") == direct("--by label")
    assert show("--by label", "--by", "tag") == direct("--by tag")
    assert show("--metric cpu,blocked") == direct("--metric cpu,blocked")
    assert show("--corrected") == show("--corrected", "--corrected") == direct("--corrected")
    assert show("-n 2", "-n", 1) == direct("-n 1")
    assert "saved with -n" in show("-n 1", "--by", "tag")


def test_the_output_file_appears_whole_or_not_at_all(lone_perfctl, tmp_path):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    output = tmp_path / "out"
    assert lone_perfctl("report", STORED["run"], "--json", "-o", output).stdout == ""
    done = lone_perfctl("report", STORED["windows"], "--html", "-o", output, status=1,
                        preexec_fn=limit_files)
    assert "cannot write" in done.stderr
    assert "would replace" in lone_perfctl("report", output, "-o", output, status=1).stderr
    assert json.loads(output.read_text()) == stored("run")
    assert list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize("line, words", [
    ("report", "needs FILE"), ("report a b", "one file"), ("report a --html --csv", "only one"),
    ("report a --csv --histogram", "no place"), ("report a --pid 1", "does not take")])
def test_wrong_usage(lone_perfctl, line, words):
    assert words in lone_perfctl(*line.split(), status=2).stderr
