"""What the history keeps, and how it is asked."""

import contextlib
import json
import socket
import time
from datetime import datetime

import pytest
from pytest import approx

from harness import MS, PERFD, TIMEOUT, wait_until
from harness.build import build_c
from harness.history import HOUR, age, history, refusal, sql
from harness.isolation import ALICE, READERS, Cgroups, with_mounts
from harness.report import Report
from harness.varlink import VarlinkError

pytestmark = pytest.mark.service


def test_it_has_the_figures_of_the_attach_however_often_it_is_cut(keeper, deploy):
    perfd = keeper()
    workload = deploy(perfd)
    truths = []
    for sleep_us in (0, 30_000, 2000):
        truths += workload.ask("requests", "get", 2 if sleep_us else 50, 30, sleep_us)
        assert history(perfd).counts()["get"] == len(truths)
    live, kept = perfd.perfctl.windows(workload.pid, "--by", "tag"), history(perfd)

    assert kept["windows"] == live.rows_for_history()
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
