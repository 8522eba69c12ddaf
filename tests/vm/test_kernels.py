"""The host's own x86-64 binaries, on Debian's kernels."""

import contextlib
import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD, ROOT, wait_until
from harness.build import build_c
from harness.sockets import check_every_way
from machines import core
from machines.guest import X86, X86_STEADY, Guest, Session, again_after_emulator_fault
from machines.image import Image
from machines.packages import Archive

KERNELS = {
    "6.1": ("linux-image-cloud-amd64", "full"),
    "6.12": ("linux-image-6.12-cloud-amd64", "voluntary"),
}

# The kernel patches the scheduler's code for a tracepoint's first and second user, and for a
# software counter's first. Each patch risks an EmulatorFault, so these stay for the guest's life.
TRACEPOINTS = ["sched_switch", "sched_waking", "sched_wakeup_new", "sched_process_exec",
               "sched_process_fork", "sched_process_exit", "hrtimer_expire_entry",
               "hrtimer_expire_exit"]
HOLD_HOOKS = [
    "mkdir /run/tracing && mount -t tracefs none /run/tracing",
    *(f"(cd /run/tracing/instances && mkdir {user} && echo 0 >{user}/tracing_on && "
      f"echo {' '.join(TRACEPOINTS)} >{user}/set_event)" for user in ("first", "second")),
    "mkfifo /run/held; hold_hooks >/run/held & read -r _ </run/held",
]


@pytest.fixture(scope="module")
def archive():
    return Archive("amd64")


@pytest.fixture(scope="module")
def image(archive):
    image = Image("x86_64", Path("/"))
    core.add_to(image)
    for program in (BUILD / "perfd", BUILD / "perfctl", build_c("sockets.c"),
                    build_c(ROOT / "tests/vm/workloads/events.c"),
                    build_c(ROOT / "tests/vm/workloads/hold_hooks.c")):
        image.add(program, f"/usr/local/bin/{program.name}")
    packed = image.pack()
    yield packed
    packed.unlink()


@pytest.fixture(scope="module", params=KERNELS)
def boot(request, archive, image):
    metapackage, preemption = KERNELS[request.param]
    kernel = archive.kernel(metapackage)

    @contextlib.contextmanager
    def booted(machine):
        with Guest(machine, kernel, image, f"preempt={preemption}", "softlockup_panic=1",
                   setup=HOLD_HOOKS if machine is X86 else ()) as guest:
            assert guest.run("uname", "-r").stdout.startswith(f"{request.param}.")
            guest.shell(f"dmesg | grep 'Dynamic Preempt: {preemption}'")
            yield guest
            assert guest.kernel_faults() == []

    return booted


@pytest.fixture(scope="module")
def guest(boot):
    with boot(X86) as guest:
        yield guest


@pytest.fixture(scope="module")
def results(request, boot, guest):
    """Tests that compare times run where the clock is steady, and the rest on two CPUs."""
    selected = {item.callspec.params["test"] for item in request.session.items
                if item.originalname == "test_core"}
    accurate = [test for test in core.tests("core and accuracy") if test in selected]
    others = [test for test in core.tests() if test in selected and test not in accurate]

    def run_accurate():
        with boot(X86_STEADY) as steady:
            return core.run(steady, accurate)

    @again_after_emulator_fault
    def run_others(guest):
        return core.run(guest, others) if others else {}

    with ThreadPoolExecutor() as pool:
        aside = pool.submit(run_accurate if accurate else dict)
        return {**run_others(guest), **aside.result()}


@pytest.mark.parametrize("test", core.tests(), ids=lambda test: test.partition("::test_")[2])
def test_core(results, test):
    outcome, explanation = results[test]
    if outcome == "skipped":
        pytest.skip(explanation)
    if outcome != "passed":
        pytest.fail(explanation, pytrace=False)


def test_http_on_every_kind_of_socket(boot):
    """6.1 has no tracepoints on sockets, so functions are hooked there."""
    with boot(X86_STEADY) as guest, Session(guest, "sockets") as session:
        guest.shell("ip link set lo up")
        session.perfctl("attach", "--http")
        check_every_way(session.ask, session.windows)


def set_online(guest, online):
    guest.shell(f"echo {int(online)} >/sys/devices/system/cpu/cpu1/online")


def counts_faults(session, tag):
    """Whether a new window on that tag was counted. If it was, then rightly."""
    truth = session.ask("touch", tag, 500)
    row = session.windows().row(tag)
    assert 500 <= row.total("page-faults") <= truth["minor"]
    counted = row["metrics"].get("minor-faults")
    if not counted or "counted_share" in counted:
        return False
    assert 500 <= counted["total"] <= truth["minor"]
    return True


