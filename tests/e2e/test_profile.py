"""Stack profiles of native programs, and the command's options."""

import cmath
import os
import signal
import time

import pytest
from pytest import approx

from harness import TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code
from harness.isolation import ALICE, BOB, as_user, connect_as
from harness.stacks import Stacks, profiling
from harness.terminal import Terminal
from harness.varlink import VarlinkError


def hot():
    return build_c("hot.c", "-fomit-frame-pointer")


@pytest.mark.accuracy
def test_a_split_inside_a_window_shows_with_its_callers(perfctl, launch):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--window", "req*") as profile:
        own = workload.ask("split", 60, 5000)
    stacks, heavy = profile.stacks, own["heavy_ns"] / (own["heavy_ns"] + own["light_ns"])

    assert heavy == approx(0.75, abs=0.02)
    assert stacks.share("main", "split", "handle", "parse", "heavy") == approx(heavy, abs=0.05)
    assert stacks.share("main", "split", "handle", "render", "light") == approx(1 - heavy, abs=0.05)
    assert stacks.share("outside") < 0.005
    assert stacks.share("_start") > 0.99
    assert not files_with_changed_code(workload.pid)


@pytest.mark.accuracy
def test_a_loop_in_step_with_the_interval_is_seen_whole(perfctl, launch):
    """One timer would always find it in the same function."""
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--json") as first:
        workload.ask("beat", 5, 1000000)
    with profiling(perfctl, workload.pid) as profile:
        workload.ask("beat", 1000, first.table["interval_ns"])
    assert profile.stacks.share("early") == approx(0.25, abs=0.1)


@pytest.mark.core
def test_cpu_time_and_blocked_time_have_their_stacks(perfctl, launch):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--wall", "--window", "request",
                   interval="10ms") as profile:
        workload.ask("wait", 2, 100000)
    assert profile.stacks.count("main", "render", "light") > 0
    assert profile.stacks.count("main", "doze", "[blocked]") > 0


@pytest.mark.accuracy
def test_wall_adds_what_the_workload_slept(perfctl, launch):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--wall", "--window", "request", "--json") as profile:
        own = workload.ask("wait", 8, 50000)
    assert profile.table["measure"] == "wall"
    assert profile.table.weight("light") == approx(own["light_ns"], rel=0.2)
    assert profile.table.weight("doze") == approx(own["slept_ns"], rel=0.1)
    assert profile.table["lost"] == 0


def test_a_thread_that_never_wakes_is_seen_only_with_wall(perfctl, launch):
    workload = launch(hot())
    arguments = "profile", "--pid", workload.pid, "--duration", "200ms"
    assert "--wall shows where they wait" in perfctl(*arguments).stdout
    stacks = Stacks(perfctl(*arguments, "--wall", "--format", "folded").stdout)
    assert stacks.share("main", "[blocked]") == 1


def test_slower_than_keeps_the_slow_windows_from_their_start(perfctl, launch):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--slower-than", "400ms", "--json") as profile:
        own = workload.ask("rare", 2, 500000)
    assert profile.table.weight("light") == 0
    assert profile.table.weight("heavy") == approx(own["heavy_ns"], rel=0.5)
    assert profile.table["filtered"] > 0


@pytest.mark.parametrize("options, labels", [
    (["--include", "pars*"], {"parser"}),
    (["--include", "parser", "--include", "renderer"], {"parser", "renderer"}),
    (["--include", "*er", "--exclude", "parser"], {"renderer"}),
])
def test_threads_are_chosen_by_label(perfctl, launch, options, labels):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--json", *options) as profile:
        workload.ask("threads")
    assert profile.table.labels() == labels
    assert (profile.table.weight("heavy") > 0) == ("parser" in labels)


