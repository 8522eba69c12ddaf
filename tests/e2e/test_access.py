"""Who may do what."""

import json
import os

import pytest

from harness import PERFD, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code
from harness.isolation import ALICE, BOB, READERS, as_user, connect_as, with_mounts
from harness.report import Report
from harness.varlink import VarlinkError

pytestmark = pytest.mark.service
TRACING = ("Attach", "Measure", "Follow")
READING = ("Windows", "Threads")
CHANGING = ("Reset", "Detach")


@pytest.fixture
def perfd(start_perfd, stage):
    """Its /etc/group is its own, and has the group perfd."""
    groups = stage.directory / "group"
    groups.write_text(f"root:x:0:\nperfd:x:{READERS}:\nperfd-not:x:{BOB}:\n")
    return start_perfd(command=[*with_mounts(f"mount --bind {groups} /etc/group"), PERFD])


def assert_refused(connection, methods, **parameters):
    for method in methods:
        with pytest.raises(VarlinkError) as refusal:
            connection.call(method, **parameters)
        assert refusal.value.name == "io.perfd.NotPermitted", method


def listed(connection, method="Status"):
    return {process["pid"] for process in connection.call(method)["processes"]}


def test_a_user_traces_their_own_process(perfd, launch, stage):
    workload = launch(stage.put("app"), **as_user(ALICE))
    alice = stage.perfctl(perfd, ALICE)
    alice.attach(workload.pid)
    workload.ask("windows", "w", 3)
    assert alice.windows(workload.pid).counts() == {"w": 3}
    assert perfd.report(workload.pid).counts() == {"w": 3}
    alice("reset", "--pid", workload.pid)
    assert alice.windows(workload.pid).counts() == {}
    alice.detach(workload.pid)
    assert not files_with_changed_code(workload.pid)


def test_a_user_runs_a_command(perfd, stage):
    done = stage.perfctl(perfd, ALICE)("run", "--json", "--", stage.put("app"), "windows w 3")
    assert Report(json.loads(done.stdout.partition("\n")[2])).counts() == {"w": 3}


