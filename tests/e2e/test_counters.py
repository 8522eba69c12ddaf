"""Software counters, and hardware counters against `perf stat` where there are any."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness import PERFD, ROOT, TIMEOUT, wait_until
from harness.build import build_c

SOURCES = ROOT / "tests/vm/workloads"
PMUS = Path("/sys/bus/event_source/devices")
HAS_PMU = (PMUS / "cpu").exists() or any(PMUS.glob("*/cpus"))
NO_PMU = "this machine has no hardware counters"
SOFTWARE = ["cpu-clock", "task-clock", "page-faults", "minor-faults", "major-faults",
            "context-switches", "cpu-migrations", "alignment-faults", "emulation-faults"]
HARDWARE = ["cycles", "instructions", "cache-references", "cache-misses", "branch-instructions",
            "branch-misses", "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend",
            "ref-cycles", "L1-dcache-load-misses"]


@pytest.fixture
def program():
    return build_c(SOURCES / "events.c")


def open_counters(perfd):
    """On older kernels, probes are among them."""
    descriptors = Path(f"/proc/{perfd.pid}/fd").iterdir()
    return sum("perf_event" in os.path.realpath(fd) for fd in descriptors)


@pytest.mark.core
@pytest.mark.accuracy
@pytest.mark.parametrize("perfd", [{}, {"PERFD_OLD_COUNTER_HELPER": "1"}], indirect=True,
                         ids=["best-helper", "old-helper"])
def test_software_events_match_the_threads_own_figures(perfd, perfctl, launch, program):
    workload = launch(program)
    perfctl.attach(workload.pid, "--events", ",".join([*SOFTWARE, "faults:u", "faults:k"]))
    faults = workload.ask("touch", "touch", 3000)
    naps = workload.ask("nap", "nap", 10, 50_000)
    report = perfctl.windows(workload.pid)

    touch = report.row("touch")
    for name in ("page-faults", "minor-faults", "page-faults:u"):
        assert 3000 <= touch.total(name) <= faults["minor"] + faults["major"], name
    assert touch.total("major-faults") <= faults["major"]
    assert touch.total("page-faults:k") <= faults["minor"] - 3000
    assert touch.total("alignment-faults") == touch.total("emulation-faults") == 0

    nap = report.row("nap")
    assert naps["switches_inside"] <= nap.total("context-switches") <= naps["switches_around"]
    assert nap.total("task-clock") == pytest.approx(naps["cpu_ns"], rel=0.02)
    # Unlike the others, cpu-clock runs on while a hypervisor has taken the CPU away.
    assert 0.98 * naps["cpu_ns"] <= nap.total("cpu-clock") <= nap.total("wall_ns") - 9 * 50_000_000
    assert report["units"]["cpu-clock"] == report["units"]["task-clock"] == "ns"
    assert report["units"]["minor-faults"] == "count"


@pytest.mark.core
def test_migrations_are_credited_to_the_thread_that_moved(perfctl, launch, program):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    workload = launch(program)
    perfctl.attach(workload.pid, "--events", "migrations")
    workload.ask("hop", "hop", 40, *cpus)
    workload.ask("nap", "stay", 5, 1000)
    report = perfctl.windows(workload.pid)
    assert report.row("hop").total("cpu-migrations") == 40
    assert report.row("stay").total("cpu-migrations") == 0


@pytest.mark.core
@pytest.mark.parametrize("capabilities", [1, 2])
def test_counters_are_credited_to_haskell_threads(perfctl, launch, ghc, capabilities):
    program = ghc.build(SOURCES / "Faults.hs", "-threaded")
    workload = launch(program, "+RTS", "-A64k", f"-N{capabilities}", "-RTS", *ghc.event_flags)
    # This brings in the code and the nursery, whose faults the workload cannot count.
    workload.ask("touch", *[1] * 500)
    perfctl.attach(workload.pid, "--events", "minor-faults,page-faults")
    pages = [1000, 2000, 4000]
    threads = workload.ask("touch", *pages)
    report = perfctl.windows(workload.pid)
    for thread, expected in zip(threads, pages):
        row = report.row("touch", kind="haskell", id=thread)
        assert expected <= row.total("minor-faults") <= expected + 5
        assert expected <= row.total("page-faults") <= expected + 5


@pytest.mark.core
def test_processes_have_their_own_sets_and_share_counters(perfd, perfctl, launch, program):
    first, second = launch(program), launch(program)
    cpus = os.sysconf("SC_NPROCESSORS_ONLN")
    idle = open_counters(perfd)
    for workload in first, second:
        perfctl.attach(workload.pid, "--events", "page-faults")
    without_counters = open_counters(perfd)
    for workload in first, second:
        perfctl.detach(workload.pid)

    perfctl.attach(first.pid, "--events", "cpu-clock,minor-faults")
    perfctl.attach(second.pid, "--events", "minor-faults,major-faults")
    assert open_counters(perfd) == without_counters + 3 * cpus
    first.send("touch", "touch", 1000)
    second.send("touch", "touch", 2000)
    truths = first.receive(), second.receive()
    one, two = (perfctl.windows(each.pid).row("touch") for each in (first, second))
    assert 1000 <= one.total("minor-faults") <= truths[0]["minor"]
    assert 2000 <= two.total("minor-faults") <= truths[1]["minor"]
    assert "major-faults" not in one["metrics"] and "cpu-clock" not in two["metrics"]

    perfctl.detach(first.pid)
    truth = second.ask("touch", "later", 500)
    assert 500 <= perfctl.windows(second.pid).row("later").total("minor-faults") <= truth["minor"]
    perfctl.detach(second.pid)
    wait_until(lambda: open_counters(perfd) == idle, "the counters to close")


@pytest.mark.core
def test_what_could_only_read_zero_is_unavailable(perfctl, launch, program):
    workload = launch(program)
    perfctl.attach(workload.pid, "--events", "dummy,CS:U,cpu_clock:k,Minor_Faults")
    workload.ask("touch", "touch", 10)
    report = perfctl.windows(workload.pid)
    metrics = report.row("touch")["metrics"]
    for name, words in [("dummy", "never counts"), ("context-switches:u", "drop the :u"),
                        ("cpu-clock:k", "user from kernel")]:
        assert words in report["unavailable"][name] and name not in metrics
    assert "minor-faults" in metrics


def test_a_misspelt_event_gets_the_nearest_name(perfd, perfctl, launch, program):
    workload = launch(program)
    done = perfctl("attach", "--pid", workload.pid, "--events", "cycles,cache-mises", status=None)
    assert done.returncode != 0
    assert '"cache-mises"' in done.stderr and '"cache-misses"' in done.stderr
    assert perfd.traced(workload.pid) is None


def test_the_list_of_events_agrees_with_an_attach(perfctl, launch, program):
    workload = launch(program)
    events = {event["name"]: event for event in perfctl.json("events")["events"]}
    assert {*SOFTWARE, *HARDWARE, "dummy"} <= set(events)
    assert all(events[name]["available"] for name in SOFTWARE)
    assert all(bool(event["reason"]) != event["available"] for event in events.values())
    if not HAS_PMU:
        assert {events[name]["reason"] for name in HARDWARE} == {NO_PMU}

    for name in ("cycles", "ref-cycles", "L1-dcache-load-misses"):
        perfctl.attach(workload.pid, "--events", name)
        workload.ask("nap", "nap", 1, 50_000)
        report = perfctl.windows(workload.pid)
        assert report["unavailable"].get(name) == events[name]["reason"]
        assert (name in report.row("nap")["metrics"]) == events[name]["available"]
        perfctl.detach(workload.pid)


@pytest.mark.skipif(not HAS_PMU, reason=f"{NO_PMU} to compare with perf stat")
def test_hardware_counters_match_perf_stat(perfctl, launch, program):
    work = ["loops", "loop", "10", "100000000", "300000000"]
    names = ["instructions:u", "branches:u"]
    workload = launch(program)
    perfctl.attach(workload.pid, "--events", ",".join([*names, "cycles:u"]))
    workload.ask(*work)
    report = perfctl.windows(workload.pid, "--by", "tag")
    perfctl.detach(workload.pid)
    if "instructions:u" in report["unavailable"]:
        pytest.skip(f"instructions: {report['unavailable']['instructions:u']}")

    for name, metric in zip(names, ["instructions:u", "branch-instructions:u"]):
        lines = subprocess.run(["perf", "stat", "-x,", "--no-scale", "-e", name, program,
                                " ".join(work)], text=True, capture_output=True, check=True).stderr
        # A hybrid CPU gives a line for each core type.
        counts = [line.partition(",")[0] for line in lines.splitlines()]
        truth = sum(int(count) for count in counts if count.isdigit())
        if truth == 0:
            assert metric in report["unavailable"]
        else:
            assert report.row("loop").total(metric) == pytest.approx(truth, rel=0.01)
    assert report.row("loop").total("instructions:u") == pytest.approx(4_000_000_000, rel=0.01)


def examine(*wrapper):
    done = subprocess.run([*wrapper, PERFD, "--doctor"], text=True, capture_output=True,
                          timeout=TIMEOUT)
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}


def covering(directory, file=None, text=""):
    """A wrapper that shows only its own command a made-up directory in place of that one."""
    fill = f"mkdir -p $(dirname {file}) && echo {text} >{file}" if file else ":"
    return ["unshare", "--mount", "sh", "-c",
            f'mount -t tmpfs none {directory} && (cd {directory} && {fill}) && exec "$@"', "sh"]


def test_doctor_on_a_host_that_can_trace(perfctl):
    checks = {check["name"]: check for check in perfctl.json("doctor")["checks"]}
    assert list(checks) == ["kernel", "BTF", "uprobes", "privileges", "lockdown", "PMU", "governor",
                            "JIT", "HTTP"]
    assert os.uname().release in checks["kernel"]["detail"]
    assert all(check["state"] != "failed" for check in checks.values())
    assert all(bool(check["cure"]) == (check["state"] != "ok") for check in checks.values())
    assert (NO_PMU in checks["PMU"]["detail"]) != HAS_PMU


@pytest.mark.parametrize("capabilities", ["+all", "-all"])
def test_doctor_goes_by_features_and_not_by_the_version(capabilities):
    check = examine("setarch", "--uname-2.6", "setpriv", f"--bounding-set={capabilities}",
                    "--inh-caps=-all")["kernel"]
    assert check["state"] == "ok" and "Linux 2.6" in check["detail"]


@pytest.mark.parametrize("name, wrapper, state, detail, cure", [
    ("kernel", covering("/sys/kernel/btf"), "warning", "without BTF", "other checks"),
    ("BTF", covering("/sys/kernel/btf"), "failed", "vmlinux", "CONFIG_DEBUG_INFO_BTF"),
    ("uprobes", covering(PMUS), "failed", "uprobe", "CONFIG_UPROBE_EVENTS"),
    ("PMU", covering(PMUS), "warning", NO_PMU, "virtual PMU"),
    ("privileges", ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-all"], "failed",
     "lacks CAP_SYS_PTRACE", "root"),
    ("governor", covering("/sys/devices/system/cpu", "cpu3/cpufreq/scaling_governor", "powersave"),
     "warning", "powersave", "performance"),
], ids=["kernel", "BTF", "uprobes", "PMU", "privileges", "governor"])
def test_doctor_gives_the_cure(name, wrapper, state, detail, cure):
    check = examine(*wrapper)[name]
    assert check["state"] == state
    assert detail in check["detail"] and cure in check["cure"]
