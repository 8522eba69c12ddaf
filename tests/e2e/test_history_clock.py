"""The history while the host's clock is wrong."""

import json
import time

import pytest

from harness import wait_until
from harness.history import DAY, HOUR, STORED, age, history, refusal, sql, stored

pytestmark = pytest.mark.service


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


def test_version_1_outlives_a_first_start_with_a_wrong_clock(keeper, state, clock):
    stored(state)
    assert sql(state, "SELECT * FROM sqlite_master WHERE name = 'clocks'") == []
    clock.set(time.time() + 400 * DAY)
    assert history(keeper(env=clock.env))["windows"] \
        == json.loads(STORED.with_suffix(".json").read_text())["windows"]
