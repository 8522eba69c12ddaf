"""The history's file: locks, limits, damage and released versions."""

import contextlib
import json
import sqlite3

import pytest
from pytest import approx

from harness import MS, wait_until
from harness.history import STORED, age, assert_traces, history, refusal, sql, stored
from harness.report import Report

pytestmark = pytest.mark.service


def test_a_locked_file_delays_it_and_loses_nothing(keeper, deploy, state):
    perfd = keeper()
    workload = deploy(perfd)
    history(perfd)
    workload.ask("requests", "get", 3, 0, 0)
    with contextlib.closing(sqlite3.connect(state / "history.db", timeout=60)) as file:
        file.execute("BEGIN EXCLUSIVE")
        assert "another program has locked" in refusal(perfd)
        assert_traces(perfd, workload)
    assert history(perfd).counts()["get"] == 3


def test_a_query_behind_one_that_met_a_lock_lacks_nothing(keeper, deploy, state):
    perfd = keeper()
    workload = deploy(perfd)
    workload.ask("requests", "get", 1, 0, 0)
    history(perfd)
    workload.ask("requests", "get", 2, 0, 0)
    with contextlib.closing(sqlite3.connect(state / "history.db", timeout=60)) as file:
        file.execute("BEGIN EXCLUSIVE")
        queries = [perfd.perfctl.start("windows", "--unit", "shop", "--since", "1h", "--json")
                   for _ in range(2)]
        wait_until(lambda: any(query.poll() for query in queries), "a query to fail")
    for query in queries:
        text, errors = query.communicate()
        assert "has locked" in errors or Report(json.loads(text)).counts()["get"] == 3
    assert history(perfd).counts()["get"] == 3


def test_the_size_limit_costs_the_oldest_hours(keeper, deploy, state):
    perfd = keeper("[daemon]\nhistory-size = 1M\n")
    workload = deploy(perfd, "service.c")
    for first in range(0, 4000, 500):
        workload.ask("distinct", first, 500)
        age(perfd, state, 2)
        assert (state / "history.db").stat().st_size <= 1 << 20

    counts = history(perfd).counts()
    assert "tag-3999" in counts and "tag-0" not in counts
    assert perfd.log().count("reached history-size") == 1


def test_tags_past_the_limit_are_still_counted(keeper, deploy):
    perfd = keeper()
    deploy(perfd, "service.c").ask("distinct", 0, 600)
    report = history(perfd)
    assert sum(report.counts().values()) == 600 and "too many tags" in str(report["notes"])


def spoil(state, how):
    path = state / "history.db"
    if how == "foreign":
        sql(state, "CREATE TABLE accounts (name)")
        return
    stored(state)
    whole = path.read_bytes()
    if how.startswith(("PRAGMA", "DROP", "UPDATE")):
        sql(state, how)
    else:
        path.write_bytes({"text": b"x", "truncated": whole[:len(whole) // 2],
                          "overwritten": whole[:8192] + b"\xff" * (len(whole) - 8192)}[how])


@pytest.mark.parametrize("how, message", [
    ("text", "is no SQLite database"), ("foreign", "another program's database"),
    ("PRAGMA user_version = 2", "has version 2"), ("truncated", "is damaged"),
    ("overwritten", "is damaged"), ("DROP TABLE periods", "is damaged")])
def test_a_file_that_it_cannot_use_is_left_alone(keeper, deploy, state, how, message):
    spoil(state, how)
    before = (state / "history.db").read_bytes()
    perfd = keeper()
    workload = deploy(perfd)

    assert_traces(perfd, workload)
    assert message in refusal(perfd) and message in perfd.log()
    perfd.stop()
    assert {path.name: path.read_bytes() for path in state.iterdir()} == {"history.db": before}


def test_rows_that_make_no_sense_give_no_figures(keeper, state):
    perfd = keeper("[daemon]\nhistory-size = off\n")
    config = perfd.config.read_text().replace("history-size = off", "")
    for change in ("UPDATE metrics SET count = count + 1", "UPDATE tags SET windows = 'many'",
                   "UPDATE metrics SET distribution = x'ff'", "UPDATE slowest SET fields = '{'",
                   "UPDATE periods SET seconds = NULL"):
        spoil(state, change)
        perfd.reload(config)
        assert "is damaged" in perfd.perfctl("slow", "--unit", "shop", "--since", "9d",
                                             status=1).stderr, change


def test_version_1_is_read_for_good(keeper, state):
    """The expected figures are those that perfctl gave of the live process."""
    expected = json.loads(STORED.with_suffix(".json").read_text())
    shift_ns = stored(state)
    sql(state, "ALTER TABLE tags ADD COLUMN of_a_later_release")
    sql(state, "CREATE TABLE of_a_later_release (anything)")
    perfd = keeper()

    report = history(perfd)
    assert report["windows"] == expected["windows"] and report["build_id"] == expected["build_id"]
    [entry] = history(perfd, "--since", "9d", "--tag", "get", "-n", 1, command="slow")["slow"]
    [window], slowest = entry["windows"], expected["slowest"]
    assert window.pop("start_unix_ns") - shift_ns \
        == approx(slowest.pop("start_unix_ns"), abs=MS, rel=0)
    assert window == slowest


def test_version_1_gains_statuses_and_keeps_its_figures(keeper, deploy, state):
    expected = json.loads(STORED.with_suffix(".json").read_text())["windows"]
    stored(state)
    [(end_s,)] = sql(state, "SELECT max(hour) + 3600 FROM periods")
    assert not sql(state, "SELECT name FROM sqlite_schema WHERE name = 'statuses'")
    perfd = keeper()
    deploy(perfd).ask("requests", "later", 3, 0, 0)

    assert history(perfd).counts()["later"] == 3
    assert history(perfd, "--until", f"@{end_s}")["windows"] == expected
    assert sql(state, "SELECT * FROM statuses") == []

    sql(state, "INSERT INTO statuses SELECT id, 5, 2 FROM tags WHERE text = 'later' AND windows")
    assert history(perfd).row("later")["statuses"] == {"5xx": 2}
    for change in "class = 0", "class = 10", "class = 5, count = 4", "count = -1":
        sql(state, f"UPDATE statuses SET {change}")
        perfd.stop()
        perfd = keeper()
        assert "is damaged" in refusal(perfd), change
