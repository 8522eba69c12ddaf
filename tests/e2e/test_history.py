"""The history. Tests put figures into earlier hours by editing the rows of its file."""

import contextlib
import json
import os
import shutil
import socket
import sqlite3
import time
from datetime import datetime
from pathlib import Path

import pytest
from pytest import approx

from harness import MS, PERFD, ROOT, TIMEOUT, wait_until
from harness.build import build_c
from harness.isolation import ALICE, READERS, Cgroups, with_mounts
from harness.report import Report
from harness.varlink import VarlinkError

pytestmark = pytest.mark.service

HOUR = 3600
DAY = 24 * HOUR
STORED = ROOT / "tests/stored/history-1"


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


@pytest.fixture
def keeper(start_perfd, stage, state):
    """Starts a perfd that keeps the history of the stage's programs, as the service shop."""
    return lambda config="", **options: start_perfd(
        "--state-dir", state, config=config + stage.rule(service="shop"), **options)


@pytest.fixture
def deploy(launch, stage):
    def start(perfd, source="outliers.c", *flags, **options):
        workload = launch(stage.put("app", build_c(source, *flags)), **options)
        perfd.wait_attached(workload.pid)
        return workload

    return start


@pytest.fixture
def clock(tmp_path):
    return StoppedClock(tmp_path / "clock")