def test_a_deep_stack_is_whole_or_marked(perfctl, launch):
    workload = launch(hot())
    with profiling(perfctl, workload.pid) as shallow:
        workload.ask("deep", 300)
    with profiling(perfctl, workload.pid) as deep:
        workload.ask("deep", 5000)
    assert shallow.stacks.count("_start", "roomy", *["descend"] * 300, "heavy") \
        == shallow.stacks.count("heavy") > 0
    assert shallow.stacks.count(*["descend"] * 301) == 0
    assert deep.stacks.count("[depth limit]", "descend", "heavy") == deep.stacks.count("heavy") > 0


@pytest.mark.accuracy
def test_a_counter_weighs_the_samples(perfctl, launch):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--event", "page-faults", "--json") as profile:
        own = workload.ask("faults", 300)
    assert (profile.table["measure"], profile.table["unit"]) == ("page-faults", "count")
    assert profile.table.weight("touch_pages") == approx(own["faults"], rel=0.25)
    assert profile.table.weight("heavy") < 0.02 * own["faults"]


def test_an_unmarked_program_is_found_by_name(perfctl, launch, stage):
    program = build_c("hot.c", "-DPERFMARK_DISABLE")
    name = f"hot{os.getpid()}"
    workloads = [launch(stage.put(name, program)) for _ in range(2)]
    with profiling(perfctl, None, "--comm", name, "--json") as profile:
        for workload in workloads:
            workload.ask("split", 2, 10000)
    assert {thread["pid"] for thread in profile.table["threads"]} == {w.pid for w in workloads}
    assert profile.table.weight("heavy") > 0


def test_names_follow_an_exec_and_outlast_the_process(perfd, launch):
    workload = launch(build_c("hot.c", "-no-pie"))
    with profiling(perfd.perfctl, workload.pid) as profile:
        workload.ask("deep", 1)
        workload.send("exec", build_c("hot.c", "-no-pie", "-O0", "-Dheavy=second"))
        workload.wait_ready()
        wait_until(lambda: perfd.traced(workload.pid)["coverage"] < 1, "the exec")
        workload.ask("deep", 1)
        workload.ask("split", 10, 10000)
        workload.finish()
        profile.client.wait(TIMEOUT)
    assert profile.stacks.count("main", "roomy", "heavy") > 0
    assert profile.stacks.count("main", "parse", "second") > 0
    assert profile.stacks.count("parse", "heavy") == 0


def test_names_follow_an_exec_before_the_first_sample(perfd, launch):
    second = build_c("hot.c", "-no-pie", "-O0", "-Dheavy=second")
    workload = launch(build_c("hot.c", "-no-pie"))
    with profiling(perfd.perfctl, workload.pid, interval="20ms") as profile:
        workload.send("exec", second)
        workload.wait_ready()
        wait_until(lambda: perfd.traced(workload.pid)["coverage"] < 1, "the exec")
        workload.ask("split", 1, 100000)
    assert profile.stacks.count("main", "parse", "second") > 0
    assert profile.stacks.count("heavy") == 0


@pytest.mark.service
def test_a_program_that_has_gone_never_gets_its_successors_names(perfd, launch):
    second = build_c("hot.c", "-no-pie", "-O0", "-Dheavy=second")
    third = build_c("hot.c", "-no-pie", "-O0", "-Dheavy=third")
    workload = launch(build_c("hot.c", "-no-pie"))
    with profiling(perfd.perfctl, workload.pid, interval="5ms") as profile:
        workload.ask("deep", 1)
        profile.client.send_signal(signal.SIGSTOP)
        workload.send("exec", second)
        workload.wait_ready()
        perfd.perfctl.attach(workload.pid)
        workload.ask("split", 1, 50000)
        workload.send("exec", third)
        workload.wait_ready()
        profile.client.send_signal(signal.SIGCONT)
    assert profile.stacks.count("third") == 0
    assert profile.stacks.count("[unknown: the program has gone]") > 0
    assert profile.stacks.count("main", "roomy", "heavy") > 0


