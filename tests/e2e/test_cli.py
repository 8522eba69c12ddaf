"""perfctl's command line, and the commands that describe the host."""

import csv
import io
import re
import shutil
import subprocess

import pytest

from harness import BUILD, PERFCTL, PERFD, ROOT, TIMEOUT
from harness.build import build_c
from harness.tables import assert_presentable

COMMANDS = ["windows", "threads", "slow", "top", "profile", "dump", "heap", "causal", "trace",
            "run", "report", "diff", "attach", "detach", "reset", "ps", "status", "metrics",
            "events", "doctor"]
COMPLETIONS = ROOT / "packaging/completions"


@pytest.fixture
def workload(traced):
    started = traced(build_c("basic.c"))
    started.ask("spin", "busy", 12, 1000)
    return started


def test_help_and_the_man_page_cover_every_command_and_option(lone_perfctl):
    page = (ROOT / "packaging/man/perfctl.1.scd").read_text()
    overview = lone_perfctl("--help").stdout

    assert re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE) == COMMANDS
    for command in COMMANDS:
        text = lone_perfctl(command, "--help").stdout
        assert_presentable(text)
        assert f"\n*{command}*" in page
        for option in re.findall(r"(?<=\s)--?[a-z][a-z-]*", text):
            assert f"*{option}*" in page
    assert re.fullmatch(r"perfctl \d+\.\d+\.\d+\n", lone_perfctl("--version").stdout)


def complete_bash(program, *words):
    script = f"""source {COMPLETIONS / program}.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _{program}; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return set(subprocess.check_output(["bash", "-c", script, "-", BUILD / program, *words],
                                       text=True, timeout=TIMEOUT).split())


def complete_zsh(program, *words):
    """The names that the function gives to zsh's _arguments and _describe."""
    script = f"""_arguments() {{
            [[ $1 == -C ]] && (($#words > 1)) && {{ words=($words[2,-1]) state=options; return 1 }}
            print -rl -- "$@"; state=command; return 1
        }}
        _describe() {{ print -rl -- "${{(@P)argv[-1]}}" }}
        words=("$@"); complete() {{ source {COMPLETIONS}/_{program} }}; complete; true"""
    text = subprocess.check_output(["zsh", "-fc", script, "-", BUILD / program, *words], text=True,
                                   timeout=TIMEOUT)
    return set(re.findall(r"^(?:\(.*?\)|\*)?(--?[a-z][a-z-]*(?=[=+]?\[)|[a-z]+(?=:))", text, re.M))


def options_in(text):
    return {name for pair in re.findall(r"^  (-[a-z-]+)(?:, (--[a-z-]+))?", text, re.M)
            for name in pair if name}


def test_completions_offer_what_help_lists(lone_perfctl):
    common = options_in(lone_perfctl("--help").stdout)
    assert complete_bash("perfctl", "") == set(COMMANDS)
    assert complete_bash("perfctl", "-") == common
    assert complete_zsh("perfctl") == {*COMMANDS, *common}
    for command in COMMANDS:
        options = options_in(lone_perfctl(command, "--help").stdout)
        assert complete_bash("perfctl", "--socket", "run", command, "-") == options, command
        assert complete_zsh("perfctl", command) == options, command
    assert complete_bash("perfctl", "windows", "--by", "t") == {"thread", "tag"}
    assert complete_bash("perfctl", "windows", "--by", "=", "l") == {"label"}
    assert complete_bash("perfctl", "top", "--sort", "p") == {"p50", "p99", "pid"}
    assert "--json" not in complete_bash("perfctl", "run", "--", "ls", "--")

    options = options_in(subprocess.check_output([PERFD, "--help"], text=True, timeout=TIMEOUT))
    assert complete_bash("perfd", "-") == complete_zsh("perfd") == options


@pytest.mark.parametrize("line, words", [
    ("", "Usage"),
    ("window", "unknown command 'window'"),
    ("windows", "--pid"),
    ("windows --pid", "needs a value"),
    ("windows --pid 0", "process id"),
    ("windows --pid 12x", "process id"),
    ("windows --pid 99999999999", "process id"),
    ("windows --pid 1 --pid 2", "twice"),
    ("windows --pid 1 --dur 1", "unknown option"),
    ("windows --pid 1 --duration soon", "250ms"),
    ("windows --pid 1 --by name", "thread, label or tag"),
    ("windows --pid 1 --sort wall:p42", "p99"),
    ("windows --pid 1 -n 0", "above 0"),
    ("windows --pid 1 --json --csv", "not both"),
    ("windows --pid 1 --json=yes", "no value"),
    ("windows --pid 1 extra", "'extra'"),
    ("--json status", "after the command"),
    ("status --csv", "does not take"),
    ("run --", "COMMAND"),
    ("detach --pid 1 --unit a", "only one"),
    ("threads --comm=", "name of a process"),
    ("attach --pid 1 --max-overhead 0", "0.01 to 100"),
    ("attach --pid 1 --max-overhead 1e1", "0.01 to 100"),
    ("metrics --listen example:80", "numeric address"),
    ("metrics --listen 65536", "a port"),
])
def test_wrong_usage(lone_perfctl, line, words):
    done = lone_perfctl(*line.split(), status=2)
    assert done.stdout == "" and words in done.stderr


