"""perfctl's command line, its views of a report, and its private daemon."""

import csv
import io
import json
import re
import secrets
import shutil
import signal
import subprocess
import unicodedata

import pytest

from harness import PERFCTL, PERFD, ROOT, TIMEOUT, wait_until
from harness.build import build_c
from harness.host import files_with_changed_code

COMMANDS = ["windows", "threads", "slow", "top", "profile", "causal", "trace", "run", "report",
            "diff", "attach", "detach", "reset", "ps", "status", "metrics", "events", "doctor"]
COMPLETIONS = ROOT / "packaging/completions"


@pytest.fixture
def workload(traced):
    """Attached, with three tags whose order differs by count, CPU time and wall time."""
    started = traced(build_c("basic.c"))
    started.ask("spin", "busy", 2, 20000)
    started.ask("sleep", "idle", 1, 400000)
    started.ask("spin", "brief", 9, 1000)
    return started


def width(line):
    return sum(0 if unicodedata.combining(letter)
               else 2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


def assert_presentable(text):
    assert text
    for line in text.split("\n"):
        assert width(line) <= 100 and line == line.rstrip(), line
        assert not any(unicodedata.category(letter) in ("Cc", "Cf") for letter in line), repr(line)


def tags(report):
    return [row["tag"] for row in report["windows"]]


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
    return set(subprocess.check_output(["bash", "-c", script, "-", program, *words], text=True,
                                       timeout=TIMEOUT).split())


def complete_zsh(program, *words):
    """The names that the function gives to zsh's _arguments and _describe."""
    script = f"""_arguments() {{
            [[ $1 == -C ]] && (($#words > 1)) && {{ words=($words[2,-1]) state=options; return 1 }}
            print -rl -- "$@"; state=command; return 1
        }}
        _describe() {{ print -rl -- "${{(@P)argv[-1]}}" }}
        words=("$@"); complete() {{ source {COMPLETIONS}/_{program} }}; complete; true"""
    text = subprocess.check_output(["zsh", "-fc", script, "-", program, *words], text=True,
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


def test_sort_limit_tag_and_metric(perfctl, workload):
    assert tags(perfctl.windows(workload.pid)) == ["busy", "brief", "idle"]
    assert tags(perfctl.windows(workload.pid, "--sort", "count")) == ["brief", "busy", "idle"]
    assert tags(perfctl.windows(workload.pid, "--sort", "blocked:max", "-n", 1)) == ["idle"]
    assert tags(perfctl.windows(workload.pid, "--tag", "b*")) == ["busy", "brief"]
    report = perfctl.windows(workload.pid, "--metric", "Page_Faults,wall,cs")
    assert list(report.row("busy")["metrics"]) == ["page-faults", "wall_ns", "context-switches"]
    assert "matches 'x*'" in perfctl("windows", "--pid", workload.pid, "--tag", "x*").stdout
    assert "page-faults" in perfctl("windows", "--pid", workload.pid, "--metric", "x",
                                    status=2).stderr


def test_the_table_shows_the_figures_and_where_the_time_went(perfctl, workload):
    text = perfctl("windows", "--pid", workload.pid).stdout
    total_ns = perfctl.windows(workload.pid).row("busy").total("cpu_ns")

    assert_presentable(text)
    assert re.search(rf"^busy +{workload.pid} basic +2 +{total_ns / 1e6:.1f}ms ", text, re.M)
    shares = re.search(r"^idle .* \W?([\d.]+)% +\W?([\d.]+)% +\W?([\d.]+)%$", text, re.M).groups()
    assert max(shares, key=float) == shares[2]


def test_csv_holds_the_figures_of_json(perfctl, workload):
    report = perfctl.windows(workload.pid)
    text = perfctl("windows", "--pid", workload.pid, "--csv").stdout
    lines = [line for line in csv.DictReader(io.StringIO(text)) if line["unit"] != "ratio"]

    assert len(lines) == sum(len(row["metrics"]) for row in report.rows())
    for line in lines:
        row = report.row(line["tag"], id=int(line["thread_id"]))
        assert (int(line["pid"]), int(line["windows"])) == (workload.pid, row["count"])
        for stat in ("count", "total", "min", "max", "mean", "stddev", "p50", "p999"):
            assert float(line[stat]) == pytest.approx(row.stat(line["metric"], stat))


def test_many_threads_fold_in_a_table_and_merge_exactly(perfctl, traced):
    workload = traced(build_c("accuracy.c"))
    for _ in range(6):
        workload.ask("contend", 4, 3, 200)
    rows = perfctl.windows(workload.pid).rows()
    merged, = perfctl.windows(workload.pid, "--by", "tag").rows()
    text = perfctl("windows", "--pid", workload.pid).stdout

    assert len(rows) == 24 and "folded by label" in text
    assert merged["thread"] is None and merged["count"] == 72
    assert merged.total("cpu_ns") == sum(row.total("cpu_ns") for row in rows)
    assert merged.stat("cpu_ns", "max") == max(row.stat("cpu_ns", "max") for row in rows)
    labels = perfctl.windows(workload.pid, "--by", "label").rows()
    assert sorted(row["thread"]["label"] for row in labels) \
        == sorted({row["thread"]["label"] for row in rows})


@pytest.mark.parametrize("options", [
    [], ["--by=tag"], ["--by=label"], ["--corrected"], ["--metric=cpu,page-faults"],
    ["--sort=cpu:p99"], ["--sort=wall:stddev", "-n2"], ["--tag=s*"], ["--csv", "--by=tag"]],
    ids=" ".join)
def test_a_table_is_the_same_whoever_merges_its_rows(perfctl, traced, tmp_path, options):
    """With --comm, perfctl merges from the histograms. With --pid, it asks perfd."""
    name = f"own-{secrets.token_hex(4)}"
    workload = traced(shutil.copy(build_c("accuracy.c"), tmp_path / name))
    for _ in range(6):
        workload.ask("contend", 4, 3, 200)
    workload.ask("samples", 30)
    workload.finish()
    wait_until(lambda: perfctl.windows(workload.pid)["ended"], "the end")
    by_pid = perfctl("windows", "--pid", workload.pid, *options).stdout
    by_comm = perfctl("windows", "--comm", name, *options).stdout

    if "--csv" in options:
        for left, right in zip(*(csv.DictReader(io.StringIO(text)) for text in (by_pid, by_comm)),
                               strict=True):
            for name in ("mean", "stddev"):
                assert float(left.pop(name)) == pytest.approx(float(right.pop(name)))
            assert {**left, "pid": ""} == right
    else:
        assert by_pid == by_comm


def test_the_guard_shows_in_tables_and_status(perfd, perfctl, traced):
    workload = traced(build_c("basic.c"), attach=["--max-overhead", "0.01%"])
    workload.ask("start", "long")
    workload.ask("spin", "short", 20000, 0)
    perfd.wait_state(workload.pid, "paused")
    status = perfctl("status").stdout
    text = perfctl("windows", "--pid", workload.pid).stdout

    assert_presentable(status + text)
    assert re.search(rf"^{workload.pid} +basic +native +paused .*% +\S+%$", status, re.M)
    assert "limited to 0.01%" in status
    assert " p99* " in text and text.count("biased") == 1 and "\n* Note: " in text
    assert re.search(r"^tag .* cut\n(.*\n)?long .* 1$", text, re.M) and "cut by a pause" in text
    assert "cannot change" in perfctl("threads", "-p", workload.pid, "--max-overhead", 50).stderr
    assert perfd.traced(workload.pid)["max_overhead"] == 0.01


def test_run_takes_a_limit_on_the_overhead(perfctl):
    done = perfctl("run", "--json", "--max-overhead", 0.01, "--", build_c("basic.c"),
                   "spin short 20000 0", "sleep wait 1 500000")
    report = json.loads(done.stdout.splitlines()[-1])
    assert report["biased"] and report["coverage"] < 1 and report["overhead"] > 0


def test_detail_flags_an_uneven_window_and_gives_self_time(perfctl, traced):
    workload = traced(build_c("basic.c"))
    workload.ask("start", "outer")
    workload.ask("spin", "inner", 20, 1000)
    workload.ask("spin", "inner", 1, 60000)
    workload.ask("end", "outer")
    stats = perfctl.windows(workload.pid, "--detail").row("inner")["metrics"]["cpu_ns"]
    text = perfctl("windows", "--pid", workload.pid, "--detail", "--metric", "cpu").stdout

    assert stats["uneven"] and stats["outliers"] >= 1
    assert stats["mean_without_outliers"] == pytest.approx(stats["p50"], rel=0.1)
    assert_presentable(text)
    assert re.search(r"outer: cpu\n.* self ", text) and re.search(r"! .* median .* outlier", text)


def test_tags_and_labels_stay_text(perfctl, traced):
    names = ["\x1b[2Jclear", "=1+1", "@a,\"b\"", "\u202eback", "\u6f22\u5b57" * 19, "\x9b1m\x07"]
    workload = traced(build_c("basic.c"), attach=["--whole-process"])
    workload.ask("label", "-\x1b]0;title\x07")
    for name in names:
        workload.ask("spin", name, 1, 0)
        workload.ask("point", name)
        workload.ask("end", name)

    for options in ([], ["--detail"], ["--others"]):
        assert_presentable(perfctl("windows", "--pid", workload.pid, *options).stdout)
    assert_presentable(perfctl("threads", "--pid", workload.pid).stdout)
    text = perfctl("windows", "--pid", workload.pid, "--json").stdout
    assert text.isascii() and set(tags(json.loads(text))) == set(names)
    for command in ("windows", "threads"):
        text = perfctl(command, "--pid", workload.pid, "--csv").stdout
        header, *lines = csv.reader(io.StringIO(text))
        assert lines and all(len(line) == len(header) for line in lines)
        assert all(cell.isprintable() and not cell.startswith(tuple("=+-@"))
                   for line in lines for cell in line)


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


@pytest.mark.parametrize("command", ["windows", "threads"])
def test_a_private_daemon_lasts_as_long_as_the_measurement(lone_perfctl, launch, command):
    directory = lone_perfctl.socket.parent
    workload = launch(build_c("basic.c"))
    client = lone_perfctl.start(command, "--pid", workload.pid, "--json",
                                env={"TMPDIR": str(directory)})
    assert "measuring" in client.stderr.readline()
    private, = directory.iterdir()
    assert private.stat().st_mode & 0o777 == 0o700
    own = workload.ask("spin", "a", 3, 10000)
    client.send_signal(signal.SIGINT)
    report = json.loads(client.communicate(timeout=TIMEOUT)[0])

    assert client.returncode == 0
    assert report["process"]["cpu_ns"] == pytest.approx(own["cpu_ns"], rel=0.2)
    assert not files_with_changed_code(workload.pid) and not list(directory.iterdir())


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


def test_a_measurement_ends_with_the_daemon(perfd, perfctl, launch):
    client = perfctl.start("windows", "--pid", launch(build_c("basic.c")).pid)
    assert "measuring" in client.stderr.readline()
    perfd.kill()

    assert client.wait(TIMEOUT) == 1 and "closed the connection" in client.stderr.read()


def test_perfd_is_found_in_sbin_or_said_to_be_missing(lone_perfctl, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "sbin").mkdir()
    command = [shutil.copy(PERFCTL, tmp_path / "bin"), "--socket", lone_perfctl.socket, "events"]

    def events():
        return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True,
                              timeout=TIMEOUT)

    assert events().returncode == 1 and "no perfd" in events().stderr
    shutil.copy(PERFD, tmp_path / "sbin/perfd")
    assert events().returncode == 0 and "page-faults" in events().stdout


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
