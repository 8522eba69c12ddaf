"""The limit on overhead that holds when none is named, and whose choice goes before it."""

import json
import re

import pytest

from harness import TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code, first_in_line
from harness.isolation import ALICE, as_user, connect_as
from harness.report import Report

pytestmark = pytest.mark.service

DEFAULT, OFF = {"max_overhead": None}, {"unlimited": True}


def percent(limit):
    return {"max_overhead": limit}


def limit_of(perfd, workload):
    return (perfd.traced(workload.pid) or {}).get("max_overhead")


def handoffs(ghc):
    return [ghc.build("Handoffs.hs", "-threaded"), *ghc.event_flags, "+RTS", "-I0", "-RTS"]


def work_until_paused(perfd, workload, *work):
    wait_until(lambda: workload.ask(*work) and perfd.traced(workload.pid)["state"] == "paused",
               "a pause")


def test_a_profile_says_that_it_was_limited(perfd, launch):
    workload = launch(build_c("load.c"), preexec_fn=first_in_line)
    client = perfd.perfctl.start("profile", "--pid", workload.pid, "--json", as_typed=True)
    assert "profiling" in client.stderr.readline()
    work_until_paused(perfd, workload, "pace", 100)
    client.terminate()
    profile = json.loads(client.communicate(timeout=TIMEOUT)[0])
    assert profile["coverage"] < 1 and "--max-overhead off" in " ".join(profile["notes"])


def test_every_command_that_starts_a_trace_is_limited(perfd, launch, tmp_path):
    for command in (["windows"], ["threads"], ["slow"], ["profile"],
                    ["trace", "-o", tmp_path / "trace.json"], ["attach"]):
        for words, limit in ([], 5), (["--max-overhead", "off"], None):
            workload = launch(build_c("service.c"))
            client = perfd.perfctl.start(*command, "--pid", workload.pid, *words, as_typed=True)
            assert client.stderr.readline()
            assert perfd.traced(workload.pid)["max_overhead"] == limit, command
            client.kill()


def test_the_default_tightens_no_trace(perfd, launch):
    for first, second, limit in [
            (DEFAULT, DEFAULT, 5), (OFF, DEFAULT, None), (percent(20), DEFAULT, 20),
            (percent(1), DEFAULT, 1), (DEFAULT, OFF, None), (DEFAULT, percent(20), 20)]:
        for methods in ("Attach", "Measure"), ("Measure", "Attach"), ("Attach", "Attach"):
            workload = launch(build_c("service.c"))
            with perfd.connect() as connection:
                for method, options in zip(methods, (first, second)):
                    connection.call(method, pid=workload.pid, options=options)
                assert limit_of(perfd, workload) == limit, (methods, first, second)


def test_the_default_returns_when_the_other_choice_goes(perfd, launch):
    workload = launch(build_c("service.c"))
    perfd.call("Attach", pid=workload.pid, options=DEFAULT)
    for method, options, limit in ("Follow", {}, None), ("Measure", percent(20), 20):
        with perfd.connect() as connection:
            span = connection.call(method, pid=workload.pid, options=options)["span"]
            assert limit_of(perfd, workload) == limit
            connection.call("Release", span=span)
        assert limit_of(perfd, workload) == 5


def test_a_rules_limit_holds_against_off_and_is_not_tightened(start_perfd, launch, stage):
    workload = launch(stage.put("app"))
    perfd = start_perfd(config=stage.rule(max_overhead=20))
    perfd.wait_attached(workload.pid)
    with perfd.connect() as connection:
        connection.call("Measure", pid=workload.pid, options=OFF)
        assert limit_of(perfd, workload) == 20
        process = connection.call("Attach", pid=workload.pid, options=DEFAULT)["process"]
        assert (process["rule"], process["max_overhead"]) == (None, 20)