def test_the_socket_option_wins_on_either_side_of_the_command(perfd, lone_perfctl):
    assert lone_perfctl.json("status", "--socket", perfd.socket)["pid"] == perfd.pid
    assert f"pid {perfd.pid}" in lone_perfctl("--socket", perfd.socket, "status").stdout
    assert "no daemon" in lone_perfctl("status", status=1).stderr


@pytest.mark.parametrize("options", ["--events=minor-faults", "--whole-process", "--others"])
@pytest.mark.parametrize("span", [[], ["--duration", "10ms"]], ids=["at-once", "duration"])
def test_options_that_the_attach_lacks_are_refused(perfctl, workload, options, span):
    done = perfctl("windows", "--pid", workload.pid, options, *span, status=1)
    assert done.stdout == "" and "detach" in done.stderr.lower()


def test_the_options_of_the_attach_may_be_repeated(perfctl, traced):
    workload = traced(build_c("basic.c"), attach=["--events", "minor-faults"])
    workload.ask("spin", "a", 1, 0)
    assert perfctl.windows(workload.pid, "--events", "MINOR_FAULTS").counts() == {"a": 1}
    assert "cannot change" in perfctl("windows", "-p", workload.pid, "--enable-ghc-events").stderr


def test_threads_of_a_program_with_no_markers(perfctl, traced, ghc):
    workload = traced(ghc.build("Unmarked.hs", "-threaded"), "+RTS", "-T", "-I0")
    workload.ask("work", 20, 80)
    report = perfctl.threads(workload.pid, "-n", 1)
    text = perfctl("threads", "--pid", workload.pid).stdout
    lines = csv.DictReader(io.StringIO(perfctl("threads", "--pid", workload.pid, "--csv").stdout))

    thread, = report["threads"]
    assert thread["label"] == "worker-80" and report["total"]["cpu_ns"] > thread["cpu_ns"]
    assert int(next(lines)["alloc_bytes"]) == thread["alloc_bytes"]
    assert_presentable(text)
    assert re.search(r"worker-80 .*\n.* worker-20 (.*\n)+total .*\n\nGC: ", text)


def test_status(perfctl, workload):
    process, = perfctl.json("status")["processes"]
    text = perfctl("status").stdout

    assert_presentable(text)
    assert re.search(rf"^{workload.pid} +basic +native +attached .* {process['markers']} ", text,
                     re.MULTILINE)


@pytest.mark.parametrize("runner", ["perfctl", "lone_perfctl"])
def test_events_and_doctor_with_and_without_a_daemon(request, runner):
    perfctl = request.getfixturevalue(runner)
    events, checks = perfctl.json("events")["events"], perfctl.json("doctor")["checks"]
    listed, examined = perfctl("events").stdout, perfctl("doctor").stdout

    assert_presentable(listed + examined)
    available = re.findall(r"[\w-]+", listed.split("\n\n")[0].partition("\n")[2])
    assert available == [event["name"] for event in events if event["available"]]
    assert checks and all(re.search(rf"^{check['state']} +{check['name']} ", examined, re.M)
                          for check in checks)


def test_doctor_fails_for_a_user_without_privileges(lone_perfctl):
    directory = lone_perfctl.socket.parent
    directory.chmod(0o755)
    shutil.copy(PERFD, directory / "perfd")
    done = subprocess.run([shutil.copy(PERFCTL, directory), "--socket", lone_perfctl.socket,
                           "doctor"], user=65534, group=65534, extra_groups=[], text=True,
                          capture_output=True, timeout=TIMEOUT)

    assert done.returncode == 1
    assert re.search(r"^failed .*\n(.*\n)* +Cure: ", done.stdout, re.MULTILINE)


def test_a_full_stdout_is_a_failure(perfctl, workload):
    with open("/dev/full", "w") as full:
        done = perfctl("windows", "--pid", workload.pid, stdout=full, status=1)
    assert "cannot write" in done.stderr