def test_blocked_threads_are_not_looked_at_in_step_with_the_cpus_samples(perfd, launch):
    """The look takes a CPU, whose sample would then miss the program every time or never."""
    workload = launch(hot())
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=workload.pid)["span"]
        interval_ns = connection.call("Profile", spans=[span], wall=True)["interval_ns"]
        workload.ask("wait", 100, 1000)
        samples = connection.call("Samples", span=span, stop=True)["samples"]
    phases = [cmath.exp(2j * cmath.pi * (sample["time_ns"] % interval_ns) / interval_ns)
              for sample in samples if sample.get("blocked")]
    assert abs(sum(phases)) < 3.5 * len(phases) ** 0.5


@pytest.mark.parametrize("probes", [[], ["--func", "parse", "--func", "render"]])
def test_a_sample_inside_a_probe_keeps_its_callers(perfctl, launch, probes):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, *probes) as profile:
        workload.ask("brief", 8000 if probes else 150000)
    assert profile.stacks.share("[kernel]") > 0.3
    assert profile.stacks.share("main", "brief") > 0.95
    assert not any(profile.stacks.count(name) for name in ("labelled", "outside", "doze"))


def test_what_a_stalled_perfd_missed_is_lost_and_not_blocked(perfd, launch):
    workload = launch(hot())
    with profiling(perfd.perfctl, workload.pid, "--wall", "--json") as profile:
        before_ns = time.monotonic_ns()
        perfd.process.send_signal(signal.SIGSTOP)
        workload.ask("split", 1, 100000)
        perfd.process.send_signal(signal.SIGCONT)
        stalled_ns = time.monotonic_ns() - before_ns
        time.sleep(0.05)
    outside_ns = profile.table["duration_ns"] - stalled_ns
    assert profile.table.weight("[blocked]") < outside_ns + 0.25 * stalled_ns
    assert profile.table["lost"] > 0


def test_a_profile_leaves_the_figures_of_an_attach_whole(perfctl, traced):
    workload = traced(hot())
    with profiling(perfctl, workload.pid, "--wall"):
        workload.ask("split", 200, 100)
    assert perfctl.windows(workload.pid).counts() == {"request": 200}


def test_an_empty_window_names_those_that_were_seen(perfctl, launch):
    workload = launch(hot())
    with profiling(perfctl, workload.pid, "--window", "typo") as profile:
        workload.ask("split", 2, 10000)
    assert not profile.stacks
    assert "'request'" in profile.stderr


def test_a_terminal_shows_progress_from_a_private_daemon(lone_perfctl, launch, tmp_path):
    workload = launch(hot())
    with Terminal() as terminal:
        client = lone_perfctl.start("profile", "--pid", workload.pid, "--duration", "1h",
                                    "-o", tmp_path / "out.folded", stderr=terminal.device)
        terminal.wait_for("samples")
        workload.ask("split", 2, 20000)
        client.send_signal(signal.SIGINT)
        assert client.wait(TIMEOUT) == 0
        assert "wrote" in terminal.text()
    assert Stacks((tmp_path / "out.folded").read_text()).count("heavy") > 0


@pytest.mark.parametrize("options, status, words", [
    (["--interval", "10us"], 2, "from 1ms to 1s"),
    (["--format", "png"], 2, "speedscope"),
    (["-o", "profile.png"], 2, "--format"),
    (["--wall", "--event", "cycles"], 2, "does not go with"),
    (["-o", "/nonexistent/profile.svg"], 1, "cannot write"),
    (["--event", "page-fault"], 1, "page-faults"),
    (["--event", "cycles,instructions"], 1, "exactly one"),
])
def test_mistakes_are_named(perfctl, launch, options, status, words):
    workload = launch(hot())
    assert words in perfctl("profile", "--pid", workload.pid, "--duration", "10ms", *options,
                            status=status).stderr