class StoppedClock:
    """The time of day of a perfd that has `env`. It is the host's until it is set."""

    def __init__(self, path):
        self._path = path
        self.env = {"LD_PRELOAD": str(build_c("stopped_clock.c", "-shared", "-fPIC")),
                    "STOPPED_CLOCK": str(path), "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def set(self, unix_s):
        partial = self._path.with_suffix(".new")
        partial.touch()
        os.utime(partial, (0, unix_s))
        partial.rename(self._path)

    def correct(self):
        self._path.unlink()


def sql(state, statement, *values):
    with contextlib.closing(sqlite3.connect(state / "history.db", timeout=60)) as file, file:
        file.execute("PRAGMA foreign_keys = ON")
        return file.execute(statement, values).fetchall()


def age(perfd, state, hours):
    """Makes all that has been measured so much older."""
    history(perfd)
    sql(state, "UPDATE periods SET hour = hour - ?", hours * HOUR)


def history(perfd, *arguments, command="windows"):
    return Report(perfd.perfctl.json(command, "--unit", "shop", *(arguments or ("--since", "9d"))))


def refusal(perfd, *arguments):
    return perfd.perfctl("windows", *(arguments or ("--unit", "shop", "--since", "9d")),
                         status=1).stderr


def assert_traces(perfd, workload):
    before = perfd.report(workload.pid).counts().get("still", 0)
    workload.ask("requests", "still", 2, 0, 0)
    assert perfd.report(workload.pid).counts()["still"] == before + 2


def test_it_has_the_figures_of_the_attach_however_often_it_is_cut(keeper, deploy):
    perfd = keeper()
    workload = deploy(perfd)
    truths = []
    for sleep_us in (0, 30_000, 2000):
        truths += workload.ask("requests", "get", 2 if sleep_us else 50, 30, sleep_us)
        assert history(perfd).counts()["get"] == len(truths)
    live, kept = perfd.perfctl.windows(workload.pid, "--by", "tag"), history(perfd)

    assert kept["windows"] == live["windows"]
    assert sum(t["inner_ns"] for t in truths) * 0.99 <= kept.row("get").total("wall_ns") \
        <= sum(t["outer_ns"] for t in truths) * 1.01
    for field in ("schema", "pid", "exe", "build_id", "units", "unavailable", "markers",
                  "anomalies", "marker_cost_ns", "cpu_model", "coverage"):
        assert kept[field] == live[field], field
    assert kept["span"]["start_unix_ns"] <= truths[0]["unix_ns"]

    def slowest(*arguments):
        [entry] = perfd.perfctl.json("slow", "--tag", "get", "-n", 10, *arguments)["slow"]
        assert entry["complete"]
        return [window.pop("start_unix_ns") for window in entry["windows"]], entry["windows"]

    times, windows = slowest("--unit", "shop", "--since", "1h")
    live_times, live_windows = slowest("--pid", workload.pid)
    assert windows == live_windows and times == approx(live_times, abs=MS, rel=0)

    perfd.perfctl("reset", "--pid", workload.pid)
    assert perfd.perfctl.windows(workload.pid, "--since", "1h")["windows"] == kept["windows"]
    text = perfd.perfctl("windows", "--comm", "app", "--since", "yesterday").stdout
    assert "whole hours" in text and f"build {live['build_id'][:12]} ran from" in text


def test_the_ten_slowest_of_a_tag_are_kept_and_the_next_is_known(keeper, deploy, state):
    perfd = keeper()
    workload = deploy(perfd)
    workload.ask("requests", "get", 30, 30, 0)
    [live] = perfd.perfctl.json("slow", "--pid", workload.pid, "--tag", "get", "-n", 11)["slow"]
    history(perfd)
    walls = [window["metrics"]["wall_ns"] for window in live["windows"]]

    kept = sql(state, "SELECT wall_ns, dropped_ns FROM slowest JOIN tags ON tag = tags.id "
               "WHERE text = 'get' ORDER BY wall_ns DESC")
    assert [wall for wall, _ in kept[:10]] == walls[:10]
    # At the turn of an hour, two periods have ten each.
    assert max([wall for wall, _ in kept[10:]] + [dropped for _, dropped in kept]) == walls[10]


def test_a_range_picks_hours_and_old_ones_go(keeper, deploy, state):
    perfd = keeper()
    workload = deploy(perfd)
    for tag, hours in (("expired", 24), ("week", 7 * 24), ("earlier", 5), ("now", 0)):
        workload.ask("requests", tag, 3, 0, 0)
        age(perfd, state, hours)

    def tags(*arguments):
        return set(history(perfd, *arguments).counts()) - {"parse", "query"}

    assert tags() == {"week", "earlier", "now"}
    assert sql(state, "SELECT * FROM tags WHERE text = 'expired'") == []
    assert tags("--since", "2h") == {"now"}
    assert tags("--since", "8h", "--until", "2h") == {"earlier"}
    assert tags("--until", f"{datetime.fromtimestamp(time.time() - 72 * HOUR):%F}") == {"week"}
    [entry] = history(perfd, "--until", "2d", "--tag", "week", command="slow")["slow"]
    assert entry["windows"][0]["start_unix_ns"] / 1e9 == approx(time.time() - 173 * HOUR, abs=600)
    assert "nothing of that time" in refusal(perfd, "--unit", "shop", "--since", "4d", "--until=2d")

    both = history(perfd, "--since", "8h")
    assert both["span"]["duration_ns"] / 1e9 == approx(5 * HOUR, abs=600)
    assert both["coverage"] < 0.04 and "nothing was recorded" in str(both["notes"])


def test_a_deploy_separates_two_builds_of_one_hour(keeper, deploy, stage):
    perfd = keeper()
    with contextlib.closing(Cgroups(stage.directory.name)) as cgroups:
        builds = []
        for count, build_id in ((3, "aa" * 20), (5, "bb" * 20)):
            deployed = datetime.now().isoformat()
            workload = deploy(perfd, "outliers.c", f"-Wl,--build-id=0x{build_id}",
                              preexec_fn=cgroups.joining("web.service"))
            workload.ask("requests", "get", count, 0, 0)
            workload.finish()
            perfd.wait_state(workload.pid, "ended")
            builds.append(build_id)

    both = history(perfd)
    before, after = history(perfd, "--until", deployed), history(perfd, "--since", deployed)
    assert [(r["build_id"], r.counts()["get"]) for r in (before, after, both)] \
        == [(builds[0], 3), (builds[1], 5), (None, 8)]
    assert [build["build_id"] for build in both["history"]["builds"]] == builds
    assert "mix 2 builds" in str(both["notes"])
    assert history(perfd, "--build", "AAAA")["windows"] == before["windows"]
    assert history(perfd, "--build", builds[1], command="slow")["markers"] == 40
    assert "that build" in refusal(perfd, "--unit", "shop", "--build", "cc")
    for unit in ("web", "web.service"):
        assert perfd.perfctl.json("windows", "--unit", unit, "--since", "1h")["markers"] == 64


def test_an_exec_of_a_new_build_is_kept_apart(keeper, deploy, stage, state):
    perfd = keeper()
    workload = deploy(perfd, "service.c", "-Wl,--build-id=0x" + "aa" * 20)
    workload.ask("windows", "old", 2)
    workload.send("exec", stage.put("app", build_c("service.c", "-Wl,--build-id=0x" + "bb" * 20)))
    workload.wait_ready()
    wait_until(lambda: workload.ask("windows", "new", 1) and "new" in history(perfd).counts(),
               "the new program's windows")

    assert set(sql(state, "SELECT substr(build_id, 1, 2), text FROM periods JOIN "
                   "tags ON period = periods.id WHERE windows")) == {("aa", "old"), ("bb", "new")}


def test_it_survives_a_restart_and_a_kill_and_counts_nothing_twice(keeper, deploy):
    perfd = keeper()
    workload = deploy(perfd)
    workload.ask("requests", "stopped", 3, 0, 0)
    perfd.stop()
    perfd.start_again()
    workload.ask("requests", "written", 5, 0, 0)
    assert history(perfd).counts()["stopped"] == 3
    workload.ask("requests", "unwritten", 7, 0, 0)
    perfd.kill()
    perfd.start_again()
    workload.ask("requests", "written", 1, 0, 0)

    counts = history(perfd).counts()
    assert (counts["stopped"], counts["written"]) == (3, 6) and counts.get("unwritten", 0) <= 7


def test_it_is_written_on_the_minute_unasked_and_by_the_hour(keeper, deploy, state, clock):
    """perfd's time of day stands just before a minute, which therefore comes again and again."""
    hour = int(time.time()) // HOUR * HOUR
    clock.set(hour - 0.2)
    perfd = keeper(env=clock.env)
    workload = deploy(perfd)

    def written():
        return sql(state, "SELECT * FROM sqlite_master") and sql(
            state, "SELECT hour, windows FROM periods JOIN tags ON period = periods.id "
            "WHERE text = 'get' ORDER BY hour")

    workload.ask("requests", "get", 4, 0, 0)
    wait_until(lambda: written() == [(hour - HOUR, 4)], "the first hour")
    clock.set(hour + 119.8)
    workload.ask("requests", "get", 3, 0, 0)
    wait_until(lambda: written() == [(hour - HOUR, 4), (hour, 3)], "the second hour")
    perfd.kill()
    perfd.start_again()
    assert history(perfd).counts()["get"] == 7


def test_a_stop_writes_it_whole_before_the_probes_close(keeper, deploy, state, clock, tmp_path):
    """The clock stands at the start of a minute, so the next write that is due is 60 s away."""
    started, hold = time.monotonic(), tmp_path / "hold"
    clock.set(time.time() // 60 * 60)
    preload = f"{clock.env['LD_PRELOAD']} {build_c('held_links.c', '-shared', '-fPIC')}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
        notices.bind(str(tmp_path / "notify"))
        perfd = keeper(env={**clock.env, "LD_PRELOAD": preload, "HELD_LINKS": str(hold),
                            "NOTIFY_SOCKET": notices.getsockname()})
        workload = deploy(perfd, "service.c")
        history(perfd)
        workload.ask("distinct", 0, 1400)
        hold.touch()
        try:
            perfd.process.terminate()
            wait_until(lambda: sql(state, "SELECT sum(windows) FROM tags") == [(1400,)],
                       "the write")
            assert time.monotonic() - started < 60 and perfd.process.poll() is None
        finally:
            hold.unlink()
        assert perfd.process.wait(TIMEOUT) == 0
        perfd.kill()
        notices.setblocking(False)
        assert [notices.recv(100).partition(b"=")[0] for _ in range(3)] \
            == [b"READY", b"STOPPING", b"EXTEND_TIMEOUT_USEC"]
    assert sql(state, "SELECT sum(windows) FROM tags") == [(1400,)]


def record(perfd, workload, tag):
    """Returns the tags that the file then has, whatever their time."""
    workload.ask("windows", tag, 3)
    return set(history(perfd, "--until", "2200-01-01").counts())


def run_for(state, seconds):
    """As if perfd had run so much longer with its clock's present setting."""
    sql(state, "UPDATE clocks SET ran_s = ran_s - ?1, unix_s = unix_s - ?1 "
        "WHERE rowid < (SELECT max(rowid) FROM clocks)", seconds)


@pytest.mark.parametrize("days", [3, 400, -400])
def test_a_wrong_clock_expires_nothing(keeper, deploy, state, clock, days):
    perfd = keeper(env=clock.env)
    workload = deploy(perfd, "service.c")
    record(perfd, workload, "week")
    age(perfd, state, 7 * 24)
    clock.set(time.time() + days * DAY)
    assert record(perfd, workload, "wrong") == {"week", "wrong"}
    perfd.stop()
    perfd.start_again()
    assert record(perfd, workload, "wrong") == {"week", "wrong"}
    clock.correct()
    assert record(perfd, workload, "right") == {"week", "wrong", "right"}

    assert history(perfd, "--since", "2h").counts() == {"right": 3}
    assert history(perfd, "--until", "6d", "--since", "8d").counts() == {"week": 3}


@pytest.mark.parametrize("days", [400, -400])
def test_a_clock_is_believed_after_eight_days_of_running(keeper, deploy, state, clock, days):
    perfd = keeper(env=clock.env)
    workload = deploy(perfd, "service.c")
    record(perfd, workload, "before")
    clock.set(time.time() + days * DAY)
    record(perfd, workload, "after")
    run_for(state, 8 * DAY - HOUR)
    assert record(perfd, workload, "after") == {"before", "after"}
    run_for(state, 2 * HOUR)
    assert record(perfd, workload, "after") == {"after"}


def test_the_time_of_running_is_counted_once_across_restarts(keeper, deploy, state):
    started = time.monotonic()
    perfd = keeper()
    deploy(perfd)

    def ran_s():
        history(perfd)
        return sql(state, "SELECT max(ran_s) FROM clocks")[0][0]

    before_s = wait_until(ran_s, "a second of running")
    perfd.stop()
    perfd.start_again()
    assert before_s <= ran_s() <= ran_s() <= int(time.monotonic()) - int(started)


def test_figures_dated_in_the_future_are_left_out_with_a_note(keeper, deploy, clock):
    clock.set(time.time() + 30 * DAY)
    perfd = keeper(env=clock.env)
    workload = deploy(perfd, "service.c")
    record(perfd, workload, "wrong")
    perfd.stop()
    clock.correct()
    workload.finish()
    perfd.start_again()
    assert "dated after the present" in refusal(perfd)

    started_ns = time.time_ns()
    assert record(perfd, deploy(perfd, "service.c"), "right") == {"wrong", "right"}
    report = history(perfd)
    assert report.counts() == {"right": 3} and "dated after the present" in str(report["notes"])
    assert report["span"]["duration_ns"] <= time.time_ns() - started_ns
    assert "dated after" not in str(history(perfd, "--until", "now")["notes"])


def test_an_hour_that_is_recorded_twice_says_so(keeper, deploy, clock):
    hour = int(time.time() // HOUR - 1) * HOUR
    clock.set(hour + 50 * 60)
    perfd = keeper(env=clock.env)
    workload = deploy(perfd, "service.c")
    record(perfd, workload, "get")
    assert "set back" not in str(history(perfd)["notes"])
    clock.set(hour + 20 * 60)
    record(perfd, workload, "get")

    report = history(perfd)
    assert report.counts() == {"get": 6} and "set back" in str(report["notes"])


def test_figures_dated_in_the_future_do_not_crowd_out_new_ones(keeper, deploy, clock):
    perfd = keeper("[daemon]\nhistory-size = 1M\n", env=clock.env)
    workload = deploy(perfd, "service.c")
    for days in range(30, 35):
        clock.set(time.time() + days * DAY)
        workload.ask("distinct", 0, 500)
        history(perfd, "--until", "2200-01-01")
    assert "reached history-size" in perfd.log()
    clock.correct()
    workload.ask("distinct", 0, 500)
    assert history(perfd).counts() == {f"tag-{i}": 1 for i in range(500)}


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


def test_a_full_disk_stops_it_and_not_the_tracing(keeper, deploy, state):
    perfd = keeper(command=[*with_mounts(f"mount -t tmpfs -o size=1m none {state}"), PERFD])
    workload = deploy(perfd)
    workload.ask("requests", "before", 3, 0, 0)
    history(perfd)
    ballast = Path(f"/proc/{perfd.pid}/root{state}/ballast")
    with pytest.raises(OSError, match="No space"):
        ballast.write_bytes(bytes(2 << 20))
    workload.ask("requests", "during", 3, 0, 0)

    report = history(perfd)
    assert report.counts()["before"] == 3 and "during" not in report.counts()
    assert "is full" in str(report["notes"]) and perfd.log().count("is full") == 1
    assert perfd.call("Status")["history"]["state"] == "stopped"
    assert "is full" in " ".join(perfd.perfctl("status").stdout.split())
    assert_traces(perfd, workload)

    ballast.unlink()
    perfd.reload()
    wait_until(lambda: "the history goes on" in perfd.log(), "the history")
    workload.ask("requests", "after", 4, 0, 0)
    report = history(perfd)
    assert (report.counts()["before"], report.counts()["after"]) == (3, 4)
    assert "is full" not in str(report["notes"])
    assert "The history goes back to" in perfd.perfctl("status").stdout


def stored(state):
    """Copies the file of version 1, moved to the hour before this one. Returns by how much."""
    shutil.copy(STORED.with_suffix(".db"), state / "history.db")
    hour = int(time.time() // HOUR - 1) * HOUR
    [(shift,)] = sql(state, "SELECT ? - max(hour) FROM periods", hour)
    sql(state, "UPDATE periods SET hour = hour + ?", shift)
    return shift * 10**9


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


def test_version_1_outlives_a_first_start_with_a_wrong_clock(keeper, state, clock):
    stored(state)
    assert sql(state, "SELECT * FROM sqlite_master WHERE name = 'clocks'") == []
    clock.set(time.time() + 400 * DAY)
    assert history(keeper(env=clock.env))["windows"] \
        == json.loads(STORED.with_suffix(".json").read_text())["windows"]


def test_a_report_from_it_can_be_saved_and_compared(keeper, deploy, state, tmp_path):
    perfd = keeper()
    workload = deploy(perfd)
    workload.ask("requests", "get", 60, 100, 0)
    age(perfd, state, 5)
    workload.ask("requests", "get", 60, 2000, 0)
    for name in ("until", "since"):
        (tmp_path / name).write_text(json.dumps(history(perfd, f"--{name}", "2h")))

    perfd.perfctl("diff", "--tag", "get", "--metric", "cpu", tmp_path / "until", tmp_path / "since",
                  status=3)
    assert "whole hours" in perfd.perfctl("report", tmp_path / "until").stdout


def test_diff_warns_of_ranges_that_share_an_hour_or_mix_builds(keeper, deploy, tmp_path):
    perfd = keeper()
    old, new = deploy(perfd), deploy(perfd, "outliers.c", "-O0")
    for workload in (old, new):
        workload.ask("requests", "get", 20, 0, 0)
    builds = [build["build_id"] for build in history(perfd)["history"]["builds"]]

    def warnings(*sides):
        for name, side in zip("ab", sides):
            (tmp_path / name).write_text(
                perfd.perfctl("windows", "--unit", "shop", "--json", *side).stdout)
        return perfd.perfctl("diff", tmp_path / "a", tmp_path / "b", "--tag", "get",
                             "--metric", "cpu", "--threshold", 100000).stderr

    text = warnings(("--since", "1d"), ("--build", builds[0]))
    assert "hold the same windows" in text and "/a mixes" in text and "/b mixes" not in text
    text = warnings(("--build", builds[0]), ("--build", builds[1]))
    assert "hold the same windows" not in text and "mixes" not in text


def test_the_name_of_a_service_also_picks_its_live_processes(keeper, deploy):
    perfd = keeper()
    deploy(perfd).ask("requests", "get", 3, 0, 0)
    assert Report(perfd.perfctl.json("windows", "--unit", "shop")).counts()["get"] == 3
    assert perfd.perfctl.json("slow", "--unit", "shop", "--tag", "get")["slow"][0]["count"] == 3


def test_only_rules_make_history(keeper, launch, state):
    perfd = keeper()
    workload = launch(build_c("outliers.c"))
    perfd.perfctl.attach(workload.pid)
    workload.ask("requests", "get", 1, 0, 0)
    assert "that a rule matches" in refusal(perfd, "--pid", workload.pid, "--since", "1h")
    assert sql(state, "SELECT * FROM periods") == []


def test_where_it_is_kept(start_perfd, keeper, stage, state):
    assert "no state directory" in refusal(start_perfd(config=stage.rule()))
    off = keeper("[daemon]\nhistory-size = off\n")
    assert "history-size is off" in refusal(off)
    start_perfd("--state-dir", state).stop()
    assert list(state.iterdir()) == []

    first = start_perfd(config=stage.rule(), env={"STATE_DIRECTORY": str(state)})
    assert "has nothing of" in refusal(first)
    assert (state / "history.db").stat().st_mode & 0o777 == 0o600
    assert "another perfd" in refusal(keeper())


def test_reading_needs_root_or_the_group(keeper, deploy, stage):
    groups = stage.directory / "group"
    groups.write_text(f"root:x:0:\nperfd:x:{READERS}:\n")
    perfd = keeper(command=[*with_mounts(f"mount --bind {groups} /etc/group"), PERFD])
    workload = deploy(perfd)
    workload.ask("requests", "get", 2, 0, 0)
    user, reader = stage.perfctl(perfd, ALICE), stage.perfctl(perfd, ALICE, [READERS])

    for arguments in (["windows", "--unit", "shop", "--since", "1h"],
                      ["slow", "--unit", "shop", "--since", "1h"], ["slow", "--pid", workload.pid]):
        assert "not permitted" in user(*arguments, status=1).stderr
        assert reader.json(*arguments)["markers"] == 16
    for parameters in ({}, {"unit": "a", "comm": "b"}, {"unit": 1}, {"unit": "a", "slow": 1},
                       {"unit": "a", "since_unix_ns": -1}):
        with pytest.raises(VarlinkError, match="InvalidParameter"):
            perfd.call("History", **parameters)
