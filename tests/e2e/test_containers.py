"""Deploys, namespaces, overlayfs, seccomp, and pids that are used again."""

import pytest

from harness import PERFCTL, PERFD, wait_until
from harness.build import build_c
from harness.isolation import ALICE, BOB, as_user, inner_pid, with_mounts
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.service

either_way = pytest.mark.parametrize("how", ["rule", "attach", "perf-uprobes"])


def trace(start_perfd, how, rule, *workloads):
    perfd = start_perfd(config=rule if how == "rule" else "",
                        env={"PERFD_PERF_UPROBES": "1"} if how == "perf-uprobes" else {})
    for workload in workloads if how != "rule" else ():
        perfd.perfctl.attach(workload.pid)
    for workload in workloads:
        perfd.wait_attached(workload.pid)
    return perfd


def assert_exact(perfd, *workloads):
    for count, workload in enumerate(workloads, 5):
        workload.ask("windows", "w", count)
    for count, workload in enumerate(workloads, 5):
        report = perfd.report(workload.pid)
        assert report.row("w", id=workload.pid)["count"] == count
        assert (report["markers"], report["anomalies"]) == (2 * count, NO_ANOMALIES)


@either_way
def test_deleted_and_replaced_binaries(start_perfd, launch, stage, how):
    deleted, old = launch(stage.put("deleted")), launch(stage.put("app"))
    (stage.directory / "deleted").unlink()
    new = launch(stage.put("app", build_c("service.c", "-O0")))
    perfd = trace(start_perfd, how, stage.rule("a", "app") + stage.rule("d", "deleted"),
                  deleted, old, new)
    stage.put("app", build_c("basic.c"))

    assert_exact(perfd, deleted, old, new)
    assert perfd.report(old.pid)["build_id"] != perfd.report(new.pid)["build_id"]


def test_a_replaced_library(perfd, launch, stage):
    library = stage.put("plugin.so", build_c("plugin.c", "-shared", "-fPIC"))
    workload = launch(build_c("service.c", "-DPERFMARK_DISABLE"))
    workload.ask("plugin", library, 0)
    stage.put("plugin.so", build_c("plugin.c", "-shared", "-fPIC", "-O0"))
    perfd.perfctl.attach(workload.pid)
    workload.ask("plugin", library, 4)
    assert perfd.report(workload.pid).counts() == {"plugin": 4}


@either_way
def test_containers_whose_path_means_another_file_on_the_host(pid_namespace, start_perfd, launch,
                                                              stage, how):
    top = stage.directory
    for name in ("lower", "root", "scratch"):
        (top / name).mkdir()
    stage.put("lower/app")
    app = stage.put("root/app", build_c("basic.c"))
    overlay = (f"cd {top}; mount -t tmpfs none scratch; mkdir scratch/upper scratch/work; mount -t "
               "overlay none root -o lowerdir=lower,upperdir=scratch/upper,workdir=scratch/work")
    with pid_namespace:
        workloads = [launch(*with_mounts(script), app) for script in (
            f"mount -t tmpfs none {top}/root; cp {top}/lower/app {app}",
            overlay, overlay, f"{overlay}; touch root/app")]
    assert inner_pid(workloads[0].pid) != workloads[0].pid

    assert_exact(trace(start_perfd, how, stage.rule(exe="root/app"), *workloads), *workloads)


@either_way
def test_a_process_under_seccomp(start_perfd, launch, stage, how):
    workload = launch(stage.put("app"))
    workload.ask("seccomp")
    perfd = trace(start_perfd, how, stage.rule(), workload)
    assert_exact(perfd, workload)
    perfd.perfctl.detach(workload.pid)
    workload.ask("windows", "w", 1)
    workload.finish()


def test_a_client_in_another_pid_namespace_cannot_name_processes(pid_namespace, perfd, traced):
    workload = traced(build_c("service.c"))
    done = pid_namespace.run(PERFCTL, "--socket", perfd.socket, "detach", "--pid", workload.pid)
    assert done.returncode == 1 and "another PID namespace" in done.stderr
    assert_exact(perfd, workload)


@pytest.mark.parametrize("perfd_is", ["running", "killed"])
def test_a_reused_pid_inherits_nothing(pid_namespace, start_perfd, launch, stage, perfd_is):
    app = stage.put("app")
    with pid_namespace:
        perfd = start_perfd(command=[*pid_namespace.prefix, PERFD])
        first = launch(app, **as_user(ALICE))
        pid = inner_pid(first.pid)
        alice = stage.perfctl(perfd, ALICE)
        alice.attach(pid)
        first.ask("windows", "first", 3)
        assert alice.windows(pid).counts() == {"first": 3}
    if perfd_is == "killed":
        perfd.kill()
    first.finish()

    # A new thread of perfd's can take the pid first.
    def successor():
        pid_namespace.give_next(pid)
        with pid_namespace:
            workload = launch(app, **as_user(BOB if perfd_is == "running" else ALICE))
        return inner_pid(workload.pid) == pid and workload

    second = wait_until(successor, "the pid to be used again")
    with pid_namespace:
        if perfd_is == "killed":
            perfd.start_again()
        second.ask("windows", "unseen", 1)
        assert "not attached" in alice("reset", "--pid", pid, status=1).stderr
        perfd.perfctl.attach(pid)
        second.ask("windows", "second", 2)
        assert perfd.perfctl.windows(pid).counts() == {"second": 2}
        assert "not permitted" in alice("detach", "--pid", pid, status=1).stderr
        if perfd_is == "running":
            assert "not permitted" in alice("windows", "--pid", pid, status=1).stderr


def test_a_reused_thread_id_keeps_its_cpu_time(pid_namespace, start_perfd, launch):
    program = build_c("accuracy.c")
    with pid_namespace:
        perfd = start_perfd(command=[*pid_namespace.prefix, PERFD])
        workload = launch(program)
        pid = inner_pid(workload.pid)
        perfd.perfctl.attach(pid, "--whole-process")
    first = workload.ask("crowd", 100_000)
    ids = {other["id"] for other in first["others"]}

    def again():
        with pid_namespace:
            perfd.perfctl("reset", "--pid", pid)
        pid_namespace.give_next(min(ids))
        own = workload.ask("crowd", 100_000)
        return ids & {other["id"] for other in own["others"]} and own

    second = wait_until(again, "a thread id to be used again")
    with pid_namespace:
        row = perfd.perfctl.windows(pid).row("crowd")
    assert row.total("process_cpu_ns") == pytest.approx(second["process_cpu_ns"], rel=0.03)