def test_a_user_gets_nothing_of_what_they_could_not_ptrace(perfd, launch, stage):
    app = stage.put("app")
    own, undumpable = launch(app, **as_user(ALICE)), launch(app, **as_user(ALICE))
    undumpable.ask("undumpable")
    ids = (f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups")
    foreign = {
        "root's": launch(app), "another user's": launch(app, **as_user(BOB)),
        "undumpable": undumpable, "another group's": launch(app, user=ALICE, group=BOB),
        "capable": launch("setpriv", *ids, "--inh-caps=+kill", "--ambient-caps=+kill", app),
        "really another's": launch("setpriv", f"--ruid={BOB}", f"--euid={ALICE}", *ids[1:], app)}

    with connect_as(perfd, ALICE) as alice:
        for name, workload in foreign.items():
            print(name)
            assert_refused(alice, TRACING, pid=workload.pid)
            assert not files_with_changed_code(workload.pid)
            perfd.call("Attach", pid=workload.pid)
            assert_refused(alice, TRACING + READING + CHANGING, pid=workload.pid)
        assert_refused(alice, ["Services"])
        assert not listed(alice)
        assert own.pid in listed(alice, "Processes")
        assert not listed(alice, "Processes") & {workload.pid for workload in foreign.values()}
    done = stage.perfctl(perfd, ALICE)("windows", "--pid", undumpable.pid, status=1)
    assert "not permitted" in done.stderr and "sudo" in done.stderr and not done.stdout


def test_figures_stay_private_after_the_process_ends(perfd, traced, stage):
    workload = traced(stage.put("app"), **as_user(ALICE))
    workload.ask("windows", "w", 3)
    workload.finish()
    perfd.wait_state(workload.pid, "ended")
    with connect_as(perfd, ALICE) as alice, connect_as(perfd, BOB) as bob:
        assert Report(alice.call("Windows", pid=workload.pid)["report"]).counts() == {"w": 3}
        assert_refused(bob, READING + CHANGING, pid=workload.pid)


@pytest.mark.parametrize("uid, groups", [(ALICE, [READERS]), (READERS, [])],
                         ids=["supplementary", "primary"])
def test_the_group_reads_all_and_changes_nothing(perfd, launch, traced, stage, uid, groups):
    attached, untraced = traced(stage.put("app")), launch(stage.put("other"))
    attached.ask("windows", "w", 3)
    assert stage.perfctl(perfd, uid, groups).windows(attached.pid).counts() == {"w": 3}

    with connect_as(perfd, uid, groups) as reader:
        assert listed(reader) == {attached.pid}
        assert reader.call("Services")["services"][0]["markers"] == 6
        span = reader.call("Measure", pid=attached.pid)["span"]
        attached.ask("windows", "w", 1)
        assert Report(reader.call("Windows", span=span)["report"]).counts() == {"w": 1}
        assert_refused(reader, ("Attach", "Follow") + CHANGING, pid=attached.pid)
        assert_refused(reader, TRACING, pid=untraced.pid)
        for options in ({"max_overhead": 0.01}, {"enable_ghc_events": True}):
            assert_refused(reader, ["Measure"], pid=attached.pid, options=options)


def test_a_user_cannot_undo_what_root_asked_for(perfd, launch, stage):
    workload = launch(stage.put("app"), **as_user(ALICE))
    perfd.call("Attach", pid=workload.pid, options={"max_overhead": 5})
    with connect_as(perfd, ALICE) as alice:
        alice.call("Attach", pid=workload.pid, options={"max_overhead": 100})
        assert_refused(alice, CHANGING, pid=workload.pid)
    assert perfd.traced(workload.pid)["max_overhead"] == 5


def test_a_span_is_its_connections_alone(perfd, launch):
    workload = launch(build_c("service.c"))
    with perfd.connect() as owner, connect_as(perfd, ALICE) as alice:
        span = owner.call("Measure", pid=workload.pid)["span"]
        for method in (*READING, "Release"):
            with pytest.raises(VarlinkError, match="InvalidParameter"):
                alice.call(method, span=span)


def become_bob(workload, stage):
    if os.statvfs(stage.directory).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary directory is mounted nosuid")
    program = stage.put("setuid")
    os.chown(program, BOB, ALICE)
    program.chmod(0o4750)
    workload.send("exec", program)
    workload.wait_ready()
    assert f"Uid:\t{ALICE}\t{BOB}" in open(f"/proc/{workload.pid}/status").read()


@pytest.mark.parametrize("method", TRACING)
def test_a_setuid_program_ends_a_users_trace(perfd, launch, stage, method):
    workload = launch(stage.put("app"), **as_user(ALICE))
    with connect_as(perfd, ALICE) as alice:
        span = alice.call(method, pid=workload.pid).get("span")
        become_bob(workload, stage)
        workload.ask("windows", "secret", 3)
        assert_refused(alice, READING, **({"span": span} if span else {"pid": workload.pid}))
        assert_refused(alice, TRACING, pid=workload.pid)
        assert not listed(alice)
        perfd.wait_state(workload.pid, "ended")
        wait_until(lambda: not files_with_changed_code(workload.pid), "the probes to go")

        perfd.call("Attach", pid=workload.pid)
        workload.ask("windows", "w", 2)
        assert perfd.report(workload.pid).counts() == {"w": 2}
        assert_refused(alice, READING + CHANGING, pid=workload.pid)


def test_roots_trace_goes_on_through_a_setuid_program(perfd, traced, stage):
    workload = traced(stage.put("app"), **as_user(ALICE))
    become_bob(workload, stage)
    wait_until(lambda: workload.ask("windows", "w", 1) and perfd.report(workload.pid).counts(),
               "probes in the new program")
    with connect_as(perfd, ALICE) as alice:
        assert_refused(alice, READING, pid=workload.pid)


def test_a_restart_restores_the_owner_but_no_forfeit_trace(perfd, launch, stage):
    app = stage.put("app")
    kept, forfeit = launch(app, **as_user(ALICE)), launch(app, **as_user(ALICE))
    alice = stage.perfctl(perfd, ALICE)
    alice.attach(kept.pid)
    alice.attach(forfeit.pid)
    perfd.kill()
    become_bob(forfeit, stage)
    perfd.start_again()

    assert perfd.traced(forfeit.pid) is None
    assert perfd.traced(kept.pid)["attached"]
    alice.detach(kept.pid)


def test_stacks_are_as_private_as_the_process(perfd, launch, stage):
    workload = launch(stage.put("app"), **as_user(ALICE))
    perfd.perfctl.attach(workload.pid)
    arguments = "profile", "--pid", workload.pid, "--duration", "100ms", "--wall"
    assert "main" in stage.perfctl(perfd, ALICE)(*arguments).stdout
    reader = stage.perfctl(perfd, BOB, [READERS])
    assert reader.windows(workload.pid)["pid"] == workload.pid
    assert "not permitted to profile" in reader(*arguments, status=1).stderr