def test_a_restart_keeps_what_each_attach_asked_for(perfd, launch):
    plain, exact, loose = workloads = [launch(build_c("service.c")) for _ in range(3)]
    for workload, options in zip(workloads, (DEFAULT, OFF, percent(20))):
        perfd.call("Attach", pid=workload.pid, options=options)
        perfd.call("Reset", pid=workload.pid)
    perfd.kill()
    perfd.start_again()
    for workload in workloads:
        perfd.call("Attach", pid=workload.pid, options=DEFAULT)
    assert [limit_of(perfd, workload) for workload in (plain, exact, loose)] == [5, None, 20]
    with perfd.connect() as connection:
        connection.call("Measure", pid=plain.pid, options=OFF)
        assert limit_of(perfd, plain) is None


def test_off_is_exact_even_if_it_comes_in_a_pause(perfd, launch):
    workload = launch(build_c("load.c"), preexec_fn=first_in_line)
    perfd.call("Attach", pid=workload.pid, options=DEFAULT)
    work_until_paused(perfd, workload, "pace", 100)
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=workload.pid, options=OFF)["span"]
        workload.ask("pace", 5)
        report = Report(connection.call("Windows", span=span)["report"])
    assert (report.counts(), report["biased"], report["coverage"]) == ({"w": 500}, False, 1)


def test_causal_is_exempt(perfd, launch):
    workload = launch(build_c("service.c"))
    perfd.call("Attach", pid=workload.pid, options=DEFAULT)
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=workload.pid, options=DEFAULT)["span"]
        connection.call("Causal", span=span, progress="w")
        assert limit_of(perfd, workload) is None
        connection.call("Release", span=span)
    client = perfd.perfctl.start("causal", "--pid", workload.pid, "--progress", "w",
                                 "--duration", "1h")
    assert "slowing" in client.stderr.readline()
    assert limit_of(perfd, workload) is None


def test_run_stays_exact_and_says_what_that_cost(perfctl, ghc):
    done = perfctl("run", "--json", "--", *handoffs(ghc), "chan 50", preexec_fn=first_in_line)
    report = Report(json.loads(done.stdout.splitlines()[-1]))
    said = re.search(r"probes cost Handoffs \(pid \d+\) (?:most|an estimated\s+(\d+)%)",
                     done.stderr)

    assert report.counts() == {"w": 50} and not report["biased"]
    assert 0.05 < report["overhead"] <= 1
    if report["overhead"] > 0.5:
        assert said[1] is None
    else:
        assert int(said[1]) == pytest.approx(100 * report["overhead"], abs=0.51)
    assert any("the probes cost" in note for note in report["notes"])
    light = perfctl("run", "--", build_c("basic.c"), "sleep wait 1 20000")
    assert "the probes cost" not in light.stdout + light.stderr


def test_a_users_limit_yields_to_root_only_while_root_traces(perfd, launch, stage):
    for options, with_root in (percent(1), 5), (percent(20), 20), (OFF, None):
        workload = launch(stage.put("app"), **as_user(ALICE))
        with connect_as(perfd, ALICE) as alice, perfd.connect() as root:
            alice.call("Attach", pid=workload.pid, options=options)
            span = root.call("Measure", pid=workload.pid, options=DEFAULT)["span"]
            assert limit_of(perfd, workload) == with_root
            root.call("Release", span=span)
            assert limit_of(perfd, workload) == options.get("max_overhead")
            root.call("Attach", pid=workload.pid, options=DEFAULT)
            assert limit_of(perfd, workload) == with_root


def test_a_users_trace_ends_with_their_rights_once_root_has_left(perfd, launch, stage):
    workload = launch(stage.put("app"), **as_user(ALICE))
    with connect_as(perfd, ALICE) as alice, perfd.connect() as root:
        alice.call("Attach", pid=workload.pid)
        span = root.call("Measure", pid=workload.pid)["span"]
        workload.ask("undumpable")
        assert not alice.call("Status")["processes"]
        workload.ask("windows", "w", 3)
        assert Report(root.call("Windows", span=span)["report"]).counts() == {"w": 3}
        root.call("Release", span=span)
    perfd.wait_state(workload.pid, "ended")
    wait_until(lambda: not files_with_changed_code(workload.pid), "the probes to go")