@pytest.mark.service
def test_what_a_slow_reader_misses_is_counted(perfd, launch):
    workload = launch(hot())
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=workload.pid)["span"]
        connection.call("Profile", spans=[span], interval_ns=1_000_000)
        used_ns = sum(workload.ask("deep", 100000)["heavy_ns"] for _ in range(10))
        reply = connection.call("Samples", span=span, stop=True)
    assert reply["lost"] > len(reply["samples"]) > 0
    assert reply["lost"] + len(reply["samples"]) == approx(used_ns / 1e6, rel=0.25)


@pytest.mark.service
def test_a_user_gets_no_stack_from_while_the_process_shut_them_out(perfd, launch, stage):
    """Once it has ended, /proc no longer tells that it had."""
    workload = launch(stage.put("app"), **as_user(ALICE))
    with connect_as(perfd, ALICE) as alice, perfd.connect() as root:
        spans = {client: client.call("Measure", pid=workload.pid)["span"]
                 for client in (alice, root)}
        for client, span in spans.items():
            client.call("Profile", spans=[span], interval_ns=1_000_000, wall=True)
        time.sleep(0.1)
        workload.ask("undumpable")
        shut_ns = time.monotonic_ns()
        workload.ask("windows", "secret", 100_000)
        workload.finish()
        hers, roots = (client.call("Samples", span=span, stop=True)
                       for client, span in spans.items())

    def stacks_after(reply, time_ns):
        return sum("registers" in sample and sample["time_ns"] > time_ns
                   for sample in reply["samples"])

    assert stacks_after(roots, shut_ns) > 0 == stacks_after(hers, shut_ns)
    assert stacks_after(hers, 0) > 0 < hers["lost"]


@pytest.mark.service
def test_a_setuid_program_ends_a_users_profile(perfd, traced, stage):
    workload = traced(stage.put("app"), **as_user(ALICE))
    program = stage.put("setuid")
    os.chown(program, BOB, ALICE)
    program.chmod(0o4750)
    with connect_as(perfd, ALICE) as alice:
        span = alice.call("Measure", pid=workload.pid)["span"]
        alice.call("Profile", spans=[span], interval_ns=1_000_000, wall=True)
        workload.send("exec", program)
        workload.wait_ready()
        with pytest.raises(VarlinkError, match="NotPermitted"):
            alice.call("Samples", span=span)


@pytest.mark.service
@pytest.mark.parametrize("victim", ["process", "client", "perfd"])
def test_an_end_while_the_sampler_opens_leaves_nothing_behind(perfd, launch, victim):
    workload = launch(hot())
    with perfd.connect() as connection:
        span = connection.call("Measure", pid=workload.pid)["span"]
        connection.send("Profile", spans=[span], interval_ns=1_000_000, wall=True)
        if victim == "process":
            workload.finish()
            connection.receive()
            wait_until(lambda: connection.call("Samples", span=span)["ended"], "its end")
        elif victim == "perfd":
            perfd.stop()
    if victim != "process":
        wait_until(lambda: not files_with_changed_code(workload.pid), "the probes to go")
        assert workload.ask("split", 1, 1000)["heavy_ns"] > 0


@pytest.mark.service
def test_profiles_are_limited_and_end_with_their_client(perfd, launch):
    workload = launch(hot())
    descriptors = f"/proc/{perfd.pid}/fd"
    perfd.perfctl.attach(workload.pid)
    before = len(os.listdir(descriptors))
    with perfd.connect() as connection:
        spans = [connection.call("Measure", pid=workload.pid)["span"] for _ in range(9)]
        for span in spans[:8]:
            connection.call("Profile", spans=[span], wall=True)
        for wrong, name in ([spans[8]], "LimitReached"), ([spans[0]], "InvalidParameter"), \
                ([], "InvalidParameter"), ([spans[8]] * 2, "InvalidParameter"):
            with pytest.raises(VarlinkError, match=name):
                connection.call("Profile", spans=wrong)
    wait_until(lambda: len(os.listdir(descriptors)) <= before, "the samplers to close")
