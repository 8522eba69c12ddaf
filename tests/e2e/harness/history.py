"""Fixtures for the history. Tests put figures into earlier hours by editing its file's rows."""

import contextlib
import os
import shutil
import sqlite3
import time

import pytest

from . import ROOT
from .build import build_c
from .report import Report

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


def stored(state):
    """Copies the file of version 1, moved to the hour before this one. Returns by how much."""
    shutil.copy(STORED.with_suffix(".db"), state / "history.db")
    hour = int(time.time() // HOUR - 1) * HOUR
    [(shift,)] = sql(state, "SELECT ? - max(hour) FROM periods", hour)
    sql(state, "UPDATE periods SET hour = hour + ?", shift)
    return shift * 10**9
