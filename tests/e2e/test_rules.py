"""Rules. Each names an exe in the test's own directory, so that it matches nothing else."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from harness import PERFD, TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code, main_thread_state, status_number
from harness.isolation import ALICE, BOB, Cgroups, as_user, inner_pid

pytestmark = pytest.mark.service


@pytest.fixture
def cgroups(stage):
    with contextlib.closing(Cgroups(stage.directory.name)) as own:
        yield own


def unmarked():
    return build_c("service.c", "-DPERFMARK_DISABLE")


def pids(perfd):
    return {process["pid"] for process in perfd.call("Status")["processes"]}


def assert_measured(perfd, workload, rule="test", pid=None):
    pid = pid or workload.pid
    assert perfd.wait_attached(pid)["rule"] == rule
    before = perfd.report(pid).counts().get("w", 0)
    workload.ask("windows", "w", 3)
    assert perfd.report(pid).counts() == {"w": before + 3}


@pytest.mark.parametrize("key", ["exe", "comm", "user", "unit", "cgroup"])
def test_a_rule_takes_running_and_new_processes(cgroups, start_perfd, launch, stage, key):
    web, other = stage.put("web-1"), stage.put("other")
    value = {"exe": "web-*", "comm": "web-?", "user": ALICE, "unit": "web",
             "cgroup": cgroups.path / "shop.slice"}[key]

    def start_pair():
        return (launch(other, preexec_fn=cgroups.joining("shop.slice2/web2.service")),
                launch("setpriv", f"--reuid={ALICE}", web,
                       preexec_fn=cgroups.joining("shop.slice/web.service/worker")))

    _, running = start_pair()
    perfd = start_perfd(config=stage.rule(**{key: value}))
    assert pids(perfd) == {running.pid}
    _, new = start_pair()

    assert_measured(perfd, running)
    assert_measured(perfd, new)
    assert pids(perfd) == {running.pid, new.pid}
    entry = perfd.traced(new.pid)
    assert (entry["unit"], entry["service"], entry["uid"]) == ("web.service", "web", ALICE)


def test_the_first_rule_that_matches_says_how_to_trace(start_perfd, launch, stage):
    first, second = launch(stage.put("first")), launch(stage.put("second"))
    plain = launch(stage.put("plain", unmarked()))
    perfd = start_perfd(config=stage.rule(
        "one", "first", events="minor-faults", whole_process="yes", service="shop", max_overhead=20)
        + stage.rule("two", max_overhead=None))
    fields = ("rule", "service", "whole_process", "max_overhead")

    assert [perfd.traced(first.pid)[name] for name in fields] == ["one", "shop", True, 20]
    assert [perfd.traced(second.pid)[name] for name in fields[::2]] == ["two", False]
    assert perfd.traced(second.pid)["max_overhead"] == 5
    assert perfd.traced(first.pid)["events"] == ["minor-faults"]
    assert perfd.traced(plain.pid) is None and not files_with_changed_code(plain.pid)


def test_a_rule_takes_a_haskell_program(start_perfd, launch, stage, ghc):
    perfd = start_perfd(config=stage.rule(enable_ghc_events="yes"))
    workload = launch(stage.put("app", ghc.build("Basic.hs", "-threaded", strip=True)))
    assert perfd.wait_attached(workload.pid)["runtime"] == "ghc"
    workload.ask("spin", "w", 4, 0)
    assert perfd.report(workload.pid).counts() == {"w": 4}


def test_a_forked_child_is_measured_on_its_own(start_perfd, launch, stage):
    workload = launch(stage.put("app"))
    perfd = start_perfd(config=stage.rule())
    assert_measured(perfd, workload)
    assert_measured(perfd, workload, pid=workload.ask("fork")["pid"])
    assert perfd.report(workload.pid).counts() == {"w": 3}
    workload.finish()


def test_a_rule_follows_exec(start_perfd, launch, stage):
    perfd = start_perfd(config=stage.rule("a", "a") + stage.rule("b", "b"))
    workload = launch(stage.put("launcher"))
    for name in ("a", "b", "launcher", "a"):
        workload.send("exec", stage.put(name))
        workload.wait_ready()
        if name == "launcher":
            wait_until(lambda: not pids(perfd), "the detach")
        else:
            wait_until(lambda: (perfd.traced(workload.pid) or {}).get("rule") == name, name)
            assert_measured(perfd, workload, name)
            assert perfd.report(workload.pid).counts() == {"w": 3}


def test_a_rule_follows_dlopen(start_perfd, launch, stage):
    plugin = build_c("plugin.c", "-shared", "-fPIC")
    workload = launch(stage.put("app", unmarked()))
    perfd = start_perfd(config=stage.rule())
    assert not pids(perfd)

    workload.ask("plugin", plugin, 0)
    perfd.wait_attached(workload.pid)
    workload.ask("plugin", plugin, 5)
    assert perfd.report(workload.pid).counts() == {"plugin": 5}


@pytest.mark.parametrize("key, command, value",
                         [("comm", "name", "worker"), ("user", "setuid", BOB)])
def test_a_process_that_comes_to_match_is_taken(start_perfd, launch, stage, key, command, value):
    perfd = start_perfd(config=stage.rule(**{key: value}))
    workload = launch(stage.put("app"))
    workload.ask(command, value)
    assert_measured(perfd, workload)


def test_a_service_keeps_its_totals_through_restarts(start_perfd, launch, stage):
    perfd = start_perfd(config=stage.rule(service="shop"))
    for _ in range(3):
        workload = launch(stage.put("app"))
        assert_measured(perfd, workload)
        workload.finish()
    service, = perfd.call("Services")["services"]
    assert (service["name"], service["markers"], service["tags"][0]["windows"]) == ("shop", 18, 9)


def test_a_reload_changes_only_what_the_rules_change(start_perfd, launch, stage):
    kept, changed, dropped, added, manual = (
        launch(stage.put(name)) for name in ("kept", "changed", "dropped", "added", "manual"))
    perfd = start_perfd(config="".join(stage.rule(name, name)
                                       for name in ("kept", "changed", "dropped")))
    perfd.perfctl.attach(manual.pid)
    for workload in (kept, changed, dropped, manual):
        workload.ask("windows", "w", 2)

    (perfd.config.parent / "conf.d").mkdir()
    (perfd.config.parent / "conf.d/new.conf").write_text(stage.rule("added", "added"))
    (perfd.config.parent / "conf.d/new.conf.dpkg-old").write_text(stage.rule("old", "dropped"))
    assert "3 rules" in perfd.reload(
        stage.rule("renamed", "kept") + stage.rule("changed", "changed", events="minor-faults"))

    for workload, rule in ((kept, "renamed"), (changed, "changed"), (added, "added")):
        assert_measured(perfd, workload, rule)
    assert [perfd.report(workload.pid).counts()["w"]
            for workload in (kept, changed, added, manual)] == [5, 3, 3, 2]
    assert perfd.traced(changed.pid)["events"] == ["minor-faults"]
    wait_until(lambda: not files_with_changed_code(dropped.pid), "the probes to go")
    assert dropped.pid not in pids(perfd)


@pytest.mark.parametrize("line, cause", [
    ("usr = 0", 'unknown key "usr"'), ("events = cylces", '"cycles"')])
def test_a_bad_file_keeps_the_old_rules(start_perfd, launch, stage, line, cause):
    old = launch(stage.put("app"))
    perfd = start_perfd(config=stage.rule())
    assert_measured(perfd, old)
    fragment = perfd.config.parent / "conf.d/bad.conf"
    fragment.parent.mkdir()
    fragment.write_text(f"{stage.rule('bad', 'absent')}{line}\n")

    checked = subprocess.run([PERFD, "--check-config", "--config", perfd.config], text=True,
                             capture_output=True, timeout=TIMEOUT)
    assert checked.returncode == 1
    for message in (checked.stderr, perfd.reload("")):
        assert f"{fragment}:4: " in message and cause in message
    assert_measured(perfd, launch(stage.put("app")))
    assert perfd.report(old.pid).counts() == {"w": 3}


def test_a_detach_by_root_holds_until_the_next_reload(start_perfd, launch, stage):
    workload = launch(stage.put("app"))
    perfd = start_perfd(config=stage.rule())
    perfd.perfctl.detach(workload.pid)
    workload.ask("name", "noticed")
    assert_measured(perfd, launch(stage.put("later")))
    assert workload.pid not in pids(perfd)
    perfd.reload()
    assert_measured(perfd, workload)


def test_an_attach_by_hand_outlasts_the_rule(start_perfd, launch, stage):
    workload = launch(stage.put("app"))
    perfd = start_perfd(config=stage.rule())
    perfd.perfctl.attach(workload.pid)
    perfd.reload("")
    workload.ask("windows", "w", 3)
    assert perfd.report(workload.pid).counts() == {"w": 3}


def test_a_users_detach_does_not_shield_a_process_from_a_rule(perfd, launch, stage):
    workload = launch(stage.put("app"), **as_user(ALICE))
    alice = stage.perfctl(perfd, ALICE)
    alice.attach(workload.pid)
    perfd.reload(stage.rule())
    assert_measured(perfd, launch(stage.put("later")))
    alice("detach", "--pid", workload.pid, status=None)
    assert_measured(perfd, workload)


def test_all_takes_every_process_with_markers(pid_namespace, start_perfd, launch, stage):
    app = stage.put("app")
    outside = launch(app)
    plain = stage.put("plain", unmarked())
    with pid_namespace:
        running = launch(app)
        launch(plain)
        perfd = start_perfd("--all", command=[*pid_namespace.prefix, PERFD])
        new = launch(app, **as_user(ALICE))

    for workload in (running, new):
        assert perfd.wait_attached(inner_pid(workload.pid))["rule"] == "--all"
        workload.ask("windows", "w", 3)
        assert pid_namespace.counts(perfd, workload) == {"w": 3}
    assert pids(perfd) == {inner_pid(running.pid), inner_pid(new.pid)}
    assert not files_with_changed_code(outside.pid)


@pytest.mark.parametrize("history", ["fresh", "had-rules"])
def test_perfd_does_not_wake_without_rules(start_perfd, launch, stage, history):
    app = stage.put("app")
    perfd = start_perfd(config=stage.rule() if history == "had-rules" else "")
    if history == "had-rules":
        assert_measured(perfd, launch(app))
        perfd.reload("")
    perfd.call("Status")

    def switches():
        return {task: status_number(task, "voluntary_ctxt_switches")
                + status_number(task, "nonvoluntary_ctxt_switches")
                for task in os.listdir(f"/proc/{perfd.pid}/task")}

    # It may still be closing probes. A perfd that wakes for new processes never passes.
    def sleeps_through_new_processes():
        before = switches()
        for _ in range(10):
            subprocess.run([app, "windows w 10"], check=True, stdout=subprocess.DEVNULL)
        return switches() == before and all(main_thread_state(task) == "S" for task in before)

    wait_until(sleeps_through_new_processes, "perfd to stay asleep")
    timers = [text for info in Path(f"/proc/{perfd.pid}/fdinfo").iterdir()
              if "it_value" in (text := info.read_text())]
    assert all("it_value: (0, 0)" in text for text in timers), "a timer will wake it"