def wait_until_counted(session, name):
    tags = (f"{name}{attempt}" for attempt in range(1000))
    wait_until(lambda: counts_faults(session, next(tags)), "the counters of CPU 1")


@again_after_emulator_fault
def test_a_cpu_goes_offline_and_returns(guest):
    with Session(guest, "events") as session:
        session.perfctl("attach", "--events", "minor-faults,page-faults")
        session.ask("pin", 1)
        assert counts_faults(session, "before")
        set_online(guest, False)
        try:
            assert counts_faults(session, "without")
        finally:
            set_online(guest, True)
        session.ask("pin", 1)
        wait_until_counted(session, "after")


@again_after_emulator_fault
def test_a_cpu_that_is_offline_at_the_attach(guest):
    set_online(guest, False)
    try:
        with Session(guest, "events") as session:
            session.perfctl("attach", "--events", "minor-faults,page-faults")
            assert counts_faults(session, "without")
            set_online(guest, True)
            session.ask("pin", 1)
            wait_until_counted(session, "after")
    finally:
        set_online(guest, True)


@again_after_emulator_fault
def test_a_profile_goes_on_while_a_cpu_comes_and_goes(guest):
    set_online(guest, False)
    try:
        with Session(guest, "events") as session:
            session.ask("pin", 0)
            guest.shell(f"perfctl profile --pid {session.pid} --max-overhead off --event "
                        "page-faults --json >/run/profile 2>/run/said & profiler=$!; "
                        "until grep -q . /run/said; do sleep 0.1; done; grep profiling /run/said")
            for online in True, False:
                set_online(guest, online)
                session.ask("touch", "faults", 2000)
            table = json.loads(
                guest.shell("kill $profiler; wait $profiler; cat /run/profile").stdout)
    finally:
        set_online(guest, True)
    assert "run_touch" in [row["name"] for row in table["functions"]]
    assert not [note for note in table["notes"] if "cannot sample" in note]


@again_after_emulator_fault
def test_a_counter_that_died_with_its_cpu_does_not_read_zero(guest):
    with Session(guest, "events") as session:
        session.perfctl("attach", "--events", "minor-faults,page-faults")
        guest.shell("kill -STOP $perfd")
        try:
            set_online(guest, False)
            set_online(guest, True)
            session.ask("pin", 1)
            session.ask("touch", "blind", 500)
        finally:
            guest.shell("kill -CONT $perfd")
        wait_until_counted(session, "after")
        blind = session.windows().row("blind")
        assert blind.total("page-faults") >= 500
        assert "minor-faults" not in blind["metrics"]


@contextlib.contextmanager
def setting(guest, name, value):
    before = guest.run("sysctl", "-n", name).stdout.strip()
    guest.run("sysctl", "-w", f"{name}={value}")
    try:
        yield
    finally:
        guest.run("sysctl", "-w", f"{name}={before}")


@again_after_emulator_fault
def test_yama_guards_stacks_and_not_figures(guest):
    as_user = [sys.executable, "-S", "-c", "import os, sys; os.setgid(1000); os.setuid(1000); "
               "os.execvp(sys.argv[1], sys.argv[1:])"]
    with Session(guest, shlex.join([*as_user, "events"])) as session:
        def user_runs(*arguments, status=0):
            return guest.run(*as_user, "perfctl", *arguments, "--pid", session.pid, "--duration",
                             "100ms", status=status)

        with setting(guest, "kernel.yama.ptrace_scope", 1):
            user_runs("windows")
            for command in ["profile"], ["causal", "--progress", "any"]:
                assert "ptrace_scope" in user_runs(*command, status=1).stderr
        user_runs("profile")


def failed_checks(guest):
    checks = json.loads(guest.run("perfctl", "doctor", "--json", status=None).stdout)["checks"]
    return {check["name"]: check["cure"] for check in checks if check["state"] == "failed"}


@again_after_emulator_fault
def test_doctor_names_the_jit(guest):
    with setting(guest, "net.core.bpf_jit_enable", 0):
        assert "perfctl doctor" in guest.run("timeout", 60, "perfd", status=1).stderr
        assert "bpf_jit_enable=1" in failed_checks(guest)["JIT"]


@again_after_emulator_fault
def test_doctor_names_lockdown(guest):
    """Lockdown cannot be undone, so this comes last."""
    guest.shell("echo integrity >/sys/kernel/security/lockdown")
    assert failed_checks(guest) == {}
    with Session(guest, "events") as session:
        session.perfctl("attach", "--events", "minor-faults,page-faults")
        assert counts_faults(session, "locked")

    guest.shell("echo confidentiality >/sys/kernel/security/lockdown")
    assert "lockdown=integrity" in failed_checks(guest)["lockdown"]
