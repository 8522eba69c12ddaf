"""`perfctl ps`, and --unit and --comm in place of --pid."""

import contextlib
import csv
import io
import json
import re
import secrets
import shutil
import subprocess

import pytest

from harness import TIMEOUT
from harness.build import build_c
from harness.host import files_with_changed_code
from harness.isolation import Cgroups
from harness.report import Report


@pytest.fixture
def name():
    """One that no process or unit outside this test has."""
    return f"own-{secrets.token_hex(4)}"


@pytest.fixture
def program(tmp_path, name):
    return shutil.copy(build_c("basic.c"), tmp_path / name)


@pytest.fixture
def cgroups(name):
    """Name it before `launch`, so that its processes end first."""
    with contextlib.closing(Cgroups(name)) as own:
        yield own


def listed(perfctl, pid):
    return next((p for p in perfctl.json("ps")["processes"] if p["pid"] == pid), None)


def attached(perfctl):
    return {process["pid"] for process in perfctl.json("status")["processes"]}


def pids(report):
    return [process["pid"] for process in report["processes"]]


def test_ps_says_what_is_attached_and_why(cgroups, start_perfd, launch, program, name):
    ruled = launch(program, preexec_fn=cgroups.joining(f"{name}.service"))
    container = secrets.token_hex(32)
    manual = launch(program, preexec_fn=cgroups.joining(f"docker-{container}.scope"))
    free = launch(program)
    unmarked = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    perfctl = start_perfd(config=f"[rule shop]\nunit = {name}\n").perfctl
    perfctl.attach(manual.pid)
    entries = {process["pid"]: process for process in perfctl.json("ps")["processes"]}
    text = perfctl("ps").stdout
    unmarked.communicate()

    assert entries[ruled.pid].items() >= {
        "comm": name, "exe": str(program), "runtime": "native", "markers": ["perfmark"], "uid": 0,
        "user": "root", "unit": f"{name}.service", "attached": True, "state": "tracing",
        "rule": "shop", "service": name}.items()
    assert entries[manual.pid].items() >= {"attached": True, "rule": None}.items()
    assert entries[free.pid].items() >= {"attached": False, "state": None}.items()
    assert unmarked.pid not in entries
    assert re.search(rf"^{ruled.pid} +{name} +native +perfmark +root +rule shop\b", text, re.M)
    assert re.search(rf"^{manual.pid} .* container {container[:12]}$", text, re.M)
    assert re.search(rf"^{free.pid} .* root +no\b", text, re.M)
    assert f"by rule shop, as service {name}" in perfctl("status").stdout


def test_ps_with_a_private_daemon(lone_perfctl, launch, ghc):
    entry = listed(lone_perfctl, launch(ghc.build("Basic.hs", "-threaded"), *ghc.event_flags).pid)
    assert entry["runtime"] == "ghc" and "traceEvent" in entry["markers"]
    assert not entry["attached"]


def test_a_unit_keeps_its_figures_through_a_restart(cgroups, perfd, perfctl, launch, program, name):
    old = launch(program, preexec_fn=cgroups.joining(f"{name}.service"))
    launch(program, preexec_fn=cgroups.joining(f"{name}2.service"))
    perfctl("attach", "--unit", name)
    assert attached(perfctl) == {old.pid}
    first = old.ask("spin", "job", 3, 10000)
    old.finish()
    perfd.wait_state(old.pid, "ended")
    new = launch(program, preexec_fn=cgroups.joining(f"{name}.service"))

    stale = perfctl.json("windows", "--unit", name)
    assert not stale["complete"] and f"(pid {new.pid}) matches too" in stale["notes"][-1]
    perfctl("attach", "--unit", f"{name}.service")
    second = new.ask("spin", "job", 4, 10000)
    report = Report(perfctl.json("windows", "--unit", name, "--by", "tag"))
    assert pids(report) == [old.pid, new.pid] and report["pid"] == new.pid
    assert report["complete"] and not report["ended"] and "threads" not in report
    assert report.counts() == {"job": 7} and "p99" in report.row("job")["metrics"]["cpu_ns"]
    assert report.row("job").total("cpu_ns") \
        == pytest.approx(first["cpu_ns"] + second["cpu_ns"], rel=0.02)
    threads = perfctl.json("threads", "--unit", name)
    assert {row["pid"] for row in threads["threads"]} == {old.pid, new.pid}
    assert "windows" not in threads
    lines = csv.DictReader(io.StringIO(perfctl("windows", "--unit", name, "--csv").stdout))
    assert {(int(line["pid"]), line["windows"]) for line in lines} \
        == {(old.pid, "3"), (new.pid, "4")}
    assert pids(perfctl.json("windows", "--unit", name, "--duration", "10ms")) == [new.pid]

    perfctl("reset", "--unit", name)
    assert perfctl.json("windows", "--unit", name)["windows"] == []
    perfctl("detach", "--unit", name)
    assert attached(perfctl) == set()


@pytest.mark.parametrize("runner", ["perfctl", "lone_perfctl"])
def test_unattached_matches_are_measured_until_the_last_ends(request, runner, launch, program,
                                                             name):
    first, second = launch(program), launch(program)
    client = request.getfixturevalue(runner).start("windows", "--comm", name, "--json")
    assert "measuring 2 processes" in client.stderr.readline()
    first.ask("spin", "job", 2, 0)
    first.finish()
    second.ask("sleep", "job", 3, 50000)
    second.finish()
    report = Report(json.loads(client.communicate(timeout=TIMEOUT)[0]))

    assert client.returncode == 0 and report["ended"]
    assert {row["pid"]: row["count"] for row in report.rows()} == {first.pid: 2, second.pid: 3}


def test_a_duration_leaves_no_probe(perfctl, launch, program, name):
    workloads = [launch(program), launch(program)]
    text = perfctl("threads", "--comm", name, "--duration", "10ms").stdout

    assert "Figures of 2 processes" in text
    assert not any(files_with_changed_code(workload.pid) for workload in workloads)


@pytest.mark.parametrize("ending", ["-and-much-more", "--\u6f22\u5b57"], ids=["ascii", "split"])
def test_a_long_name_is_cut_as_the_kernel_cuts_it(perfctl, launch, program, name, ending):
    workload = launch(shutil.copy(program, program.with_name(name + ending)))
    perfctl("attach", "--comm", name, status=1)
    perfctl("attach", "--comm", name + ending)
    assert pids(perfctl.json("windows", "--comm", name + ending)) == [workload.pid]


def test_no_match_is_an_error(perfctl, name):
    for command in ("attach", "detach", "reset", "windows", "threads"):
        for option in ("--unit", "--comm"):
            done = perfctl(command, option, name, status=1)
            assert done.stdout == "" and re.search(rf"no .*process .*'{name}'", done.stderr)


def test_a_failure_names_its_process_and_spares_the_others(perfctl, launch, program, name):
    odd, plain = launch(program), launch(program)
    perfctl.attach(odd.pid, "--events", "major-faults")
    done = perfctl("attach", "--comm", name, "--events", "minor-faults", status=1)

    assert f"perfctl: {name} (pid {odd.pid}): " in done.stderr and "1 of 2" in done.stderr
    assert attached(perfctl) == {odd.pid, plain.pid}
    report = perfctl.json("windows", "--comm", name, "--events", "minor-faults", status=1)
    assert pids(report) == [plain.pid] and not report["complete"]
    assert f"(pid {odd.pid}) is missing" in report["notes"][-1]
